//! The condition of everything at one moment: what `status`, the panel, the metrics and the alerts all look at.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::activity::{Health, Refusal};
use crate::config::Config;
use crate::inbox::Inbox;
use crate::model::{ALERT_SOURCE, Count, Name, Reason, Status, Tally};
use crate::store::queue::{self, Holder};
use crate::store::{self, Connection, totals};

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
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SourceStatus {
    pub name: Name,
    /// `None` for alerts and emitted rows, like `path`.
    pub provider: Option<String>,
    pub path: Option<String>,
    #[serde(flatten)]
    pub tally: Tally,
    /// Stored events that reuse a key for different bytes.
    pub variants: u64,
    /// Refusals since the last authentic request.
    pub refused_in_a_row: u64,
    /// When silence becomes a problem.
    pub expected_by: Option<Timestamp>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DestinationStatus {
    pub name: Name,
    /// False if it has left the configuration and still has deliveries that are pending or dead.
    pub configured: bool,
    pub paused: bool,
    pub down: bool,
    pub down_since: Option<Timestamp>,
    pub down_cause: Option<String>,
    pub delivered: u64,
    pub pending: u64,
    pub dead: u64,
    pub dead_by_reason: BTreeMap<Reason, u64>,
    /// What went wrong for the latest dead letter.
    pub last_failure: Option<String>,
    /// Pending deliveries whose source has left the configuration.
    pub orphans: BTreeMap<Name, u64>,
    pub oldest_waiting_since: Option<Timestamp>,
    /// When the oldest waiting delivery becomes a problem.
    pub behind_at: Option<Timestamp>,
    pub holder: Option<Holder>,
    /// Volatile values that it did not take, and the last cause.
    pub dropped_states: (u64, String),
    /// Pending deliveries that are not alerts. Trouble with alerts alone raises no alert.
    #[serde(skip)]
    pub(super) pending_events: u64,
    #[serde(skip)]
    pub(super) deaths: u64,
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
        let board = inbox.activity.board();
        let sources = config.sources.values().map(|source| {
            let (endpoint, tally) =
                (source.endpoint.as_ref(), board.tallies.get(&source.name).copied().unwrap_or_default());
            let every = endpoint.and_then(|endpoint| endpoint.expect_every);
            SourceStatus {
                name: source.name.clone(),
                provider: endpoint.map(|endpoint| endpoint.provider_name.clone()),
                path: endpoint.map(|endpoint| endpoint.path.clone()),
                tally,
                variants: 0,
                refused_in_a_row: board.refusals.streak(&source.name),
                expected_by: tally.last_seen_at.or(started_at).zip(every).map(|(seen, every)| seen + every),
            }
        });
        let sources =
            sources.filter(|source| *source.name != *ALERT_SOURCE || !config.alerts().routes.0.is_empty()).collect();
        let (refusals, health) = (board.refusals.list(), board.destinations.clone());
        let mut troubles: BTreeMap<_, _> =
            board.troubles.iter().map(|(topic, text)| (topic.to_string(), text.clone())).collect();
        drop(board);
        troubles.extend(inbox.stall().map(|text| ("server.stalled".into(), format!("{text}. Restart hookbox."))));
        troubles.extend(
            inbox.store.failure().map(|failure| ("store.failing".into(), format!("Webhooks get 503: {failure}."))),
        );

        let destinations = inbox.store.read(|db| destinations(db, &config, &health))?;
        let (database_bytes, wal_bytes) = dir.sizes();
        let disk = Disk { free_bytes: dir.free_bytes(), min_free_bytes: config.min_free, database_bytes, wal_bytes };
        let (at, running) = (inbox.store.now(), started_at.is_some());
        Ok(Self { at, running, started_at, sources, destinations, refusals, disk, troubles })
    }

    /// Adds what takes longer to find, and only people read.
    pub fn add_details(&mut self, db: &Connection) -> store::Result<()> {
        let variants = totals::variants(db)?;
        for source in &mut self.sources {
            source.variants = variants.get(&source.name).copied().unwrap_or(0);
        }
        for destination in &mut self.destinations {
            destination.holder = queue::holder(db, &destination.name)?.filter(|holder| holder.waiting > 0);
        }
        Ok(())
    }
}

fn destinations(
    db: &Connection,
    config: &Config,
    health: &BTreeMap<Name, Health>,
) -> store::Result<Vec<DestinationStatus>> {
    let counts = totals::deliveries(db)?;
    let unsettled = counts.iter().filter(|count| count.status <= Status::Pending).map(|count| &count.destination);
    let status = |name: &Name| {
        let Health { down, deaths, dropped_states, .. } = health.get(name).cloned().unwrap_or_default();
        let mut status = DestinationStatus {
            name: name.clone(),
            configured: config.destinations.contains_key(name),
            paused: queue::is_paused(db, name)?,
            down: down.is_some(),
            down_since: down.as_ref().map(|down| down.since),
            down_cause: down.map(|down| down.cause),
            deaths,
            dropped_states,
            ..DestinationStatus::default()
        };
        counts.iter().filter(|count| count.destination == *name).for_each(|count| status.add(count, config));
        if status.dead > 0 {
            status.last_failure = queue::last_failure(db, name)?.map(|attempt| attempt.summary());
        }
        if status.pending > 0 {
            status.oldest_waiting_since = queue::oldest_waiting(db, name)?;
            let patience = config.destinations.get(name).map(|destination| destination.behind_after);
            status.behind_at = status.oldest_waiting_since.zip(patience).map(|(since, patience)| since + patience);
        }
        Ok(status)
    };
    config.destinations.keys().chain(unsettled).collect::<BTreeSet<_>>().into_iter().map(status).collect()
}

impl DestinationStatus {
    fn add(&mut self, &Count { ref source, status, reason, count, .. }: &Count, config: &Config) {
        match (status, reason) {
            (Status::Delivered, _) => self.delivered += count,
            (Status::Dead, Some(reason)) => {
                self.dead += count;
                *self.dead_by_reason.entry(reason).or_default() += count;
            }
            (Status::Pending, _) => {
                self.pending += count;
                self.pending_events += if **source == *ALERT_SOURCE { 0 } else { count };
                self.orphans.extend((!config.sources.contains_key(source)).then(|| (source.clone(), count)));
            }
            _ => {}
        }
    }
}
