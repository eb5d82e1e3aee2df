//! Volatile states: one row a slot, however often it changes.

use rusqlite::{Connection, Result, params};

use super::columns::{Millis, all, first, pack_headers, time};
use super::events::Record;
use super::{Tx, requests};
use crate::model::{EventId, Name, Place, Received, Slot};

pub struct NewState {
    pub slot: Slot,
    pub kind: String,
    /// Inflated, and narrowed to the item.
    pub received: Received,
    pub item_at: usize,
    pub destinations: Vec<Name>,
}

/// A state in the shape of an event: `seq` is its row and `key` its slot.
pub struct StoredState {
    pub record: Record,
    pub received: Received,
}

/// Overwrites the slot, unless it holds a later value or this very one. Returns the row if it did.
pub fn put(tx: &mut Tx, source: &str, caller: &str, state: &NewState) -> Result<Option<u64>> {
    let Received { request, origin } = &state.received;
    let sql = "INSERT INTO states (source, caller, slot, version, type, updated_at, item_at,
                                   method, path, subpath, query, headers, client, scheme, host, body)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16)
               ON CONFLICT DO UPDATE
               SET (version, type, updated_at, item_at, method, path, subpath, query, headers, client, scheme, host, body)
                   = (?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16)
               WHERE ifnull(?4 >= version, true) AND body <> ?16
               RETURNING id";
    let values = params![
        source,
        caller,
        state.slot.name,
        state.slot.version,
        state.kind,
        Millis(tx.now),
        state.item_at,
        request.method.as_str(),
        request.path,
        request.subpath,
        request.query,
        pack_headers(&request.headers),
        origin.client,
        origin.scheme,
        origin.host,
        &request.body[..],
    ];
    let Some(id) = first(tx, sql, values, |row| row.get(0))? else {
        // The slot is still in use, so it must not be pruned.
        let sql = "UPDATE states SET updated_at = ? WHERE source = ? AND caller = ? AND slot = ? AND body = ?";
        tx.run(sql, (Millis(tx.now), source, caller, &state.slot.name, &request.body[..]))?;
        return Ok(None);
    };
    state.destinations.iter().try_for_each(|destination| mark_unsent(tx, destination, id))?;
    Ok(Some(id))
}

pub fn mark_unsent(tx: &mut Tx, destination: &Name, id: u64) -> Result<()> {
    tx.wake(destination);
    tx.run("INSERT OR IGNORE INTO unsent_states (destination, state) VALUES (?, ?)", (destination, id)).map(drop)
}

/// Up to `limit` states whose row comes after `after`.
pub fn page(db: &Connection, source: Option<&str>, after: u64, limit: usize) -> Result<Vec<StoredState>> {
    let sql = "SELECT method, path, subpath, query, headers, client, scheme, host, body,
                      id, source, caller, slot, type, updated_at, item_at
               FROM states WHERE id > ? AND ifnull(source = ?, true) ORDER BY id LIMIT ?";
    all(db, sql, (after, source, limit), |row| {
        let received = requests::from_row(row)?;
        let (source, caller, slot): (Name, String, String) = (row.get(10)?, row.get(11)?, row.get(12)?);
        let received_at = time(row, 14)?;
        let record = Record {
            seq: row.get(9)?,
            // Each value has an id of its own, or a handler that skips repeated ids would see only the first.
            id: EventId::new(
                &source,
                &caller,
                &format!("{slot}@{received_at}:{}", received.request.body.escape_ascii()),
            ),
            source,
            caller,
            key: slot,
            kind: row.get(13)?,
            entity: None,
            received_at,
            request: 0,
            request_bytes: received.request.body.len(),
            place: Place { ranges: Vec::new(), item_at: row.get(15)? },
        };
        Ok(StoredState { record, received })
    })
}

pub fn get(db: &Connection, id: u64) -> Result<Option<StoredState>> {
    Ok(page(db, None, id - 1, 1)?.pop().filter(|state| state.record.seq == id))
}

pub fn has_unsent(db: &Connection, destination: &str) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM unsent_states WHERE destination = ?")?.exists([destination])
}

/// The slot that has waited longest to be sent to `destination`. It counts as sent from here on.
pub fn take_unsent(tx: &Tx, destination: &str) -> Result<Option<StoredState>> {
    let sql = "DELETE FROM unsent_states WHERE id = (SELECT min(id) FROM unsent_states WHERE destination = ?)
               RETURNING state";
    first(tx, sql, [destination], |row| row.get(0))?.map_or(Ok(None), |id| get(tx, id))
}
