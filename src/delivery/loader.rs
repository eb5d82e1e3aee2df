//! Reading large requests for delivery, within a bounded amount of memory.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use anyhow::Context;
use http::header::CONTENT_ENCODING;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Shared;
use crate::inbox::Opened;
use crate::model::Received;
use crate::store::events::Record;
use crate::store::requests;

/// The bytes of large bodies that one destination may have in flight. A larger body goes alone.
const ROOM: usize = 32 << 20;

/// The large requests that any destination has open, so that a fan-out or a batch shares one copy.
pub type InMemory = tokio::sync::Mutex<HashMap<u64, Weak<Opened>>>;

pub struct Loader {
    room: Semaphore,
    /// Keeps a batch open between one item and the next.
    last: Mutex<Option<Arc<Opened>>>,
}

pub struct Loaded<'a> {
    pub opened: Arc<Opened>,
    _room: Option<SemaphorePermit<'a>>,
}

impl Default for Loader {
    fn default() -> Self {
        Self { room: Semaphore::new(ROOM), last: Mutex::default() }
    }
}

impl Loader {
    /// `at_hand` is the request, if it was small enough for the writer to read.
    pub async fn open(&self, event: &Record, at_hand: Option<Received>, shared: &Shared) -> anyhow::Result<Loaded<'_>> {
        let size = match at_hand {
            Some(received) if !received.request.headers.contains_key(CONTENT_ENCODING) => {
                return Ok(Loaded { opened: Arc::new(Opened::new(received)), _room: None });
            }
            // Nobody knows how far it will inflate.
            Some(_) => ROOM / 8,
            // An item's share of its batch.
            None if !event.place.is_whole() => event.request_bytes / 8,
            None => event.request_bytes,
        };
        let room = self.room.acquire_many(size.min(ROOM) as u32).await?;
        let mut in_memory = shared.in_memory.lock().await;
        let opened = match in_memory.get(&event.request).and_then(Weak::upgrade) {
            Some(opened) => opened,
            None => {
                self.forget();
                let (inbox, id) = (shared.inbox.clone(), event.request);
                let read = move || inbox.store.read(|db| requests::load(db, id)).map(|found| found.map(Opened::new));
                let opened = Arc::new(tokio::task::spawn_blocking(read).await??.context("the request is gone")?);
                in_memory.retain(|_, other| other.strong_count() > 0);
                in_memory.insert(id, Arc::downgrade(&opened));
                opened
            }
        };
        *self.last.lock() = Some(opened.clone()).filter(|_| !event.place.is_whole());
        Ok(Loaded { opened, _room: Some(room) })
    }

    pub fn forget(&self) {
        self.last.lock().take();
    }
}
