//! The queue of pending deliveries, and every way into and out of it.
//!
//! Order within an entity is checked when a delivery comes due, not when it is added. So it holds whatever put the
//! delivery there (an arrival, a retry, a replay) and whenever `ordered` was switched on.

mod control;
mod due;
mod fan_out;
mod inspect;
pub mod marks;
#[cfg(test)]
mod model_test;
pub mod order;

use jiff::Timestamp;
use rusqlite::{Result, Row};

pub use self::control::{clamp_retries, discard, doubt, hasten_retries, replay, requeue, set_paused, shift_retries};
pub use self::due::{Scan, next_retry, scan, set_aside, unpark};
pub(super) use self::fan_out::defer;
pub use self::fan_out::{first_deferred, queue_deferred};
pub use self::inspect::{Holder, entry, holder, oldest_waiting, page, paused};
use super::Tx;
use super::columns::{Millis, first, reason_text, time};
use super::totals::Condition;
use crate::model::{Name, Next, Status};

/// Where a pending delivery stands. One that is in flight keeps its phase, and is also in [`marks`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    /// New, and due.
    Live,
    /// Due at `due_at`.
    Retry,
    /// Replayed, and due once no live delivery or retry is.
    Replay,
    /// Waits for an earlier delivery of its entity, whose end makes it due again.
    Behind,
    /// Waits for its source: that has left the configuration, or the destination refuses all of its events.
    Parked,
}

/// The phase to which a delivery returns from [`Phase::Behind`] or [`Phase::Parked`], in SQL.
const DUE_AGAIN: &str = "iif(replay = 0, 'live', 'replay')";

const PENDING: Condition = (Status::Pending, None);

/// A row of the queue.
#[derive(Clone, Debug)]
pub struct Entry {
    pub seq: u64,
    pub destination: Name,
    pub source: Name,
    /// The queue has it only if the destination is ordered.
    pub entity: Option<String>,
    pub queued_at: Timestamp,
    /// Attempts so far.
    pub attempts: u32,
    /// How often it has been on a connection that ended with no answer.
    pub losses: u32,
    pub replay: u32,
    /// Set if the row cannot be read, and says why. Its counts are then 0.
    pub damage: Option<String>,
}

impl Entry {
    const COLUMNS: &str = "seq, source, entity, queued_at, attempts, losses, replay";

    /// A damaged row is still returned, so that it can become a dead letter and hold nothing up.
    fn read(row: &Row, destination: &Name) -> Result<Self> {
        let (seq, destination) = (row.get(0)?, destination.clone());
        let source = String::from_utf8_lossy(row.get_ref(1)?.as_bytes()?).as_ref().into();
        let rest = (|| Ok::<_, rusqlite::Error>((row.get(2)?, time(row, 3)?, row.get(4)?, row.get(5)?, row.get(6)?)))();
        let damage = rest.as_ref().err().map(ToString::to_string);
        let (entity, queued_at, attempts, losses, replay) = rest.unwrap_or_default();
        Ok(Self { seq, destination, source, entity, queued_at, attempts, losses, replay, damage })
    }
}

/// `replay` is 0 for an arrival.
pub(super) fn add(
    tx: &mut Tx,
    seq: u64,
    destination: &Name,
    source: &Name,
    entity: Option<&str>,
    replay: u32,
) -> Result<()> {
    let phase = if replay == 0 { Phase::Live } else { Phase::Replay };
    let entity = if entity.is_some() && order::is_ordered(tx, destination)? { entity } else { None };
    tx.run(
        "INSERT INTO queue (seq, destination, source, entity, phase, due_at, queued_at, attempts, losses, replay, revision)
         VALUES (?, ?, ?, ?, ?, 0, ?, 0, 0, ?, ?)",
        (seq, destination, source, entity, phase, Millis(tx.now), replay, tx.revision()?),
    )?;
    tx.totals.add(destination, source, PENDING, 1);
    tx.wake(destination);
    Ok(())
}

/// Moves a delivery on after it was tried. `entry` holds its new counts, and `cause` says what went wrong.
///
/// Returns the status that it is left with. That is not what `next` says if it was discarded meanwhile, and `None` if it
/// has also been pruned.
pub fn advance(tx: &mut Tx, entry: &Entry, next: Next, cause: Option<&str>) -> Result<Option<Status>> {
    let Entry { seq, destination, attempts, losses, .. } = entry;
    let (status, is_queued) = match next {
        Next::Delivered => (Status::Delivered, settle(tx, entry, (Status::Delivered, None))?),
        Next::Dead(reason) => (Status::Dead, settle(tx, entry, (Status::Dead, Some(reason)))?),
        Next::Wait(delay) if delay.is_zero() => {
            let sql = "UPDATE queue SET losses = ?, cause = ? WHERE seq = ? AND destination = ?";
            (Status::Pending, tx.run(sql, (losses, cause, seq, destination))? == 1)
        }
        Next::Retry(delay) | Next::Wait(delay) => {
            let sql = "UPDATE queue SET phase = 'retry', due_at = ?, attempts = ?, losses = ?, cause = ?
                       WHERE seq = ? AND destination = ?";
            (Status::Pending, tx.run(sql, (Millis(tx.now + delay), attempts, losses, cause, seq, destination))? == 1)
        }
    };
    order::release_next(tx, destination, entry.entity.as_deref())?;
    tx.wake(destination);
    if is_queued { Ok(Some(status)) } else { advance_discarded(tx, entry, next) }
}

/// Only a success overrules a discard.
fn advance_discarded(tx: &mut Tx, entry: &Entry, next: Next) -> Result<Option<Status>> {
    let status = if next == Next::Delivered { Status::Delivered } else { Status::Discarded };
    let sql = "UPDATE outcomes SET status = ?, attempts = ?, revision = ?
               WHERE seq = ? AND destination = ? AND status = 'discarded'";
    if tx.run(sql, (status, entry.attempts, tx.revision()?, entry.seq, &entry.destination))? == 0 {
        return Ok(None);
    }
    tx.totals.add(&entry.destination, &entry.source, (Status::Discarded, None), -1);
    tx.totals.add(&entry.destination, &entry.source, (status, None), 1);
    Ok(Some(status))
}

/// Moves a delivery from the queue to the outcomes. Returns whether it was in the queue.
fn settle(tx: &mut Tx, entry: &Entry, (status, reason): Condition) -> Result<bool> {
    let Entry { seq, destination, source, attempts, replay, .. } = entry;
    if tx.run("DELETE FROM queue WHERE seq = ? AND destination = ?", (seq, destination))? == 0 {
        return Ok(false);
    }
    tx.run(
        "INSERT INTO outcomes (seq, destination, status, reason, attempts, replay, revision) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (seq, destination, status, reason_text(reason), attempts, replay, tx.revision()?),
    )?;
    tx.totals.add(destination, source, PENDING, -1);
    tx.totals.add(destination, source, (status, reason), 1);
    Ok(true)
}

/// A delivery's condition, replays and revision, whether or not it is pending.
fn condition(tx: &Tx, seq: u64, destination: &str) -> Result<Option<(Condition, u32, u64)>> {
    let sql = "SELECT status, reason, replay, revision FROM deliveries WHERE seq = ? AND destination = ?";
    first(tx, sql, (seq, destination), |row| {
        Ok(((row.get(0)?, super::columns::reason(row, 1)?), row.get(2)?, row.get(3)?))
    })
}
