//! Refused requests on their way to disk. Senders take turns, so that a flood from one holds up no other.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::Ipv6Addr;

use ipnet::Ipv6Net;

use crate::model::Name;
use crate::store::refused::Row;

/// Strangers together may have this much waiting, and any one sender half of it.
pub const MOST_BYTES: usize = 12 << 20;
/// What a request takes in memory besides its bytes.
const OVERHEAD: usize = 512;

/// A source, and who is posting to it.
pub type Sender = (Name, String);

/// One machine commonly has a whole IPv6 /64.
pub fn sender_of(client: &str) -> String {
    let network = client.parse::<Ipv6Addr>().ok().and_then(|address| Ipv6Net::new(address, 64).ok());
    network.map_or_else(|| client.to_owned(), |network| network.trunc().to_string())
}

#[derive(Default)]
pub struct Backlog {
    /// Each sender's bytes and requests.
    waiting: BTreeMap<Sender, (usize, VecDeque<Row>)>,
    turns: VecDeque<Sender>,
    bytes: usize,
    /// Those that have lately sent authentic requests.
    known: BTreeSet<Sender>,
}

fn size(row: &Row) -> usize {
    row.head.len() + row.body.len() + OVERHEAD
}

impl Backlog {
    pub fn has_room_for(&self, sender: &Sender) -> bool {
        let limit = if self.known.contains(sender) { 2 * MOST_BYTES } else { MOST_BYTES };
        self.bytes < limit && self.waiting.get(sender).is_none_or(|(bytes, _)| *bytes < MOST_BYTES / 2)
    }

    pub fn push(&mut self, sender: Sender, row: Row) {
        if !self.waiting.contains_key(&sender) {
            self.turns.push_back(sender.clone());
        }
        let (bytes, rows) = self.waiting.entry(sender).or_default();
        *bytes += size(&row);
        self.bytes += size(&row);
        rows.push_back(row);
    }

    pub fn pop(&mut self) -> Option<(Sender, Row)> {
        let sender = self.turns.pop_front()?;
        let (bytes, rows) = self.waiting.get_mut(&sender)?;
        let row = rows.pop_front()?;
        *bytes -= size(&row);
        self.bytes -= size(&row);
        if rows.is_empty() {
            self.waiting.remove(&sender);
        } else if self.known.contains(&sender) {
            self.turns.push_front(sender.clone());
        } else {
            self.turns.push_back(sender.clone());
        }
        Some((sender, row))
    }

    /// The sources that have requests waiting, and how many those are.
    pub fn extent(&self) -> (BTreeSet<Name>, usize) {
        let sources = self.waiting.keys().map(|(source, _)| source.clone());
        (sources.collect(), self.waiting.values().map(|(_, rows)| rows.len()).sum())
    }

    /// Replaces the known senders of `sources`.
    pub fn set_known(&mut self, sources: &BTreeSet<Name>, known: &BTreeSet<Sender>) {
        self.known.retain(|(source, _)| !sources.contains(source));
        self.known.extend(known.iter().cloned());
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }
}
