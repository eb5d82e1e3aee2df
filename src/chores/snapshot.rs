//! The condition of everything at one moment: what `status`, the panel, the metrics and the alerts all look at.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::health::{self, DestinationStatus};
use crate::activity::{Refusal, Rejecting, Stray, Symptoms};
use crate::inbox::Inbox;
use crate::model::{ALERT_SOURCE, Name, Tally};
use crate::store::{self, Connection, queue, variants};

/// How many of a source's variants a quick look counts.
const VARIANTS_COUNTED: u32 = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub at: Timestamp,
    pub running: bool,
    pub started_at: Option<Timestamp>,
    pub sources: Vec<SourceStatus>,
    pub destinations: Vec<DestinationStatus>,
    /// Newest first.
    pub refusals: Vec<Refusal>,
    pub disk: Disk,
    /// What is wrong with the server itself, by topic.
    pub troubles: BTreeMap<String, String>,
    #[serde(skip)]
    pub(super) start_command: &'static str,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SourceStatus {
    pub name: Name,
    /// `None` for alerts and emitted rows, like `path`.
    pub provider: Option<String>,
    pub path: Option<String>,
    #[serde(flatten)]
    pub tally: Tally,
    /// Stored events that reuse a key for different bytes, and have been neither replayed nor discarded.
    pub variants: u64,
    /// Refusals since the last authentic request.
    pub refused_in_a_row: u64,
    /// When silence becomes a problem.
    pub expected_by: Option<Timestamp>,
    /// Why its last backfill failed.
    pub backfill_failure: Option<String>,
    #[serde(skip)]
    pub(super) latest_variant: u64,
    #[serde(skip)]
    pub(super) rejecting: Option<Rejecting>,
    /// How many events it has had, if it has destinations and they took none.
    #[serde(skip)]
    pub(super) only_unrouted: u64,
    /// Requests that it could not parse, since the last that it could.
    #[serde(skip)]
    pub(super) unparsed: u64,
    #[serde(skip)]
    pub(super) strays: Vec<Stray>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Disk {
    pub free_bytes: u64,
    pub min_free_bytes: u64,
    pub database_bytes: u64,
    pub wal_bytes: u64,
}

/// Well before webhooks are refused.
pub(super) fn is_low(free: u64, min_free: u64) -> bool {
    free < min_free.saturating_mul(4)
}

impl Snapshot {
    /// Cheap enough to take twice a second. `started_at` is `None` if no server runs.
    pub fn take(inbox: &Inbox, started_at: Option<Timestamp>) -> anyhow::Result<Self> {
        let (config, dir) = (inbox.config(), inbox.store.dir());
        let (at, no_symptoms) = (inbox.store.now(), Symptoms::default());
        let statistics = inbox.activity.statistics();
        let sources = config.sources.values().map(|source| {
            let (endpoint, tally) =
                (source.endpoint.as_ref(), statistics.tallies.get(&source.name).copied().unwrap_or_default());
            let every = endpoint.and_then(|endpoint| endpoint.expect_every);
            let symptoms = statistics.symptoms.get(&source.name).unwrap_or(&no_symptoms);
            SourceStatus {
                name: source.name.clone(),
                provider: endpoint.map(|endpoint| endpoint.provider_name.clone()),
                path: endpoint.map(|endpoint| endpoint.path.clone()),
                tally,
                variants: 0,
                refused_in_a_row: symptoms.refused_in_a_row(),
                latest_variant: 0,
                rejecting: symptoms.rejecting(at),
                only_unrouted: if source.routes.0.is_empty() || endpoint.is_none() {
                    0
                } else {
                    symptoms.only_unrouted()
                },
                unparsed: symptoms.unsplit(at),
                strays: symptoms.strays(at).filter(|it| config.find_source(&it.path).is_none()).cloned().collect(),
                expected_by: tally.last_seen_at.or(started_at).zip(every).map(|(seen, every)| seen + every),
                backfill_failure: None,
            }
        });
        let mut sources: Vec<SourceStatus> =
            sources.filter(|source| *source.name != *ALERT_SOURCE || !config.alerts().routes.0.is_empty()).collect();
        let (refusals, health) = (statistics.refusals.list(), statistics.destinations.clone());
        let mut troubles: BTreeMap<_, _> =
            statistics.troubles.iter().map(|(topic, text)| (topic.to_string(), text.clone())).collect();
        drop(statistics);
        troubles.extend(inbox.stall().map(|text| ("server.stalled".into(), format!("{text}. Restart hookbox."))));
        troubles.extend(
            inbox.store.failure().map(|failure| ("store.failing".into(), format!("Webhooks get 503: {failure}."))),
        );

        for source in sources.iter_mut().filter(|source| config.sources[&source.name].has_backfill()) {
            source.backfill_failure = inbox.store.read(|db| store::sweeps::position(db, &source.name))?.failure;
        }
        let destinations = inbox.store.read(|db| health::of_all(db, &config, &health, at, started_at.is_some()))?;
        let (database_bytes, wal_bytes) = dir.sizes();
        let disk = Disk { free_bytes: dir.free_bytes(), min_free_bytes: config.min_free, database_bytes, wal_bytes };
        let (running, start_command) = (started_at.is_some(), config.start_command());
        let mut snapshot =
            Self { at, running, started_at, sources, destinations, refusals, disk, troubles, start_command };
        inbox.store.read(|db| snapshot.count_variants(db, VARIANTS_COUNTED))?;
        Ok(snapshot)
    }

    /// Adds what takes longer to find, and only people read.
    pub fn add_details(&mut self, db: &Connection) -> store::Result<()> {
        self.count_variants(db, u32::MAX)?;
        for destination in self.destinations.iter_mut().filter(|it| it.pending > 0) {
            destination.holder = queue::holder(db, &destination.name)?.filter(|holder| holder.waiting > 0);
        }
        Ok(())
    }

    fn count_variants(&mut self, db: &Connection, limit: u32) -> store::Result<()> {
        let withheld = variants::withheld(db, limit)?;
        for source in &mut self.sources {
            (source.variants, source.latest_variant) = withheld.get(&source.name).copied().unwrap_or_default();
        }
        Ok(())
    }
}
