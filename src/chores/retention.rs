//! One pass of retention, in steps short enough to share the writer with arrivals.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::inbox::Inbox;
use crate::model::Filter;
use crate::store::prune::{self, Terms};
use crate::store::search::{self, Order};
use crate::store::{self, Connection, Store, inbox, states, totals};

const PAGE: usize = 500;
/// Each key costs a page of its index.
const PAGE_OF_KEYS: usize = 200;

/// The server runs one by itself; `hookbox prune` carries one to and fro over the control socket.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pass {
    /// The first step sets it back if the clock cannot be trusted.
    pub now: Timestamp,
    /// Prune what arrived before this too, whatever its retention. Keys still keep to the dedupe window.
    pub before: Option<Timestamp>,
    /// Only count.
    pub dry_run: bool,
    /// Return the free pages to the file system, rather than keep them for new events.
    pub shrink: bool,
    /// What has changed since this revision is left alone. The first step sets it, unless an earlier count has.
    pub through: Option<u64>,
    /// Each key up to this seq is gone, or goes with its event. The next pass can start here.
    pub keys_done: u64,
    pub events: u64,
    pub keys: u64,
    pub states: u64,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Start,
    Events { after: u64 },
    Keys { after: u64 },
    States,
    Shrink,
    Done,
}

/// A quarter of the shortest retention, and at most a minute.
pub fn interval(config: &Config) -> Duration {
    let periods = config.sources.values().map(|source| source.retention).chain([config.dedupe_window]);
    periods.flatten().fold(Duration::from_mins(1), |shortest, period| shortest.min(period / 4))
}

impl Pass {
    pub fn at(now: Timestamp) -> Self {
        let (before, through, stage) = (None, None, Stage::Start);
        Self { now, before, dry_run: false, shrink: false, through, keys_done: 0, events: 0, keys: 0, states: 0, stage }
    }

    pub fn is_done(&self) -> bool {
        self.stage == Stage::Done
    }

    pub fn step(&mut self, inbox: &Inbox) -> anyhow::Result<()> {
        let (store, config) = (&inbox.store, &inbox.config());
        self.stage = match self.stage {
            Stage::Start => {
                self.now = self.now.min(inbox.trusted_now());
                self.through = Some(self.through.map_or_else(|| store.read(inbox::revision), Ok)?);
                Stage::Events { after: 0 }
            }
            Stage::Events { after } => self.prune_events(store, config, after)?,
            Stage::Keys { after } => self.prune_keys(store, config, after)?,
            Stage::States => self.prune_states(store, config)?,
            Stage::Shrink if self.shrink && !self.dry_run => shrink(store, config)?,
            Stage::Shrink | Stage::Done => Stage::Done,
        };
        Ok(())
    }

    /// Sorts `sources` by the time before which what they sent may go.
    ///
    /// One that has left the configuration keeps the retention that it had. If nobody knows that, it is kept.
    fn cutoffs(
        &self,
        db: &Connection,
        config: &Config,
        sources: Vec<String>,
    ) -> store::Result<BTreeMap<Timestamp, Vec<String>>> {
        let has_left = sources.iter().any(|source| !config.sources.contains_key(&**source));
        let remembered = if has_left { inbox::retentions(db)? } else { BTreeMap::new() };
        let mut cutoffs = BTreeMap::<_, Vec<_>>::new();
        for source in sources {
            let retention = config.sources.get(&*source).map_or(remembered.get(&source).copied(), |it| it.retention);
            if let Some(cutoff) = retention.map(|retention| self.now - retention).max(self.before) {
                cutoffs.entry(cutoff).or_default().push(source);
            }
        }
        Ok(cutoffs)
    }

    /// Goes through all sources together, in order of arrival. Pages are then freed in the order of the file, which is
    /// the only order in which SQLite can give them back quickly.
    fn prune_events(&mut self, store: &Store, config: &Config, after: u64) -> anyhow::Result<Stage> {
        let keys_before = config.dedupe_window.map(|window| self.now - window);
        let terms = Terms { through: self.through.unwrap_or_default(), keys_before };
        let (last, settled) = store.read(|db| {
            let mut old = Vec::new();
            for (cutoff, sources) in self.cutoffs(db, config, totals::sources(db)?)? {
                let filter = Filter { sources, until: Some(cutoff), ..Filter::default() };
                let end = old.get(PAGE - 1).copied().unwrap_or(u64::MAX);
                old.extend(search::seqs(db, &filter, after + 1..=end, Order::OldestFirst, PAGE)?);
                old.sort_unstable();
                old.truncate(PAGE);
            }
            Ok((old.last().copied(), prune::settled(db, &old, terms)?))
        })?;
        let Some(last) = last else { return Ok(Stage::Keys { after: self.keys_done }) };
        if self.dry_run || settled.is_empty() {
            self.events += settled.len() as u64;
            return Ok(Stage::Events { after: last });
        }
        let pruned = store.write(move |tx| prune::events(tx, &settled, terms)).wait()?;
        (self.events, self.keys) = (self.events + pruned.events, self.keys + pruned.keys);
        self.keys_done = pruned.first_kept_key.map_or(self.keys_done, |seq| self.keys_done.min(seq - 1));
        Ok(Stage::Events { after: pruned.stopped_at.unwrap_or(last) })
    }

    fn prune_keys(&mut self, store: &Store, config: &Config, after: u64) -> anyhow::Result<Stage> {
        let Some(window) = config.dedupe_window else { return Ok(Stage::States) };
        let Some(page) = store.read(|db| prune::expired_keys(db, self.now - window, after, PAGE_OF_KEYS))? else {
            return Ok(Stage::States);
        };
        self.keys += page.expired.len() as u64;
        if !self.dry_run && !page.expired.is_empty() {
            store.write(move |tx| prune::keys(tx, &page.expired)).wait()?;
        }
        if self.keys_done == after {
            self.keys_done = page.first_young.map_or(page.last, |seq| seq - 1);
        }
        Ok(Stage::Keys { after: page.last })
    }

    fn prune_states(&mut self, store: &Store, config: &Config) -> anyhow::Result<Stage> {
        for (cutoff, sources) in store.read(|db| self.cutoffs(db, config, states::sources(db)?))? {
            for source in sources {
                let limit = if self.dry_run { u32::MAX as usize } else { PAGE };
                let expired = store.read(|db| states::expired(db, &source, cutoff, limit))?;
                self.states += expired.len() as u64;
                if !self.dry_run && !expired.is_empty() {
                    store.write(move |tx| states::delete(tx, &expired, cutoff)).wait()?;
                    return Ok(Stage::States);
                }
            }
        }
        Ok(Stage::Shrink)
    }
}

fn shrink(store: &Store, config: &Config) -> anyhow::Result<Stage> {
    if store.read(prune::free_pages)? == 0 {
        return Ok(Stage::Done);
    }
    if store.write(|tx| prune::shrink(tx)).wait()? {
        return Ok(Stage::Shrink);
    }
    if config.checkpoint {
        store.truncate_wal()?;
    }
    Ok(Stage::Done)
}
