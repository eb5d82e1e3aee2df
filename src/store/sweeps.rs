//! What backfill remembers: how far each source has been swept, and which events were fetched or asked for.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, Result};
use serde::{Deserialize, Serialize};

use super::columns::{Millis, first, optional_time};
use super::{Tx, keys, prune};
use crate::model::EventId;

/// In place of a fetched event's fingerprint. An API lays an event out its own way, so its webhook's bytes always differ.
pub const FETCHED: u64 = u64::MAX;
/// The same, for one that was stored as a dead letter, and that its webhook may replace.
pub const PROVISIONAL: u64 = u64::MAX - 1;

/// Well past the time for which GitHub lists a delivery.
const REDELIVERIES_KEPT: Duration = Duration::from_hours(45 * 24);

/// A row of `sweeps`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub first_webhook_at: Option<Timestamp>,
    pub first_webhook_key: Option<String>,
    pub webhook_facts: Option<String>,
    pub swept_until: Option<Timestamp>,
    pub failure: Option<String>,
    pub not_before: Option<Timestamp>,
}

pub fn position(db: &Connection, source: &str) -> Result<Position> {
    let sql = "SELECT first_webhook_at, first_webhook_key, webhook_facts, swept_until, failure, not_before
               FROM sweeps WHERE source = ?";
    let position = first(db, sql, [source], |row| {
        Ok(Position {
            first_webhook_at: optional_time(row, 0)?,
            first_webhook_key: row.get(1)?,
            webhook_facts: row.get(2)?,
            swept_until: optional_time(row, 3)?,
            failure: row.get(4)?,
            not_before: optional_time(row, 5)?,
        })
    });
    Ok(position?.unwrap_or_default())
}

pub fn save(tx: &Tx, source: &str, position: &Position) -> Result<()> {
    let Position { first_webhook_at, first_webhook_key, webhook_facts, swept_until, failure, not_before } = position;
    let [first_at, swept_until, not_before] = [first_webhook_at, swept_until, not_before].map(|time| time.map(Millis));
    tx.run(
        "REPLACE INTO sweeps (source, first_webhook_at, first_webhook_key, webhook_facts, swept_until, failure, not_before)
         VALUES (?, ?, ?, ?, ?, ?, ?)",
        (source, first_at, first_webhook_key, webhook_facts, swept_until, failure, not_before),
    )
    .map(drop)
}

pub fn last_restore(db: &Connection) -> Result<Option<Timestamp>> {
    db.query_row("SELECT max(at) FROM actions WHERE action = 'restore'", [], |row| optional_time(row, 0))
}

/// The source's nearest stored event that was not fetched: after `seq`, or before it if `backwards`.
pub fn next_arrival(db: &Connection, source: &str, seq: u64, backwards: bool) -> Result<Option<u64>> {
    let (sign, order) = if backwards { ("<", "DESC") } else { (">", "ASC") };
    let sql = format!(
        "SELECT seq FROM events INDEXED BY events_by_source
         WHERE source = ? AND seq {sign} ? AND fetched ISNULL ORDER BY seq {order} LIMIT 1"
    );
    first(db, &sql, (source, seq), |row| row.get(0))
}

/// Notes that the events from `first_seq` on were fetched.
pub fn mark_fetched(tx: &Tx, first_seq: u64) -> Result<()> {
    tx.run("UPDATE events SET fetched = 1 WHERE seq >= ?", [first_seq]).map(drop)
}

/// Deletes a [`PROVISIONAL`] event with its key, unless it may have been sent. Returns whether it did.
pub(super) fn delete_provisional(tx: &mut Tx, seq: u64) -> Result<bool> {
    let sql = "SELECT 1 FROM deliveries WHERE seq = ? AND (replay > 0 OR reason = 'unknown')";
    let may_have_left = tx.prepare_cached(sql)?.exists([seq])?;
    if may_have_left || !prune::delete_event(tx, seq)? {
        return Ok(false);
    }
    keys::delete(tx, seq, Timestamp::MAX)
}

pub fn was_asked_for(db: &Connection, id: EventId) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM redeliveries WHERE id = ?")?.exists([id])
}

pub fn note_asked_for(tx: &Tx, id: EventId) -> Result<()> {
    tx.run("DELETE FROM redeliveries WHERE asked_at < ?", [Millis(tx.now - REDELIVERIES_KEPT)])?;
    tx.run("REPLACE INTO redeliveries (id, asked_at) VALUES (?, ?)", (id, Millis(tx.now))).map(drop)
}
