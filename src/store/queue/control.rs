//! Changes to the queue that come from an operator, a new configuration or a jump of the clock.

use jiff::{SignedDuration, Timestamp};
use rusqlite::Result;

use super::{PENDING, add, release_next};
use crate::model::{Event, Name, Reason, Status};
use crate::store::Tx;
use crate::store::columns::{Millis, first, reason};

/// How many deliveries one call of [`reconsider`] changes.
const PAGE: usize = 500;

fn condition(tx: &Tx, seq: u64, destination: &str) -> Result<Option<(Status, Option<Reason>)>> {
    let sql = "SELECT status, reason FROM deliveries WHERE seq = ? AND destination = ?";
    first(tx, sql, (seq, destination), |row| Ok((row.get(0)?, reason(row, 1)?)))
}

/// Queues `event` for `destination` again, unless that delivery has moved on since `event` was read.
/// Returns whether it did.
pub fn replay(tx: &mut Tx, event: &Event, destination: &Name) -> Result<bool> {
    let seen = event.deliveries.iter().find(|delivery| delivery.destination == *destination);
    let before = condition(tx, event.seq, destination)?;
    if before != seen.map(|delivery| (delivery.status, delivery.reason)) {
        return Ok(false);
    }
    let row = (event.seq, destination);
    match before {
        None => {
            if tx.run("UPDATE events SET status = NULL WHERE seq = ?", [event.seq])? == 0 {
                return Ok(false);
            }
            add(tx, event.seq, destination, &event.source, event.entity.as_deref(), 1)?;
        }
        Some(PENDING) => {
            let sql = "UPDATE deliveries SET phase = 'replay', due_at = 0
                       WHERE seq = ? AND destination = ? AND phase = 'retry'";
            tx.run(sql, row)?;
        }
        Some(before) => {
            let afresh = "UPDATE deliveries
                          SET status = 'pending', reason = '', phase = 'replay', queued_at = ?3, attempts = 0,
                              replay = replay + 1
                          WHERE seq = ?1 AND destination = ?2 AND phase ISNULL";
            if tx.run(afresh, (event.seq, destination, Millis(tx.now)))? == 0 {
                // Discarded in flight: the attempt under way is the replay.
                tx.run("UPDATE deliveries SET status = 'pending' WHERE seq = ? AND destination = ?", row)?;
            }
            tx.totals.add(destination, &event.source, before, -1);
            tx.totals.add(destination, &event.source, PENDING, 1);
        }
    }
    tx.wake(destination);
    Ok(true)
}

/// Gives up a dead or pending delivery. Returns whether it was either.
pub fn discard(tx: &mut Tx, event: &Event, destination: &Name) -> Result<bool> {
    let Some(before @ (Status::Dead | Status::Pending, _)) = condition(tx, event.seq, destination)? else {
        return Ok(false);
    };
    tx.run(
        "UPDATE deliveries SET status = 'discarded', reason = '', phase = iif(phase = 'sending', phase, NULL), due_at = 0
         WHERE seq = ? AND destination = ?",
        (event.seq, destination),
    )?;
    tx.totals.add(destination, &event.source, before, -1);
    tx.totals.add(destination, &event.source, (Status::Discarded, None), 1);
    release_next(tx, destination, event.entity.as_deref())?;
    Ok(true)
}

/// Returns whether that changed anything.
pub fn set_paused(tx: &mut Tx, destination: &Name, paused: bool) -> Result<bool> {
    let sql = match paused {
        true => "INSERT OR IGNORE INTO pauses (destination) VALUES (?)",
        false => "DELETE FROM pauses WHERE destination = ?",
    };
    tx.wake(destination);
    Ok(tx.run(sql, [destination])? == 1)
}

/// Puts a page of what an earlier configuration set aside back in the queue: orphans, and what is held unless the
/// destination is `ordered`. Returns the seq to go on after, if there is more.
pub fn reconsider(tx: &mut Tx, destination: &Name, ordered: bool, after: u64) -> Result<Option<u64>> {
    let mut statement = tx.prepare_cached(
        "UPDATE deliveries SET phase = iif(replay = 0, 'live', 'replay')
         WHERE destination = ?1 AND seq IN (
             SELECT seq FROM deliveries INDEXED BY deliveries_queue
             WHERE destination = ?1 AND phase IN ('orphan', iif(?2, 'orphan', 'held')) AND due_at = 0 AND seq > ?3
             ORDER BY seq LIMIT ?4)
         RETURNING seq",
    )?;
    let seqs: Vec<u64> =
        statement.query_map((destination, ordered, after, PAGE), |row| row.get(0))?.collect::<Result<_>>()?;
    drop(statement);
    tx.wake(destination);
    Ok(seqs.iter().max().copied().filter(|_| seqs.len() == PAGE))
}

/// Moves a destination's retries along with a clock that has jumped back.
pub fn shift_retries(tx: &mut Tx, destination: &Name, jump: SignedDuration) -> Result<()> {
    let sql = "UPDATE deliveries SET due_at = due_at + ? WHERE destination = ? AND phase = 'retry'";
    tx.run(sql, (jump.as_millis() as i64, destination))?;
    tx.wake(destination);
    Ok(())
}

/// Brings forward the retries due after `latest`, which only a longer `retry.max` or a faster clock can have set.
pub fn clamp_retries(tx: &Tx, destination: &Name, latest: Timestamp) -> Result<()> {
    let sql = "UPDATE deliveries SET due_at = ?1 WHERE destination = ?2 AND phase = 'retry' AND due_at > ?1";
    tx.run(sql, (Millis(latest), destination)).map(drop)
}
