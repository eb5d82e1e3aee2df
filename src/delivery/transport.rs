//! The kinds of destination, behind one pair of verbs: connect and send.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::gate::Limits;
use super::keep_alive::KeepAlive;
#[cfg(feature = "nats")]
use super::nats;
use super::{Parcel, forward, http, sqlite};
use crate::config::{Destination, HttpTarget, Settings, Target};
use crate::inbox::Opened;
use crate::model::Outcome;
use crate::store::events::Record;

/// How long an HTTP connection may sit idle. If the application closed it just as a write went out, nobody could know
/// whether the write was read, so this is far below any server's keep-alive timeout.
const IDLE: Duration = Duration::from_millis(50);
/// How long a new connection waits for the mark of the delivery that it was opened for.
const AWAITING_MARK: Duration = Duration::from_secs(1);
/// How long a doubtful connection must stay open before it is used.
const SETTLE: Duration = Duration::from_millis(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

const CLOSES_AT_ONCE: &str = "it closes each connection before a request can be sent";

/// A destination under one version of the settings.
pub struct Link {
    pub destination: Arc<Destination>,
    pub settings: Arc<Settings>,
    transport: Transport,
    keep_alive: Arc<KeepAlive>,
}

enum Transport {
    Http(Arc<HttpTarget>),
    Sqlite(sqlite::Database),
    #[cfg(feature = "nats")]
    Nats(nats::Cluster),
}

/// The result of connecting, waiting for a delivery.
pub struct Ready {
    connection: Connection,
    since: Instant,
    pub is_used: bool,
}

enum Connection {
    Http(http::Connection),
    #[cfg(feature = "nats")]
    Nats(Arc<nats::Session>),
    /// The transport keeps one of its own, which all attempts share.
    Shared,
    Closed,
    Failed(String),
}

impl Ready {
    pub fn closed_at_once() -> Self {
        let connection = Connection::Failed(CLOSES_AT_ONCE.into());
        Self { connection, since: Instant::now(), is_used: false }
    }

    /// Docker's port forwarder accepts connections while the application behind it is still starting, and drops them
    /// a moment later. Taking that for the end of an outage would turn the whole backlog `unknown`.
    pub async fn if_it_stays_open(self) -> Self {
        if matches!(self.connection, Connection::Http(_)) {
            tokio::time::sleep(SETTLE).await;
        }
        if self.is_open() { Self { since: Instant::now(), ..self } } else { Self::closed_at_once() }
    }

    pub fn failure(&self) -> Option<&str> {
        if let Connection::Failed(cause) = &self.connection { Some(cause) } else { None }
    }

    pub fn is_open(&self) -> bool {
        match &self.connection {
            Connection::Http(connection) => !connection.is_closed(),
            #[cfg(feature = "nats")]
            Connection::Nats(session) => session.is_open(),
            Connection::Shared | Connection::Failed(_) => true,
            Connection::Closed => false,
        }
    }

    pub fn stale_at(&self, is_wanted: bool) -> Option<Instant> {
        let life = if is_wanted && !self.is_used { AWAITING_MARK } else { IDLE };
        matches!(self.connection, Connection::Http(_) | Connection::Failed(_)).then(|| self.since + life)
    }
}

impl Link {
    pub fn new(destination: Arc<Destination>, settings: Arc<Settings>) -> Self {
        let transport = Transport::new(&destination, &settings.targets[&destination.name]);
        Self { destination, settings, transport, keep_alive: Arc::default() }
    }

    pub fn limits(&self) -> Limits {
        let Destination { concurrency, interval, wait_when_down, .. } = *self.destination;
        let is_remote = matches!(&self.transport, Transport::Http(target) if !target.is_on_this_machine());
        Limits {
            concurrency,
            interval,
            wait_when_down,
            longest_probe_gap: Duration::from_secs(if is_remote { 15 } else { 1 }),
        }
    }

    /// The parcel of a first attempt.
    pub fn parcel<'a>(&'a self, event: &'a Record, opened: &'a Opened, now: Timestamp) -> Parcel<'a> {
        let endpoint = self.settings.config.sources.get(&event.source).and_then(|source| source.endpoint.as_ref());
        let credentials = self.settings.credentials.get(&event.source);
        Parcel { event, opened, attempt: 1, replay: 0, now, endpoint, credentials }
    }

    pub async fn connect(&self) -> Ready {
        let connection = self.transport.connect(self.destination.timeout).await;
        Ready { connection: connection.unwrap_or_else(Connection::Failed), since: Instant::now(), is_used: false }
    }

    pub async fn send(&self, ready: &mut Ready, parcel: &Parcel<'_>) -> Outcome {
        let outcome = match &self.transport {
            Transport::Http(target) => self.send_http(ready, parcel, target).await,
            Transport::Sqlite(database) => database.apply(parcel).await,
            #[cfg(feature = "nats")]
            Transport::Nats(_) => self.send_nats(ready, parcel).await,
        };
        (ready.since, ready.is_used) = (Instant::now(), true);
        outcome
    }

    #[cfg(feature = "nats")]
    async fn send_nats(&self, ready: &mut Ready, parcel: &Parcel<'_>) -> Outcome {
        if !ready.is_open() {
            *ready = self.connect().await;
        }
        match &ready.connection {
            Connection::Nats(session) => session.publish(parcel, self.destination.timeout).await,
            _ => Outcome::NotSent(ready.failure().unwrap_or_default().to_owned()),
        }
    }

    async fn send_http(&self, ready: &mut Ready, parcel: &Parcel<'_>, target: &HttpTarget) -> Outcome {
        let request = match forward::request(parcel, target).and_then(http::prepare) {
            Ok(request) => request,
            Err(cause) => return Outcome::Rejected(cause),
        };
        let secret_path = target.path_may_be_secret.then(|| request.uri().path().to_owned());
        let outcome = self.exchange(ready, request, parcel.now).await;
        if ready.is_used && matches!(outcome, Outcome::NoAnswer(_)) {
            self.keep_alive.doubt();
        }
        if !self.keep_alive.is_proven()
            && ready.failure().is_none()
            && let Connection::Http(connection) = std::mem::replace(&mut ready.connection, Connection::Closed)
        {
            self.keep_alive.watch(connection, 2 * IDLE);
        }
        http::without_path(outcome, secret_path)
    }

    /// Connects again, once, if the request was not written.
    async fn exchange(&self, ready: &mut Ready, mut request: http::Outgoing, now: Timestamp) -> Outcome {
        let is_fresh = ready.stale_at(true).is_none_or(|stale_at| Instant::now() < stale_at);
        let is_usable = is_fresh && (!ready.is_used || self.keep_alive.is_proven());
        for reconnect in [false, true].into_iter().skip(usize::from(!is_usable)) {
            if reconnect {
                // Closed first: a server with one thread takes no second connection until then.
                ready.connection = Connection::Closed;
                let (was_used, new) = (ready.is_used, self.connect().await);
                *ready = if was_used { new } else { new.if_it_stays_open().await };
            }
            if let Connection::Http(connection) = &mut ready.connection {
                match connection.send(request, self.destination.timeout, now).await {
                    Ok(outcome) => return outcome,
                    Err(unsent) => request = *unsent,
                }
            }
        }
        Outcome::NotSent(ready.failure().unwrap_or(CLOSES_AT_ONCE).to_owned())
    }
}

impl Transport {
    fn new(destination: &Destination, target: &Target) -> Self {
        match target {
            Target::Http(target) => Self::Http(target.clone()),
            Target::Sqlite(target) => Self::Sqlite(sqlite::Database::new(destination, target.clone())),
            #[cfg(feature = "nats")]
            Target::Nats(target) => Self::Nats(nats::Cluster::new(target.clone())),
        }
    }

    async fn connect(&self, timeout: Duration) -> Result<Connection, String> {
        let connect = async {
            match self {
                Self::Http(target) => http::Connection::open(target).await.map(Connection::Http),
                Self::Sqlite(database) => database.open().await.map(|()| Connection::Shared),
                #[cfg(feature = "nats")]
                Self::Nats(cluster) => cluster.session().await.map(Connection::Nats),
            }
        };
        let timed_out = |_| Err("cannot connect: timed out".to_owned());
        tokio::time::timeout(timeout.min(CONNECT_TIMEOUT), connect).await.unwrap_or_else(timed_out)
    }
}

/// Tries a destination without delivering anything. Returns warnings. Each, like the error, says what to fix.
pub async fn check(destination: &Destination, target: &Target) -> Result<Vec<String>, String> {
    let transport = Transport::new(destination, target);
    transport.connect(destination.timeout).await?;
    match &transport {
        Transport::Http(_) => Ok(Vec::new()),
        Transport::Sqlite(database) => database.compile_script().await.map(|()| Vec::new()),
        #[cfg(feature = "nats")]
        Transport::Nats(cluster) => cluster.session().await?.check(&destination.sources).await,
    }
}
