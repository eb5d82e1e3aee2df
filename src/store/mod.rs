//! All SQL on the inbox.
//!
//! One thread writes. It runs whatever has queued in one transaction, so a burst of arrivals, marks and results
//! costs one sync. Readers come from a pool and keep their transactions short, because an open one pins the WAL.

pub mod actions;
pub mod alive;
pub mod arrivals;
pub mod attempts;
pub mod backup;
pub mod browse;
pub mod cells;
mod checkpoint;
mod columns;
mod compression;
mod conditions;
mod data_dir;
pub mod erasure;
pub mod events;
pub mod failures;
pub mod inbox;
pub mod keys;
pub mod nonces;
pub mod numbering;
mod open;
pub mod partners;
pub mod passes;
pub mod prune;
pub mod queue;
pub mod refused;
pub mod renames;
pub mod replaced;
pub mod requests;
pub mod rewrite;
pub mod search;
pub mod small_file;
pub mod states;
pub mod summaries;
pub mod sweeps;
pub mod symptoms;
pub mod tallies;
pub mod totals;
mod transaction;
pub mod upgrade;
pub mod variants;
pub mod waiting;
mod wal_writes;
mod writer;

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use r2d2_sqlite::SqliteConnectionManager;
pub use rusqlite::{Connection, Error, Result};

pub use self::checkpoint::Checkpoints;
pub use self::data_dir::{DataDir, Lock};
pub use self::open::explain;
pub use self::transaction::Tx;
use self::writer::Writer;
pub use self::writer::{BatchLimits, Commit, Participant, WriteFailed, WriterWaker};
use crate::model::{Clock, Unreadable};

const READERS: u32 = 4;

/// The open database. Dropping it finishes the queued writes and closes it.
pub struct Store {
    // Before the writer, so that the writer closes last and folds the WAL into the database.
    readers: r2d2::Pool<SqliteConnectionManager>,
    writer: Writer,
    dir: DataDir,
    clock: Clock,
}

impl Store {
    /// Opens the database in `dir`, creating it if there is none and upgrading it if it is old.
    /// The caller holds the folder's [`Lock`], and holds it alone if an upgrade is [pending](upgrade::pending).
    pub fn open(dir: &DataDir, checkpoints: Checkpoints, clock: Clock) -> anyhow::Result<Self> {
        let cannot_use = || format!("cannot use {}", dir.database().display());
        let mut db = open::for_writing(dir)?;
        upgrade::run_if_old(&mut db, dir).with_context(cannot_use)?;
        let writer = Writer::start(db, dir, checkpoints, clock)?;
        let manager = SqliteConnectionManager::file(dir.database()).with_init(open::prepare_reader);
        let readers = r2d2::Pool::builder()
            .max_size(READERS)
            .min_idle(Some(0))
            .idle_timeout(None)
            .max_lifetime(None)
            .test_on_check_out(false)
            .connection_timeout(Duration::from_secs(10))
            .build(manager)?;
        Ok(Self { readers, writer, dir: dir.clone(), clock })
    }

    /// Queues `work` at once. The result comes after its transaction is synced to disk.
    /// An error from any closure rolls back the whole transaction.
    pub fn write<T: Send + 'static>(&self, work: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static) -> Commit<T> {
        self.writer.submit(work)
    }

    /// Runs `work` on one snapshot. Blocks.
    pub fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> anyhow::Result<T> {
        let mut reader = self.readers.get().context("cannot open the database for reading")?;
        let snapshot = reader.transaction()?;
        work(&snapshot).map_err(|error| read_failed(&error))
    }

    /// Folds the WAL into the database and empties it, which is when the files get smaller.
    pub fn truncate_wal(&self) -> anyhow::Result<()> {
        let db = Connection::open(self.dir.database())?;
        // The second pass keeps the writer out, so the first leaves it little to do, and it waits for no long reader.
        db.busy_timeout(Duration::from_millis(100))?;
        checkpoint::checkpoint(&db, "PASSIVE")?;
        checkpoint::checkpoint(&db, "TRUNCATE")?;
        Ok(())
    }

    /// Has `participant` take part in every transaction from now on.
    pub fn attach(&self, participant: impl Participant + 'static) {
        self.writer.attach(Box::new(participant));
    }

    pub fn waker(&self) -> WriterWaker {
        self.writer.waker()
    }

    /// How long the transaction now running has taken.
    pub fn busy_for(&self) -> Duration {
        self.writer.busy_for()
    }

    /// Why the last transaction failed, unless one has written since.
    pub fn failure(&self) -> Option<WriteFailed> {
        self.writer.failure()
    }

    pub fn dir(&self) -> &DataDir {
        &self.dir
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }
}

pub fn read_failed(error: &Error) -> anyhow::Error {
    anyhow::anyhow!("cannot read the database: {}", explain(error))
}

/// Tells a row that is missing or damaged, which no later try will read, from a database that fails for now.
pub fn readable<T>(read: Result<Option<T>>) -> std::result::Result<T, Unreadable> {
    let read = read.map_err(|error| match error.sqlite_error_code() {
        None | Some(rusqlite::ErrorCode::DatabaseCorrupt) => Unreadable::Damaged(error.to_string()),
        Some(_) => Unreadable::Unavailable(explain(&error)),
    });
    read?.ok_or_else(|| Unreadable::Damaged("it is missing".into()))
}

/// Passes on, from inside a read, that the request of event `seq` cannot be opened or understood.
pub fn unreadable(seq: u64, error: &impl std::fmt::Display) -> Error {
    rusqlite::types::FromSqlError::Other(format!("event {seq}: {error}").into()).into()
}
