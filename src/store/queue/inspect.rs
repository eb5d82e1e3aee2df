//! Questions about the queue. Each costs a few index probes, whatever the backlog.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use rusqlite::{Connection, Result};
use serde::{Deserialize, Serialize};

use super::Entry;
use crate::model::Name;
use crate::store::columns::{all, first, optional_time};

/// An event that others of its entity wait behind.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub seq: u64,
    pub key: String,
    pub entity: String,
    pub waiting: u64,
}

pub fn entry(db: &Connection, seq: u64, destination: &Name) -> Result<Option<Entry>> {
    let sql = format!("SELECT {} FROM queue WHERE seq = ? AND destination = ?", Entry::COLUMNS);
    first(db, &sql, (seq, destination), |row| Entry::read(row, destination))
}

/// The pending deliveries of up to `limit` of these events.
pub fn page(db: &Connection, seqs: RangeInclusive<u64>, limit: usize) -> Result<Vec<Entry>> {
    let sql = format!(
        "SELECT {}, destination FROM queue
         WHERE seq IN (SELECT DISTINCT seq FROM queue WHERE seq BETWEEN ? AND ? ORDER BY seq LIMIT ?) ORDER BY seq",
        Entry::COLUMNS
    );
    all(db, &sql, (seqs.start(), seqs.end(), limit), |row| Entry::read(row, &row.get(7)?))
}

pub fn paused(db: &Connection) -> Result<BTreeSet<Name>> {
    Ok(all(db, "SELECT destination FROM pauses", [], |row| row.get(0))?.into_iter().collect())
}

/// Since when the destination's oldest delivery has waited, judged by the lowest seq in each phase.
pub fn oldest_waiting(db: &Connection, destination: &str) -> Result<Option<Timestamp>> {
    let sql = "SELECT min(queued_at) FROM (
                   SELECT (SELECT queued_at FROM queue INDEXED BY queue_by_due
                           WHERE destination = ?1 AND phase = column1 ORDER BY due_at, seq LIMIT 1) AS queued_at
                   FROM (VALUES ('live'), ('replay'), ('behind'), ('parked'))
                   UNION ALL
                   SELECT (SELECT queued_at FROM queue INDEXED BY queue_retries
                           WHERE destination = ?1 AND phase = 'retry' ORDER BY seq LIMIT 1))";
    db.prepare_cached(sql)?.query_row([destination], |row| optional_time(row, 0))
}

/// The event in front of the destination's earliest delivery that is behind another.
pub fn holder(db: &Connection, destination: &str) -> Result<Option<Holder>> {
    let sql = "SELECT seq, key, events.entity, waiting FROM events JOIN (
                   SELECT min(seq) AS seq, count(*) - 1 AS waiting FROM queue INDEXED BY queue_by_entity
                   WHERE destination = ?1 AND entity = (
                       SELECT entity FROM queue INDEXED BY queue_by_due
                       WHERE destination = ?1 AND phase = 'behind' ORDER BY due_at, seq LIMIT 1)
               ) USING (seq)";
    first(db, sql, [destination], |row| {
        Ok(Holder { seq: row.get(0)?, key: row.get(1)?, entity: row.get(2)?, waiting: row.get(3)? })
    })
}
