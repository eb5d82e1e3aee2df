//! The checker. It knows what the provider was told, what the application saw and what the operator asked for.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

/// The entity of every item from the provider that gives up.
pub const FETCHED_ENTITY: usize = usize::MAX;

/// Where an item goes. Each has a destination of the same name.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Plain,
    Ordered,
    /// Ordered as well.
    Idempotent,
    /// Into the ledger, in order, whose script emits a receipt for the application.
    Receipts,
    /// From the provider that gives up, by webhook or by backfill.
    Fetched,
}

impl Route {
    pub fn name(self) -> &'static str {
        ["plain", "ordered", "idempotent", "receipts", "fetched"][self as usize]
    }
}

/// An item, as the provider made it.
#[derive(Clone, Copy, Default)]
pub struct Item {
    pub number: usize,
    pub entity: usize,
    pub cents: u64,
}

impl Item {
    pub fn route(self) -> Route {
        match self.entity {
            FETCHED_ENTITY => Route::Fetched,
            entity => [Route::Plain, Route::Ordered, Route::Idempotent, Route::Receipts][entity % 4],
        }
    }

    pub fn json(self) -> String {
        let Self { number, entity, cents } = self;
        let action = match self.route() {
            // A receipt inherits its type, and so a list of dead letters shows whose it is.
            Route::Receipts => format!("EV{number}.receipts"),
            route => route.name().to_owned(),
        };
        format!(
            r#"{{"id":"EV{number}","resource_type":"payments","action":"{action}","cents":{cents},"links":{{"payment":"{entity}"}}}}"#
        )
    }

    /// The number of the first item named in `text`.
    pub fn number_in(text: &str) -> Option<usize> {
        text.split_once("EV")?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }
}

#[derive(Default)]
pub struct Entry {
    pub item: Item,
    /// Places in its sender's stream of items. It arrived no earlier than the first and no later than the second.
    pub first_sent: Option<u64>,
    pub acknowledged: Option<u64>,
    /// How often the application was sent it, and how often it acted on it.
    pub arrivals: u32,
    pub effects: u32,
    /// The 5xx answers and replays, each of which allows one more arrival.
    pub consents: u32,
    pub was_dead: bool,
    /// Whether the application acted on it when it last came.
    pub last_acted: bool,
    /// The operator has discarded it, or a restore has put it beyond backfill's reach.
    pub may_be_lost: bool,
    /// How many backups had been begun when it was acknowledged. Every later one holds it.
    backups_before: Option<usize>,
    /// The first restore after it was made.
    pub next_restore: Option<Timestamp>,
}

#[derive(Default)]
pub struct Books {
    pub entries: Vec<Entry>,
    /// How many items the application has seen.
    pub seen: usize,
    /// The items of ordered destinations, as the application met them.
    pub sequence: Vec<usize>,
    pub backups_begun: usize,
    /// The number of the last backup that was finished, from 1.
    pub last_backup: Option<usize>,
    pub restores: usize,
    pub restored_at: Option<Timestamp>,
    /// What a restore may have forgotten, and the provider is asked to send again.
    pub to_resend: Vec<usize>,
    /// How often each thing happened, for the report.
    pub counts: BTreeMap<String, usize>,
    breaches: BTreeMap<Breach, Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    /// Acknowledged, and then neither acted on nor a visible dead letter; or not acted on after a replay.
    Lost,
    /// The provider was told that an acknowledged item was new, or that a new one was not.
    WrongAnswer,
    RepeatedWithoutConsent,
    /// A dead letter is listed as refused, though the application has acted on it.
    EffectHidden,
    /// It is from before its source's first webhook, or was fetched after a restore that it came before.
    FetchedTooEarly,
    NotExactlyOnce,
    OutOfOrder,
    /// The application got something that the provider did not send, or a bad signature.
    Altered,
    WrongBalance,
    WrongTotals,
}

impl Books {
    pub fn issue(&mut self, entity: usize, cents: u64) -> usize {
        let item = Item { number: self.entries.len(), entity, cents };
        self.entries.push(Entry { item, ..Entry::default() });
        item.number
    }

    pub fn acknowledge(&mut self, number: usize, place: u64) {
        let entry = &mut self.entries[number];
        entry.acknowledged.get_or_insert(place);
        entry.backups_before.get_or_insert(self.backups_begun);
    }

    /// The last backup has been restored. What it surely holds gains no consent.
    pub fn restore(&mut self, at: Timestamp) {
        (self.restores, self.restored_at) = (self.restores + 1, Some(at));
        for entry in &mut self.entries {
            entry.next_restore.get_or_insert(at);
            if entry.backups_before.is_some() && entry.backups_before < self.last_backup {
                continue;
            }
            match entry.item.route() {
                Route::Fetched => entry.may_be_lost = true,
                _ if entry.first_sent.is_none() => {}
                route => {
                    // It counts as new when it comes again. But a ledger knows it, and so its receipt may not repeat.
                    entry.consents += u32::from(route != Route::Receipts);
                    (entry.acknowledged, entry.backups_before, entry.was_dead) = (None, None, true);
                    self.to_resend.push(entry.item.number);
                }
            }
        }
    }

    pub fn count(&mut self, what: &str, more: usize) {
        *self.counts.entry(what.to_owned()).or_default() += more;
    }

    pub fn breach(&mut self, breach: Breach, detail: String) {
        self.breaches.entry(breach).or_default().push(detail);
    }

    /// Notes a breach for each item of which `is_wrong` holds.
    pub fn forbid(&mut self, breach: Breach, is_wrong: impl Fn(&Entry) -> bool) {
        let wrong: Vec<_> = self.entries.iter().filter(|entry| is_wrong(entry)).map(Entry::describe).collect();
        wrong.into_iter().for_each(|detail| self.breach(breach, detail));
    }

    /// Once everything has been delivered.
    pub fn check_application(&mut self) {
        let is_idempotent = |entry: &Entry| entry.item.route() == Route::Idempotent;
        self.forbid(Breach::RepeatedWithoutConsent, |it| !is_idempotent(it) && it.arrivals > 1 + it.consents);
        self.forbid(Breach::NotExactlyOnce, |it| is_idempotent(it) && it.effects != 1);
        // A dead letter lets the next event go, so it has no place in the order.
        let sequence = self.sequence.iter().copied().filter(|number| !self.entries[*number].was_dead).collect();
        self.check_order(sequence);
    }

    /// No item may come after one of its entity that was first sent after it had been acknowledged.
    pub fn check_order(&mut self, sequence: Vec<usize>) {
        let mut latest = HashMap::new();
        for number in sequence {
            let entry = &self.entries[number];
            let latest = latest.entry(entry.item.entity).or_insert(None);
            *latest = entry.first_sent.max(*latest);
            if entry.acknowledged < *latest {
                self.breach(Breach::OutOfOrder, entry.describe());
            }
        }
    }

    /// A few examples of each kind of breach.
    pub fn verdict(&self) -> Result<(), String> {
        let lines = self.breaches.iter().map(|(breach, details)| {
            format!("{breach:?}: {}, such as\n  {}\n", details.len(), details[..details.len().min(3)].join("\n  "))
        });
        if self.breaches.is_empty() { Ok(()) } else { Err(lines.collect()) }
    }
}

impl Entry {
    fn describe(&self) -> String {
        let Self { item, arrivals, effects, consents, .. } = self;
        let (number, route) = (item.number, item.route().name());
        format!("EV{number} for {route}: {arrivals} arrivals, {effects} effects, {consents} consents")
    }
}
