//! Reading one event and what belongs to it.

use jiff::Timestamp;
use rusqlite::{Connection, Result};
use serde::{Deserialize, Serialize};

use super::columns::{all, distinct, first, optional_time, place, reason, time};
use crate::model::{Delivery, Event, LARGEST_BODY, Record, Status};

/// The most relatives of one kind that are listed.
const MOST_RELATIVES: usize = 100;
/// No deflate stream expands further than this.
const GREATEST_INFLATION: usize = 1032;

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

/// What was unusual about an event's arrival.
pub struct Provenance {
    /// Why its body could not be split.
    pub note: Option<String>,
    /// When its request first came, if it was refused then.
    pub refused_at: Option<Timestamp>,
    /// Backfill got it from the provider's API.
    pub is_fetched: bool,
}

pub fn record(db: &Connection, seq: u64) -> Result<Option<Record>> {
    let sql = "SELECT events.id, source, ifnull(caller, ''), key, type, entity, received_at, request, plain_bytes,
                      length(body), instr(headers, CAST('content-encoding:' AS BLOB)) > 0, ranges, item_at, occurred_at
               FROM events CROSS JOIN requests ON requests.id = request WHERE seq = ?";
    first(db, sql, [seq], |row| {
        let (plain_bytes, stored_bytes, is_encoded): (Option<usize>, usize, bool) =
            (row.get(8)?, row.get(9)?, row.get(10)?);
        let open_bytes = match is_encoded {
            true => stored_bytes + plain_bytes.unwrap_or((stored_bytes * GREATEST_INFLATION).min(LARGEST_BODY)),
            false => plain_bytes.unwrap_or(stored_bytes),
        };
        Ok(Record {
            seq,
            id: row.get(0)?,
            source: row.get(1)?,
            caller: row.get(2)?,
            key: row.get(3)?,
            kind: row.get(4)?,
            entity: row.get(5)?,
            received_at: time(row, 6)?,
            occurred_at: optional_time(row, 13)?,
            request: row.get(7)?,
            plain_bytes,
            open_bytes,
            place: place(row, 11)?,
        })
    })
}

pub fn summary(db: &Connection, seq: u64) -> Result<Option<Event>> {
    let sql = "SELECT id, source, caller, key, nullif(type, ''), entity, received_at, status, ifnull(revision, 0),
                      erased_at, occurred_at
               FROM events WHERE seq = ?";
    first(db, sql, [seq], |row| {
        let deliveries = deliveries(db, seq)?;
        let worst = deliveries.iter().map(|delivery| delivery.status).min();
        Ok(Event {
            seq,
            id: row.get(0)?,
            source: row.get(1)?,
            caller: row.get(2)?,
            // Even a damaged key must not keep its dead letter, and every other, from being listed.
            key: String::from_utf8_lossy(row.get_ref(3)?.as_bytes()?).into_owned(),
            kind: row.get(4)?,
            entity: row.get(5)?,
            received_at: time(row, 6)?,
            occurred_at: optional_time(row, 10)?,
            // With neither, its deliveries are still to be queued.
            status: worst.or(row.get(7)?).unwrap_or(Status::Pending),
            deliveries,
            revision: row.get(8)?,
            erased_at: optional_time(row, 9)?,
        })
    })
}

fn deliveries(db: &Connection, seq: u64) -> Result<Vec<Delivery>> {
    let sql = "SELECT destination, status, reason, attempts, nullif(due_at, 0), revision, nullif(partner, ''), cause,
                      superseded_by
               FROM deliveries WHERE seq = ? ORDER BY destination";
    all(db, sql, [seq], |row| {
        Ok(Delivery {
            destination: row.get(0)?,
            status: row.get(1)?,
            reason: reason(row, 2)?,
            attempts: row.get(3)?,
            retry_at: optional_time(row, 4)?,
            revision: row.get(5)?,
            partner: row.get(6)?,
            cause: row.get(7)?,
            superseded_by: row.get(8)?,
        })
    })
}

pub fn kind(db: &Connection, seq: u64) -> Result<Option<String>> {
    first(db, "SELECT type FROM events WHERE seq = ?", [seq], |row| {
        Ok(String::from_utf8_lossy(row.get_ref(0)?.as_bytes()?).into())
    })
}

pub fn is_erased(db: &Connection, seq: u64) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM events WHERE seq = ? AND erased_at NOTNULL")?.exists([seq])
}

pub fn provenance(db: &Connection, seq: u64) -> Result<Option<Provenance>> {
    first(db, "SELECT note, refused_at, fetched IS 1 FROM events WHERE seq = ?", [seq], |row| {
        Ok(Provenance { note: row.get(0)?, refused_at: optional_time(row, 1)?, is_fetched: row.get(2)? })
    })
}

pub fn relatives(db: &Connection, event: &Record) -> Result<Relatives> {
    // A `LIMIT ?` would have SQLite plan each statement afresh, which an export would pay for every event.
    let seqs = |sql, of: u64| {
        let mut statement = db.prepare_cached(sql)?;
        let seqs = statement.query_map([of], |row| row.get::<_, Option<u64>>(0))?;
        seqs.map_while(Result::transpose).take(MOST_RELATIVES).collect::<Result<Vec<_>>>()
    };
    let sql = "SELECT parent, variant_of FROM events WHERE seq = ?";
    let (parent, variant_of) = db.prepare_cached(sql)?.query_row([event.seq], |row| row.try_into())?;
    let mut siblings =
        seqs("SELECT iif(request = ?1, seq, NULL) FROM events WHERE seq >= ?1", event.request.cast_unsigned())?;
    siblings.retain(|seq| *seq != event.seq);
    Ok(Relatives {
        parent,
        children: seqs("SELECT seq FROM events WHERE parent = ?", event.seq)?,
        siblings,
        variant_of,
        variants: seqs("SELECT seq FROM events WHERE variant_of = ?", event.seq)?,
    })
}

/// Every source and caller that has sent a stored event: where a key might belong.
pub fn senders(db: &Connection) -> Result<Vec<(String, String)>> {
    let callers = [vec![String::new()], distinct(db, "events", "caller")?].concat();
    let sources = super::totals::sources(db)?;
    Ok(sources.iter().flat_map(|source| callers.iter().map(|caller| (source.clone(), caller.clone()))).collect())
}
