//! Delivery to an application over HTTP.

mod answer;
mod ask;
mod exchange;
pub mod partners;
mod pool;
mod request;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use self::ask::Habits;
use self::exchange::{End, Exchange};
use self::pool::Pool;
use self::settings::{HeaderText, Target};
pub(super) use self::settings::{KEYS, read};
use super::{Outgoing, Preview, Transport};
use crate::model::{Outcome, Request};
use crate::net::Dialer;
use crate::net::http::Connection;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a probe's connection must stay open. Docker's port forwarder accepts connections while the application
/// behind it is still starting, and drops them a moment later.
const PROBE_HOLD: Duration = Duration::from_millis(20);
const CLOSES_AT_ONCE: &str = "it closes each connection before a request can be sent";

struct Application {
    target: Target,
    link: Arc<Link>,
}

/// The connections to one server, and what it has shown of itself.
struct Link {
    dialer: Dialer,
    timeout: Duration,
    pool: Pool,
    habits: Mutex<Habits>,
    in_flight: AtomicUsize,
    is_unreachable: AtomicBool,
}

impl Link {
    fn new(dialer: Dialer, timeout: Duration) -> Self {
        let (in_flight, is_unreachable) = Default::default();
        Self { dialer, timeout, pool: Pool::default(), habits: Mutex::default(), in_flight, is_unreachable }
    }
}

impl Transport for Application {
    fn probe(&self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async {
            // A callback is never `unknown`, so nothing is gained by connecting before it is marked.
            if self.target.is_partners && !self.link.is_unreachable.load(Ordering::Relaxed) {
                return Ok(());
            }
            let mut connection = self.connect().await?;
            tokio::time::sleep(PROBE_HOLD).await;
            if !connection.is_open() {
                return Err(CLOSES_AT_ONCE.into());
            }
            self.link.pool.put_unused(connection);
            Ok(())
        })
    }

    fn send<'a>(&'a self, outgoing: Outgoing<'a>) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let mut request = match request::build(&outgoing, &self.target) {
                Ok(request) => request,
                Err(outcome) => return outcome,
            };
            let (may_repeat, now) = (outgoing.may_repeat, outgoing.now);
            request.body = outgoing.into_body(request.body);
            let is_alone = self.link.in_flight.fetch_add(1, Ordering::Relaxed) == 0;
            let outcome = self.deliver(&mut request, may_repeat, is_alone, now).await;
            self.link.in_flight.fetch_sub(1, Ordering::Relaxed);
            outcome
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { self.link.pool.close() })
    }

    fn check(&self) -> BoxFuture<'_, Result<Vec<String>, String>> {
        Box::pin(async { self.connect().await.map(|_| Vec::new()) })
    }

    fn is_remote(&self) -> bool {
        !self.target.is_on_this_machine()
    }

    fn preview(&self, outgoing: &Outgoing) -> Option<Result<Preview, Outcome>> {
        let Target { url, shape, unix_socket, .. } = &self.target;
        Some(request::build(outgoing, &self.target).map(|mut request| {
            // A destination's fixed headers are where its credentials go.
            let fixed =
                shape.headers.iter().filter(|(name, text)| name != "host" && matches!(text, HeaderText::Fixed(_)));
            request.remove_headers(|name| name == "authorization" || fixed.clone().any(|(own, _)| own == name));
            let is_public = !self.target.path_may_be_secret() && !url.path_and_query.to_string().contains('?');
            let site = is_public.then(|| format!("{}://{}", url.site.scheme(), url.site.authority));
            Preview { request, site, unix_socket: unix_socket.clone() }
        }))
    }
}

impl Application {
    async fn connect(&self) -> Result<Connection, String> {
        let stream = self.link.dialer.connect(self.link.timeout.min(CONNECT_TIMEOUT)).await;
        self.link.is_unreachable.store(stream.is_err(), Ordering::Relaxed);
        stream.map(Connection::new).inspect_err(|_| self.link.habits.lock().went_down())
    }

    /// Tries another connection for as long as it is sure that the request has had no effect.
    async fn deliver(&self, request: &mut Request, may_repeat: bool, is_alone: bool, now: jiff::Timestamp) -> Outcome {
        let mut may_ask = !may_repeat && !request.body.is_empty();
        loop {
            let (mut connection, is_reused) = match self.link.pool.take() {
                Some(idle) => idle,
                // Boxed, so that the usual path does not carry a TLS handshake's state around.
                None => match Box::pin(self.connect()).await {
                    Ok(connection) => (connection, false),
                    Err(cause) => return Outcome::Unreachable(cause),
                },
            };
            let (started, habits) = (Instant::now(), &self.link.habits);
            let asks = may_ask && habits.lock().should_ask(started, is_reused);
            // Partners share a link, and one that hangs must not cost the others their connections.
            let unheard = (!is_reused && !self.target.is_partners).then(|| self.link.pool.note_unheard());
            let exchange =
                Exchange { connection: &mut connection, habits, timeout: self.link.timeout, is_alone, unheard };
            let (cause, is_withheld) = match exchange.run(request, asks).await {
                End::Answered(head) => {
                    let (mut answer, is_reusable) = answer::read(&mut connection, &head, &request.method, now).await;
                    if is_reusable {
                        self.link.pool.put(connection, started.elapsed());
                    }
                    if self.target.path_may_be_secret() {
                        answer::hide_path(&mut answer, &request.path);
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
                self.link.pool.doubt();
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
