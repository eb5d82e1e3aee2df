//! A stored request, read back.

use std::sync::Arc;

use bytes::Bytes;

use crate::model::{Place, Received, Request};
use crate::store::{Connection, Result, requests};

#[derive(Default)]
pub struct Opened {
    pub received: Received,
    /// The body after inflating.
    pub plain: Bytes,
}

impl Opened {
    pub fn new(received: Received) -> Self {
        // `max_body` bounded it when it arrived.
        let plain = received.request.inflated(u32::MAX as usize).unwrap_or_default();
        Self { received, plain }
    }

    /// The request with only the item at `place`, uncompressed.
    pub fn narrowed(&self, place: &Place) -> Request {
        self.received.request.narrowed(&self.plain, place)
    }

    /// What an application gets: the request as it arrived, unless other items have to be taken out.
    pub fn forwarded(&self, place: &Place) -> Request {
        if place.is_whole() { self.received.request.clone() } else { self.narrowed(place) }
    }
}

/// Keeps the last request that was read, because the events of a batch come one after another.
#[derive(Default)]
pub struct LastOpened(Option<(u64, Arc<Opened>)>);

impl LastOpened {
    /// `None` if the request has been pruned.
    pub fn get(&mut self, db: &Connection, id: u64) -> Result<Option<Arc<Opened>>> {
        if self.0.as_ref().is_none_or(|(last, _)| *last != id) {
            // Dropped first, so that two large bodies are not held at once.
            self.0 = None;
            self.0 = requests::load(db, id)?.map(|received| (id, Arc::new(Opened::new(received))));
        }
        Ok(self.0.as_ref().map(|(_, opened)| opened.clone()))
    }
}
