//! Reading one event and what belongs to it.

use jiff::Timestamp;
use rusqlite::{Connection, Result};
use serde::{Deserialize, Serialize};

use super::columns::{all, first, optional_time, reason, time, unpack_ranges};
use crate::model::{Attempt, Delivery, Event, EventId, Name, Place, Status};

/// The most relatives of one kind that are listed.
const MOST_RELATIVES: usize = 100;

/// An event's row: what it takes to rebuild the request that an application gets.
#[derive(Clone)]
pub struct Record {
    pub seq: u64,
    pub id: EventId,
    pub source: Name,
    /// Empty if there is none, like `kind`.
    pub caller: String,
    pub key: String,
    pub kind: String,
    pub entity: Option<String>,
    pub received_at: Timestamp,
    pub request: u64,
    /// The size of the request's body as stored.
    pub request_bytes: usize,
    pub place: Place,
}

/// How an event is tied to others, by seq.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Relatives {
    /// The event whose script emitted this one.
    pub parent: Option<u64>,
    pub children: Vec<u64>,
    /// Other events of the same request.
    pub siblings: Vec<u64>,
    /// The event whose key this one reuses.
    pub variant_of: Option<u64>,
    pub variants: Vec<u64>,
}

pub fn record(db: &Connection, seq: u64) -> Result<Option<Record>> {
    let sql = "SELECT events.id, source, ifnull(caller, ''), key, type, entity, received_at, request, length(body),
                      ranges, item_at
               FROM events JOIN requests ON requests.id = request WHERE seq = ?";
    first(db, sql, [seq], |row| {
        Ok(Record {
            seq,
            id: row.get(0)?,
            source: row.get(1)?,
            caller: row.get(2)?,
            key: row.get(3)?,
            kind: row.get(4)?,
            entity: row.get(5)?,
            received_at: time(row, 6)?,
            request: row.get(7)?,
            request_bytes: row.get(8)?,
            place: Place { ranges: unpack_ranges(row.get_ref(9)?.as_blob()?), item_at: row.get(10)? },
        })
    })
}

pub fn summary(db: &Connection, seq: u64) -> Result<Option<Event>> {
    let sql = "SELECT id, source, caller, key, nullif(type, ''), entity, received_at, status FROM events WHERE seq = ?";
    first(db, sql, [seq], |row| {
        let deliveries = deliveries(db, seq)?;
        let worst = deliveries.iter().map(|delivery| delivery.status).min();
        Ok(Event {
            seq,
            id: row.get(0)?,
            source: row.get(1)?,
            caller: row.get(2)?,
            key: row.get(3)?,
            kind: row.get(4)?,
            entity: row.get(5)?,
            received_at: time(row, 6)?,
            status: worst.or(row.get(7)?).unwrap_or(Status::Unrouted),
            deliveries,
        })
    })
}

fn deliveries(db: &Connection, seq: u64) -> Result<Vec<Delivery>> {
    let sql = "SELECT destination, status, reason, attempts, nullif(due_at, 0) FROM deliveries WHERE seq = ?";
    all(db, sql, [seq], |row| {
        Ok(Delivery {
            destination: row.get(0)?,
            status: row.get(1)?,
            reason: reason(row, 2)?,
            attempts: row.get(3)?,
            retry_at: optional_time(row, 4)?,
        })
    })
}

/// Oldest first, for each destination in turn.
pub fn attempts(db: &Connection, seq: u64) -> Result<Vec<Attempt>> {
    let sql = "SELECT destination, number, replay, started_at, duration_ms, status, error, answer
               FROM attempts WHERE seq = ? ORDER BY destination, replay, number";
    all(db, sql, [seq], |row| {
        Ok(Attempt {
            destination: row.get(0)?,
            number: row.get(1)?,
            replay: row.get(2)?,
            started_at: time(row, 3)?,
            duration_ms: row.get(4)?,
            status: row.get(5)?,
            error: row.get(6)?,
            answer: row.get(7)?,
        })
    })
}

/// Why the event's body could not be split.
pub fn note(db: &Connection, seq: u64) -> Result<Option<String>> {
    Ok(first(db, "SELECT note FROM events WHERE seq = ?", [seq], |row| row.get(0))?.flatten())
}

pub fn relatives(db: &Connection, event: &Record) -> Result<Relatives> {
    let seqs = |sql, of: u64| all(db, sql, (of, MOST_RELATIVES), |row| row.get::<_, u64>(0));
    let (parent, variant_of) =
        db.query_row("SELECT parent, variant_of FROM events WHERE seq = ?", [event.seq], |row| row.try_into())?;
    let mut siblings = seqs(
        "SELECT seq FROM (SELECT seq, request FROM events WHERE seq >= ?1 LIMIT ?2) WHERE request = ?1",
        event.request,
    )?;
    siblings.retain(|seq| *seq != event.seq);
    Ok(Relatives {
        parent,
        children: seqs("SELECT seq FROM events WHERE parent = ? LIMIT ?", event.seq)?,
        siblings,
        variant_of,
        variants: seqs("SELECT seq FROM events WHERE variant_of = ? LIMIT ?", event.seq)?,
    })
}

/// The seq that an id was given. Its event may have been pruned since.
pub fn seq_of(db: &Connection, id: EventId) -> Result<Option<u64>> {
    first(db, "SELECT seq FROM keys WHERE id = ?", [id], |row| row.get(0))
}

/// Every source and caller that has sent a stored event: where a key might belong.
pub fn senders(db: &Connection) -> Result<Vec<(String, String)>> {
    let sql = "WITH RECURSIVE hop (caller) AS (
                   SELECT ''
                   UNION ALL
                   SELECT (SELECT min(caller) FROM events WHERE caller > hop.caller) FROM hop WHERE caller NOTNULL)
               SELECT caller FROM hop WHERE caller NOTNULL";
    let callers: Vec<String> = all(db, sql, [], |row| row.get(0))?;
    let sources = super::totals::sources(db)?;
    Ok(sources.iter().flat_map(|source| callers.iter().map(|caller| (source.clone(), caller.clone()))).collect())
}
