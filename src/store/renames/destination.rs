//! Moving a destination's deliveries, attempts, marks and pause to its new name.

use std::collections::BTreeSet;

use rusqlite::{Connection, Result};

use super::{PAGE, RELEASED};
use crate::model::{Name, Status, destination_of, lane, split_lane};
use crate::store::columns::{all, first};
use crate::store::queue::{ITS_LANES, Standing};
use crate::store::{Tx, queue, summaries};

/// Whether it has pending deliveries in a lane that is not one of `busy`. It hops over those, however long they are.
pub(super) fn has_waiting(db: &Connection, name: &str, busy: &[Name]) -> Result<bool> {
    for table in ["queue", "fan_outs", "undecided"] {
        let own = format!("SELECT 1 FROM {table} WHERE lane = ?");
        if busy.iter().all(|lane| **lane != *name) && db.prepare_cached(&own)?.exists([name])? {
            return Ok(true);
        }
        let next = format!("SELECT lane FROM {table} WHERE lane > ? AND lane < ? || '0' ORDER BY lane");
        let mut lane = Name::from(format!("{name}/"));
        while let Some(found) = first(db, &next, (&lane, name), |row| row.get(0))? {
            if !busy.contains(&found) {
                return Ok(true);
            }
            lane = found;
        }
    }
    Ok(false)
}

/// Its lanes that have deliveries in flight.
pub(super) fn busy_lanes(db: &Connection, name: &str) -> Result<Vec<Name>> {
    all(db, &format!("SELECT lane FROM marks WHERE {ITS_LANES}"), [name], |row| row.get(0))
}

/// The same partner's lane at the destination `to`.
pub(super) fn new_lane(old_lane: &str, to: &Name) -> Name {
    split_lane(old_lane).1.map_or_else(|| to.clone(), |partner| lane(to, partner))
}

pub(super) fn has_rows(db: &Connection, name: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM outcomes WHERE destination = ?1 UNION ALL SELECT 1 FROM pauses WHERE destination = ?1
               UNION ALL SELECT 1 FROM unsent_states WHERE destination = ?1";
    Ok(has_waiting(db, name, &[])? || !busy_lanes(db, name)?.is_empty() || db.prepare_cached(sql)?.exists([name])?)
}

pub(super) fn step(tx: &mut Tx, from: &Name, to: &Name, is_served: bool) -> Result<bool> {
    for table in ["pauses", "unsent_states"] {
        tx.run(&format!("UPDATE OR REPLACE {table} SET destination = ?2 WHERE destination = ?1"), (from, to))?;
    }
    for table in ["fan_outs", "undecided"] {
        let sql = format!("UPDATE OR REPLACE {table} SET lane = ?2 || substr(lane, length(?1) + 1) WHERE {ITS_LANES}");
        tx.run(&sql, (from, to))?;
    }
    tx.news.has_undecided = true;
    // Delivery then asks again which destinations are held back.
    tx.news.has_paused_or_resumed = true;
    tx.wake(to);

    let marked = queue::marks::entries(tx)?.into_iter().filter(|entry| *destination_of(&entry.lane) == **from);
    let marked: BTreeSet<_> = marked.map(|entry| entry.seq).collect();
    let page = |sql: &str| -> Result<Vec<u64>> {
        let mut seqs = all(tx, sql, (from, PAGE + marked.len()), |row| row.get(0))?;
        seqs.retain(|seq| !marked.contains(seq));
        Ok(seqs)
    };
    // What is pending goes first, since the new name sends nothing until that has moved.
    let mut seqs = page(&format!("SELECT seq FROM queue WHERE {ITS_LANES} LIMIT ?2"))?;
    if seqs.is_empty() {
        seqs = page("SELECT seq FROM outcomes INDEXED BY outcomes_by_status WHERE destination = ?1 LIMIT ?2")?;
    }
    if !is_served {
        seqs.extend(marked);
        move_marks(tx, from, to)?;
    }
    seqs.iter().try_for_each(|seq| move_delivery(tx, *seq, from, to))?;
    Ok(!seqs.is_empty())
}

fn move_marks(tx: &Tx, from: &Name, to: &Name) -> Result<()> {
    let sql = format!(
        "INSERT INTO marks (lane, seqs, leases)
         SELECT ?2 || substr(lane, length(?1) + 1), seqs, leases FROM marks WHERE {ITS_LANES}
         ON CONFLICT DO UPDATE SET seqs = (
             SELECT json_group_array(value)
             FROM (SELECT value FROM json_each(marks.seqs) UNION SELECT value FROM json_each(excluded.seqs)))"
    );
    tx.run(&sql, (from, to))?;
    tx.run(&format!("DELETE FROM marks WHERE {ITS_LANES}"), [from]).map(drop)
}

/// The delivery must not be in flight, unless no server runs.
pub fn move_delivery(tx: &mut Tx, seq: u64, from: &Name, to: &Name) -> Result<()> {
    let Some(Standing { lane: old_lane, condition, .. }) = queue::standing(tx, seq, from)? else { return Ok(()) };
    let source: Name =
        first(tx, "SELECT source FROM events WHERE seq = ?", [seq], |row| row.get(0))?.unwrap_or_default();
    summaries::outdate(tx, seq)?;
    tx.run("UPDATE OR IGNORE attempts SET destination = ?3 WHERE seq = ?1 AND destination = ?2", (seq, from, to))?;
    tx.totals.add(&old_lane, &source, condition, -1);
    // A replay has given it a delivery under the new name, before `was` was written. That one is the later.
    if queue::standing(tx, seq, to)?.is_some() {
        tx.run("DELETE FROM queue WHERE seq = ? AND lane = ?", (seq, &old_lane))?;
        return tx.run("DELETE FROM outcomes WHERE seq = ? AND destination = ?", (seq, from)).map(drop);
    }
    let new_lane = new_lane(&old_lane, to);
    tx.totals.add(&new_lane, &source, condition, 1);
    if condition.0 != Status::Pending {
        return tx
            .run("UPDATE outcomes SET destination = ?3 WHERE seq = ?1 AND destination = ?2", (seq, from, to))
            .map(drop);
    }
    let sql = format!("UPDATE queue SET lane = ?3, phase = {RELEASED} WHERE seq = ?1 AND lane = ?2");
    tx.wake(&new_lane);
    tx.run(&sql, (seq, &old_lane, &new_lane))?;
    queue::order::place_again(tx, seq, &new_lane)
}
