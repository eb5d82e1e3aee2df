//! What a pull destination's consumers hold, and the results that come after a lease has run out.

use jiff::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Connection, Error, Result};
use serde::{Deserialize, Serialize};

use super::{Entry, add};
use crate::model::{Name, Reason, Status};
use crate::store::Tx;
use crate::store::columns::{Millis, all, first, time};

#[derive(Clone, Serialize, Deserialize)]
pub struct Lease {
    pub id: String,
    pub seq: u64,
    pub started_at: Timestamp,
    pub until: Timestamp,
    /// While it is only an offer: the name that its poll gave itself, which may be empty.
    pub offered_to: Option<String>,
}

/// Stores a lane's leases in its row of `marks`, which must have been written first.
pub fn set<'a>(tx: &Tx, lane: &Name, leases: impl Iterator<Item = &'a Lease>) -> Result<()> {
    let json = serde_json::to_string(&Vec::from_iter(leases)).expect("a lease is plain data");
    tx.run("UPDATE marks SET leases = ? WHERE lane = ?", (json, lane)).map(drop)
}

/// The leases that the last server left, by lane.
pub fn stored(db: &Connection) -> Result<Vec<(Name, Vec<Lease>)>> {
    all(db, "SELECT lane, leases FROM marks WHERE leases NOTNULL", [], |row| {
        let leases = serde_json::from_slice(row.get_ref(1)?.as_bytes()?);
        Ok((row.get(0)?, leases.map_err(|error| Error::FromSqlConversionFailure(1, Type::Text, error.into()))?))
    })
}

/// Notes which lease has left a delivery `unknown`.
pub fn note_lapsed(tx: &Tx, entry: &Entry, id: &str) -> Result<()> {
    let sql = "UPDATE outcomes SET lease = ? WHERE seq = ? AND destination = ? AND reason = 'unknown'";
    tx.run(sql, (id, entry.seq, &entry.lane)).map(drop)
}

/// The delivery as it was when it was leased as `id`, and when that was, if that lease has left it `unknown`.
pub fn lapsed(db: &Connection, seq: u64, lane: &Name, id: &str) -> Result<Option<(Entry, Timestamp)>> {
    // An outcome does not keep the time of its replay, so the first attempt since then stands in for that.
    let sql = "SELECT o.seq, source, entity,
                      iif(o.replay = 0, received_at, (SELECT min(started_at) FROM attempts
                                                      WHERE (seq, destination, replay) = (o.seq, o.destination, o.replay))),
                      attempts - 1, 0, o.replay, started_at
               FROM outcomes o CROSS JOIN events USING (seq)
               CROSS JOIN attempts a ON (a.seq, a.destination, a.replay, number) = (o.seq, o.destination, o.replay, attempts)
               WHERE o.seq = ? AND o.destination = ? AND lease = ? AND reason = 'unknown'";
    first(db, sql, (seq, lane, id), |row| Ok((Entry::read(row, lane)?, time(row, 7)?)))
}

/// The name under which the delivery that the lease `id` has left `unknown` is stored. It may be a former one.
pub fn lapsed_at(db: &Connection, seq: u64, id: &str) -> Result<Option<Name>> {
    first(db, "SELECT destination FROM outcomes WHERE seq = ? AND lease = ?", (seq, id), |row| row.get(0))
}

/// Puts back in the queue a delivery that the lease `id` has left `unknown`, and deletes that attempt, so that the
/// lease's late result can be recorded in its place. Returns false if the delivery has changed since.
pub fn reopen(tx: &mut Tx, entry: &Entry, id: &str) -> Result<bool> {
    let Entry { seq, lane, source, entity, replay, queued_at, .. } = entry;
    let sql = "DELETE FROM outcomes WHERE seq = ? AND destination = ? AND lease = ? AND reason = 'unknown'
               RETURNING attempts";
    let Some(number) = first(tx, sql, (seq, lane, id), |row| row.get::<_, u32>(0))? else { return Ok(false) };
    let sql = "DELETE FROM attempts WHERE seq = ? AND destination = ? AND replay = ? AND number = ?";
    tx.run(sql, (seq, lane, replay, number))?;

    tx.totals.add(lane, source, (Status::Dead, Some(Reason::Unknown)), -1);
    add(tx, *seq, lane, source, entity.as_deref(), *replay)?;
    let sql = "UPDATE queue SET attempts = ?, queued_at = ? WHERE seq = ? AND lane = ?";
    tx.run(sql, (number - 1, Millis(*queued_at), seq, lane)).map(|_| true)
}
