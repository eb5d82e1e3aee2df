//! Deciding what is new, and storing it.

use std::ops::RangeInclusive;

use rusqlite::{Connection, Result, params};

use super::columns::{Millis, first, pack_ranges};
use super::{Tx, queue, requests};
use crate::model::{EventId, Name, Place, Received, Status};

/// How many seqs share a row of `blocks`.
pub(super) const BLOCK: u64 = 4096;

/// What the events of one request share.
pub struct Envelope {
    pub source: Name,
    pub caller: Option<String>,
    pub received: Received,
    pub parent: Option<u64>,
    /// Why the body could not be split.
    pub note: Option<String>,
}

pub struct NewEvent {
    pub id: EventId,
    pub key: String,
    pub kind: String,
    pub entity: Option<String>,
    pub fingerprint: u64,
    pub place: Place,
    pub destinations: Vec<Name>,
}

/// Stores the events that are new, queues their deliveries, and returns how many there were.
/// A known key with different bytes is stored once, and neither queued nor counted as new.
pub fn insert(tx: &mut Tx, envelope: &Envelope, events: &[NewEvent]) -> Result<u64> {
    let mut request = None;
    let mut new = 0;
    for event in events {
        let (id, seq, variant_of) = match claim_key(tx, event.id, event.fingerprint)? {
            Key::New(seq) => (event.id, seq, None),
            Key::Known { fingerprint, .. } if fingerprint == event.fingerprint => continue,
            Key::Known { seq: original, .. } => {
                let id = event.id.variant(event.fingerprint);
                let Key::New(seq) = claim_key(tx, id, event.fingerprint)? else { continue };
                (id, seq, Some(original))
            }
        };
        let status = match variant_of {
            Some(_) => Some(Status::Duplicate),
            None => event.destinations.is_empty().then_some(Status::Unrouted),
        };
        tx.run(
            "INSERT INTO events (seq, id, source, caller, key, type, entity, received_at, request, ranges, item_at,
                                 status, variant_of, parent, note)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                seq,
                id,
                envelope.source,
                envelope.caller,
                event.key,
                event.kind,
                event.entity,
                Millis(tx.now),
                *request.get_or_insert(seq),
                pack_ranges(&event.place.ranges),
                event.place.item_at,
                status,
                variant_of,
                envelope.parent,
                envelope.note,
            ],
        )?;
        if variant_of.is_none() {
            new += 1;
            for destination in &event.destinations {
                queue::add(tx, seq, destination, &envelope.source, event.entity.as_deref(), 0)?;
            }
        }
    }
    if let Some(id) = request {
        requests::insert(tx, id, &envelope.received)?;
    }
    Ok(new)
}

enum Key {
    New(u64),
    Known { seq: u64, fingerprint: u64 },
}

fn claim_key(tx: &mut Tx, id: EventId, fingerprint: u64) -> Result<Key> {
    let seq = match &tx.numbering.0 {
        Some(used) => used.end() + 1,
        None => last_seq(tx)? + 1,
    };
    let sql = "INSERT INTO keys (seq, id, fingerprint, received_at) VALUES (?, ?, ?, ?) ON CONFLICT (id) DO NOTHING";
    if tx.run(sql, (seq, id, fingerprint.cast_signed(), Millis(tx.now)))? == 1 {
        tx.numbering.0 = Some(tx.numbering.0.as_ref().map_or(seq, |used| *used.start())..=seq);
        return Ok(Key::New(seq));
    }
    tx.prepare_cached("SELECT seq, fingerprint FROM keys WHERE id = ?")?
        .query_row([id], |row| Ok(Key::Known { seq: row.get(0)?, fingerprint: row.get::<_, i64>(1)?.cast_unsigned() }))
}

/// The highest seq ever committed.
pub fn last_seq(db: &Connection) -> Result<u64> {
    Ok(first(db, "SELECT last_seq FROM blocks ORDER BY number DESC LIMIT 1", [], |row| row.get(0))?.unwrap_or(0))
}

/// The seqs that a transaction has given out.
#[derive(Default)]
pub(super) struct Numbering(pub Option<RangeInclusive<u64>>);

impl Numbering {
    pub fn save(&self, tx: &Tx) -> Result<()> {
        let Some(used) = &self.0 else { return Ok(()) };
        for block in used.start() / BLOCK..=used.end() / BLOCK {
            tx.run(
                "INSERT INTO blocks (number, last_seq, earliest, latest) VALUES (?1, ?2, ?3, ?3)
                 ON CONFLICT DO UPDATE SET last_seq = ?2, earliest = min(earliest, ?3), latest = max(latest, ?3)",
                (block, (*used.end()).min((block + 1) * BLOCK - 1), Millis(tx.now)),
            )?;
        }
        Ok(())
    }
}
