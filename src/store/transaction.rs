//! The writer's open transaction.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use jiff::Timestamp;
use rusqlite::{Connection, Params, Result};

use super::numbering::Numbering;
use super::queue::order::Sorting;
use super::totals::Changes;
use super::{DataDir, inbox, keys, wal_writes};
use crate::model::Name;

/// Shared by every closure of a batch.
pub struct Tx<'a> {
    db: &'a Connection,
    dir: &'a DataDir,
    pub(super) recent_keys: &'a mut keys::Recent,
    /// When the transaction began: the time of everything in it.
    pub now: Timestamp,
    // These three change with every event, so they are gathered here and written once.
    pub(super) numbering: Numbering,
    pub(super) totals: Changes,
    revision: OnceCell<u64>,
    /// The table `ordered_destinations`, once something has needed it.
    pub(super) sortings: OnceCell<BTreeMap<Name, Sorting>>,
    pub(super) news: News,
    free_bytes: OnceCell<u64>,
    after_commit: Vec<Box<dyn FnOnce()>>,
}

/// What a transaction has done that delivery must hear of.
#[derive(Default)]
pub struct News {
    /// The partners that have changed.
    pub partners: Vec<Name>,
    /// The lanes in which something may have come due.
    pub woken: BTreeSet<Name>,
    pub has_paused_or_resumed: bool,
    pub has_undecided: bool,
}

impl<'a> Tx<'a> {
    pub(super) fn new(db: &'a Connection, dir: &'a DataDir, recent_keys: &'a mut keys::Recent, now: Timestamp) -> Self {
        Self {
            db,
            dir,
            recent_keys,
            now,
            numbering: Numbering::default(),
            totals: Changes::default(),
            revision: OnceCell::new(),
            sortings: OnceCell::new(),
            news: News::default(),
            free_bytes: OnceCell::new(),
            after_commit: Vec::new(),
        }
    }

    /// Notes that something may be due in `lane`.
    pub fn wake(&mut self, lane: &Name) {
        if !self.news.woken.contains(lane) {
            self.news.woken.insert(lane.clone());
        }
    }

    pub fn take_changed_partners(&mut self) -> Vec<Name> {
        std::mem::take(&mut self.news.partners)
    }

    pub fn take_news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }

    /// This transaction's revision, to stamp what it changes. It is never below the time in microseconds, so that it
    /// goes on rising after a restore.
    pub(super) fn revision(&self) -> Result<u64> {
        if let Some(revision) = self.revision.get() {
            return Ok(*revision);
        }
        let next = (inbox::revision(self)? + 1).max(self.now.as_microsecond().try_into().unwrap_or(0));
        Ok(*self.revision.get_or_init(|| next))
    }

    /// Runs `action` on the writer's thread once the transaction is on disk. If it fails, `action` is dropped.
    pub fn after_commit(&mut self, action: impl FnOnce() + 'static) {
        self.after_commit.push(Box::new(action));
    }

    /// Runs `work` so that its failure undoes only its own changes, and is returned as the inner error.
    /// The outer error is for a failure that has cost the whole transaction.
    pub fn isolated<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<Result<T>> {
        self.run("SAVEPOINT part", [])?;
        let (numbering, totals, actions) = (self.numbering.clone(), self.totals.len(), self.after_commit.len());
        let result = match work(self) {
            Err(error) if self.is_autocommit() => return Err(error),
            result => result,
        };
        if result.is_err() {
            self.run("ROLLBACK TO part", [])?;
            self.numbering = numbering;
            self.totals.truncate(totals);
            self.after_commit.truncate(actions);
        }
        self.run("RELEASE part", [])?;
        Ok(result)
    }

    pub fn free_bytes(&self) -> u64 {
        *self.free_bytes.get_or_init(|| self.dir.free_bytes())
    }

    /// Runs one statement and returns the number of rows that it changed.
    pub(super) fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.db.prepare_cached(sql)?.execute(params)
    }

    pub(super) fn begin(&self) -> Result<()> {
        self.run("BEGIN IMMEDIATE", []).map(drop)
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        if let Some(added) = self.numbering.0.clone() {
            keys::index_some(self, added)?;
        }
        self.numbering.save(self)?;
        self.totals.save(self)?;
        if let Some(revision) = self.revision.get() {
            self.run("UPDATE inbox SET revision = ?", [revision])?;
        }
        wal_writes::commit(self.db)
    }

    pub(super) fn announce(self) {
        self.after_commit.into_iter().for_each(|action| action());
    }
}

impl Deref for Tx<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.db
    }
}
