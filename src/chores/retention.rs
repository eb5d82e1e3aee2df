//! One pass of retention, in steps short enough to share the writer with arrivals.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::inbox::Inbox;
use crate::model::Filter;
use crate::store::search::{self, Order};
use crate::store::{Store, prune, totals};

const PAGE: usize = 500;
/// Each key costs a page of its index.
const PAGE_OF_KEYS: usize = 200;

/// The server runs one by itself; `hookbox prune` carries one to and fro over the control socket.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pass {
    pub now: Timestamp,
    /// Prune what arrived before this too, whatever its retention. Keys still keep to the dedupe window.
    pub before: Option<Timestamp>,
    /// Only count.
    pub dry_run: bool,
    /// Return the free pages to the file system, rather than keep them for new events.
    pub shrink: bool,
    pub events: u64,
    pub keys: u64,
    pub states: u64,
    pub stage: Stage,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    /// At the first source whose name is not before `source`.
    Events {
        source: String,
        after: u64,
    },
    Keys {
        after: u64,
    },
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
        let stage = Stage::Events { source: String::new(), after: 0 };
        Self { now, before: None, dry_run: false, shrink: false, events: 0, keys: 0, states: 0, stage }
    }

    pub fn is_done(&self) -> bool {
        self.stage == Stage::Done
    }

    pub fn step(&mut self, inbox: &Inbox) -> anyhow::Result<()> {
        let (store, config) = (&inbox.store, &inbox.config());
        self.stage = match self.stage.clone() {
            Stage::Events { source, after } => self.prune_events(store, config, &source, after)?,
            Stage::Keys { after } => self.prune_keys(store, config, after)?,
            Stage::States => self.prune_states(store, config)?,
            Stage::Shrink if self.shrink && !self.dry_run => shrink(store, config)?,
            Stage::Shrink | Stage::Done => Stage::Done,
        };
        Ok(())
    }

    fn cutoff(&self, config: &Config, source: &str) -> Option<Timestamp> {
        config.retention_of(source).map(|retention| self.now - retention).max(self.before)
    }

    fn prune_events(&mut self, store: &Store, config: &Config, from: &str, mut after: u64) -> anyhow::Result<Stage> {
        for source in store.read(totals::sources)?.into_iter().filter(|source| **source >= *from) {
            if source != from {
                after = 0;
            }
            let Some(cutoff) = self.cutoff(config, &source) else { continue };
            let filter = Filter { sources: vec![source.clone()], until: Some(cutoff), ..Filter::default() };
            let (last, settled) = store.read(|db| {
                let old = search::seqs(db, &filter, after + 1..=u64::MAX, Order::OldestFirst, PAGE)?;
                Ok((old.last().copied(), prune::settled(db, old)?))
            })?;
            let Some(last) = last else { continue };
            let (stopped_at, deleted) = match self.dry_run || settled.is_empty() {
                true => (None, settled.len() as u64),
                false => store.write(move |tx| prune::events(tx, &settled)).wait()?,
            };
            self.events += deleted;
            return Ok(Stage::Events { source, after: stopped_at.unwrap_or(last) });
        }
        Ok(Stage::Keys { after: 0 })
    }

    fn prune_keys(&mut self, store: &Store, config: &Config, after: u64) -> anyhow::Result<Stage> {
        let Some(window) = config.dedupe_window else { return Ok(Stage::States) };
        let (expired, next) = store.read(|db| prune::expired_keys(db, self.now - window, after, PAGE_OF_KEYS))?;
        self.keys += expired.len() as u64;
        if !self.dry_run && !expired.is_empty() {
            store.write(move |tx| prune::keys(tx, &expired)).wait()?;
        }
        Ok(next.map_or(Stage::States, |after| Stage::Keys { after }))
    }

    fn prune_states(&mut self, store: &Store, config: &Config) -> anyhow::Result<Stage> {
        for source in store.read(prune::state_sources)? {
            let Some(cutoff) = self.cutoff(config, &source) else { continue };
            let limit = if self.dry_run { u32::MAX as usize } else { PAGE };
            let expired = store.read(|db| prune::expired_states(db, &source, cutoff, limit))?;
            self.states += expired.len() as u64;
            if !self.dry_run && !expired.is_empty() {
                store.write(move |tx| prune::states(tx, &expired, cutoff)).wait()?;
                return Ok(Stage::States);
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
