//! A connection for each event that is running, and what to do when a transaction fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout;

use super::{CONNECT_TIMEOUT, Engine};
use crate::destination::script::{Bindings, Failure};
use crate::destination::{Outgoing, Transport};
use crate::model::{Outcome, rough};

/// An older connection is not used again: a firewall may have forgotten it, or the schema changed since its set-up.
const CONNECTION_LIFE: Duration = Duration::from_mins(1);
/// The server enforces the timeout. hookbox waits this much longer to hear of it.
const GRACE: Duration = Duration::from_secs(2);
/// How long an event that could get no connection of its own waits for another event's.
const LONGEST_TURN: Duration = Duration::from_secs(1);
/// After this many conflicts in a row, an event goes back to the queue for a while.
const MOST_CONFLICTS: u32 = 5;

pub struct Pool<E: Engine> {
    engine: E,
    /// One permit for each event that may run.
    running: Semaphore,
    timeout: Duration,
    is_remote: bool,
    idle: Mutex<Vec<Pooled<E>>>,
    has_idle: Notify,
    /// Each open connection holds a clone.
    open: Arc<()>,
}

struct Pooled<E: Engine> {
    connection: E::Connection,
    opened_at: Instant,
    _open: Arc<()>,
}

impl<E: Engine> Transport for Pool<E> {
    fn probe(&self) -> BoxFuture<'_, Result<(), String>> {
        // The idle connections may be all that the server allows.
        Box::pin(async { if self.idle.lock().is_empty() { self.connect().await.map(drop) } else { Ok(()) } })
    }

    fn send<'a>(&'a self, outgoing: Outgoing<'a>) -> BoxFuture<'a, Outcome> {
        Box::pin(async {
            match Bindings::of(outgoing) {
                Ok(event) => self.deliver(&event).await,
                Err(outcome) => outcome,
            }
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { self.idle.lock().clear() })
    }

    fn check(&self) -> BoxFuture<'_, Result<Vec<String>, String>> {
        Box::pin(async {
            let mut connection = self.connect().await?;
            let checked = timeout(CONNECT_TIMEOUT, self.engine.check(&mut connection)).await;
            checked.map_err(|_| silence(CONNECT_TIMEOUT))?.map_err(Failure::message)?;
            Ok(Vec::new())
        })
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }
}

impl<E: Engine> Pool<E> {
    pub fn new(engine: E, concurrency: usize, timeout: Duration, is_remote: bool) -> Self {
        let running = Semaphore::new(concurrency);
        Self {
            engine,
            running,
            timeout,
            is_remote,
            idle: Mutex::default(),
            has_idle: Notify::new(),
            open: Arc::default(),
        }
    }

    async fn deliver(&self, event: &Bindings) -> Outcome {
        let _permit = self.running.acquire().await;
        let (mut conflicts, mut has_reconnected) = (0, false);
        loop {
            let pooled = match self.acquire().await {
                Ok(pooled) => pooled,
                Err(outcome) => return outcome,
            };
            match timeout(self.timeout + GRACE, self.transact(pooled, event)).await {
                Ok(Ok(outcome)) => return outcome,
                Ok(Err(Failure::Conflict(_))) if conflicts < MOST_CONFLICTS => conflicts += 1,
                // The server may have restarted while the connection was idle, or the answer to COMMIT been lost.
                Ok(Err(Failure::Outage(_))) if !has_reconnected => has_reconnected = true,
                Ok(Err(failure)) => return failure.into(),
                Err(_) => return self.unanswered().await,
            }
        }
    }

    /// Keeps the connection only if it is known to be well and outside a transaction.
    async fn transact(&self, mut pooled: Pooled<E>, event: &Bindings) -> Result<Outcome, Failure> {
        let result = self.engine.apply(&mut pooled.connection, event).await;
        if let Err(Failure::Outage(_)) = result {
            // The others lead to the same server, which may be gone, or a replica since a failover.
            self.idle.lock().clear();
        } else if result.is_ok() || self.engine.roll_back(&mut pooled.connection).await.is_ok() {
            self.idle.lock().push(pooled);
            self.has_idle.notify_one();
        }
        result
    }

    /// A silent server is an outage. If it takes a new connection, the script may be at fault, so the attempt counts.
    async fn unanswered(&self) -> Outcome {
        self.idle.lock().clear();
        match self.connect().await {
            Ok(_) => Outcome::NoAnswer(silence(self.timeout)),
            Err(cause) => Outcome::Unreachable(cause),
        }
    }

    async fn acquire(&self) -> Result<Pooled<E>, Outcome> {
        if let Some(pooled) = self.take_idle() {
            return Ok(pooled);
        }
        match self.connect().await {
            Ok(connection) => {
                let mut pooled = Pooled::<E> { connection, opened_at: Instant::now(), _open: self.open.clone() };
                let set_up = timeout(CONNECT_TIMEOUT, self.engine.set_up(&mut pooled.connection)).await;
                set_up.map_err(|_| Outcome::Unavailable(silence(CONNECT_TIMEOUT)))??;
                Ok(pooled)
            }
            Err(cause) => self.take_turn().await.ok_or(Outcome::Unreachable(cause)),
        }
    }

    /// A server that allows fewer connections than `concurrency` is served through those that it does allow.
    async fn take_turn(&self) -> Option<Pooled<E>> {
        while Arc::strong_count(&self.open) > 1 {
            if let Some(pooled) = self.take_idle() {
                return Some(pooled);
            }
            timeout(LONGEST_TURN, self.has_idle.notified()).await.ok()?;
        }
        None
    }

    fn take_idle(&self) -> Option<Pooled<E>> {
        let mut idle = self.idle.lock();
        idle.retain(|pooled| pooled.opened_at.elapsed() < CONNECTION_LIFE);
        idle.pop()
    }

    async fn connect(&self) -> Result<E::Connection, String> {
        timeout(CONNECT_TIMEOUT + GRACE, self.engine.connect()).await.map_err(|_| silence(CONNECT_TIMEOUT))?
    }
}

fn silence(waited: Duration) -> String {
    format!("timeout: no answer from the database in {}", rough(waited))
}
