//! The retry table.

use std::time::Duration;

use http::StatusCode;

use crate::config::Retry;
use crate::model::{Next, Outcome, Reason};

/// What the table needs to know about one attempt.
pub struct Circumstances<'a> {
    pub retry: &'a Retry,
    /// From 1.
    pub attempt: u32,
    /// A read, or an idempotent destination: sending it twice does no harm.
    pub may_repeat: bool,
    pub wait_when_down: bool,
}

/// `jitter` is from 0 to 1.
pub fn next(outcome: &Outcome, of: &Circumstances, jitter: f64) -> Next {
    let again = |asked: Option<Duration>| match of.attempt < of.retry.attempts {
        true => Next::Retry(delay(of, jitter).max(asked.unwrap_or_default()).min(of.retry.max)),
        false => Next::Dead(Reason::Exhausted),
    };
    let unanswered = |asked| if of.may_repeat { again(asked) } else { Next::Dead(Reason::Unknown) };
    match outcome {
        Outcome::Taken { .. } => Next::Delivered,
        Outcome::Answered { status, retry_after, .. } => match *status {
            status if status.is_success() => Next::Delivered,
            status if of.retry.also.contains(&status.as_u16()) => again(*retry_after),
            // A gateway gave up waiting, and the application behind it may have carried on.
            StatusCode::GATEWAY_TIMEOUT => unanswered(*retry_after),
            status if status.is_server_error() => again(*retry_after),
            _ => Next::Dead(Reason::Rejected),
        },
        Outcome::Rejected(_) => Next::Dead(Reason::Rejected),
        Outcome::NoAnswer(_) => unanswered(None),
        Outcome::NotSent(_) if of.wait_when_down => Next::Wait,
        Outcome::NotSent(_) => again(None),
    }
}

/// 5s, 10s, 20s... by default, each within a fifth either way. Thirty attempts then span about three days.
fn delay(of: &Circumstances, jitter: f64) -> Duration {
    let doubled = of.retry.first.saturating_mul(2_u32.saturating_pow(of.attempt - 1));
    doubled.min(of.retry.max).mul_f64(0.8 + 0.4 * jitter)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(attempt: u32, retry_after: Option<u64>, jitter: f64) -> Next {
        let retry = Retry { attempts: 100, ..Retry::default() };
        let (status, retry_after) = (StatusCode::SERVICE_UNAVAILABLE, retry_after.map(Duration::from_secs));
        let outcome = Outcome::Answered { status, body: String::new(), location: None, retry_after };
        next(&outcome, &Circumstances { retry: &retry, attempt, may_repeat: false, wait_when_down: true }, jitter)
    }

    #[test]
    fn delays_double_with_jitter_up_to_the_maximum() {
        let seconds = |seconds| Next::Retry(Duration::from_secs(seconds));
        assert_eq!([after(1, None, 0.0), after(1, None, 0.5), after(1, None, 1.0)], [4, 5, 6].map(seconds));
        assert_eq!(after(4, None, 0.5), seconds(40));
        assert_eq!(after(99, None, 1.0), seconds(4 * 3600));
        assert_eq!(after(100, None, 0.5), Next::Dead(Reason::Exhausted));
    }

    #[test]
    fn retry_after_lengthens_a_delay_but_not_past_the_maximum() {
        assert_eq!(after(1, Some(90), 0.0), Next::Retry(Duration::from_secs(90)));
        assert_eq!(after(1, Some(u64::MAX), 0.0), Next::Retry(Duration::from_hours(4)));
    }
}
