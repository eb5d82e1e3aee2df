//! Delivery into the user's own SQLite database, exactly once.
//!
//! Events that are in flight together share a transaction, and so a sync. If any fails, each runs again alone.

mod script;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use self::script::{Bindings, Failure, Script};
use super::Parcel;
use crate::config::{Destination, SqliteTarget};
use crate::model::Outcome;

/// After this the destination shows as down, and is tried again.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Database(Arc<Inner>);

struct Inner {
    script: Script,
    /// With the inode that it was opened on.
    connection: Mutex<Option<(Connection, Option<u64>)>>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<(Bindings, oneshot::Sender<Outcome>)>,
    /// Whether a thread is working through `waiting`.
    is_served: bool,
}

impl Database {
    pub fn new(destination: &Destination, target: Arc<SqliteTarget>) -> Self {
        let script = Script { target, destination: destination.name.clone(), timeout: destination.timeout };
        Self(Arc::new(Inner { script, connection: Mutex::default(), queue: Mutex::default() }))
    }

    pub async fn open(&self) -> Result<(), String> {
        // Being in use shows that it is open.
        if self.0.connection.try_lock().is_none_or(|connection| connection.is_some()) {
            return Ok(());
        }
        self.with_connection(|_, _| Ok(())).await
    }

    /// Whether every statement fits the database's tables and hookbox's parameters.
    pub async fn compile_script(&self) -> Result<(), String> {
        self.with_connection(|db, script| script.compile(db)).await
    }

    async fn with_connection(&self, work: fn(&mut Connection, &Script) -> Result<(), Failure>) -> Result<(), String> {
        let inner = self.0.clone();
        let result = spawn_blocking(move || inner.with_connection(|db| work(db, &inner.script))).await;
        result.map_err(|error| error.to_string())?.map_err(|failure| failure.message)
    }

    pub async fn apply(&self, parcel: &Parcel<'_>) -> Outcome {
        let (answer, outcome) = oneshot::channel();
        let bindings = Bindings::of(parcel);
        {
            let mut queue = self.0.queue.lock();
            queue.waiting.push((bindings, answer));
            if !std::mem::replace(&mut queue.is_served, true) {
                let inner = self.0.clone();
                spawn_blocking(move || inner.serve());
            }
        }
        outcome.await.unwrap_or_else(|_| Outcome::NoAnswer("the script was abandoned".into()))
    }
}

impl Inner {
    fn serve(&self) {
        loop {
            let mut queue = self.queue.lock();
            queue.is_served = !queue.waiting.is_empty();
            if !queue.is_served {
                return;
            }
            let (events, answers): (Vec<_>, Vec<_>) = queue.waiting.drain(..).unzip();
            drop(queue);
            for (answer, outcome) in answers.into_iter().zip(self.apply_all(&events)) {
                let _ = answer.send(outcome);
            }
        }
    }

    fn apply_all(&self, events: &[Bindings]) -> Vec<Outcome> {
        match self.with_connection(|db| self.script.apply(db, events)) {
            Ok(returned) => returned.into_iter().map(|rows| Outcome::Taken { rows }).collect(),
            Err(Failure { message, is_outage: true }) => vec![Outcome::NotSent(message); events.len()],
            Err(Failure { message, .. }) if events.len() == 1 => vec![Outcome::Rejected(message)],
            Err(_) => events.chunks(1).flat_map(|event| self.apply_all(event)).collect(),
        }
    }

    fn with_connection<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T, Failure>) -> Result<T, Failure> {
        let mut kept = self.connection.lock();
        // If the file has been replaced, the old connection would go on writing to one that nobody reads.
        let inode = fs::metadata(&self.script.target.database).ok().map(|file| file.ino());
        let current = kept.take().filter(|(_, opened)| *opened == inode);
        let db = current.map_or_else(|| self.connect(), |(db, _)| Ok(db))?;
        work(&mut kept.insert((db, inode)).0)
    }

    fn connect(&self) -> Result<Connection, Failure> {
        let path = &self.script.target.database;
        let connect = || {
            // Never created: a mistyped path must not become an empty ledger.
            let db =
                Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
            db.busy_timeout(BUSY_TIMEOUT)?;
            db.set_prepared_statement_cache_capacity(self.script.target.statements.len() + 4);
            // EXTRA makes a commit durable in every journal mode.
            db.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;")?;
            Ok(db)
        };
        connect().map_err(|error: rusqlite::Error| {
            let message = match path.exists() {
                true => format!("cannot open {}: {error}", path.display()),
                false => format!("{} does not exist; create it with the script's tables", path.display()),
            };
            Failure { message, is_outage: true }
        })
    }
}
