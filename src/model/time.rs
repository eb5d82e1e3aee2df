use std::time::Duration;

use jiff::civil::DateTime;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, ZonedDateTime};

/// The wall clock. `main` hands it in, so that tests can make it jump.
#[derive(Clone, Copy)]
pub struct Clock(pub fn() -> Timestamp);

impl Clock {
    pub const SYSTEM: Self = Self(Timestamp::now);

    pub fn now(self) -> Timestamp {
        (self.0)()
    }
}

/// `time` in this machine's time zone.
pub fn local(time: Timestamp) -> ZonedDateTime {
    ZonedDateTime::new(time, jiff::tz::TimeZone::system())
}

/// Keeps sums of times and durations far from overflow.
const LONGEST: Duration = Duration::from_hours(100 * 365 * 24);

/// Reads `250ms`, `1h30m`, `7d` or `2 Weeks`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let span: Option<Span> = text.trim().to_lowercase().parse().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|duration| Duration::try_from(duration).ok())
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| format!("{text:?} is not a duration; write a number and a unit, as in 30s, 5m, 1h30m, 7d or 2w"))
}

/// Reads a moment in the past or a date. A date without an offset is in the time zone of `now`.
pub fn parse_time(text: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let text = text.trim();
    let lower = text.to_lowercase();
    let local = |time: DateTime| now.time_zone().to_timestamp(time).map_err(|error| error.to_string());
    match lower.as_str() {
        "now" => return Ok(now.timestamp()),
        "today" => return local(now.date().into()),
        "yesterday" => return local(now.date().yesterday().map_err(|error| error.to_string())?.into()),
        _ => {}
    }
    if let Ok(moment) = text.parse() {
        return Ok(moment);
    }
    if let Ok(time) = text.replace('/', "-").parse() {
        return local(time);
    }
    // jiff would take 14:00:00 for fourteen hours.
    if !text.contains(':')
        && let Ok(duration) = parse_duration(lower.strip_suffix("ago").unwrap_or(&lower))
    {
        return Ok(now.timestamp() - duration);
    }
    let numbers: Vec<_> = text.split(['/', '.', '-']).collect();
    Err(if numbers.len() == 3 && numbers[0].len() <= 2 {
        format!("{text:?} is ambiguous: the day or the month may come first; write it as YYYY-MM-DD")
    } else {
        format!("{text:?} is not a time; try 1h30m, \"2 hours ago\", yesterday, 2027-01-02 or \"2027-01-02 14:00\"")
    })
}

/// The time from `since` to `now`; zero if the clock has gone back.
pub fn elapsed(since: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(since).max(SignedDuration::ZERO).unsigned_abs()
}

/// A duration to the precision that a person cares about: `40ms`, `12s`, `3h 5m`.
pub fn rough(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let pair = |large, large_unit, small, small_unit| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit} {small}{small_unit}"),
    };
    match seconds {
        0 => format!("{}ms", duration.as_millis()),
        1..60 => format!("{seconds}s"),
        60..3600 => pair(seconds / 60, "m", seconds % 60, "s"),
        3600..86_400 => pair(seconds / 3600, "h", seconds / 60 % 60, "m"),
        _ => pair(seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::{TimeZone, offset};

    use super::*;

    fn parse(text: &str) -> Result<String, String> {
        let zone = TimeZone::fixed(offset(2));
        let now = ZonedDateTime::new("2027-01-10T10:00:00Z".parse().unwrap(), zone);
        parse_time(text, &now).map(|time| time.to_string())
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        for (text, expected) in [
            ("30s", "2027-01-10T09:59:30Z"),
            ("1H30M", "2027-01-10T08:30:00Z"),
            (" 2 Hours AGO ", "2027-01-10T08:00:00Z"),
            ("1w", "2027-01-03T10:00:00Z"),
            ("Today", "2027-01-09T22:00:00Z"),
            ("yesterday", "2027-01-08T22:00:00Z"),
            ("2027-01-02", "2027-01-01T22:00:00Z"),
            ("2027/01/02", "2027-01-01T22:00:00Z"),
            ("2027-01-02 14:00", "2027-01-02T12:00:00Z"),
            ("2027-01-02t14:00:00z", "2027-01-02T14:00:00Z"),
            ("2027-01-02T14:00:00-03:00", "2027-01-02T17:00:00Z"),
        ] {
            assert_eq!(parse(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn unclear_times_are_refused() {
        for text in ["01/02/2027", "1.2.27"] {
            assert!(parse(text).unwrap_err().contains("ambiguous"), "{text}");
        }
        for text in ["5", "14:00:00", "soon", "", "999999w"] {
            assert!(parse(text).unwrap_err().contains("not a time"), "{text}");
        }
    }
}
