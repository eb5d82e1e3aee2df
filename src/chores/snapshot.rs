//! The condition of everything at one moment: what `status`, the panel, the metrics and the alerts all look at.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::activity::{Cause, Down, Health, Refusal};
use crate::config::Config;
use crate::inbox::Inbox;
use crate::model::{ALERT_SOURCE, Count, Name, Reason, Status, Tally};
use crate::store::queue::{self, Holder};
use crate::store::{self, Connection, attempts, totals};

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
    /// Why its last backfill failed.
    pub backfill_failure: Option<String>,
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
    /// The attempts a second to which it has slowed delivery, by a 429 or a `Retry-After`.
    pub slowed_to: Option<f64>,
    pub in_flight: u64,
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
                backfill_failure: None,
            }
        });
        let mut sources: Vec<SourceStatus> =
            sources.filter(|source| *source.name != *ALERT_SOURCE || !config.alerts().routes.0.is_empty()).collect();
        let (refusals, health) = (board.refusals.list(), board.destinations.clone());
        let mut troubles: BTreeMap<_, _> =
            board.troubles.iter().map(|(topic, text)| (topic.to_string(), text.clone())).collect();
        drop(board);
        troubles.extend(inbox.stall().map(|text| ("server.stalled".into(), format!("{text}. Restart hookbox."))));
        troubles.extend(
            inbox.store.failure().map(|failure| ("store.failing".into(), format!("Webhooks get 503: {failure}."))),
        );

        for source in sources.iter_mut().filter(|source| config.sources[&source.name].has_backfill()) {
            source.backfill_failure = inbox.store.read(|db| store::sweeps::position(db, &source.name))?.failure;
        }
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
    let mut all: BTreeMap<_, _> =
        config.destinations.keys().map(|name| (name.clone(), DestinationStatus::default())).collect();
    for Count { destination, status, reason, count } in totals::deliveries(db)? {
        let it = all.entry(destination).or_default();
        match (status, reason) {
            (Status::Delivered, _) => it.delivered = count,
            (Status::Pending, _) => (it.pending, it.pending_events) = (count, count),
            (_, Some(reason)) => {
                it.dead += count;
                it.dead_by_reason.insert(reason, count);
            }
            _ => {}
        }
    }
    for (destination, count) in totals::pending_from(db, ALERT_SOURCE)? {
        all.entry(destination).or_default().pending_events -= count;
    }
    for source in totals::routed_sources(db)?.iter().filter(|source| !config.sources.contains_key(source.as_str())) {
        for (destination, count) in totals::pending_from(db, source)? {
            all.entry(destination).or_default().orphans.insert(source.as_str().into(), count);
        }
    }
    all.retain(|name, it| config.destinations.contains_key(name) || it.pending + it.dead > 0);

    let paused = queue::paused(db)?;
    for (name, it) in &mut all {
        (it.name, it.configured, it.paused) =
            (name.clone(), config.destinations.contains_key(name), paused.contains(name));
        health.get(name).into_iter().for_each(|health| it.add_health(health));
        if it.dead > 0 {
            it.last_failure = attempts::last_failure(db, name)?.map(|attempt| attempt.summary());
        }
        if it.pending > 0 {
            it.oldest_waiting_since = queue::oldest_waiting(db, name)?;
            let limit = config.destinations.get(name).map(|destination| destination.behind_after);
            it.behind_at = it.oldest_waiting_since.zip(limit).map(|(since, limit)| since + limit);
        }
    }
    Ok(all.into_values().collect())
}

impl DestinationStatus {
    fn add_health(&mut self, health: &Health) {
        (self.deaths, self.dropped_states) = (health.deaths, health.dropped_states.clone());
        (self.in_flight, self.slowed_to) = (health.in_flight, health.slowed_to);
        let Some(Down { since, cause }) = &health.down else { return };
        let text = match cause {
            Cause::Unreachable(text) => text,
            // Only an event can show that these are over. With none waiting or dead, nobody needs to know.
            _ if self.pending + self.dead == 0 => return,
            Cause::Failing(text) | Cause::Refusing(text) => text,
        };
        (self.down, self.down_since, self.down_cause) = (true, Some(*since), Some(text.clone()));
    }
}
