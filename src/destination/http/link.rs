//! The connections to one HTTP server, and what it has shown of itself.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::answer;
use super::ask::Habits;
use super::exchange::{End, Exchange};
use super::pool::Pool;
use crate::model::{Outcome, Request};
use crate::net::Dialer;
use crate::net::http::Connection;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a probe's connection must stay open. Docker's port forwarder accepts connections while the application
/// behind it is still starting, and drops them a moment later.
const PROBE_HOLD: Duration = Duration::from_millis(20);
const CLOSES_AT_ONCE: &str = "it closes each connection before a request can be sent";

pub struct Link {
    dialer: Dialer,
    timeout: Duration,
    /// Several partners may be at this server.
    is_shared: bool,
    pool: Pool,
    habits: Mutex<Habits>,
    in_flight: AtomicUsize,
    is_unreachable: AtomicBool,
}

impl Link {
    pub fn new(dialer: Dialer, timeout: Duration) -> Self {
        let (pool, habits, in_flight, is_unreachable) = Default::default();
        Self { dialer, timeout, is_shared: false, pool, habits, in_flight, is_unreachable }
    }

    pub(super) fn for_partners(self) -> Self {
        Self { is_shared: true, ..self }
    }

    /// Whether the last try to connect has failed.
    pub(super) fn is_unreachable(&self) -> bool {
        self.is_unreachable.load(Ordering::Relaxed)
    }

    /// Connects, and keeps the connection for the next request.
    pub async fn probe(&self) -> Result<(), String> {
        let mut connection = self.connect().await?;
        tokio::time::sleep(PROBE_HOLD).await;
        if !connection.is_open() {
            return Err(CLOSES_AT_ONCE.into());
        }
        self.pool.put_unused(connection);
        Ok(())
    }

    pub(super) async fn connect(&self) -> Result<Connection, String> {
        let stream = self.dialer.connect(self.timeout.min(CONNECT_TIMEOUT)).await;
        self.is_unreachable.store(stream.is_err(), Ordering::Relaxed);
        stream.map(Connection::new).inspect_err(|_| self.habits.lock().went_down())
    }

    pub(super) fn close(&self) {
        self.pool.close();
    }

    /// Takes the headers and body out of `request`.
    pub async fn send(&self, request: &mut Request, may_repeat: bool, now: Timestamp) -> Outcome {
        let is_alone = self.in_flight.fetch_add(1, Ordering::Relaxed) == 0;
        let outcome = self.deliver(request, may_repeat, is_alone, now).await;
        self.in_flight.fetch_sub(1, Ordering::Relaxed);
        outcome
    }

    /// Tries another connection for as long as it is sure that the request has had no effect.
    async fn deliver(&self, request: &mut Request, may_repeat: bool, is_alone: bool, now: Timestamp) -> Outcome {
        let mut may_ask = !may_repeat && !request.body.is_empty();
        loop {
            let (mut connection, is_reused) = match self.pool.take() {
                Some(idle) => idle,
                // Boxed, so that the usual path does not carry a TLS handshake's state around.
                None => match Box::pin(self.connect()).await {
                    Ok(connection) => (connection, false),
                    Err(cause) => return Outcome::Unreachable(cause),
                },
            };
            let (started, habits) = (Instant::now(), &self.habits);
            let asks = may_ask && habits.lock().should_ask(started, is_reused);
            // Partners share a link, and one that hangs must not cost the others their connections.
            let unheard = (!is_reused && !self.is_shared).then(|| self.pool.note_unheard());
            let exchange = Exchange { connection: &mut connection, habits, timeout: self.timeout, is_alone, unheard };
            let (cause, is_withheld) = match exchange.run(request, asks).await {
                End::Answered(head) => {
                    let (answer, is_reusable) = answer::read(&mut connection, &head, &request.method, now).await;
                    if is_reusable {
                        self.pool.put(connection, started.elapsed());
                    }
                    return Outcome::Answered(answer);
                }
                End::ExpectationFailed => {
                    habits.lock().saw_417();
                    may_ask = false;
                    continue;
                }
                End::Unsent if is_reused => continue,
                End::Unsent => return Outcome::Unreachable(CLOSES_AT_ONCE.into()),
                End::Withheld(cause) => (cause, true),
                End::NoAnswer(cause) => (cause, false),
            };
            if is_reused {
                self.pool.doubt();
            }
            let mut habits = habits.lock();
            habits.unanswered();
            return if is_withheld && habits.is_loss_harmless() {
                Outcome::Withheld(cause)
            } else {
                Outcome::NoAnswer(cause)
            };
        }
    }
}
