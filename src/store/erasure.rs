//! Taking a sender's text out of the rows. What SQLite leaves behind in its files is for [`rewrite`](super::rewrite).
//!
//! An erased event keeps its row, with its source, caller, type, times and results, and the digest of its key.

use std::collections::BTreeSet;
use std::ops::Range;

use http::header::CONTENT_ENCODING;
use rusqlite::{Connection, Result};

use super::columns::{Millis, all, first, pack_ranges, place};
use super::requests::{self, Packed};
use super::{Tx, attempts, events, keys, queue, states, summaries, variants};
use crate::model::{Place, Received, Record, Request, Status, Unreadable};
use crate::template::json;

/// What one call of [`events`] did.
#[derive(Default)]
pub struct Done {
    pub events: u64,
    /// Pending and dead deliveries that were given up.
    pub discarded: u64,
}

/// The event's variants, and the events that its scripts have emitted.
pub fn offspring(db: &Connection, seq: u64) -> Result<Vec<u64>> {
    let sql = "SELECT seq FROM events WHERE variant_of = ?1 UNION SELECT seq FROM events WHERE parent = ?1";
    all(db, sql, [seq], |row| row.get(0))
}

/// Erases events with their offspring.
pub fn events(tx: &mut Tx, mut seqs: Vec<u64>) -> Result<Done> {
    let (mut done, mut requests) = (Done::default(), BTreeSet::new());
    while let Some(seq) = seqs.pop() {
        let Some(event) = events::summary(tx, seq)?.filter(|event| event.erased_at.is_none()) else { continue };
        summaries::outdate(tx, seq)?;
        for delivery in event.deliveries.iter().filter(|delivery| delivery.status <= Status::Pending) {
            done.discarded += u64::from(queue::discard(tx, &event, &delivery.lane(), u64::MAX)?);
        }
        seqs.extend(offspring(tx, seq)?);
        // Without its key, backfill cannot tell what came before the first webhook within the same second.
        let sql = "UPDATE sweeps SET first_webhook_key = NULL, first_webhook_at = first_webhook_at + 1000
                   WHERE source = ? AND first_webhook_key = ?";
        tx.run(sql, (&event.source, &event.key))?;
        requests.insert(clear(tx, seq)?);
        done.events += 1;
    }
    requests.into_iter().try_for_each(|request| trim_request(tx, request)).map(|()| done)
}

/// Blanks the rows of one event, and returns the id of its request.
fn clear(tx: &Tx, seq: u64) -> Result<i64> {
    variants::dismiss(tx, seq)?;
    keys::mark_erased(tx, seq)?;
    attempts::erase(tx, seq)?;
    // No ranges at all would stand for the whole body.
    let nothing = pack_ranges(&[Range::default()]);
    let sql = "UPDATE events SET key = '', entity = NULL, note = NULL, ranges = ?, item_at = 0, erased_at = ?
               WHERE seq = ? RETURNING request";
    tx.prepare_cached(sql)?.query_row((nothing, Millis(tx.now), seq), |row| row.get(0))
}

/// The seq, or the state's row, and the place of each item that still needs a request.
pub fn users(db: &Connection, request: i64) -> Result<Vec<(u64, Place)>> {
    if request < 0 {
        let sql = "SELECT id, ranges, item_at FROM states WHERE request = ?";
        return all(db, sql, [request], |row| Ok((row.get(0)?, place(row, 1)?)));
    }
    let sql = "SELECT seq, ranges, item_at, request, erased_at ISNULL FROM events WHERE seq >= ? ORDER BY seq";
    let (mut select, mut users) = (db.prepare_cached(sql)?, Vec::new());
    let mut rows = select.query([request])?;
    while let Some(row) = rows.next()?
        && row.get::<_, i64>(3)? == request
    {
        if row.get(4)? {
            users.push((row.get(0)?, place(row, 1)?));
        }
    }
    Ok(users)
}

/// The stretches of a body that are in no user's envelope: erased, pruned and repeated items, and the commas between.
fn unused(users: &[(u64, Place)]) -> Vec<Range<usize>> {
    if users.iter().any(|(_, place)| place.is_whole()) {
        return Vec::new();
    }
    let used: BTreeSet<_> = users.iter().flat_map(|(_, it)| &it.ranges).map(|range| (range.start, range.end)).collect();
    let (mut gaps, mut reached) = (Vec::new(), 0);
    for (start, end) in used {
        gaps.extend((start > reached + 1).then_some(reached..start));
        reached = reached.max(end);
    }
    gaps
}

fn record_of(db: &Connection, request: i64, user: u64) -> Result<Option<Record>> {
    if request < 0 { states::get(db, user) } else { events::record(db, user) }
}

/// An event or state of the request, if that may also hold items that nothing needs.
pub fn with_unused_items(db: &Connection, request: i64) -> Result<Option<Record>> {
    let users = users(db, request)?;
    if unused(&users).is_empty() { Ok(None) } else { record_of(db, request, users[0].0) }
}

/// The requests that were split, among the events after the seq `after`; and the last seq that was looked at.
pub fn batches(db: &Connection, after: u64, limit: usize) -> Result<(BTreeSet<i64>, Option<u64>)> {
    let sql =
        "SELECT seq, request, length(ranges) > 0 AND erased_at ISNULL FROM events WHERE seq > ? ORDER BY seq LIMIT ?";
    let rows: Vec<(u64, i64, bool)> = all(db, sql, (after, limit), |row| row.try_into())?;
    Ok((rows.iter().filter(|row| row.2).map(|row| row.1).collect(), rows.last().map(|row| row.0)))
}

/// Cuts a stored request down to what its remaining events or states need. Those keep their offsets.
pub fn trim_request(tx: &Tx, request: i64) -> Result<()> {
    let users = users(tx, request)?;
    let Some((user, _)) = users.first() else {
        return if request < 0 { Ok(()) } else { empty_request(tx, request) };
    };
    let gaps = unused(&users);
    if gaps.is_empty() {
        return Ok(());
    }
    let (Some(record), Some(packed)) = (record_of(tx, request, *user)?, requests::load(tx, request)?) else {
        return Ok(());
    };
    let open = || {
        let opened = packed.open(&record)?;
        opened.pieces(&record.place)?;
        Ok(opened)
    };
    let opened = match open() {
        Ok(opened) => opened,
        // A damaged request is of no use to its other events either, so all of it goes.
        Err(Unreadable::Damaged(_)) => return requests::replace(tx, request, &Packed::new(Received::default())),
        Err(error) => return Err(super::unreadable(record.seq, &error)),
    };
    let mut body = opened.plain.to_vec();
    for gap in gaps {
        if let Some(unused) = body.get_mut(gap) {
            json::blank(unused);
        }
    }
    if body == opened.plain {
        return Ok(());
    }
    let (mut received, size) = (opened.received, body.len());
    received.request.body = body.into();
    received.request.remove_headers(|name| name == CONTENT_ENCODING);
    if request < 0 {
        return requests::replace(tx, request, &Packed::uncompressed(received));
    }
    // Format 1 did not note the size, and a compressed request does not show it.
    set_plain_bytes(tx, request, size)?;
    requests::replace(tx, request, &Packed::new(received))
}

fn empty_request(tx: &Tx, request: i64) -> Result<()> {
    let method = first(tx, "SELECT method FROM requests WHERE id = ?", [request], |row| row.get::<_, String>(0))?;
    let method = method.and_then(|method| method.parse().ok()).unwrap_or_default();
    let empty = Received { request: Request { method, ..Request::default() }, ..Received::default() };
    set_plain_bytes(tx, request, 0)?;
    requests::replace(tx, request, &Packed::new(empty))
}

fn set_plain_bytes(tx: &Tx, request: i64, size: usize) -> Result<()> {
    let sql = "UPDATE events SET plain_bytes = ?2 WHERE plain_bytes IS NOT ?2 AND seq >= ?1 AND seq < ifnull(
                   (SELECT seq FROM events WHERE seq >= ?1 AND request <> ?1 ORDER BY seq LIMIT 1), 1 << 62)";
    tx.run(sql, (request, size)).map(drop)
}

/// Deletes states, and takes their values out of the requests that they share. Returns how many there were.
pub fn states(tx: &Tx, ids: &[u64]) -> Result<u64> {
    let mut requests = Vec::new();
    for id in ids {
        requests.extend(states::remove(tx, *id)?);
    }
    BTreeSet::from_iter(&requests).into_iter().try_for_each(|request| trim_request(tx, *request))?;
    Ok(requests.len() as u64)
}
