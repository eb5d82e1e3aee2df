//! From a request's items to rows. Routing happens on the caller's thread, which leaves the writer only the SQL.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method};

use crate::activity::{Activity, Note};
use crate::config::{Config, Source};
use crate::model::{EventId, Item, Origin, Received, Request, Tally, clipped, random};
use crate::provider::Accepted;
use crate::store::arrivals::{self, Envelope, NewEvent};
use crate::store::states::{self, NewState};
use crate::store::{Result, Tx};
use crate::template::Names;

/// Types and entities are indexed, and types go into headers. Cutting an entity can only order more than was asked.
const LONGEST_LABEL: usize = 256;

/// A request whose items have their ids and destinations.
pub struct Routed {
    envelope: Envelope,
    events: Vec<NewEvent>,
    states: Vec<NewState>,
}

/// What the sender is told.
#[derive(Clone, Copy)]
pub struct Receipt {
    /// `accepted`, or `duplicate` if every item was known.
    pub status: &'static str,
    pub new: u64,
    pub duplicate: u64,
}

/// An event that hookbox makes itself: an alert, or a row that a script returned.
pub struct OwnEvent {
    /// `None` to make it new every time.
    pub key: Option<String>,
    pub kind: String,
    pub caller: String,
    pub entity: Option<String>,
    pub parent: Option<u64>,
    pub json: String,
}

impl Routed {
    pub fn new(config: &Config, source: &Source, received: Received, accepted: Accepted) -> Self {
        let Accepted { caller, items, plain, unsplit, .. } = accepted;
        let (mut events, mut states) = (Vec::with_capacity(items.len()), Vec::new());
        for Item { key, kind, entity, fingerprint, place, slot } in items {
            let kind = clipped(&kind, LONGEST_LABEL);
            let names = Names { source: &source.name, kind: &kind, caller: &caller };
            let mut destinations = source.routes.destinations(names, &received.request, &plain, &place);
            if let Some(slot) = slot {
                destinations.retain(|name| config.destinations[name].is_http());
                let narrowed =
                    Received { request: received.request.narrowed(&plain, &place), origin: received.origin.clone() };
                states.push(NewState { slot, kind, received: narrowed, item_at: place.item_at, destinations });
            } else {
                let key = key.unwrap_or_else(unique_key);
                let id = EventId::new(&source.name, &caller, &key);
                let entity = entity.map(|entity| clipped(&entity, LONGEST_LABEL));
                events.push(NewEvent { id, key, kind, entity, fingerprint, place, destinations });
            }
        }
        let caller = Some(caller).filter(|caller| !caller.is_empty());
        let envelope = Envelope { source: source.name.clone(), caller, received, parent: None, note: unsplit };
        Self { envelope, events, states }
    }

    pub fn own(config: &Config, source: &Source, event: OwnEvent) -> Self {
        let OwnEvent { key, kind, caller, entity, parent, json } = event;
        let headers = [(CONTENT_TYPE, "application/json"), (USER_AGENT, "hookbox")];
        let headers = HeaderMap::from_iter(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        let plain = Bytes::from(json);
        let request = Request { method: Method::POST, headers, body: plain.clone(), ..Request::default() };
        let items = vec![Item { key, kind, entity, ..Item::default() }];
        let accepted = Accepted { caller, items, plain, unsplit: None, reply: None, nonce: None };
        let mut routed = Self::new(config, source, Received { request, origin: Origin::default() }, accepted);
        routed.envelope.parent = parent;
        routed
    }

    pub fn has_destinations(&self) -> bool {
        self.events.iter().any(|event| !event.destinations.is_empty())
    }

    /// Stores what is new, and announces it once `tx` has committed.
    pub fn admit(self, tx: &mut Tx, activity: Arc<Activity>) -> Result<Receipt> {
        let Self { envelope, events, states } = self;
        let new = arrivals::insert(tx, &envelope, &events)?;
        let mut changed_states = Vec::new();
        for state in &states {
            changed_states.extend(states::put(tx, &envelope.source, envelope.caller.as_deref().unwrap_or(""), state)?);
        }
        let status = if new == 0 && states.is_empty() { "duplicate" } else { "accepted" };
        let duplicate = events.len() as u64 - new;
        let unsplit = if envelope.note.is_some() { new } else { 0 };
        let tally = Tally { accepted: new, duplicate, unsplit, last_seen_at: Some(tx.now), ..Tally::default() };
        let source = envelope.source.clone();
        tx.after_commit(move || {
            activity.stored(&source, status, tally);
            changed_states.into_iter().for_each(|id| activity.feed.add(|| Note::State { id }));
        });
        Ok(Receipt { status, new, duplicate })
    }
}

fn unique_key() -> String {
    format!("new:{}", hex::encode(random::<16>()))
}
