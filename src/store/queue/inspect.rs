//! Questions about the queue. Each costs a few index probes, whatever the backlog.

use jiff::Timestamp;
use rusqlite::{Connection, Params, Result};
use serde::{Deserialize, Serialize};

use super::Job;
use crate::model::{Attempt, Name};
use crate::store::columns::{all, first, optional_time};
use crate::store::events;

/// An event that others of its entity wait behind.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub seq: u64,
    pub key: String,
    pub entity: String,
    pub waiting: u64,
}

pub(super) fn job(db: &Connection, seq: u64, destination: Name, attempts: u32, replay: u32) -> Result<Option<Job>> {
    Ok(events::record(db, seq)?.map(|event| Job { event, destination, attempt: attempts + 1, replay }))
}

fn jobs(db: &Connection, sql: &str, params: impl Params) -> Result<Vec<Job>> {
    let rows = all(db, sql, params, |row| job(db, row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?))?;
    Ok(rows.into_iter().flatten().collect())
}

/// Every marked delivery. When a server starts, these are what the last one had in flight.
pub fn marked(db: &Connection) -> Result<Vec<Job>> {
    let sql = "SELECT seq, destination, attempts, replay FROM deliveries INDEXED BY deliveries_queue
               WHERE destination IN (SELECT destination FROM totals) AND phase = 'sending'";
    jobs(db, sql, [])
}

/// A page of a destination's pending deliveries.
pub fn pending(db: &Connection, destination: &str, after: u64) -> Result<Vec<Job>> {
    let sql = "SELECT seq, destination, attempts, replay FROM deliveries INDEXED BY deliveries_by_status
               WHERE destination = ? AND status = 'pending' AND reason = '' AND seq > ? ORDER BY seq LIMIT 1000";
    jobs(db, sql, (destination, after))
}

pub fn is_paused(db: &Connection, destination: &str) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM pauses WHERE destination = ?")?.exists([destination])
}

/// Since when the destination's oldest delivery has waited, judged by the first one in each phase and overall.
pub fn oldest_waiting(db: &Connection, destination: &str) -> Result<Option<Timestamp>> {
    let sql = "SELECT min(queued_at) FROM (
                   SELECT (SELECT queued_at FROM deliveries INDEXED BY deliveries_queue
                           WHERE destination = ?1 AND phase = column1 ORDER BY due_at, seq LIMIT 1) AS queued_at
                   FROM (VALUES ('live'), ('retry'), ('held'), ('sending'))
                   UNION ALL
                   SELECT (SELECT queued_at FROM deliveries INDEXED BY deliveries_by_status
                           WHERE destination = ?1 AND status = 'pending' AND reason = '' ORDER BY seq LIMIT 1))";
    db.prepare_cached(sql)?.query_row([destination], |row| optional_time(row, 0))
}

/// The last attempt of the destination's latest dead delivery.
pub fn last_failure(db: &Connection, destination: &str) -> Result<Option<Attempt>> {
    let sql = "SELECT ifnull(max((SELECT max(seq) FROM deliveries INDEXED BY deliveries_by_status
                                  WHERE destination = ?1 AND status = 'dead' AND reason = totals.reason)), 0)
               FROM totals WHERE destination = ?1 AND status = 'dead'";
    let seq = db.prepare_cached(sql)?.query_row([destination], |row| row.get(0))?;
    Ok(events::attempts(db, seq)?.into_iter().rfind(|attempt| *attempt.destination == *destination))
}

/// The event in front of the destination's earliest held delivery.
pub fn holder(db: &Connection, destination: &str) -> Result<Option<Holder>> {
    let sql = "SELECT seq, key, events.entity, waiting FROM events JOIN (
                   SELECT min(seq) AS seq, count(*) - 1 AS waiting FROM deliveries INDEXED BY deliveries_by_entity
                   WHERE destination = ?1 AND status = 'pending' AND entity = (
                       SELECT entity FROM deliveries INDEXED BY deliveries_queue
                       WHERE destination = ?1 AND phase = 'held' ORDER BY due_at, seq LIMIT 1)
               ) USING (seq)";
    first(db, sql, [destination], |row| {
        Ok(Holder { seq: row.get(0)?, key: row.get(1)?, entity: row.get(2)?, waiting: row.get(3)? })
    })
}
