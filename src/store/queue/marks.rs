//! Which deliveries are in flight: one row a destination, written before any of them leaves.

use rusqlite::{Connection, Result};

use super::Entry;
use crate::model::Name;
use crate::store::Tx;
use crate::store::columns::{all, json_array};

pub fn set(tx: &Tx, destination: &Name, seqs: impl IntoIterator<Item = u64>) -> Result<()> {
    tx.run(
        "INSERT INTO marks (destination, seqs) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET seqs = ?2 WHERE seqs <> ?2",
        (destination, json_array(seqs)),
    )
    .map(drop)
}

/// Every marked delivery, also one that has been discarded since. When a server starts, these are what the last one had
/// in flight.
pub fn entries(db: &Connection) -> Result<Vec<Entry>> {
    let sql = "SELECT e.seq, e.source, e.entity, ifnull(q.queued_at, e.received_at), ifnull(q.attempts, o.attempts),
                      ifnull(q.losses, 0), ifnull(q.replay, o.replay), marks.destination
               FROM marks CROSS JOIN json_each(seqs) CROSS JOIN events e ON e.seq = value
               LEFT JOIN queue q ON q.seq = e.seq AND q.destination = marks.destination
               LEFT JOIN outcomes o ON o.seq = e.seq AND o.destination = marks.destination";
    all(db, sql, [], |row| Entry::read(row, &row.get(7)?))
}

pub fn clear(tx: &Tx) -> Result<()> {
    tx.run("DELETE FROM marks WHERE seqs <> '[]'", []).map(drop)
}

pub(super) fn is_marked(db: &Connection, seq: u64, destination: &str) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM marks, json_each(seqs) WHERE destination = ? AND value = ?")?
        .exists((destination, seq))
}
