//! Publishing to NATS JetStream. Attempts share one connection, so those in flight are the pipeline.

mod check;
mod message;
mod session;
mod settings;

use std::sync::Arc;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Mutex;

use self::session::Session;
use self::settings::Target;
pub(super) use self::settings::read;
use super::{Common, Outgoing, Transport};
use crate::model::Outcome;

pub(super) const KEYS: &[&str] = &["nats", "subject", "credentials", "ca"];

struct Cluster {
    target: Arc<Target>,
    common: Common,
    /// The last try at connecting, and when it ended.
    latest: Mutex<Option<(Connected, Instant)>>,
}

type Connected = Result<Arc<Session>, String>;

impl Transport for Cluster {
    fn probe(&self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async { self.session().await.map(drop) })
    }

    fn send<'a>(&'a self, outgoing: Outgoing<'a>) -> BoxFuture<'a, Outcome> {
        Box::pin(async {
            match self.session().await {
                Ok(session) => session.publish(outgoing, self.common.timeout).await,
                Err(cause) => Outcome::Unreachable(cause),
            }
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { *self.latest.lock().await = None })
    }

    fn check(&self) -> BoxFuture<'_, Result<Vec<String>, String>> {
        Box::pin(async { self.session().await?.check(&self.common.sources).await })
    }
}

impl Cluster {
    fn new(target: Target, common: Common) -> Self {
        Self { target: target.into(), common, latest: Mutex::default() }
    }

    /// The open session, or a new one. Callers that wait together share one try.
    async fn session(&self) -> Connected {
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
