//! Bringing the queue in line with new settings or a recovery, a page in each transaction.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::scheduler::Scheduler;
use crate::config::Config;
use crate::model::Name;
use crate::store::queue::{self, order};
use crate::store::{Result, Tx};

/// How much of one transaction it may take.
const SLICE: Duration = Duration::from_millis(2);

/// For each lane with work left: the seq after which retries are still to be hastened, if any are.
#[derive(Default)]
pub struct Upkeep(BTreeMap<Name, Option<u64>>);

impl Upkeep {
    pub fn is_pending(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn settings_changed(&mut self, lane: &Name) {
        self.0.entry(lane.clone()).or_default();
    }

    /// After an outage of hours, the retries that it caused would be hours away.
    pub fn recovered(&mut self, lane: Name) {
        self.0.insert(lane, Some(0));
    }

    pub fn step(&mut self, tx: &mut Tx, config: &Config, scheduler: &Scheduler) -> Result<()> {
        let (started, mut unfinished) = (Instant::now(), Vec::new());
        while started.elapsed() < SLICE
            && let Some((name, hasten_after)) = self.0.pop_first()
        {
            let may_go = |source: &str| config.sources.contains_key(source) && !scheduler.is_holding(&name, source);
            let has_more = order::catch_up(tx, &name)? | queue::unpark(tx, &name, may_go)?;
            let hasten_after = hasten_after.map_or(Ok(None), |after| queue::hasten_retries(tx, &name, after))?;
            unfinished.extend((has_more || hasten_after.is_some()).then_some((name, hasten_after)));
        }
        self.0.extend(unfinished);
        Ok(())
    }
}
