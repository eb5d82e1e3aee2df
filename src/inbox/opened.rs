//! Reading stored requests back.

use std::sync::Arc;

use super::Inbox;
use crate::model::{Opened, Record, Unreadable};
use crate::store::{self, Connection, requests};

impl Inbox {
    /// The request of an event or a state. Blocks.
    pub fn open(&self, record: &Record) -> Result<Opened, Unreadable> {
        let opened = self.store.read(|db| Ok(open(db, record)));
        opened.map_err(|error| Unreadable::Unavailable(format!("{error:#}")))?
    }
}

/// As [`Inbox::open`], inside a read.
pub fn open(db: &Connection, record: &Record) -> Result<Opened, Unreadable> {
    store::readable(requests::load(db, record.request))?.open(record)
}

/// Keeps the last request that was read, because the events of a batch come one after another.
#[derive(Default)]
pub struct LastOpened(Option<(i64, Arc<Opened>)>);

impl LastOpened {
    pub fn get(&mut self, db: &Connection, record: &Record) -> Result<Arc<Opened>, Unreadable> {
        // Taken out first, so that two large bodies are not held at once.
        let opened = match self.0.take().filter(|(last, _)| *last == record.request) {
            Some((_, opened)) => opened,
            None => Arc::new(open(db, record)?),
        };
        Ok(self.0.insert((record.request, opened)).1.clone())
    }
}
