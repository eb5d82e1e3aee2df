//! All SQL on the inbox.
//!
//! One thread writes. It runs whatever has queued in one transaction, so a burst of arrivals, marks and results
//! costs one sync. Readers come from a pool and keep their transactions short, because an open one pins the WAL.

pub mod actions;
pub mod arrivals;
pub mod backup;
mod checkpoint;
mod columns;
mod data_dir;
pub mod events;
mod open;
pub mod passes;
pub mod prune;
pub mod queue;
pub mod requests;
pub mod search;
pub mod states;
pub mod tallies;
pub mod totals;
mod transaction;
mod writer;

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use r2d2_sqlite::SqliteConnectionManager;
pub use rusqlite::{Connection, Result};

pub use self::checkpoint::Checkpoints;
pub use self::data_dir::{DataDir, Lock};
pub use self::transaction::Tx;
use self::writer::Writer;
pub use self::writer::{Commit, WriteFailed};
use crate::model::Clock;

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
    /// Opens the database in `dir`, creating it if there is none. The caller holds the folder's [`Lock`].
    pub fn open(dir: &DataDir, checkpoints: Checkpoints, clock: Clock) -> anyhow::Result<Self> {
        let writer = Writer::start(open::for_writing(dir)?, dir, checkpoints, clock)?;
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
        work(&snapshot).map_err(|error| anyhow::anyhow!("cannot read the database: {}", open::explain(&error)))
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

    /// Has `hook` run last in every transaction, so that it can mark what the transaction made due.
    pub fn before_each_commit(&self, hook: impl Fn(&mut Tx) -> Result<()> + Send + Sync + 'static) {
        self.writer.set_hook(Box::new(hook));
    }

    /// How long the transaction now running has taken.
    pub fn busy_for(&self) -> Duration {
        self.writer.busy_for()
    }

    /// Why the last transaction failed, unless one has written since.
    pub fn failure(&self) -> Option<WriteFailed> {
        self.writer.failure()
    }

    /// How many transactions have failed.
    pub fn failures(&self) -> u64 {
        self.writer.failures()
    }

    pub fn dir(&self) -> &DataDir {
        &self.dir
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }
}
