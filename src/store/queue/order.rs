//! Keeping an entity's deliveries in order, at the destinations that ask for it.

use std::collections::BTreeSet;

use rusqlite::{Connection, Result};

use super::{DUE_AGAIN, Entry};
use crate::model::Name;
use crate::store::Tx;
use crate::store::columns::{all, first};

/// How many rows one call of [`catch_up`] goes through.
const PAGE: usize = 500;

fn stored(db: &Connection) -> Result<BTreeSet<Name>> {
    Ok(all(db, "SELECT destination FROM ordered_destinations", [], |row| row.get(0))?.into_iter().collect())
}

pub(super) fn is_ordered(tx: &Tx, destination: &Name) -> Result<bool> {
    let ordered = match tx.ordered.get() {
        Some(ordered) => ordered,
        None => {
            let ordered = stored(tx)?;
            tx.ordered.get_or_init(|| ordered)
        }
    };
    Ok(ordered.contains(destination))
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
             VALUES (?1, (SELECT 0 FROM queue INDEXED BY queue_by_due WHERE destination = ?1))",
            [destination],
        )?;
    }
    tx.ordered = ordered.into();
    Ok(())
}

/// Brings a page of the queue in line with whether `destination` is ordered. Returns whether there may be more.
pub fn catch_up(tx: &mut Tx, destination: &Name) -> Result<bool> {
    let sql = "SELECT unfilled_after FROM ordered_destinations WHERE destination = ?";
    match first(tx, sql, [destination], |row| row.get(0))? {
        None => release_page(tx, destination),
        Some(None) => Ok(false),
        Some(Some(after)) => fill_page(tx, destination, after),
    }
}

fn release_page(tx: &mut Tx, destination: &Name) -> Result<bool> {
    let sql = format!(
        "UPDATE queue SET phase = {DUE_AGAIN} WHERE destination = ?1 AND seq IN (
             SELECT seq FROM queue INDEXED BY queue_by_due WHERE destination = ?1 AND phase = 'behind' LIMIT ?2)"
    );
    tx.wake(destination);
    Ok(tx.run(&sql, (destination, PAGE))? == PAGE)
}

fn fill_page(tx: &mut Tx, destination: &Name, after: u64) -> Result<bool> {
    let sql = "SELECT max(seq) FROM (SELECT seq FROM queue WHERE seq > ? ORDER BY seq LIMIT ?)";
    let last: Option<u64> = tx.prepare_cached(sql)?.query_row((after, PAGE), |row| row.get(0))?;
    tx.run(
        "UPDATE queue SET entity = (SELECT entity FROM events WHERE seq = queue.seq)
         WHERE seq > ? AND seq <= ? AND +destination = ?",
        (after, last, destination),
    )?;
    tx.run("UPDATE ordered_destinations SET unfilled_after = ? WHERE destination = ?", (last, destination))?;
    tx.wake(destination);
    Ok(last.is_some())
}

/// The highest seq up to which the queue knows every entity that waits for `destination`.
pub fn known_through(db: &Connection, destination: &str) -> Result<u64> {
    let sql = "SELECT min(ifnull((SELECT unfilled_after FROM ordered_destinations WHERE destination = ?1), 1 << 62),
                          ifnull((SELECT min(first_seq) - 1 FROM fan_outs WHERE destination = ?1), 1 << 62))";
    db.prepare_cached(sql)?.query_row([destination], |row| row.get(0))
}

/// Whether an earlier delivery of the same entity is pending.
pub fn has_earlier(db: &Connection, entry: &Entry) -> Result<bool> {
    let Some(entity) = &entry.entity else { return Ok(false) };
    db.prepare_cached(
        "SELECT 1 FROM queue INDEXED BY queue_by_entity WHERE destination = ? AND entity = ? AND seq < ?",
    )?
    .exists((&entry.destination, entity, entry.seq))
}

/// Makes the earliest pending delivery of an entity due, if it is behind.
pub(super) fn release_next(tx: &Tx, destination: &Name, entity: Option<&str>) -> Result<()> {
    if entity.is_none() || !is_ordered(tx, destination)? {
        return Ok(());
    }
    tx.run(
        "UPDATE queue SET phase = iif(replay = 0, 'live', 'replay')
         WHERE destination = ?1 AND +phase = 'behind' AND seq = (
             SELECT min(seq) FROM queue INDEXED BY queue_by_entity WHERE destination = ?1 AND entity = ?2)",
        (destination, entity),
    )
    .map(drop)
}
