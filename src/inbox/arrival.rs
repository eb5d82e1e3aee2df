//! From a request's items to rows. Routing and compressing happen on the caller's thread, which leaves the writer only
//! the SQL.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::NotStored;
use super::choosing::{Candidate, Chooser};
use crate::activity::{Activity, Note};
use crate::config::{Config, Source};
use crate::model::{EventId, Item, Name, Origin, Received, Request, Role, Tally, clipped, random};
use crate::provider::Accepted;
use crate::store::arrivals::{self, NewEvent, NewEvents};
use crate::store::nonces::{self, Nonce};
use crate::store::requests::Packed;
use crate::store::states::{self, NewState, NewStates};
use crate::store::{Result, Tx};
use crate::template::Names;

/// Types and entities are cut to this length, since they are indexed and types go into headers. Two entities that then
/// look the same are kept in order together, which does no harm.
const LONGEST_LABEL: usize = 256;

/// A request whose items have their ids and destinations.
pub struct Routed {
    pub(super) source: Name,
    /// The names that its source has had since the one that is in its ids.
    pub(super) later_names: Vec<Name>,
    pub(super) caller: Option<String>,
    pub(super) events: Option<NewEvents>,
    states: Option<NewStates>,
    nonce: Option<Nonce>,
    is_strict: bool,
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
    pub occurred_at: Option<Timestamp>,
    pub parent: Option<u64>,
    pub json: String,
}

impl Routed {
    pub fn new(config: &Config, source: &Source, received: Received, accepted: Accepted) -> Self {
        let Accepted { caller, items, plain, unsplit, nonce, .. } = accepted;
        let (mut events, mut states) = (Vec::new(), Vec::new());
        let first_name = config.first_name(Role::Source, &source.name);
        // The items of a batch mostly go the same way, and then share one list.
        let mut destinations: Arc<[Name]> = Arc::default();
        let names = Names { source: &source.name, kind: "", caller: &caller };
        let mut router = source.routes.router(&received.request, &plain, names);
        let mut chooser =
            source.routes.have_tests().then(|| Chooser::new(config, &received.request, &plain, items.len()));
        for Item { key, kind, entity, occurred_at, fingerprint, place, slot, .. } in items {
            let (kind, entity) = (clipped(&kind, LONGEST_LABEL), entity.map(|it| clipped(&it, LONGEST_LABEL)));
            let key = slot.as_ref().map(|slot| slot.name.clone()).or(key).unwrap_or_else(unique_key);
            let id = EventId::new(first_name, &caller, &key);
            let mut wanted_by = router.destinations(&kind, &place);
            wanted_by
                .retain(|lane| slot.is_none() || config.destination_of(lane).is_some_and(|it| it.traits.takes_states));
            let undecided = chooser.as_mut().map_or(Vec::new(), |chooser| {
                let (names, entity) = (Names { kind: &kind, ..names }, entity.as_deref());
                chooser.choose(&mut wanted_by, Candidate { id, key: &key, names, entity, place: &place })
            });
            if *destinations != *wanted_by {
                destinations = wanted_by.into();
            }
            let destinations = destinations.clone();
            if let Some(slot) = slot {
                states.push(NewState { slot, kind, fingerprint, place, destinations });
            } else {
                events.push(NewEvent {
                    id,
                    key,
                    kind,
                    entity,
                    occurred_at,
                    fingerprint,
                    place,
                    destinations,
                    undecided,
                });
            }
        }
        drop(router);
        let nonce = nonce.map(|token| Nonce {
            id: EventId::new(first_name, "", &token),
            body_digest: Sha256::digest(&plain).into(),
        });
        let plain_bytes = plain.len();
        let states = (!states.is_empty()).then(|| NewStates {
            request: Packed::uncompressed(received.clone()),
            plain_bytes,
            states,
        });
        let events = (!events.is_empty()).then(|| NewEvents {
            request: Packed::new(received),
            plain_bytes,
            events,
            parent: None,
            note: unsplit,
        });
        let (caller, endpoint) = (Some(caller).filter(|it| !it.is_empty()), source.endpoint.as_ref());
        let is_strict = endpoint.is_some_and(|endpoint| endpoint.is_strict);
        let later_names = config.names_of(Role::Source, &source.name).skip(1).map(Name::from).collect();
        Self { source: source.name.clone(), later_names, caller, events, states, nonce, is_strict }
    }

    pub fn own(config: &Config, source: &Source, event: OwnEvent) -> Self {
        let OwnEvent { key, kind, caller, entity, occurred_at, parent, json } = event;
        let headers = [(CONTENT_TYPE, "application/json"), (USER_AGENT, "hookbox")];
        let headers = HeaderMap::from_iter(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        let plain = Bytes::from(json);
        let request = Request { method: Method::POST, headers, body: plain.clone(), ..Request::default() };
        let items = vec![Item { key, kind, entity, occurred_at, ..Item::default() }];
        let accepted = Accepted { caller, items, plain, unsplit: None, reply: None, nonce: None };
        let mut routed = Self::new(config, source, Received { request, origin: Origin::default() }, accepted);
        if let Some(events) = &mut routed.events {
            events.parent = parent;
        }
        routed
    }

    fn events(&self) -> &[NewEvent] {
        self.events.as_ref().map_or(&[], |arrival| &arrival.events)
    }

    pub fn has_destinations(&self) -> bool {
        self.events().iter().any(|event| !event.destinations.is_empty() || !event.undecided.is_empty())
    }

    /// Whether admitting it leaves deliveries to be queued by later commits.
    pub(super) fn is_deferred(&self) -> bool {
        self.events.as_ref().is_some_and(NewEvents::is_deferred)
    }

    pub fn items(&self) -> usize {
        self.events().len() + self.states.as_ref().map_or(0, |new| new.states.len())
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = EventId> {
        self.events().iter().map(|event| event.id)
    }

    /// As [`Self::admit`], for what came from outside: it needs room on the disk, and a one-time token that is its own.
    pub(super) fn admit_webhook(
        &mut self,
        tx: &mut Tx,
        min_free: u64,
        dedupe_window: Option<Duration>,
        activity: Arc<Activity>,
    ) -> Result<std::result::Result<Receipt, NotStored>> {
        if tx.free_bytes() < min_free {
            return Ok(Err(NotStored::LowDisk(min_free)));
        }
        self.keep_known_ids(tx)?;
        if let Some(events) = self.events.as_ref().filter(|_| self.is_strict)
            && arrivals::reuses_a_key(tx, events)?
        {
            return Ok(Err(NotStored::KeyReused));
        }
        let forget_before = dedupe_window.map(|window| tx.now - window);
        if let Some(nonce) = &self.nonce
            && !nonces::claim(tx, nonce, forget_before)?
        {
            return Ok(Err(NotStored::TokenReused));
        }
        self.admit(tx, activity).map(Ok)
    }

    /// Stores what is new, and announces it once `tx` has committed.
    pub fn admit(&self, tx: &mut Tx, activity: Arc<Activity>) -> Result<Receipt> {
        let Self { source, caller, events, states, .. } = self;
        let new = events.as_ref().map_or(Ok(0), |events| arrivals::insert(tx, source, caller.as_deref(), events))?;
        let changed_states = match states {
            Some(states) => states::put(tx, source, caller.as_deref().unwrap_or(""), states)?,
            None => Vec::new(),
        };
        let status = if new == 0 && states.is_none() { "duplicate" } else { "accepted" };
        let duplicate = self.events().len() as u64 - new;
        let unsplit = if events.as_ref().is_some_and(|events| events.note.is_some()) { new } else { 0 };
        let tally = Tally { accepted: new, duplicate, unsplit, last_seen_at: Some(tx.now), ..Tally::default() };
        let (is_routed, source) = (self.has_destinations(), source.clone());
        tx.after_commit(move || {
            activity.stored(&source, status, tally, is_routed);
            changed_states.into_iter().for_each(|id| activity.feed.add(|| Note::State { id }));
        });
        Ok(Receipt { status, new, duplicate })
    }
}

fn unique_key() -> String {
    format!("new:{}", hex::encode(random::<16>()))
}
