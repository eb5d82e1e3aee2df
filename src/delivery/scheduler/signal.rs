//! What the outcome of one attempt says about its destination.

use std::time::Duration;

use http::StatusCode;

use crate::model::{Answer, Outcome};

#[derive(Clone, Debug, PartialEq)]
pub enum Signal {
    /// It dealt with the event, well or badly: a 200, but also a 422 or a 500.
    Working,
    /// It answered as a missing route or a wrong secret would, which may hold for all events of this source.
    Refused(StatusCode),
    /// It asked for fewer requests.
    TooFast {
        retry_after: Option<Duration>,
    },
    /// It may be down for every event.
    Failed(Failure),
    Unreachable(String),
    /// The attempt says nothing about it.
    Nothing,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// No answer came, which may have cost a dead letter.
    NoAnswer(String),
    /// A 502 or 503, as a proxy gives when nothing stands behind it.
    Gateway { status: StatusCode, retry_after: Option<Duration> },
    /// It said itself that it takes nothing now.
    Unavailable(String),
}

impl Signal {
    pub fn of(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Answered(answer) => Self::of_answer(answer),
            Outcome::Taken { .. } | Outcome::Rejected(_) => Self::Working,
            Outcome::NoAnswer(cause) | Outcome::Withheld(cause) => Self::Failed(Failure::NoAnswer(cause.clone())),
            Outcome::Unavailable(cause) => Self::Failed(Failure::Unavailable(cause.clone())),
            Outcome::Unreachable(cause) => Self::Unreachable(cause.clone()),
            Outcome::Deferred(_) => Self::Nothing,
        }
    }

    fn of_answer(answer @ &Answer { status, retry_after, .. }: &Answer) -> Self {
        match status.as_u16() {
            _ if answer.is_gateway_timeout() => Self::Failed(Failure::NoAnswer(format!("it answers {status}"))),
            300..=399 | 401 | 403 | 404 | 405 | 407 | 410 => Self::Refused(status),
            429 => Self::TooFast { retry_after },
            502 => Self::Failed(Failure::Gateway { status, retry_after: None }),
            503 => Self::Failed(Failure::Gateway { status, retry_after }),
            _ => Self::Working,
        }
    }
}
