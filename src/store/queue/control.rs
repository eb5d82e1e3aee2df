//! Changes to the queue that come from an operator, a restore, a new configuration or a jump of the clock.

use jiff::{SignedDuration, Timestamp};
use rusqlite::Result;

use super::{DUE_AGAIN, Entry, PENDING, add, condition, entry, marks, order, settle};
use crate::model::{Event, Name, Reason, Status};
use crate::store::Tx;
use crate::store::columns::Millis;
use crate::store::totals::Condition;

/// How many retries one call of [`hasten_retries`] looks at.
const PAGE: usize = 500;

/// Queues `event` for `destination` again, unless that delivery has changed since the revision `through`.
/// Returns whether it did. One that is in flight is left alone.
pub fn replay(tx: &mut Tx, event: &Event, destination: &Name, through: u64) -> Result<bool> {
    let row = (event.seq, destination);
    let replays = match condition(tx, event.seq, destination)? {
        None if tx.run("UPDATE events SET status = NULL WHERE seq = ?", [event.seq])? == 0 => return Ok(false),
        None => 0,
        Some((.., revision)) if revision > through => return Ok(false),
        Some((PENDING, ..)) if marks::is_marked(tx, event.seq, destination)? => return Ok(false),
        Some((PENDING, ..)) => {
            let sql = "UPDATE queue SET phase = iif(phase = 'retry', 'replay', phase), due_at = 0, revision = ?
                       WHERE seq = ? AND destination = ?";
            tx.run(sql, (tx.revision()?, event.seq, destination))?;
            tx.wake(destination);
            return Ok(true);
        }
        Some((before, replays, _)) => {
            tx.run("DELETE FROM outcomes WHERE seq = ? AND destination = ?", row)?;
            tx.totals.add(destination, &event.source, before, -1);
            replays
        }
    };
    // If it was discarded in flight, the attempt that is under way stands for the replay.
    let is_under_way = replays_in_flight(tx, event, destination)?;
    add(tx, event.seq, destination, &event.source, event.entity.as_deref(), replays + u32::from(!is_under_way))?;
    Ok(true)
}

fn replays_in_flight(tx: &Tx, event: &Event, destination: &Name) -> Result<bool> {
    let was_discarded =
        event.deliveries.iter().any(|it| it.destination == *destination && it.status == Status::Discarded);
    Ok(was_discarded && marks::is_marked(tx, event.seq, destination)?)
}

/// Gives up a dead or pending delivery, unless it has changed since the revision `through`. Returns whether it did.
pub fn discard(tx: &mut Tx, event: &Event, destination: &Name, through: u64) -> Result<bool> {
    const DISCARDED: Condition = (Status::Discarded, None);
    match condition(tx, event.seq, destination)? {
        Some((.., revision)) if revision > through => Ok(false),
        Some((before @ (Status::Dead, _), ..)) => {
            change_outcome(tx, event.seq, destination, &event.source, before, DISCARDED).map(|()| true)
        }
        Some((PENDING, ..)) => {
            let Some(entry) = entry(tx, event.seq, destination)? else { return Ok(false) };
            settle(tx, &entry, DISCARDED)?;
            order::release_next(tx, destination, entry.entity.as_deref())?;
            tx.wake(destination);
            Ok(true)
        }
        _ => Ok(false),
    }
}

/// Changes the reason of a dead delivery to `unknown`.
pub fn doubt(tx: &mut Tx, seq: u64, destination: &Name, source: &Name, before: Reason) -> Result<()> {
    change_outcome(tx, seq, destination, source, (Status::Dead, Some(before)), (Status::Dead, Some(Reason::Unknown)))
}

fn change_outcome(
    tx: &mut Tx,
    seq: u64,
    destination: &Name,
    source: &Name,
    before: Condition,
    after: Condition,
) -> Result<()> {
    tx.run(
        "UPDATE outcomes SET status = ?, reason = ?, revision = ? WHERE seq = ? AND destination = ?",
        (after.0, super::reason_text(after.1), tx.revision()?, seq, destination),
    )?;
    tx.totals.add(destination, source, before, -1);
    tx.totals.add(destination, source, after, 1);
    Ok(())
}

/// Has a pending delivery count as queued from now.
pub fn requeue(tx: &Tx, entry: &Entry) -> Result<()> {
    let queued_at = tx.now.max(entry.queued_at + SignedDuration::from_millis(1));
    let sql = "UPDATE queue SET queued_at = ? WHERE seq = ? AND destination = ?";
    tx.run(sql, (Millis(queued_at), entry.seq, &entry.destination)).map(drop)
}

/// Returns whether that changed anything.
pub fn set_paused(tx: &mut Tx, destination: &Name, paused: bool) -> Result<bool> {
    let sql = match paused {
        true => "INSERT OR IGNORE INTO pauses (destination) VALUES (?)",
        false => "DELETE FROM pauses WHERE destination = ?",
    };
    tx.news.pauses.push((destination.clone(), paused));
    Ok(tx.run(sql, [destination])? == 1)
}

/// Makes due a page of the retries after `after` that a 502, 503 or 504 caused, for a destination that is back.
/// Returns the seq to go on after, if there may be more.
pub fn hasten_retries(tx: &mut Tx, destination: &Name, after: u64) -> Result<Option<u64>> {
    let page = "SELECT seq FROM queue INDEXED BY queue_retries
                WHERE destination = ?1 AND phase = 'retry' AND seq > ?2 ORDER BY seq LIMIT ?3";
    let values = (destination, after, PAGE);
    let last = tx.prepare_cached(&format!("SELECT max(seq) FROM ({page})"))?.query_row(values, |row| row.get(0))?;
    let sql = format!(
        "UPDATE queue SET phase = {DUE_AGAIN}, due_at = 0
         WHERE destination = ?1 AND seq IN ({page}) AND cause GLOB '50[234] *'"
    );
    tx.run(&sql, values)?;
    tx.wake(destination);
    Ok(last)
}

/// Moves every retry along with a clock that has jumped back.
pub fn shift_retries(tx: &mut Tx, destination: &Name, jump: SignedDuration) -> Result<()> {
    let sql = "UPDATE queue SET due_at = due_at + ? WHERE destination = ? AND phase = 'retry'";
    tx.run(sql, (jump.as_millis() as i64, destination))?;
    tx.wake(destination);
    Ok(())
}

/// Brings forward the retries due after `latest`, which only a longer `retry.max` or a faster clock can have set.
pub fn clamp_retries(tx: &Tx, destination: &Name, latest: Timestamp) -> Result<()> {
    let sql = "UPDATE queue INDEXED BY queue_by_due SET due_at = ?1 WHERE destination = ?2 AND phase = 'retry' AND due_at > ?1";
    tx.run(sql, (Millis(latest), destination)).map(drop)
}
