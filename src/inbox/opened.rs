//! Reading stored requests back.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Inbox;
use crate::model::{Opened, Record, Unreadable};
use crate::store::{self, Connection, erasure, requests};

/// A request that was opened once for several of its items.
pub struct SharedOpened {
    opened: Arc<Opened>,
    /// The seqs of those that had not been erased or pruned by then. The others may be blank in it.
    whole: BTreeSet<u64>,
}

impl SharedOpened {
    pub fn for_item(&self, record: &Record) -> Option<Arc<Opened>> {
        self.whole.contains(&record.seq).then(|| self.opened.clone())
    }
}

impl Inbox {
    /// The request of an event or a state. Blocks.
    pub fn open(&self, record: &Record) -> Result<Opened, Unreadable> {
        self.read_request(|db| open(db, record))
    }

    /// The same, for all of the request's items. Blocks.
    pub fn open_shared(&self, record: &Record) -> Result<SharedOpened, Unreadable> {
        self.read_request(|db| {
            let users = store::readable(erasure::users(db, record.request).map(Some))?;
            Ok(SharedOpened {
                opened: open(db, record)?.into(),
                whole: users.into_iter().map(|(seq, _)| seq).collect(),
            })
        })
    }

    fn read_request<T>(&self, read: impl FnOnce(&Connection) -> Result<T, Unreadable>) -> Result<T, Unreadable> {
        self.store.read(|db| Ok(read(db))).map_err(|error| Unreadable::Unavailable(format!("{error:#}")))?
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
