//! The time that retention goes by.
//!
//! A clock that leaps ahead may be wrong, and pruning by it cannot be undone. So after a leap, whether the server saw it
//! or found it at its start, this goes on from the last time that was trusted until the new one has lasted an hour.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

/// A smaller leap is believed at once.
const LEAP: SignedDuration = SignedDuration::from_hours(1);
const CONFIRMED_AFTER: Duration = Duration::from_hours(1);

pub struct TrustedClock {
    /// The trusted time, and the steady clock at that moment.
    last: (Timestamp, Instant),
    /// How far ahead the wall clock is, and since when it has been.
    doubt: Option<(SignedDuration, Instant)>,
}

impl TrustedClock {
    pub fn new(trusted: Timestamp, steady: Instant) -> Self {
        Self { last: (trusted, steady), doubt: None }
    }

    pub fn now(&mut self, wall: Timestamp, steady: Instant) -> Timestamp {
        let expected = self.last.0 + steady.saturating_duration_since(self.last.1);
        let ahead = wall.duration_since(expected);
        let since =
            self.doubt.filter(|(earlier, _)| (ahead - *earlier).abs() <= LEAP).map_or(steady, |(_, since)| since);
        self.doubt =
            (ahead > LEAP && steady.saturating_duration_since(since) < CONFIRMED_AFTER).then_some((ahead, since));
        self.last = (if self.doubt.is_some() { expected } else { wall }, steady);
        self.last.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leap_is_believed_only_once_it_has_lasted_an_hour() {
        let (then, start, minute) = (Timestamp::UNIX_EPOCH, Instant::now(), Duration::from_mins(1));
        let (year, mut clock) = (Duration::from_hours(365 * 24), TrustedClock::new(then, start));
        for minutes in [0, 1, 59] {
            assert_eq!(clock.now(then + year + minutes * minute, start + minutes * minute), then + minutes * minute);
        }
        // A second leap starts the hour again.
        assert_eq!(clock.now(then + 2 * year + 60 * minute, start + 60 * minute), then + 60 * minute);
        assert_eq!(clock.now(then + 2 * year + 120 * minute, start + 120 * minute), then + 2 * year + 120 * minute);
    }
}
