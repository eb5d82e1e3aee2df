//! Publishing to NATS JetStream. Attempts share one connection, so those in flight are the pipeline.

mod check;
mod message;
mod session;

use std::sync::Arc;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Mutex;

pub use self::session::Session;
use crate::config::NatsTarget;

pub struct Cluster {
    target: Arc<NatsTarget>,
    /// The last try at connecting, and when it ended.
    latest: Mutex<Option<(Connected, Instant)>>,
}

type Connected = Result<Arc<Session>, String>;

impl Cluster {
    pub fn new(target: Arc<NatsTarget>) -> Self {
        Self { target, latest: Mutex::default() }
    }

    /// The open session, or a new one. Callers that wait together share one try.
    pub async fn session(&self) -> Connected {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        match &*latest {
            Some((Ok(session), _)) if session.is_open() => Ok(session.clone()),
            Some((Err(cause), ended)) if *ended >= asked => Err(cause.clone()),
            _ => latest.insert((self.connect().await, Instant::now())).0.clone(),
        }
    }

    /// Tries every server at once and keeps the first to answer, so that a silent one costs no time.
    async fn connect(&self) -> Connected {
        let servers = 0..self.target.servers.len();
        let mut tries: FuturesUnordered<_> = servers.map(|index| Session::open(self.target.clone(), index)).collect();
        let mut causes = Vec::new();
        while let Some(result) = tries.next().await {
            match result {
                Ok(session) => return Ok(session.into()),
                Err(cause) if !causes.contains(&cause) => causes.push(cause),
                Err(_) => {}
            }
        }
        Err(format!("cannot connect: {}", causes.join("; ")))
    }
}
