use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Deref;

use jiff::Timestamp;
use rusqlite::{Connection, Params, Result};

use super::DataDir;
use super::arrivals::Numbering;
use super::totals::Changes;
use crate::model::Name;

/// The writer's open transaction, shared by every closure of a batch.
pub struct Tx<'a> {
    db: &'a Connection,
    dir: &'a DataDir,
    /// When the transaction began: the time of everything in it.
    pub now: Timestamp,
    // These two change with every event, so they are gathered here and written once.
    pub(super) numbering: Numbering,
    pub(super) totals: Changes,
    woken: BTreeSet<Name>,
    free_bytes: OnceCell<u64>,
    after_commit: Vec<Box<dyn FnOnce()>>,
}

impl<'a> Tx<'a> {
    pub(super) fn new(db: &'a Connection, dir: &'a DataDir, now: Timestamp) -> Self {
        Self {
            db,
            dir,
            now,
            numbering: Numbering::default(),
            totals: Changes::default(),
            woken: BTreeSet::new(),
            free_bytes: OnceCell::new(),
            after_commit: Vec::new(),
        }
    }

    /// Notes that something may be due for `destination`.
    pub fn wake(&mut self, destination: &Name) {
        if !self.woken.contains(destination) {
            self.woken.insert(destination.clone());
        }
    }

    pub fn take_woken(&mut self) -> BTreeSet<Name> {
        std::mem::take(&mut self.woken)
    }

    /// Runs `action` on the writer's thread once the transaction is on disk. If it fails, `action` is dropped.
    pub fn after_commit(&mut self, action: impl FnOnce() + 'static) {
        self.after_commit.push(Box::new(action));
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
        self.numbering.save(self)?;
        self.totals.save(self)?;
        self.run("COMMIT", []).map(drop)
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
