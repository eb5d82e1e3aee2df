//! The checker. It knows what the provider was told, what the application saw and what the operator asked for.

use std::collections::{BTreeMap, HashMap};

/// Where an item goes. Each has a destination of the same name.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Plain,
    Ordered,
    /// Ordered as well.
    Idempotent,
    /// Into the ledger, in order, whose script emits a receipt for the application.
    Receipts,
}

impl Route {
    pub fn name(self) -> &'static str {
        ["plain", "ordered", "idempotent", "receipts"][self as usize]
    }
}

/// An item, as the provider made it.
#[derive(Clone, Copy)]
pub struct Item {
    pub number: usize,
    pub entity: usize,
    pub cents: u64,
}

impl Item {
    pub fn route(self) -> Route {
        [Route::Plain, Route::Ordered, Route::Idempotent, Route::Receipts][self.entity % 4]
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
}

#[derive(Default)]
pub struct Books {
    pub entries: Vec<Entry>,
    /// How many items the application has seen.
    pub seen: usize,
    /// The items of ordered destinations, as the application met them.
    pub sequence: Vec<usize>,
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
        let entry =
            Entry { item, first_sent: None, acknowledged: None, arrivals: 0, effects: 0, consents: 0, was_dead: false };
        self.entries.push(entry);
        item.number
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
