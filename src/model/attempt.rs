use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Name, Reason, printable};

/// What came of trying a delivery. Every kind of destination answers with one of these.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// An HTTP application answered.
    Answered { status: StatusCode, body: String, location: Option<String>, retry_after: Option<Duration> },
    /// A database or stream took it. `rows` are the JSON objects that a script returned.
    Taken { rows: Vec<String> },
    /// It was refused, or cannot be sent at all, and trying again would change nothing.
    Rejected(String),
    /// It was sent, and no answer came.
    NoAnswer(String),
    /// It never left.
    NotSent(String),
}

/// One try of a delivery, as recorded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    pub destination: Name,
    /// From 1, and anew on each replay.
    pub number: u32,
    /// 0 for the first delivery, then from 1.
    pub replay: u32,
    pub started_at: Timestamp,
    pub duration_ms: u64,
    /// The HTTP status, if there was one.
    pub status: Option<u16>,
    pub error: Option<String>,
    /// The start of the answer's body.
    pub answer: String,
}

impl Attempt {
    /// How much of an answer is kept.
    pub const ANSWER_BYTES: usize = 1024;

    /// One safe line: `503 Service Unavailable`, or the error.
    pub fn summary(&self) -> String {
        let status = self.status.and_then(|status| StatusCode::from_u16(status).ok());
        match (status, &self.error) {
            (Some(status), Some(error)) => format!("{status}, {}", printable(error)),
            (Some(status), None) => status.to_string(),
            (None, Some(error)) => printable(error),
            (None, None) => "ok".to_owned(),
        }
    }
}

/// Where an outcome leaves a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Delivered,
    /// Try again after this delay.
    Retry(Duration),
    /// Go back in the queue; this did not count as an attempt.
    Wait,
    Dead(Reason),
}
