//! The connection to the user's database.
//!
//! Events that are in flight together share a transaction, and so a sync. If any fails, each runs again alone.
//!
//! The connection lasts only while events keep coming. If the file were replaced under an open one, the old WAL would
//! stay behind and be applied to the new file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rusqlite::{Connection, MAIN_DB, OpenFlags};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::transaction;
use crate::destination::script::{Bindings, Failure, Script};
use crate::destination::{Outgoing, Transport};
use crate::model::Outcome;

/// After this the destination shows as down, and is tried again.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
/// Long enough to bridge the commit that comes between one round of events and the next.
const LONGEST_IDLE: Duration = Duration::from_millis(25);

pub struct Database(Arc<Inner>);

struct Inner {
    path: PathBuf,
    script: Script,
    queue: Mutex<Queue>,
    has_work: Condvar,
}

#[derive(Default)]
struct Queue {
    events: Vec<(Bindings, oneshot::Sender<Outcome>)>,
    /// Those who wait for the connection to be closed.
    closers: Vec<oneshot::Sender<()>>,
    /// Whether a thread is working through this.
    is_served: bool,
}

/// A connection, and the inode that it was opened on.
type Open = Option<(Connection, Option<u64>)>;

impl Transport for Database {
    fn probe(&self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(self.on_own_connection(|_, _| Ok(())))
    }

    fn send<'a>(&'a self, outgoing: Outgoing<'a>) -> BoxFuture<'a, Outcome> {
        Box::pin(async {
            let (answer, outcome) = oneshot::channel();
            match Bindings::of(outgoing) {
                Ok(bindings) => self.enqueue(|queue| queue.events.push((bindings, answer))),
                Err(outcome) => return outcome,
            }
            outcome.await.unwrap_or_else(|_| Outcome::NoAnswer("the script was abandoned".into()))
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        let (closer, closed) = oneshot::channel();
        self.enqueue(|queue| queue.closers.push(closer));
        Box::pin(async { drop(closed.await) })
    }

    /// Whether every statement fits the database's tables and hookbox's parameters.
    fn check(&self) -> BoxFuture<'_, Result<Vec<String>, String>> {
        Box::pin(async { self.on_own_connection(transaction::compile).await.map(|()| Vec::new()) })
    }
}

impl Database {
    pub fn new(path: PathBuf, script: Script) -> Self {
        Self(Arc::new(Inner { path, script, queue: Mutex::default(), has_work: Condvar::new() }))
    }

    async fn on_own_connection(&self, work: fn(&mut Connection, &Script) -> Result<(), Failure>) -> Result<(), String> {
        let inner = self.0.clone();
        let result = spawn_blocking(move || work(&mut inner.connect()?, &inner.script)).await;
        result.map_err(|error| error.to_string())?.map_err(Failure::message)
    }

    fn enqueue(&self, add: impl FnOnce(&mut Queue)) {
        let mut queue = self.0.queue.lock();
        add(&mut queue);
        if std::mem::replace(&mut queue.is_served, true) {
            self.0.has_work.notify_one();
        } else {
            let inner = self.0.clone();
            spawn_blocking(move || inner.serve());
        }
    }
}

impl Inner {
    fn serve(&self) {
        let (mut open, mut queue) = (None, self.queue.lock());
        loop {
            if queue.events.is_empty() && queue.closers.is_empty() && open.is_some() {
                self.has_work.wait_for(&mut queue, LONGEST_IDLE);
            }
            if !queue.events.is_empty() {
                let (events, answers): (Vec<_>, Vec<_>) = queue.events.drain(..).unzip();
                MutexGuard::unlocked(&mut queue, || {
                    for (answer, outcome) in answers.into_iter().zip(self.apply_all(&mut open, &events)) {
                        let _ = answer.send(outcome);
                    }
                });
            } else if open.is_some() {
                MutexGuard::unlocked(&mut queue, || open = None);
            } else {
                *queue = Queue::default();
                return;
            }
        }
    }

    fn apply_all(&self, open: &mut Open, events: &[Bindings]) -> Vec<Outcome> {
        match self.current(open).and_then(|db| transaction::apply(db, &self.script, events)) {
            Ok(outcomes) => outcomes,
            Err(Failure::Outage(message)) => {
                // What cures it, such as new permissions, may show only to a new connection.
                *open = None;
                vec![Outcome::Unavailable(message); events.len()]
            }
            Err(failure) if events.len() == 1 => vec![failure.into()],
            Err(_) => events.chunks(1).flat_map(|event| self.apply_all(open, event)).collect(),
        }
    }

    /// If the file has been replaced, the old connection would go on writing to one that nobody reads.
    fn current<'a>(&self, open: &'a mut Open) -> Result<&'a mut Connection, Failure> {
        let inode = fs::metadata(&self.path).ok().map(|file| file.ino());
        let db = match open.take().filter(|(_, opened_on)| *opened_on == inode) {
            Some((db, _)) => db,
            None => self.connect()?,
        };
        Ok(&mut open.insert((db, inode)).0)
    }

    fn connect(&self) -> Result<Connection, Failure> {
        let (path, name) = (&self.path, self.path.display());
        let connect = || {
            // Never created: a mistyped path must not become an empty ledger.
            let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let db = Connection::open_with_flags(path, flags)?;
            db.busy_timeout(BUSY_TIMEOUT)?;
            db.set_prepared_statement_cache_capacity(self.script.statements.len() + 4);
            // EXTRA makes a commit durable in every journal mode.
            db.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;")?;
            Ok::<_, rusqlite::Error>((db.is_readonly(MAIN_DB)?, db))
        };
        let message = match connect() {
            Ok((false, db)) => return Ok(db),
            Ok((true, _)) => format!("{name} is read-only to hookbox; let its user write to the file and its folder"),
            Err(error) if path.exists() => format!("cannot open {name}: {error}"),
            Err(_) => format!("{name} does not exist; create it with the script's tables"),
        };
        Err(Failure::Outage(message))
    }
}
