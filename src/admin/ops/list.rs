use std::ops::RangeInclusive;

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use crate::admin::{Admin, Operation, Result};
use crate::inbox::LastOpened;
use crate::model::{Event, Filter};
use crate::store::search::{self, Order};
use crate::store::{self, Connection, events};

/// The most events in a page, and how many a search by text reads in one transaction.
pub(super) const PAGE: usize = 1000;
/// How many such transactions one call makes before it returns what it has.
const GREP_ROUNDS: usize = 20;

/// A page of stored events.
#[derive(Clone, Serialize, Deserialize)]
pub struct List {
    pub filter: Filter,
    pub newest_first: bool,
    /// From the last page's `next`: only events beyond this seq.
    pub cursor: Option<u64>,
    pub limit: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    /// A search by text may return few or none, and still have a `next`.
    pub events: Vec<Event>,
    pub next: Option<u64>,
}

impl Operation for List {
    const NAME: &str = "list";
    type Output = Page;

    fn run(self, admin: &Admin) -> Result<Page> {
        admin.check_names(&self.filter)?;
        let order = if self.newest_first { Order::NewestFirst } else { Order::OldestFirst };
        let within = self.cursor.map_or(0..=u64::MAX, |cursor| beyond(0..=u64::MAX, cursor, order));
        admin.page(&self.filter, within, order, self.limit)
    }
}

fn beyond(within: RangeInclusive<u64>, seq: u64, order: Order) -> RangeInclusive<u64> {
    match order {
        Order::OldestFirst => seq.saturating_add(1)..=*within.end(),
        Order::NewestFirst => *within.start()..=seq.saturating_sub(1),
    }
}

impl Admin {
    pub(super) fn page(
        &self,
        filter: &Filter,
        mut within: RangeInclusive<u64>,
        order: Order,
        limit: usize,
    ) -> Result<Page> {
        let limit = limit.clamp(1, PAGE);
        let mut grep = filter.grep.as_ref().map(|text| Grep { text: Finder::new(text), last: LastOpened::default() });
        let (rounds, candidates) = if grep.is_some() { (GREP_ROUNDS, PAGE) } else { (1, limit) };
        let mut page = Page { events: Vec::new(), next: None };
        for _ in 0..rounds {
            page.next = self.inbox.store.read(|db| {
                let seqs = search::seqs(db, filter, within.clone(), order, candidates)?;
                for &seq in &seqs {
                    if grep.as_mut().map_or(Ok(true), |grep| grep.finds(db, seq))? {
                        page.events.extend(events::summary(db, seq)?);
                    }
                    if page.events.len() == limit {
                        return Ok(Some(seq));
                    }
                }
                Ok(seqs.last().copied().filter(|_| seqs.len() == candidates))
            })?;
            match page.next {
                Some(seq) if page.events.len() < limit => within = beyond(within, seq, order),
                _ => break,
            }
        }
        Ok(page)
    }
}

struct Grep<'a> {
    text: Finder<'a>,
    last: LastOpened,
}

impl Grep<'_> {
    /// Looks in the event's own envelope, so that one item does not match for its neighbours' text.
    fn finds(&mut self, db: &Connection, seq: u64) -> store::Result<bool> {
        let Some(record) = events::record(db, seq)? else { return Ok(false) };
        let Some(opened) = self.last.get(db, record.request)? else { return Ok(false) };
        let body = record.place.envelope(&opened.plain);
        Ok([record.key.as_bytes(), record.kind.as_bytes(), &body].iter().any(|bytes| self.text.find(bytes).is_some()))
    }
}
