//! The keys that tell a repeat from a new item.
//!
//! Ids are random, so adding each to an index at once would write a page of its own: as much as all the rest of an
//! event. The latest ids are therefore looked up in memory, and go into `key_index` later, many at a time and in order.
//! `keys` alone is the truth. Memory is rebuilt from it, and whatever either finds is checked against it.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, Result};

use super::columns::{Millis, all, first, json_array};
use super::{Tx, numbering};
use crate::model::{EventId, elapsed};

/// Ids gather until there are this many, or for this long.
const LARGEST_LOT: usize = 16_384;
const LONGEST_GATHERING: Duration = Duration::from_secs(5);
/// The fewest that a transaction indexes, while a lot is under way.
const SHORTEST_STEP: usize = 16;

/// The ids that may not be in `key_index` yet, with their seqs. A failed transaction must reset it.
#[derive(Default)]
pub(super) struct Recent {
    gathering: HashMap<EventId, u64>,
    gathering_since: Timestamp,
    /// The last lot that gathered, sorted, and indexed from its end.
    indexing: Vec<(EventId, u64)>,
    /// The last seq of that lot.
    indexing_through: u64,
    /// Every key up to this seq is here or in the index.
    known_through: Option<u64>,
    /// How many an earlier server has left, until the first lot is made.
    inherited: usize,
}

/// An item that has come before.
pub struct Known {
    pub seq: u64,
    pub fingerprint: u64,
    pub is_erased: bool,
}

pub fn find(tx: &mut Tx, id: EventId) -> Result<Option<Known>> {
    catch_up(tx)?;
    let Recent { gathering, indexing, .. } = &tx.recent_keys;
    let in_lot = || indexing.binary_search_by_key(&id, |(id, _)| *id).ok().map(|at| indexing[at].1);
    for seq in [gathering.get(&id).copied(), in_lot(), indexed(tx, id)?].into_iter().flatten() {
        let sql = "SELECT fingerprint, is_erased NOTNULL FROM keys WHERE seq = ? AND id = ?";
        if let Some((fingerprint, is_erased)) = first(tx, sql, (seq, id), |row| <(i64, bool)>::try_from(row))? {
            return Ok(Some(Known { seq, fingerprint: fingerprint.cast_unsigned(), is_erased }));
        }
    }
    Ok(None)
}

/// For an id that [`find`] has not found.
pub(super) fn add(tx: &mut Tx, id: EventId, seq: u64, fingerprint: u64) -> Result<()> {
    let sql = "INSERT INTO keys (seq, id, fingerprint, received_at) VALUES (?, ?, ?, ?)";
    tx.run(sql, (seq, id, fingerprint.cast_signed(), Millis(tx.now)))?;
    tx.recent_keys.gathering.insert(id, seq);
    tx.recent_keys.known_through = Some(seq);
    Ok(())
}

/// Reads the keys that an earlier server, or another command, has added.
fn catch_up(tx: &mut Tx) -> Result<()> {
    let last_seq = numbering::next_seq(tx)? - 1;
    let known_through = tx.recent_keys.known_through.map_or_else(|| indexed_through(tx), Ok)?;
    if known_through < last_seq {
        let added = after(tx, known_through)?;
        if tx.recent_keys.known_through.is_none() {
            tx.recent_keys.inherited = added.len();
        }
        tx.recent_keys.gathering.extend(added);
    }
    tx.recent_keys.known_through = Some(last_seq);
    Ok(())
}

/// Indexes twice as many ids as a transaction has `added`, so that a lot is done before the next has gathered.
pub(super) fn index_some(tx: &mut Tx, added: RangeInclusive<u64>) -> Result<()> {
    let recent = &mut *tx.recent_keys;
    let is_ready = recent.gathering.len() >= LARGEST_LOT || elapsed(recent.gathering_since, tx.now) > LONGEST_GATHERING;
    // A restart begins an unfinished lot again. So under frequent restarts it would grow for ever, unless done at once.
    let is_overdue = std::mem::take(&mut recent.inherited) > 2 * LARGEST_LOT;
    if is_ready && recent.indexing.is_empty() {
        recent.gathering_since = tx.now;
        recent.indexing = std::mem::take(&mut recent.gathering).into_iter().collect();
        recent.indexing.sort_unstable();
        recent.indexing_through = *added.end();
    }
    let step = if is_overdue { usize::MAX } else { SHORTEST_STEP.max(2 * added.count()) };
    let some = recent.indexing.split_off(recent.indexing.len().saturating_sub(step));
    let finished = (!some.is_empty() && recent.indexing.is_empty()).then_some(recent.indexing_through);
    if !some.is_empty() {
        let sql =
            "INSERT OR REPLACE INTO key_index SELECT keys.id, seq FROM json_each(?) CROSS JOIN keys ON seq = value";
        tx.run(sql, [json_array(some.iter().map(|(_, seq)| *seq))])?;
    }
    if let Some(seq) = finished {
        tx.run("UPDATE inbox SET indexed_seq = ?", [seq])?;
    }
    Ok(())
}

/// Forgets the key with this seq if it came before `cutoff`, and returns whether it did.
pub(super) fn delete(tx: &Tx, seq: u64, cutoff: Timestamp) -> Result<bool> {
    let sql = "SELECT id FROM keys WHERE seq = ? AND received_at < ?";
    let Some(id) = first(tx, sql, (seq, Millis(cutoff)), |row| row.get::<_, EventId>(0))? else { return Ok(false) };
    tx.run("DELETE FROM keys WHERE seq = ?", [seq])?;
    tx.run("DELETE FROM key_index WHERE id = ? AND seq = ?", (id, seq)).map(|_| true)
}

pub(super) fn mark_erased(tx: &Tx, seq: u64) -> Result<()> {
    tx.run("UPDATE keys SET is_erased = 1 WHERE seq = ?", [seq]).map(drop)
}

/// Whether the event with this key was erased, even if it has been pruned since.
pub fn is_erased(db: &Connection, seq: u64) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM keys WHERE seq = ? AND is_erased")?.exists([seq])
}

/// The seqs that any of `ids` were given. Their events may have been pruned since.
pub fn seqs_of(db: &Connection, ids: &HashSet<EventId>) -> Result<HashMap<EventId, u64>> {
    let mut seqs = HashMap::new();
    for &id in ids {
        seqs.extend(indexed(db, id)?.map(|seq| (id, seq)));
    }
    if seqs.len() < ids.len() {
        seqs.extend(after(db, indexed_through(db)?)?.into_iter().filter(|(id, _)| ids.contains(id)));
    }
    Ok(seqs)
}

fn indexed(db: &Connection, id: EventId) -> Result<Option<u64>> {
    first(db, "SELECT seq FROM key_index WHERE id = ?", [id], |row| row.get(0))
}

fn indexed_through(db: &Connection) -> Result<u64> {
    db.prepare_cached("SELECT indexed_seq FROM inbox")?.query_row([], |row| row.get(0))
}

fn after(db: &Connection, seq: u64) -> Result<Vec<(EventId, u64)>> {
    all(db, "SELECT id, seq FROM keys WHERE seq > ?", [seq], |row| row.try_into())
}
