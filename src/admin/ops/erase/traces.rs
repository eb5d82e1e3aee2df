//! What a sender said that is not in an event: in states, in other batches, and in refused requests.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use bytes::Bytes;
use jiff::Timestamp;

use super::{Erase, Stage};
use crate::admin::ops::content::Content;
use crate::admin::ops::lookup::ids_of;
use crate::admin::{Admin, Result};
use crate::expression::Values;
use crate::model::{Event, EventId, Item, Record, Request, Role, Unreadable};
use crate::store::{erasure, keys, states};
use crate::template::Names;

const STATES_PAGE: usize = 500;
const REFUSED_PAGE: usize = 200;
/// How many events one step looks through for batches.
const EVENTS_PAGE: usize = 20_000;
/// A step that has opened requests for this long ends early.
const TURN: Duration = Duration::from_millis(200);

/// The filters that can take a state or a refused request. The others are about deliveries.
const SENDER_FILTERS: [&str; 9] = ["since", "until", "source", "caller", "type", "entity", "grep", "find", "where"];

/// Each run of a slot's parts, any of which may be an entity: `a:b:c` gives `a`, `a:b`, `a:b:c`, `b` and so on.
fn names_in(slot: &str) -> impl Iterator<Item = &str> {
    let colons = || slot.match_indices(':').map(|(at, _)| at);
    let starts = [0].into_iter().chain(colons().map(|at| at + 1));
    starts.flat_map(move |start| colons().chain([slot.len()]).filter_map(move |end| slot.get(start..end)))
}

fn slot_of(item: &Item) -> Option<&str> {
    item.slot.as_ref().map(|slot| &*slot.name)
}

/// The rows of the states whose slot names the entity of one of `events`.
pub(super) fn states_about(admin: &Admin, events: &[Event]) -> Result<Vec<u64>> {
    let mut entities = BTreeMap::<_, BTreeSet<&str>>::new();
    for event in events {
        entities
            .entry((&event.source, event.caller.as_deref().unwrap_or("")))
            .or_default()
            .extend(event.entity.as_deref());
    }
    let mut rows = Vec::new();
    for ((source, caller), entities) in entities.into_iter().filter(|(_, entities)| !entities.is_empty()) {
        let slots = admin.inbox.store.read(|db| states::slots(db, source, caller))?;
        let named = slots.into_iter().filter(|(_, slot)| names_in(slot).any(|name| entities.contains(name)));
        rows.extend(named.map(|(row, _)| row));
    }
    Ok(rows)
}

/// A request that is no event itself: a refused one, or a batch with items that were repeats or have been pruned.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    source: &'a str,
    caller: &'a str,
    at: Timestamp,
    request: &'a Request,
}

impl Erase {
    /// Whether the filter takes something that has no seq and no deliveries, going by who sent it and when.
    fn takes_sender(&self, source: &str, caller: &str, at: Timestamp) -> bool {
        let filter = &self.filter;
        let is_in_time = filter.since.is_none_or(|since| since <= at) && filter.until.is_none_or(|until| at < until);
        self.named.is_empty()
            && filter.asks_only(&SENDER_FILTERS)
            && is_in_time
            && filter.takes_source(source)
            && filter.takes_caller(caller)
    }

    fn takes_labels(&self, kind: &str, entity: Option<&str>, slot: Option<&str>) -> bool {
        let mut names = entity.into_iter().chain(slot.into_iter().flat_map(names_in));
        let entities = &self.filter.entities;
        self.filter.takes_type(kind) && (entities.is_empty() || names.any(|name| entities.iter().any(|it| it == name)))
    }

    pub(super) fn erase_states(&mut self, admin: &Admin, after: u64) -> Result<Stage> {
        let (store, mut content) = (&admin.inbox.store, Content::new(admin, &self.filter)?);
        let (mut taken, mut shared) = (Vec::new(), BTreeSet::new());
        let last = store.read(|db| {
            let page = states::page(db, None, after, STATES_PAGE)?;
            for state in &page {
                let is_taken = self.takes_sender(&state.source, &state.caller, state.received_at)
                    && self.takes_labels(&state.kind, None, Some(&state.key))
                    && content.as_mut().map_or(Ok(true), |content| content.takes_record(db, state))?;
                taken.extend(is_taken.then_some(state.seq));
                shared.extend((!state.place.is_whole()).then_some(state.request));
            }
            Ok(page.last().map(|state| state.seq))
        })?;
        content.iter().try_for_each(Content::check)?;
        if self.so_far.dry_run {
            self.so_far.states += taken.iter().filter(|row| !self.counted_states.contains(row)).count() as u64;
        } else if !taken.is_empty() || !shared.is_empty() {
            // A state's request also holds the events and overwritten states that came with it. Nothing reads those.
            let commit = store.write(move |tx| {
                shared.into_iter().try_for_each(|request| erasure::trim_request(tx, request))?;
                erasure::states(tx, &taken)
            });
            self.so_far.states += commit.wait()?;
        }
        Ok(match last {
            Some(after) => Stage::States { after },
            None if self.so_far.dry_run => Stage::Refused { after: i64::MIN },
            None => Stage::Batches { after: 0 },
        })
    }

    /// A batch is stored whole if any item is new. So it may hold a repeat of an erased event, or a pruned event.
    pub(super) fn trim_batches(&mut self, admin: &Admin, after: u64) -> Result<Stage> {
        let (store, started) = (&admin.inbox.store, Instant::now());
        let (requests, last) = store.read(|db| erasure::batches(db, after, EVENTS_PAGE))?;
        for (done, request) in requests.into_iter().enumerate() {
            if done > 0 && started.elapsed() > TURN {
                return Ok(Stage::Batches { after: request.cast_unsigned() - 1 });
            }
            let Some(record) = store.read(|db| erasure::with_unused_items(db, request))? else { continue };
            if self.is_batch_concerned(admin, &record)? {
                store.write(move |tx| erasure::trim_request(tx, request)).wait()?;
            }
        }
        Ok(last.map_or(Stage::Refused { after: i64::MIN }, |after| Stage::Batches { after }))
    }

    fn is_batch_concerned(&self, admin: &Admin, record: &Record) -> Result<bool> {
        let Record { source, caller, received_at, .. } = record;
        let request = match admin.inbox.open(record) {
            Err(Unreadable::Damaged(_)) => return Ok(true),
            opened => opened?.received.request,
        };
        let candidate = Candidate { source, caller, at: *received_at, request: &request };
        // A source that has left the configuration has no preset to read keys by, so its batches are trimmed in any case.
        Ok(admin.inbox.config().endpoint(source).is_err() || self.is_concerned(admin, &candidate)?)
    }

    /// A refused batch goes whole: with an item taken out, its signature could never pass.
    pub(super) fn erase_refused(&mut self, admin: &Admin, after: i64) -> Result<Stage> {
        let (inbox, started) = (&admin.inbox, Instant::now());
        if after == i64::MIN {
            inbox.settle_refused()?;
        }
        let mut next = Stage::Files;
        for (id, summary) in inbox.refused_page(None, after, REFUSED_PAGE)? {
            next = Stage::Refused { after: id };
            let Some(request) = inbox.refused_request(id)? else { continue };
            let candidate = Candidate { source: &summary.source, caller: "", at: summary.at, request: &request };
            if self.is_concerned(admin, &candidate)? {
                self.so_far.refused += 1;
                if !self.so_far.dry_run {
                    inbox.delete_refused(id)?;
                }
            }
            if started.elapsed() > TURN {
                break;
            }
        }
        Ok(next)
    }

    /// `plain` is the request's inflated body, in which `items` were found.
    fn takes_request(&self, admin: &Admin, candidate: &Candidate, plain: &Bytes, items: &[Item]) -> Result<bool> {
        let Candidate { source, caller, at, request } = *candidate;
        if !self.takes_sender(source, caller, at) {
            return Ok(false);
        }
        let is_taken = |item: &&Item| self.takes_labels(&item.kind, item.entity.as_deref(), slot_of(item));
        let taken: Vec<_> = items.iter().filter(is_taken).collect();
        let Some(mut content) = Content::new(admin, &self.filter)? else { return Ok(!taken.is_empty()) };
        let config = admin.inbox.config();
        let values = taken.iter().map(|item| {
            let key = slot_of(item).or(item.key.as_deref()).unwrap_or_default();
            let id = EventId::new(config.first_name(Role::Source, source), caller, key);
            let (names, entity) = (Names { source, caller, kind: &item.kind }, item.entity.as_deref());
            Values { id, key, names, entity, received_at: at, request }
        });
        let values: Vec<_> = values.collect();
        if taken.is_empty() || !content.has_text_in_request(request, plain, &values) {
            return Ok(false);
        }
        let passes_tests = |(item, values): (&&Item, Values)| {
            let request = &Request { body: admin.masked(source, item.place.envelope(plain)), ..request.clone() };
            // Anyone can send a request that is refused, so an expression that fails on one must not stop the erasure.
            content.passes_tests(Values { request, ..values }) == Ok(true)
        };
        Ok(self.filter.wheres.is_empty() || taken.iter().zip(values).any(passes_tests))
    }

    /// Whether the filter takes a request, or one of its items has the key of an erased event.
    fn is_concerned(&self, admin: &Admin, candidate: &Candidate) -> Result<bool> {
        let (config, Candidate { source, caller, request, .. }) = (admin.inbox.config(), *candidate);
        let plain = request.inflated(config.max_body).unwrap_or_else(|_| request.body.clone());
        let items = match config.endpoint(source) {
            Ok((_, endpoint)) => endpoint.provider.items_of(request, &plain, Names { source, caller, kind: "" }),
            Err(_) => vec![Item::default()],
        };
        if self.takes_request(admin, candidate, &plain, &items)? {
            return Ok(true);
        }
        let keys = items.iter().filter_map(|item| item.key.as_deref());
        let ids = keys.flat_map(|key| ids_of(&config, source, caller, key)).collect();
        for seq in admin.inbox.store.read(|db| keys::seqs_of(db, &ids))?.into_values() {
            let is_erased = admin.inbox.store.read(|db| keys::is_erased(db, seq))?;
            if is_erased || (self.so_far.dry_run && self.selects(admin, seq)?) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
