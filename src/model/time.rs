use std::time::Duration;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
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

const DAY: Duration = Duration::from_hours(24);
/// Keeps sums of times and durations far from overflow.
const LONGEST: Duration = DAY.saturating_mul(100 * 366);

/// Reads `250ms`, `1h30m`, `7d` or `6 Months`. A month is 31 days and a year 366, so that what is kept for that long
/// never goes before the calendar says.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    check_months_or_minutes(text)?;
    parse_length(text).map(Length::longest).ok_or_else(|| {
        format!("{text:?} is not a duration; write a number and a unit, as in 30s, 5m, 1h30m, 7d, \"6 months\" or 1y")
    })
}

/// A duration as it was written: months differ in length, and the other units do not.
#[derive(Clone, Copy)]
struct Length {
    months: u32,
    rest: Duration,
}

impl Length {
    fn longest(self) -> Duration {
        DAY * (self.months / 12 * 366 + self.months % 12 * 31) + self.rest
    }

    fn before(self, now: &ZonedDateTime) -> Result<Timestamp, String> {
        let earlier = now.checked_sub(Span::new().months(self.months)).map_err(|error| error.to_string())?;
        Ok(earlier.timestamp() - self.rest)
    }
}

fn parse_length(text: &str) -> Option<Length> {
    let span: Span = text.trim().replace(char::is_whitespace, " ").to_lowercase().parse().ok()?;
    let months = i32::from(span.get_years()) * 12 + span.get_months();
    let rest = span.years(0).months(0).to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    let length = Length { months: months.try_into().ok()?, rest: rest.try_into().ok()? };
    (length.longest() <= LONGEST).then_some(length)
}

/// Other programs read `6M`, and the end of `1y6m`, as months. Beside an hour or a second, as in `1H30M`, it is minutes.
fn check_months_or_minutes(text: &str) -> Result<(), String> {
    let units: Vec<_> = text.split(|c: char| !c.is_alphabetic()).filter(|unit| !unit.is_empty()).collect();
    let Some(index) = units.iter().position(|unit| unit.eq_ignore_ascii_case("m")) else { return Ok(()) };
    let starts_with = |index: usize, letters: &str| {
        units.get(index).is_some_and(|unit| unit.to_lowercase().starts_with(|c| letters.contains(c)))
    };
    let is_ambiguous = match index {
        0 => units[0] == "M" && !starts_with(1, "s"),
        _ => starts_with(index - 1, "y"),
    };
    // ISO 8601, as in P1Y6M, has its own rule.
    if is_ambiguous && !starts_with(0, "p") {
        let advice = "spell the unit out, as in \"6 months\" or \"6 minutes\"";
        return Err(format!("{text:?} is ambiguous: {} may mean months or minutes; {advice}", units[index]));
    }
    Ok(())
}

/// Reads a moment in the past or a date. A date without an offset is in the time zone of `now`.
pub fn parse_time(text: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let text = text.trim();
    let lower = text.to_lowercase();
    let local = |time: DateTime| now.time_zone().to_timestamp(time).map_err(|error| error.to_string());
    if lower == "now" {
        return Ok(now.timestamp());
    }
    if let Some(time) = today_or_yesterday(&lower, now) {
        return local(time);
    }
    if let Ok(moment) = text.parse() {
        return Ok(moment);
    }
    if let Ok(time) = text.replace('/', "-").parse() {
        return local(time);
    }
    if let Some(moment) = with_zone(text, now.time_zone()) {
        return Ok(moment);
    }
    // jiff would take 25:00:00 for twenty-five hours.
    if !text.contains(':')
        && let Some(length) = parse_length(lower.strip_suffix("ago").unwrap_or(&lower))
    {
        check_months_or_minutes(text)?;
        return length.before(now);
    }
    let numbers: Vec<_> = text.split(['/', '.', '-']).collect();
    Err(if numbers.len() == 3 && numbers[0].len() <= 2 {
        format!("{text:?} is ambiguous: the day or the month may come first; write it as YYYY-MM-DD")
    } else {
        format!(
            "{text:?} is not a time; try 1h30m, \"2 hours ago\", 14:00, yesterday, 2027-01-02 or \"2027-01-02 14:00\""
        )
    })
}

/// Reads a time as hookbox prints it, with UTC or the abbreviation of `zone` at its end. Also one whose `+` has become a
/// space, as it does in a query.
fn with_zone(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    let (civil, name) = text.rsplit_once(' ').filter(|(civil, _)| civil.contains(':'))?;
    let time: DateTime = civil.parse().ok()?;
    let (local, utc) = (zone.to_ambiguous_timestamp(time), TimeZone::UTC);
    // When the clocks go back, the abbreviation tells the two readings apart.
    let readings = [(local.earlier(), zone), (local.later(), zone), (utc.to_timestamp(time), &utc)];
    let is_named = |moment: &Timestamp, zone: &TimeZone| {
        ZonedDateTime::new(*moment, zone.clone()).strftime("%Z").to_string().eq_ignore_ascii_case(name)
    };
    let named = readings.into_iter().find_map(|(moment, zone)| moment.ok().filter(|moment| is_named(moment, zone)));
    named.or_else(|| format!("{civil}+{name}").parse().ok())
}

/// Reads `today`, `yesterday 9:30`, or a time of today such as `14:00:05`.
fn today_or_yesterday(text: &str, now: &ZonedDateTime) -> Option<DateTime> {
    let (date, clock) = match text.strip_prefix("yesterday") {
        Some(clock) => (now.date().yesterday().ok()?, clock),
        None => (now.date(), text.strip_prefix("today").unwrap_or(text)),
    };
    if clock.is_empty() && !text.is_empty() {
        return Some(date.into());
    }
    let time = ["%H:%M", "%H:%M:%S"].into_iter().find_map(|format| Time::strptime(format, clock.trim()).ok())?;
    Some(date.to_datetime(time))
}

/// Reads a provider's time for an event: RFC 3339, or seconds or milliseconds since 1970, with or without a fraction.
/// A date and time with no offset is taken as UTC, which keeps one sender's events in order whatever its zone is.
/// RFC 2822 is read too, since Twilio writes it.
pub fn parse_moment(text: &str) -> Option<Timestamp> {
    /// As seconds this is the year 5138, and as milliseconds 1973.
    const SURELY_MILLISECONDS: f64 = 1e11;

    let text = text.trim();
    let moment = match text.parse::<f64>() {
        Ok(number) => {
            let millis = if number < SURELY_MILLISECONDS { number * 1000.0 } else { number };
            Timestamp::from_millisecond(millis.round() as i64).ok()?
        }
        Err(_) => text
            .parse()
            .or_else(|_| format!("{text}Z").parse())
            .or_else(|_| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text))
            .ok()?,
    };
    // Senders write 0 or the year 1 for "no time".
    (moment > Timestamp::UNIX_EPOCH).then_some(moment)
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
    use jiff::tz::offset;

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
            ("6 Months ago", "2026-07-10T10:00:00Z"),
            ("1y 2d", "2026-01-08T10:00:00Z"),
            ("Today", "2027-01-09T22:00:00Z"),
            ("yesterday", "2027-01-08T22:00:00Z"),
            ("9:30", "2027-01-10T07:30:00Z"),
            ("14:00:05", "2027-01-10T12:00:05Z"),
            ("Yesterday 14:00", "2027-01-09T12:00:00Z"),
            ("2027-01-02", "2027-01-01T22:00:00Z"),
            ("2027/01/02", "2027-01-01T22:00:00Z"),
            ("2027-01-02 14:00", "2027-01-02T12:00:00Z"),
            ("2027-01-02t14:00:00z", "2027-01-02T14:00:00Z"),
            ("2027-01-02 14:00:00 UTC", "2027-01-02T14:00:00Z"),
            ("2027-01-02 14:00:00 +02", "2027-01-02T12:00:00Z"),
            ("2027-01-02T14:00:00 05:30", "2027-01-02T08:30:00Z"),
            ("2027-01-02T14:00:00-03:00", "2027-01-02T17:00:00Z"),
        ] {
            assert_eq!(parse(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn the_local_abbreviation_tells_a_repeated_hour_apart_and_no_other_is_guessed_at() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let read = |name| with_zone(&format!("2026-10-25 02:30:00 {name}"), &zone).map(|time| time.to_string());
        let expected = [Some("2026-10-25T00:30:00Z"), Some("2026-10-25T01:30:00Z"), None];
        assert_eq!(["CEST", "cet", "EST"].map(read), expected.map(|time| time.map(String::from)));
    }

    #[test]
    fn months_and_years_are_their_longest_and_never_minutes() {
        let days = |text| parse_duration(text).map(|duration| duration.as_secs() / 86_400);
        for (text, expected) in
            [("6 months", 186), ("6\u{a0}months", 186), ("1mo", 31), ("1Y", 366), ("18 months", 552), ("P1Y6M", 552)]
        {
            assert_eq!(days(text), Ok(expected), "{text}");
        }
        for (text, seconds) in [("6m", 360), ("6 MIN", 360), ("1H30M", 5400), ("5M30S", 330), ("PT6M", 360)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["6M", " 6 M ", "1.5M", "6M2d", "1y6m", "1Y 6M"] {
            assert!(days(text).unwrap_err().contains("ambiguous"), "{text}");
        }
        for text in ["-1y", "1y ago", "101y", "0"] {
            assert!(days(text).unwrap_err().contains("not a duration"), "{text}");
        }
    }

    #[test]
    fn providers_times_are_read_in_each_usual_form() {
        let read = |text| parse_moment(text).map(|time| time.as_millisecond());
        for text in ["1767225600.25", "1767225600250", "2026-01-01T00:00:00.25Z", "2026-01-01 03:00:00.250+03:00"] {
            assert_eq!(read(text), Some(1_767_225_600_250), "{text}");
        }
        assert_eq!(read("2026-01-01 00:00:00"), read(" 1767225600 "));
        assert_eq!(read("Thu, 01 Jan 2026 00:00:00 +0000"), read("1767225600"));
        for text in ["", "0", "-5", "NaN", "inf", "1e300", "soon", "0001-01-01T00:00:00Z"] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn unclear_times_are_refused() {
        for text in ["01/02/2027", "1.2.27", "6M", "6 M ago", "1y6m"] {
            assert!(parse(text).unwrap_err().contains("ambiguous"), "{text}");
        }
        for text in ["5", "25:00:00", "soon", "", "999999w"] {
            assert!(parse(text).unwrap_err().contains("not a time"), "{text}");
        }
    }
}
