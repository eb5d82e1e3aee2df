//! One request on one connection, up to the head of its final answer.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout, timeout_at};

use super::ask::{Asked, Habits};
use super::pool::Unheard;
use crate::model::{Request, rough};
use crate::net::http::{Connection, Head, encode_head};

/// How often a withheld body looks at whether other attempts have shown that no `100` will come.
const RECONSIDER_EVERY: Duration = Duration::from_millis(100);

/// After an early success, a server that takes no more of the body for this long is not going to read it.
const WRITE_STALL: Duration = Duration::from_secs(1);

pub struct Exchange<'a> {
    pub connection: &'a mut Connection,
    pub habits: &'a Mutex<Habits>,
    /// For the `100`, and then again for the answer: a wait in the server's queue takes nothing from its handler.
    pub timeout: Duration,
    /// No other attempt was in flight when this one began.
    pub is_alone: bool,
    pub unheard: Option<Unheard<'a>>,
}

pub enum End {
    Answered(Head),
    /// The server will not be asked. The request still has its body.
    ExpectationFailed,
    /// Not a byte left. The request still has its body.
    Unsent,
    /// The connection ended, or time ran out, while the body was withheld.
    Withheld(String),
    NoAnswer(String),
}

impl Exchange<'_> {
    /// Takes the headers and body out of `request` once they cannot be needed again, so that a slow answer holds neither.
    pub async fn run(mut self, request: &mut Request, asks: bool) -> End {
        self.connection.queue(encode_head(request, asks), if asks { Bytes::new() } else { request.body.clone() });
        if !timeout(self.timeout, self.connection.start_writing()).await.unwrap_or(true) {
            return End::Unsent;
        }
        let mut asked = None;
        if asks {
            asked = Some(match self.wait_for_continue().await {
                Err(cause) => return End::Withheld(cause),
                Ok(None) => Asked::Ignored { was_alone: self.is_alone },
                Ok(Some(head)) if head.status == StatusCode::CONTINUE => Asked::Continued,
                Ok(Some(head)) if head.status == StatusCode::EXPECTATION_FAILED => return End::ExpectationFailed,
                Ok(Some(head)) => {
                    self.habits.lock().answered(Some(Asked::AnsweredAtOnce), Duration::ZERO);
                    self.connection.queue_body(std::mem::take(&mut request.body));
                    return self.finish(head).await;
                }
            });
            self.connection.queue_body(request.body.clone());
        }
        if !matches!(asked, Some(Asked::Ignored { .. })) {
            (request.headers, request.body) = Default::default();
        }
        self.wait_for_answer(asked).await
    }

    /// The `100` or a final answer; `None` if the body is to go without either.
    async fn wait_for_continue(&mut self) -> Result<Option<Head>, String> {
        let started = Instant::now();
        loop {
            let longest = self.habits.lock().longest_wait(self.is_alone).map(|wait| wait.min(self.timeout / 2));
            if longest.is_some_and(|longest| started.elapsed() >= longest) {
                return Ok(None);
            } else if started.elapsed() >= self.timeout {
                return Err(format!("timeout: no answer, nor a request for the body, in {}", rough(self.timeout)));
            }
            let rest = longest.unwrap_or(self.timeout).saturating_sub(started.elapsed());
            if let Ok(head) = timeout(rest.min(RECONSIDER_EVERY), self.next_head()).await {
                return head.map(Some).map_err(|error| format!("no answer, nor a request for the body: {error}"));
            }
        }
    }

    async fn wait_for_answer(&mut self, mut asked: Option<Asked>) -> End {
        let started = Instant::now();
        loop {
            let head = match timeout_at(started + self.timeout, self.next_head()).await {
                Ok(Ok(head)) => head,
                Ok(Err(error)) => return End::NoAnswer(format!("no answer: {error}")),
                Err(_) => return End::NoAnswer(format!("timeout: no answer in {}", rough(self.timeout))),
            };
            match head.status {
                StatusCode::CONTINUE => asked = asked.and(Some(Asked::Continued)),
                StatusCode::EXPECTATION_FAILED if matches!(asked, Some(Asked::Ignored { .. })) => {
                    return End::ExpectationFailed;
                }
                _ => {
                    self.habits.lock().answered(asked, started.elapsed());
                    return self.finish(head).await;
                }
            }
        }
    }

    /// The next `100` or final answer.
    async fn next_head(&mut self) -> io::Result<Head> {
        loop {
            let head = self.connection.next_head().await?;
            self.unheard = None;
            if head.status == StatusCode::CONTINUE {
                self.habits.lock().saw_continue();
            }
            if head.status == StatusCode::CONTINUE || !head.status.is_informational() {
                return Ok(head);
            }
        }
    }

    /// A handler may answer 200 first and read the body afterwards, so after a success the rest is still written.
    async fn finish(&mut self, head: Head) -> End {
        while head.status.is_success() && !self.connection.has_written_all() {
            let left = self.connection.unsent_bytes();
            let _ = timeout(WRITE_STALL, self.connection.finish_writing()).await;
            if self.connection.unsent_bytes() == left {
                break;
            }
        }
        End::Answered(head)
    }
}
