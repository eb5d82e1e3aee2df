//! Keeping an entity's deliveries in order, at the destinations that ask for it.

use std::collections::BTreeSet;

use rusqlite::{Connection, Result};

use super::{DUE_AGAIN, Entry};
use crate::model::{Name, destination_of};
use crate::store::Tx;
use crate::store::columns::{all, first};

/// How many rows one call of [`catch_up`] goes through.
const PAGE: usize = 500;

fn stored(db: &Connection) -> Result<BTreeSet<Name>> {
    Ok(all(db, "SELECT destination FROM ordered_destinations", [], |row| row.get(0))?.into_iter().collect())
}

pub(super) fn is_ordered(tx: &Tx, lane: &str) -> Result<bool> {
    let ordered = match tx.ordered.get() {
        Some(ordered) => ordered,
        None => {
            let ordered = stored(tx)?;
            tx.ordered.get_or_init(|| ordered)
        }
    };
    Ok(ordered.contains(destination_of(lane)))
}

/// Notes which destinations are ordered from now on. What they have in the queue follows in [`catch_up`].
pub fn set_ordered(tx: &mut Tx, ordered: BTreeSet<Name>) -> Result<()> {
    let before = stored(tx)?;
    for destination in before.difference(&ordered) {
        tx.run("DELETE FROM ordered_destinations WHERE destination = ?", [destination])?;
    }
    for destination in ordered.difference(&before) {
        tx.run(
            "INSERT INTO ordered_destinations (destination, unfilled_after)
             VALUES (?1, (SELECT 0 FROM totals WHERE source = '' AND destination = ?1 AND status = 'pending' AND count > 0))",
            [destination],
        )?;
    }
    tx.ordered = ordered.into();
    Ok(())
}

/// Brings a page of the queue in line with whether a lane's destination is ordered. Returns whether there may be more.
pub fn catch_up(tx: &mut Tx, lane: &Name) -> Result<bool> {
    tx.wake(lane);
    let sql = "SELECT unfilled_after FROM ordered_destinations WHERE destination = ?";
    match first(tx, sql, [destination_of(lane)], |row| row.get(0))? {
        None => release_page(tx, lane),
        Some(None) => Ok(false),
        Some(Some(after)) => fill_page(tx, destination_of(lane), after),
    }
}

fn release_page(tx: &Tx, lane: &str) -> Result<bool> {
    let sql = format!(
        "UPDATE queue SET phase = {DUE_AGAIN} WHERE lane = ?1 AND seq IN (
             SELECT seq FROM queue INDEXED BY queue_by_due WHERE lane = ?1 AND phase = 'behind' LIMIT ?2)"
    );
    Ok(tx.run(&sql, (lane, PAGE))? == PAGE)
}

fn fill_page(tx: &Tx, destination: &str, after: u64) -> Result<bool> {
    let sql = "SELECT max(seq) FROM (SELECT seq FROM queue WHERE seq > ? ORDER BY seq LIMIT ?)";
    let last: Option<u64> = tx.prepare_cached(sql)?.query_row((after, PAGE), |row| row.get(0))?;
    tx.run(
        "UPDATE queue SET entity = (SELECT entity FROM events WHERE seq = queue.seq)
         WHERE seq > ? AND seq <= ? AND lane || '/' GLOB ? || '/*'",
        (after, last, destination),
    )?;
    tx.run("UPDATE ordered_destinations SET unfilled_after = ? WHERE destination = ?", (last, destination))?;
    Ok(last.is_some())
}

/// The highest seq up to which the queue knows every entity that waits in `lane`.
pub fn known_through(db: &Connection, lane: &str) -> Result<u64> {
    let sql = "SELECT min(ifnull((SELECT unfilled_after FROM ordered_destinations WHERE destination = ?), 1 << 62),
                          ifnull((SELECT min(first_seq) - 1 FROM fan_outs WHERE lane = ?), 1 << 62))";
    db.prepare_cached(sql)?.query_row([destination_of(lane), lane], |row| row.get(0))
}

/// Whether an earlier delivery of the same entity is pending.
pub fn has_earlier(db: &Connection, entry: &Entry) -> Result<bool> {
    let Some(entity) = &entry.entity else { return Ok(false) };
    let sql = "SELECT 1 FROM queue INDEXED BY queue_by_entity WHERE lane = ? AND entity = ? AND seq < ?";
    db.prepare_cached(sql)?.exists((&entry.lane, entity, entry.seq))
}

/// Makes the earliest pending delivery of an entity due, if it is behind.
pub(super) fn release_next(tx: &Tx, lane: &Name, entity: Option<&str>) -> Result<()> {
    if entity.is_none() || !is_ordered(tx, lane)? {
        return Ok(());
    }
    tx.run(
        "UPDATE queue SET phase = iif(replay = 0, 'live', 'replay')
         WHERE lane = ?1 AND +phase = 'behind' AND seq = (
             SELECT min(seq) FROM queue INDEXED BY queue_by_entity WHERE lane = ?1 AND entity = ?2)",
        (lane, entity),
    )
    .map(drop)
}
