//! How soon one attempt may follow another: by the configured `rate`, and by what the destination has asked for.

use std::time::{Duration, Instant};

/// Starts that a late timer missed are made up for. After a longer gap they are not, so there is never a burst.
const SLACK: Duration = Duration::from_millis(50);
/// How long a 429 holds the destination if it names no time.
const DEFAULT_HOLD: Duration = Duration::from_secs(1);
/// The share of the accepted pace at which delivery goes on after a refusal.
const MARGIN: f64 = 0.8;
/// Fewer accepted requests than this say little about the limit, so the pace then starts low and climbs fast.
const FEW: f64 = 4.0;
const FAST_DOUBLING: Duration = Duration::from_secs(1);
/// Each further refusal makes the climb slower, up to the second of these.
const SLOW_DOUBLING: [Duration; 2] = [Duration::from_secs(30), Duration::from_mins(10)];
/// Attempts a second.
const SLOWEST: f64 = 1.0 / 60.0;
/// Once the pace has grown to this many a second, it is as good as none.
const UNLIMITED: f64 = 20_000.0;

pub struct Pace {
    /// From `rate`.
    interval: Option<Duration>,
    next_start: Instant,
    /// About how many requests were accepted in the last second, and when that was worked out.
    accepted: (f64, Instant),
    slowed: Option<Slowed>,
}

/// The pace is `rate` a second at `from`, and doubles every `doubling`.
struct Slowed {
    refused_at: Instant,
    from: Instant,
    rate: f64,
    doubling: Duration,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self { interval: None, next_start: now, accepted: (0.0, now), slowed: None }
    }

    pub fn set_interval(&mut self, now: Instant, interval: Option<Duration>) {
        self.interval = interval;
        let held_until = self.slowed.as_ref().map_or(now, |slowed| slowed.from);
        self.next_start = self.next_start.min(now + self.interval(now).unwrap_or_default()).max(held_until);
    }

    /// The attempts a second to which the destination has slowed delivery, if it has.
    pub fn slowed_to(&self, now: Instant) -> Option<f64> {
        let Slowed { from, rate, doubling, .. } = self.slowed.as_ref()?;
        let doublings = now.saturating_duration_since(*from).div_duration_f64(*doubling);
        Some(rate * doublings.exp2()).filter(|rate| *rate < UNLIMITED)
    }

    /// How much longer the destination has asked to be left alone.
    pub fn held_for(&self, now: Instant) -> Option<Duration> {
        self.slowed.as_ref()?.from.checked_duration_since(now)
    }

    fn interval(&self, now: Instant) -> Option<Duration> {
        self.interval.max(self.slowed_to(now).map(|rate| Duration::from_secs_f64(rate.recip())))
    }

    pub fn opens_at(&self) -> Instant {
        self.next_start
    }

    /// How many attempts may start now.
    pub fn room(&self, now: Instant) -> usize {
        match (self.interval(now), now.checked_duration_since(self.next_start)) {
            (_, None) => 0,
            (None, _) => usize::MAX,
            (Some(_), Some(late)) if late > SLACK => 1,
            (Some(interval), Some(late)) => 1 + (late.as_nanos() / interval.as_nanos().max(1)) as usize,
        }
    }

    pub fn started(&mut self, now: Instant) {
        if let Some(interval) = self.interval(now) {
            let is_on_schedule = now.saturating_duration_since(self.next_start) <= SLACK;
            self.next_start = if is_on_schedule { self.next_start } else { now } + interval;
        }
    }

    pub fn accepted(&mut self, now: Instant) {
        self.accepted = (self.recently_accepted(now) + 1.0, now);
    }

    fn recently_accepted(&self, now: Instant) -> f64 {
        self.accepted.0 * (-(now - self.accepted.1).as_secs_f64()).exp()
    }

    /// An attempt that began at `began` was told to slow down. `longest_hold` bounds what it may ask for.
    pub fn refused(&mut self, now: Instant, began: Instant, retry_after: Option<Duration>, longest_hold: Duration) {
        let hold = retry_after.unwrap_or(DEFAULT_HOLD).min(longest_hold);
        self.next_start = self.next_start.max(now + hold);
        if let Some(slowed) = self.slowed.as_mut().filter(|slowed| began <= slowed.refused_at) {
            // Those that were in flight together are one refusal.
            slowed.from = self.next_start;
            return;
        }
        let (accepted, refused_rate) = (self.recently_accepted(now), self.slowed_to(now));
        let last_doubling = self.slowed.as_ref().filter(|_| refused_rate.is_some()).map(|slowed| slowed.doubling);
        let (rate, doubling) = if accepted < FEW {
            (1.0, last_doubling.map_or(FAST_DOUBLING, |last| (last * 2).min(SLOW_DOUBLING[0])))
        } else {
            let doubling = last_doubling.unwrap_or_default() * 2;
            (accepted / hold.as_secs_f64().max(1.0), doubling.clamp(SLOW_DOUBLING[0], SLOW_DOUBLING[1]))
        };
        let rate = (MARGIN * refused_rate.map_or(rate, |refused| refused.min(rate))).max(SLOWEST);
        self.slowed = Some(Slowed { refused_at: now, from: self.next_start, rate, doubling });
    }
}
