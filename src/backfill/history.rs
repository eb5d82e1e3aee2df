//! What the inbox knows of a source's past, which decides how far back a sweep may go.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::backfill::Listing;
use crate::inbox::Inbox;
use crate::model::{Opened, Record, SAMPLE_HEADER, Unreadable};
use crate::store::sweeps::{self, Position};
use crate::store::{self, Connection, events};

#[derive(Serialize, Deserialize)]
pub struct History {
    pub position: Position,
    pub restored_at: Option<Timestamp>,
    /// From here on, every event that has arrived still has its key. `None` if keys are kept forever.
    pub keys_since: Option<Timestamp>,
}

impl History {
    /// The saved position, brought up to date by the stored webhooks. Writes nothing.
    pub fn read(inbox: &Inbox, source: &str, listing: &Listing) -> anyhow::Result<Self> {
        let (mut position, restored_at) =
            inbox.store.read(|db| Ok((sweeps::position(db, source)?, sweeps::last_restore(db)?)))?;
        if position.first_webhook_at.is_none()
            && let Some((first, _)) = real_webhook(inbox, source, End::Oldest)?
        {
            (position.first_webhook_at, position.first_webhook_key) = (Some(first.received_at), Some(first.key));
        }
        if let Some((_, latest)) = real_webhook(inbox, source, End::Newest)? {
            position.webhook_facts = listing.facts(&latest.plain).or(position.webhook_facts);
        }
        Ok(Self { position, restored_at, keys_since: keys_since(inbox) })
    }
}

/// A hundredth short of `dedupe_window`, in case the provider's clock is ahead of this one.
pub(super) fn keys_since(inbox: &Inbox) -> Option<Timestamp> {
    inbox.config().dedupe_window.map(|window| inbox.store.now() - (window - window / 100))
}

#[derive(PartialEq)]
enum End {
    Oldest,
    Newest,
}

fn real_webhook(inbox: &Inbox, source: &str, end: End) -> anyhow::Result<Option<(Record, Opened)>> {
    let backwards = end == End::Newest;
    let next = |db: &Connection, seq| -> store::Result<_> {
        sweeps::next_arrival(db, source, seq, backwards)?.map_or(Ok(None), |seq| events::record(db, seq))
    };
    let mut seq = if backwards { u64::MAX >> 1 } else { 0 };
    while let Some(record) = inbox.store.read(|db| next(db, seq))? {
        seq = record.seq;
        match inbox.open(&record) {
            Ok(opened) if !is_sample(&record, &opened) => return Ok(Some((record, opened))),
            // One that is damaged, or has just been pruned, cannot be told from a sample.
            Ok(_) | Err(Unreadable::Damaged(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(None)
}

/// Format 1 did not mark what `hookbox send` posted. Its samples' keys end in 16 hex digits, as no provider's do.
fn is_sample(record: &Record, opened: &Opened) -> bool {
    let unique = record.key.trim_start_matches("evt_");
    let is_old_sample = record.plain_bytes.is_none() && unique.len() == 16 && hex::decode(unique).is_ok();
    is_old_sample || opened.received.request.headers.contains_key(SAMPLE_HEADER)
}
