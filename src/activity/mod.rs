//! What a running server knows and the database does not: the live feed, recent refusals, health and counters.

mod feed;
mod refusals;
mod symptoms;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

pub use self::feed::{Feed, Note};
pub use self::refusals::{Refusal, Refusals};
pub use self::symptoms::{Fingerprints, Rejecting, STRAYS, Stray, Symptoms};
use crate::model::{ALERT_SOURCE, Attempt, Name, Next, Status, Tally, rough};

/// The topic in [`Statistics::troubles`] for a reload that did not take full effect.
pub const RELOAD_TOPIC: &str = "config.reload";
/// The same for a reload that was refused.
pub const REJECTED_TOPIC: &str = "config.rejected";
/// The same for refused requests that now pass, and wait for an operator.
pub const KEYLESS_TOPIC: &str = "refused.keyless";
/// How the text of `tls.certificate` ends while a first certificate is on its way, which is worth no alert.
pub const FIRST_ORDER: &str = "ordering one.";

pub struct Activity {
    pub feed: Feed,
    /// From a request's last byte to its 200.
    pub acknowledgement_seconds: Histogram,
    /// From an event's arrival to its delivery, replays aside.
    pub delivery_seconds: Histogram,
    statistics: Mutex<Statistics>,
}

/// Every key is a configured name or a fixed word, so no sender can make this grow.
#[derive(Default)]
pub struct Statistics {
    /// Since the database was created.
    pub tallies: BTreeMap<Name, Tally>,
    /// A source is here, if only with zeros, while the database lacks any of its counts or symptoms.
    unsaved: BTreeMap<Name, Tally>,
    pub symptoms: BTreeMap<Name, Symptoms>,
    /// By source and result, since the server started.
    pub requests: BTreeMap<(Option<Name>, &'static str), u64>,
    /// By destination and result, since the server started.
    pub attempts: BTreeMap<(Name, &'static str), u64>,
    /// By destination, since the server started.
    handler_seconds: BTreeMap<Name, Histogram>,
    pub refusals: Refusals,
    pub destinations: BTreeMap<Name, Health>,
    /// When the threads that run attempts last showed that they are alive.
    pub delivery_beat: Option<Instant>,
    /// What is wrong with the server itself, such as its certificate, by topic.
    pub troubles: BTreeMap<&'static str, String>,
}

#[derive(Clone, Default)]
pub struct Health {
    pub down: Option<Down>,
    /// Dead letters since the server started, those of alerts aside.
    pub deaths: u64,
    /// Volatile values that it did not take since the server started, and the last cause.
    pub dropped_states: (u64, String),
    pub in_flight: u64,
    /// It has an attempt in flight, or is paused and has yet to close its connections.
    pub is_busy: bool,
    /// The attempts a second to which it has slowed delivery, by a 429 or a `Retry-After`.
    pub slowed_to: Option<f64>,
    /// Nothing is sent before this time, for the same reason.
    pub held_until: Option<Timestamp>,
    /// When a consumer last asked for its events, since the server started.
    pub polled_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Down {
    pub since: Timestamp,
    pub cause: Cause,
}

/// Why a destination's deliveries are held back.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// No connection can be made. That is tried again whether or not anything waits.
    Unreachable(String),
    /// Events get no answer, or only a gateway's.
    Failing(String),
    /// It turns away every event of some source.
    Refusing(String),
}

impl Health {
    /// An outage keeps its start, though its cause may change.
    pub fn set_down(&mut self, cause: Option<Cause>, now: impl FnOnce() -> Timestamp) {
        let since = self.down.as_ref().map(|down| down.since);
        self.down = cause.map(|cause| Down { since: since.unwrap_or_else(now), cause });
    }
}

impl Statistics {
    pub fn count(&mut self, source: &Name, more: Tally) {
        for tallies in [&mut self.tallies, &mut self.unsaved] {
            tallies.entry(source.clone()).or_default().add(&more);
        }
    }

    pub fn health(&mut self, destination: &Name) -> &mut Health {
        self.destinations.entry(destination.clone()).or_default()
    }

    /// How long a destination's attempts have taken.
    pub fn handler_seconds(&mut self, destination: &Name) -> &Histogram {
        let new = || Histogram::new(exponential_buckets(0.001, 2.0, 16));
        self.handler_seconds.entry(destination.clone()).or_insert_with(new)
    }

    fn mark_unsaved(&mut self, source: &Name) {
        self.unsaved.entry(source.clone()).or_default();
    }

    /// A source's symptoms, to be changed and then saved.
    fn symptoms_of(&mut self, source: &Name) -> &mut Symptoms {
        self.mark_unsaved(source);
        self.symptoms.entry(source.clone()).or_default()
    }

    /// Gives a source's counts and symptoms to its new name.
    pub fn rename_source(&mut self, from: &Name, to: &Name) {
        for tallies in [&mut self.tallies, &mut self.unsaved] {
            if let Some(mut tally) = tallies.remove(from) {
                if let Some(later) = tallies.get(to) {
                    tally.add(later);
                }
                tallies.insert(to.clone(), tally);
            }
        }
        if let Some(symptoms) = self.symptoms.remove(from) {
            self.symptoms.entry(to.clone()).or_insert(symptoms);
        }
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }
}

/// Counts and symptoms on their way to the database. Dropped before they are [saved](Self::saved), they count as
/// unsaved again.
pub struct Unsaved {
    pub tallies: BTreeMap<Name, Tally>,
    pub symptoms: BTreeMap<Name, Symptoms>,
    activity: Arc<Activity>,
}

impl Unsaved {
    pub fn saved(mut self) {
        self.tallies.clear();
    }
}

impl Drop for Unsaved {
    fn drop(&mut self) {
        let mut statistics = self.activity.statistics();
        for (source, mut tally) in std::mem::take(&mut self.tallies) {
            tally.add(&statistics.unsaved.remove(&source).unwrap_or_default());
            statistics.unsaved.insert(source, tally);
        }
    }
}

impl Activity {
    pub fn new(tallies: BTreeMap<Name, Tally>, symptoms: BTreeMap<Name, Symptoms>) -> Self {
        Self {
            feed: Feed::default(),
            acknowledgement_seconds: Histogram::new(exponential_buckets(0.0005, 2.0, 14)),
            delivery_seconds: Histogram::new(exponential_buckets(0.001, 4.0, 13)),
            statistics: Mutex::new(Statistics { tallies, symptoms, ..Statistics::default() }),
        }
    }

    /// Every request passes through this lock, so hold it only to copy.
    pub fn statistics(&self) -> MutexGuard<'_, Statistics> {
        self.statistics.lock()
    }

    /// An authentic request, or an event from inside, has been committed.
    pub fn stored(&self, source: &Name, result: &'static str, tally: Tally, is_routed: bool) {
        let mut statistics = self.statistics();
        statistics.count(source, tally);
        *statistics.requests.entry((Some(source.clone()), result)).or_default() += 1;
        let symptoms = statistics.symptoms_of(source);
        if let Some(at) = tally.last_seen_at {
            symptoms.authentic(at);
        }
        symptoms.stored(&tally, is_routed);
        drop(statistics);
        self.feed.announce_events();
    }

    /// Events that backfill fetched have been committed.
    pub fn fetched(&self, source: &Name, tally: Tally) {
        self.statistics().count(source, tally);
        self.feed.announce_events();
    }

    pub fn shook_hands(&self, source: &Name, at: Timestamp) {
        let mut statistics = self.statistics();
        *statistics.requests.entry((Some(source.clone()), "handshake")).or_default() += 1;
        statistics.symptoms_of(source).authentic(at);
    }

    /// A request that is signed as those of `source` are has come to a path that no source has.
    pub fn strayed(&self, source: &Name, stray: Stray) {
        self.statistics().symptoms_of(source).strayed(stray);
    }

    pub fn reconfigured(&self, source: &Name, settings: Fingerprints) {
        let mut statistics = self.statistics();
        let is_known = statistics.symptoms.contains_key(source);
        if statistics.symptoms.entry(source.clone()).or_default().reconfigure(settings) && is_known {
            statistics.mark_unsaved(source);
        }
    }

    /// The counts and symptoms that have not been written to the database yet.
    pub fn take_unsaved(self: &Arc<Self>) -> Unsaved {
        let mut statistics = self.statistics();
        let tallies = std::mem::take(&mut statistics.unsaved);
        let symptoms = tallies.keys().filter_map(|name| Some((name.clone(), statistics.symptoms.get(name)?.clone())));
        Unsaved { symptoms: symptoms.collect(), tallies, activity: self.clone() }
    }

    pub fn refused(&self, refusal: Refusal) {
        let mut statistics = self.statistics();
        let result = if refusal.status == 503 { "unavailable" } else { "refused" };
        *statistics.requests.entry((refusal.source.clone(), result)).or_default() += 1;
        statistics.refusals.add(refusal.clone());
        if let Some(source) = &refusal.source {
            statistics.count(source, Tally { refused: 1, ..Tally::default() });
            if refusal.is_rejection() {
                statistics.symptoms_of(source).rejected(&refusal);
            }
            drop(statistics);
            tracing::warn!("source {source}: answered {} to {}: {}", refusal.status, refusal.client, refusal.cause);
        }
        self.feed.add(|| Note::Refusal(refusal));
    }

    /// An attempt of the event `seq` has been committed, and has left its delivery with `status`.
    pub fn attempted(&self, seq: u64, source: &Name, attempt: Attempt, next: Next, status: Status) {
        let destination = &attempt.destination;
        let result = match next {
            Next::Delivered => "delivered",
            _ if status == Status::Discarded => "discarded",
            Next::Retry(delay) | Next::Wait(delay) => {
                tracing::warn!("event {seq} to {destination}: {}; retrying in {}", attempt.summary(), rough(delay));
                "retry"
            }
            Next::Dead(reason) => {
                tracing::warn!("event {seq} to {destination} is dead ({reason}): {}", attempt.summary());
                "dead"
            }
        };
        let mut statistics = self.statistics();
        *statistics.attempts.entry((destination.clone(), result)).or_default() += 1;
        if attempt.reached_handler() {
            statistics.handler_seconds(destination).observe(attempt.duration_ms as f64 / 1000.0);
        }
        if next != Next::Delivered {
            statistics.count(source, Tally { failed: 1, ..Tally::default() });
        }
        if status == Status::Dead && **source != *ALERT_SOURCE {
            statistics.health(destination).deaths += 1;
        }
        drop(statistics);
        self.feed.add(|| Note::Attempt { seq, attempt, next, status });
    }

    /// A volatile value was sent and not taken. It is not sent again.
    pub fn state_dropped(&self, source: &Name, destination: &Name, cause: &str) {
        tracing::warn!("a state of {source} was not taken by {destination}: {cause}");
        let mut statistics = self.statistics();
        let (count, last_cause) = &mut statistics.health(destination).dropped_states;
        (*count, *last_cause) = (*count + 1, cause.to_owned());
    }

    /// Records, or with `None` clears, something wrong with the server itself.
    pub fn set_trouble(&self, topic: &'static str, text: Option<String>) {
        match text {
            Some(text) => self.statistics().troubles.insert(topic, text),
            None => self.statistics().troubles.remove(topic),
        };
    }
}
