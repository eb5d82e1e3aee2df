//! The log of what operators have done.

use jiff::Timestamp;
use rusqlite::{Connection, Result};
use serde::{Deserialize, Serialize};

use super::Tx;
use super::columns::{Millis, all, time};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Action {
    pub id: u64,
    pub at: Timestamp,
    /// `cli`, `panel` or `api`.
    pub via: String,
    pub action: String,
    pub detail: String,
    /// Deliveries or events changed.
    pub count: u64,
}

/// An entry that a long operation adds to with each page, in the page's own transaction.
#[derive(Clone)]
pub struct Entry {
    /// `None` until the first page has been logged.
    pub id: Option<u64>,
    pub via: &'static str,
    pub action: &'static str,
    pub detail: String,
}

impl Entry {
    /// Adds `count` to the entry, creating it if need be, and returns its id.
    pub fn log(&self, tx: &Tx, count: u64) -> Result<u64> {
        let sql = "INSERT INTO actions (id, at, via, action, detail, count) VALUES (?, ?, ?, ?, ?, ?6)
                   ON CONFLICT DO UPDATE SET count = count + ?6 RETURNING id";
        tx.prepare_cached(sql)?
            .query_row((self.id, Millis(tx.now), self.via, self.action, &self.detail, count), |row| row.get(0))
    }
}

/// The latest entries before `before`, newest first.
pub fn latest(db: &Connection, before: Option<u64>, limit: usize) -> Result<Vec<Action>> {
    let sql =
        "SELECT id, at, via, action, detail, count FROM actions WHERE id < ifnull(?, 1 << 62) ORDER BY id DESC LIMIT ?";
    all(db, sql, (before, limit), |row| {
        Ok(Action {
            id: row.get(0)?,
            at: time(row, 1)?,
            via: row.get(2)?,
            action: row.get(3)?,
            detail: row.get(4)?,
            count: row.get(5)?,
        })
    })
}
