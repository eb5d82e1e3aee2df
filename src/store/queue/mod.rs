//! The `deliveries` table as a queue. `schema.sql` describes the phases.
//!
//! Order within an entity is checked when a delivery comes due, not when it is added. So it holds whatever put the
//! delivery there (an arrival, a retry, a replay) and whenever `ordered` was switched on.

mod claim;
mod control;
mod inspect;

use rusqlite::{Result, params};

pub use self::claim::{Demand, Due, Phase, due, in_flight, mark, next_retry};
pub use self::control::{clamp_retries, discard, reconsider, replay, set_paused, shift_retries};
pub use self::inspect::{Holder, holder, is_paused, last_failure, marked, oldest_waiting, pending};
use super::Tx;
use super::columns::{Millis, reason_text};
use super::events::Record;
use crate::model::{Attempt, Name, Next, Reason, Status};

/// A delivery, with what it takes to attempt it.
#[derive(Clone)]
pub struct Job {
    pub event: Record,
    pub destination: Name,
    /// The number of the attempt to come, from 1.
    pub attempt: u32,
    pub replay: u32,
}

const PENDING: (Status, Option<Reason>) = (Status::Pending, None);

pub(super) fn add(
    tx: &mut Tx,
    seq: u64,
    destination: &Name,
    source: &Name,
    entity: Option<&str>,
    replay: u32,
) -> Result<()> {
    let phase = if replay == 0 { Phase::Live } else { Phase::Replay };
    tx.run(
        "INSERT INTO deliveries (seq, destination, source, entity, status, reason, phase, due_at, queued_at, attempts, replay)
         VALUES (?, ?, ?, ?, 'pending', '', ?, 0, ?, 0, ?)",
        (seq, destination, source, entity, phase.name(), Millis(tx.now), replay),
    )?;
    tx.totals.add(destination, source, PENDING, 1);
    tx.wake(destination);
    Ok(())
}

/// Records an attempt and moves its delivery on.
pub fn finish(tx: &mut Tx, job: &Job, attempt: &Attempt, next: Next) -> Result<()> {
    let (seq, destination, source) = (job.event.seq, &job.destination, &job.event.source);
    let attempts = if next == Next::Wait { job.attempt - 1 } else { job.attempt };
    if next != Next::Wait {
        insert_attempt(tx, seq, attempt)?;
    }
    let (mut after, due_at) = match next {
        Next::Delivered => ((Status::Delivered, None), None),
        Next::Dead(reason) => ((Status::Dead, Some(reason)), None),
        Next::Retry(delay) => (PENDING, Some(tx.now + delay)),
        Next::Wait => (PENDING, Some(tx.now)),
    };
    let update = |before: Status, (status, reason): (Status, Option<Reason>), due_at: Option<_>| {
        tx.run(
            "UPDATE deliveries
             SET status = ?, reason = ?, phase = iif(?3 ISNULL, NULL, 'retry'), due_at = ifnull(?3, 0), attempts = ?
             WHERE seq = ? AND destination = ? AND status = ?",
            (status, reason_text(reason), due_at.map(Millis), attempts, seq, destination, before),
        )
    };
    let mut before = PENDING;
    if update(Status::Pending, after, due_at)? == 0 {
        // It was discarded in flight, which only a success overrules.
        before = (Status::Discarded, None);
        after = if next == Next::Delivered { after } else { before };
        update(Status::Discarded, after, None)?;
    }
    tx.totals.add(destination, source, before, -1);
    tx.totals.add(destination, source, after, 1);
    release_next(tx, destination, job.event.entity.as_deref())
}

fn insert_attempt(tx: &Tx, seq: u64, attempt: &Attempt) -> Result<usize> {
    tx.run(
        "INSERT INTO attempts (seq, destination, replay, number, started_at, duration_ms, status, error, answer)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            seq,
            attempt.destination,
            attempt.replay,
            attempt.number,
            Millis(attempt.started_at),
            attempt.duration_ms,
            attempt.status,
            attempt.error,
            attempt.answer,
        ],
    )
}

/// Makes the earliest pending delivery of an entity due, if it is held.
fn release_next(tx: &mut Tx, destination: &Name, entity: Option<&str>) -> Result<()> {
    if entity.is_some() {
        tx.run(
            "UPDATE deliveries SET phase = iif(replay = 0, 'live', 'replay')
             WHERE destination = ?1 AND phase = 'held' AND seq = (
                 SELECT min(seq) FROM deliveries INDEXED BY deliveries_by_entity
                 WHERE destination = ?1 AND entity = ?2 AND status = 'pending')",
            (destination, entity),
        )?;
    }
    tx.wake(destination);
    Ok(())
}
