//! Deleting what has expired. Candidates are found on a reader; the writer gets a few milliseconds of work at a time.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use rusqlite::{Connection, Result};

use super::Tx;
use super::arrivals::BLOCK;
use super::columns::{Millis, all, first, reason};
use crate::model::Name;

/// How long one call may keep the writer.
const SLICE: Duration = Duration::from_millis(2);

/// The seq of the last event that can have arrived before `cutoff`.
fn last_seq_before(db: &Connection, cutoff: Timestamp) -> Result<u64> {
    let sql = "SELECT ifnull(max(last_seq), 0) FROM blocks WHERE earliest < ?";
    db.prepare_cached(sql)?.query_row([Millis(cutoff)], |row| row.get(0))
}

/// Whether none of the event's deliveries is pending, dead or in flight.
fn is_settled(db: &Connection, seq: u64) -> Result<bool> {
    let sql = "SELECT 1 FROM deliveries WHERE seq = ? AND (status = 'dead' OR phase NOTNULL)";
    Ok(!db.prepare_cached(sql)?.exists([seq])?)
}

/// Those of `seqs` that may be pruned.
pub fn settled(db: &Connection, seqs: Vec<u64>) -> Result<Vec<u64>> {
    seqs.into_iter().filter_map(|seq| is_settled(db, seq).map(|settled| settled.then_some(seq)).transpose()).collect()
}

/// Deletes settled events. Returns the last that it got to if time ran out, and how many it deleted.
pub fn events(tx: &mut Tx, seqs: &[u64]) -> Result<(Option<u64>, u64)> {
    let (started, mut deleted) = (Instant::now(), 0);
    for &seq in seqs {
        // It may have been replayed since it was found.
        if is_settled(tx, seq)? && delete_event(tx, seq)? {
            deleted += 1;
        }
        if started.elapsed() > SLICE {
            return Ok((Some(seq), deleted));
        }
    }
    Ok((None, deleted))
}

fn delete_event(tx: &mut Tx, seq: u64) -> Result<bool> {
    let Some(request) = first(tx, "SELECT request FROM events WHERE seq = ?", [seq], |row| row.get::<_, u64>(0))?
    else {
        return Ok(false);
    };
    let sql = "SELECT destination, source, status, reason FROM deliveries WHERE seq = ?";
    let deliveries: Vec<(Name, Name, _)> =
        all(tx, sql, [seq], |row| Ok((row.get(0)?, row.get(1)?, (row.get(2)?, reason(row, 3)?))))?;
    for (destination, source, condition) in &deliveries {
        tx.totals.add(destination, source, *condition, -1);
    }
    tx.run("DELETE FROM attempts WHERE seq = ?", [seq])?;
    tx.run("DELETE FROM deliveries WHERE seq = ?", [seq])?;
    tx.run("DELETE FROM events WHERE seq = ?", [seq])?;
    // A request's events are neighbours, so if any is left it is the first at or after the request's id.
    let sql = "DELETE FROM requests
               WHERE id = ?1 AND ?1 IS NOT (SELECT request FROM events WHERE seq >= ?1 ORDER BY seq LIMIT 1)";
    tx.run(sql, [request])?;
    Ok(true)
}

/// Looks at up to `limit` keys after `after`. Returns those that arrived before `cutoff` and whose event is gone,
/// and the seq to go on after if there may be more.
pub fn expired_keys(db: &Connection, cutoff: Timestamp, after: u64, limit: usize) -> Result<(Vec<u64>, Option<u64>)> {
    let sql = "SELECT seq, received_at < ? AND NOT EXISTS (SELECT 1 FROM events WHERE events.seq = keys.seq)
               FROM keys WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?";
    let params = (Millis(cutoff), after, last_seq_before(db, cutoff)?, limit);
    let keys: Vec<(u64, bool)> = all(db, sql, params, |row| row.try_into())?;
    let next = keys.last().map(|(seq, _)| *seq).filter(|_| keys.len() == limit);
    Ok((keys.into_iter().filter_map(|(seq, expired)| expired.then_some(seq)).collect(), next))
}

pub fn keys(tx: &Tx, seqs: &[u64]) -> Result<()> {
    for seq in seqs {
        tx.run("DELETE FROM keys WHERE seq = ?", [seq])?;
    }
    let sql = "DELETE FROM blocks
               WHERE number < min(ifnull((SELECT min(seq) FROM keys), 1 << 62) / ?, (SELECT max(number) FROM blocks))";
    tx.run(sql, [BLOCK]).map(drop)
}

/// Every source that has a state.
pub fn state_sources(db: &Connection) -> Result<Vec<String>> {
    all(db, "SELECT DISTINCT source FROM states INDEXED BY states_by_age", [], |row| row.get(0))
}

/// Up to `limit` of a source's slots that nothing has touched since `cutoff`.
pub fn expired_states(db: &Connection, source: &str, cutoff: Timestamp, limit: usize) -> Result<Vec<u64>> {
    let sql = "SELECT id FROM states WHERE source = ? AND updated_at < ? LIMIT ?";
    all(db, sql, (source, Millis(cutoff), limit), |row| row.get(0))
}

pub fn states(tx: &Tx, ids: &[u64], cutoff: Timestamp) -> Result<()> {
    for id in ids {
        if tx.run("DELETE FROM states WHERE id = ? AND updated_at < ?", (id, Millis(cutoff)))? == 1 {
            tx.run("DELETE FROM unsent_states WHERE state = ?", [id])?;
        }
    }
    Ok(())
}

pub fn free_pages(db: &Connection) -> Result<u64> {
    db.pragma_query_value(None, "freelist_count", |row| row.get(0))
}

/// Returns some free pages to the file system, and whether there may be more.
pub fn shrink(tx: &Tx) -> Result<bool> {
    let started = Instant::now();
    // The pragma frees one page for each row that is asked of it.
    let mut vacuum = tx.prepare("PRAGMA incremental_vacuum")?;
    let mut pages = vacuum.query([])?;
    while pages.next()?.is_some() {
        if started.elapsed() > SLICE {
            return Ok(true);
        }
    }
    Ok(false)
}
