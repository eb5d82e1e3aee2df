//! The retry table.

use std::time::Duration;

use http::StatusCode;

use crate::destination::Retry;
use crate::model::{Answer, Next, Outcome, Reason};

/// How long a delivery waits after the first and the second time that its connection ended before its body was asked
/// for. A third time it is `unknown`: by then it is likelier that its headers alone bring the handler down.
const AFTER_WITHHELD: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(3)];
/// An event that cannot go for a reason of its own waits as long again as it has so far, within these bounds.
const DEFERRAL: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(30)];

/// What the table needs to know about one attempt.
pub struct Circumstances<'a> {
    pub retry: &'a Retry,
    /// From 1.
    pub attempt: u32,
    /// How many earlier connections ended with no answer.
    pub losses: u32,
    /// How long the delivery has been queued.
    pub waited: Duration,
    /// A read, or an idempotent destination: sending it twice does no harm.
    pub may_repeat: bool,
    pub wait_when_down: bool,
    /// It is an alert or a callback, and so does not go to the application.
    pub is_for_stranger: bool,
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
        &Outcome::Answered(ref answer @ Answer { status, retry_after, .. }) => match status {
            _ if status.is_success() => Next::Delivered,
            _ if of.retry.also.contains(&status.as_u16()) => again(retry_after),
            _ if answer.is_gateway_timeout() => unanswered(retry_after),
            _ if status.is_server_error() => again(retry_after),
            // The handler is still at work on the copy that got no answer.
            StatusCode::CONFLICT if of.may_repeat && of.losses > 0 => again(retry_after),
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS if of.is_for_stranger => again(retry_after),
            _ => Next::Dead(Reason::Rejected),
        },
        Outcome::Rejected(_) => Next::Dead(Reason::Rejected),
        Outcome::NoAnswer(_) => unanswered(None),
        Outcome::Withheld(_) => match AFTER_WITHHELD.get(of.losses as usize) {
            Some(delay) if of.wait_when_down => Next::Wait(*delay),
            Some(_) => again(None),
            None => unanswered(None),
        },
        Outcome::Unreachable(_) | Outcome::Unavailable(_) if of.wait_when_down => Next::Wait(Duration::ZERO),
        Outcome::Deferred(_) if of.wait_when_down => Next::Wait(of.waited.clamp(DEFERRAL[0], DEFERRAL[1])),
        Outcome::Unreachable(_) | Outcome::Unavailable(_) | Outcome::Deferred(_) => again(None),
    }
}

/// Whether `outcome` adds to a delivery's `losses`.
pub fn is_loss(outcome: &Outcome) -> bool {
    match outcome {
        Outcome::Answered(answer) => answer.is_gateway_timeout(),
        outcome => matches!(outcome, Outcome::NoAnswer(_) | Outcome::Withheld(_)),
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
        let retry = &Retry { attempts: 100, ..Retry::default() };
        let (status, retry_after) = (StatusCode::SERVICE_UNAVAILABLE, retry_after.map(Duration::from_secs));
        let (losses, waited, may_repeat, wait_when_down, is_for_stranger) = (0, Duration::ZERO, false, true, false);
        let of = Circumstances { retry, attempt, losses, waited, may_repeat, wait_when_down, is_for_stranger };
        next(&Outcome::Answered(Answer { status, retry_after, ..Answer::default() }), &of, jitter)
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
