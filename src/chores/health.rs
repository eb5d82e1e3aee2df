//! A destination's health, worked out here for the command line, the panel, the metrics and the alerts.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::activity::{Cause, Down, Health};
use crate::config::{Config, Destination};
use crate::model::{ALERT_SOURCE, Count, Name, Reason, Status, elapsed};
use crate::store::failures::{self, Retrying};
use crate::store::queue::{self, Holder};
use crate::store::{self, Connection, attempts, totals};

/// A destination is failing when this many deliveries wait on retries, or one has for this long.
const FAILING_COUNT: u64 = 3;
const FAILING_AFTER: Duration = Duration::from_mins(1);
/// Longer than a poll can wait.
const CONSUMER_AWAY_AFTER: Duration = Duration::from_mins(1);

/// A destination in one word: the first of these that holds.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// It has left the configuration.
    Removed,
    Paused,
    /// It turns away every event of some source, so those wait.
    Held,
    Down,
    Failing,
    Behind,
    Slowed,
    DeadLetters,
    /// No server runs.
    Stopped,
    /// No consumer asks for its events, or it is down and they may expire.
    Away,
    #[default]
    Ok,
}

impl State {
    pub fn words(self) -> String {
        self.to_string().replace('_', " ")
    }

    /// Whether it needs an operator. The others, but for `Ok`, are only worth knowing.
    pub fn is_bad(self) -> bool {
        !matches!(self, Self::Paused | Self::Slowed | Self::Stopped | Self::Away | Self::Ok)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DestinationStatus {
    pub name: Name,
    pub state: State,
    /// False if it has left the configuration and still has deliveries that are pending or dead.
    pub configured: bool,
    pub paused: bool,
    pub down: bool,
    pub down_since: Option<Timestamp>,
    pub down_cause: Option<String>,
    /// The attempts a second to which it has slowed delivery, by a 429 or a `Retry-After`.
    pub slowed_to: Option<f64>,
    /// Nothing is sent before this time, for the same reason.
    pub held_until: Option<Timestamp>,
    pub in_flight: u64,
    /// When a consumer last asked for its events, since the server started.
    pub polled_at: Option<Timestamp>,
    pub delivered: u64,
    pub pending: u64,
    pub dead: u64,
    pub dead_by_reason: BTreeMap<Reason, u64>,
    /// What went wrong for the latest dead letter.
    pub last_failure: Option<String>,
    /// Its retries, if they are a problem.
    pub failing: Option<Retrying>,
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
    /// It is down only for the events of some source.
    #[serde(skip)]
    pub(super) is_refusing: bool,
    /// It has been down for longer than a deploy may take.
    #[serde(skip)]
    pub(super) is_down_for_long: bool,
    /// Its dead letters are all partners' own trouble.
    #[serde(skip)]
    pub(super) are_dead_only_counted: bool,
    /// Its events are pulled, and no consumer has asked for them lately.
    #[serde(skip)]
    pub(super) lacks_consumer: bool,
    /// What waits for it expires, so it may be away.
    #[serde(skip)]
    pub(super) may_be_away: bool,
    /// A 429 made one of its dead letters, and would again.
    #[serde(skip)]
    pub(super) dies_of_429: bool,
}

pub(super) fn of_all(
    db: &Connection,
    config: &Config,
    health: &BTreeMap<Name, Health>,
    now: Timestamp,
    is_running: bool,
) -> store::Result<Vec<DestinationStatus>> {
    let (mut all, paused) = (counted(db, config)?, queue::paused(db)?);
    for (name, it) in &mut all {
        let settings = config.destinations.get(name);
        it.name = name.clone();
        it.configured = settings.is_some();
        it.paused = paused.contains(name);
        if let Some(health) = health.get(name) {
            it.add_health(health);
        }
        if it.dead > 0 {
            it.last_failure = attempts::last_failure(db, name)?.map(|attempt| attempt.summary());
        }
        if it.pending > 0 {
            it.oldest_waiting_since = queue::oldest_waiting(db, name)?;
        }
        if let Some(settings) = settings {
            it.judge_by(settings, db, now)?;
        }
        it.state = it.sum_up(now, is_running);
    }
    Ok(all.into_values().collect())
}

/// The destinations that are configured or have anything open, with their counts.
fn counted(db: &Connection, config: &Config) -> store::Result<BTreeMap<Name, DestinationStatus>> {
    let mut all: BTreeMap<_, _> =
        config.destinations.keys().map(|name| (name.clone(), DestinationStatus::default())).collect();
    for Count { destination, status, reason, count } in totals::deliveries(db)? {
        let it = all.entry(destination).or_default();
        match (status, reason) {
            (Status::Delivered, _) => it.delivered = count,
            (Status::Pending, _) => (it.pending, it.pending_events) = (count, count),
            (Status::Dead, Some(reason)) => {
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
    Ok(all)
}

impl DestinationStatus {
    fn add_health(&mut self, health: &Health) {
        self.deaths = health.deaths;
        self.dropped_states = health.dropped_states.clone();
        self.in_flight = health.in_flight;
        (self.slowed_to, self.held_until) = (health.slowed_to, health.held_until);
        self.polled_at = health.polled_at;
        let Some(Down { since, cause }) = &health.down else { return };
        let text = match cause {
            Cause::Unreachable(text) => text,
            // Only a delivery can show that failing or refusing is over, so with none pending or dead it is not shown.
            _ if self.pending + self.dead == 0 => return,
            Cause::Failing(text) | Cause::Refusing(text) => text,
        };
        (self.down, self.down_since, self.down_cause) = (true, Some(*since), Some(text.clone()));
        self.is_refusing = matches!(cause, Cause::Refusing(_));
    }

    fn judge_by(&mut self, settings: &Destination, db: &Connection, now: Timestamp) -> store::Result<()> {
        let is_polled = self.in_flight > 0 || self.polled_at.is_some_and(|at| elapsed(at, now) < CONSUMER_AWAY_AFTER);
        self.lacks_consumer = settings.is_pulled() && !is_polled;
        self.may_be_away = settings.expire.is_some() && !self.is_refusing;
        let is_excused = self.may_be_away && (self.down || self.lacks_consumer);
        let allowed = settings.behind_after + settings.delay.unwrap_or_default();
        self.behind_at = self.oldest_waiting_since.filter(|_| !is_excused).map(|since| since + allowed);
        self.is_down_for_long = self.down_since.is_some_and(|since| elapsed(since, now) >= settings.down_after);
        // The retries of a destination that is down are that same problem.
        if self.pending > 0 && !is_excused && (!self.down || self.is_refusing) {
            let is_problem = |it: &Retrying| it.count >= FAILING_COUNT || elapsed(it.since, now) >= FAILING_AFTER;
            self.failing = failures::retrying(db, &self.name)?.filter(is_problem);
        }
        if self.dead > 0 && settings.calls_partners() {
            self.are_dead_only_counted = !failures::has_dead_for_nobody(db, &self.name)?;
        } else if self.dead > 0 && !settings.retry.also.contains(&429) {
            self.dies_of_429 = failures::was_rejected_with(db, &self.name, 429)?;
        }
        Ok(())
    }

    pub(super) fn is_behind(&self, now: Timestamp) -> bool {
        self.behind_at.is_some_and(|behind_at| behind_at <= now)
    }

    fn sum_up(&self, now: Timestamp, is_running: bool) -> State {
        let states = [
            (!self.configured, State::Removed),
            (self.paused, State::Paused),
            (self.is_refusing, State::Held),
            (self.down && !self.may_be_away, State::Down),
            (self.failing.is_some(), State::Failing),
            (self.is_behind(now), State::Behind),
            (self.slowed_to.is_some(), State::Slowed),
            (self.dead > 0 && !self.are_dead_only_counted, State::DeadLetters),
            (!is_running, State::Stopped),
            (self.down || self.lacks_consumer, State::Away),
        ];
        states.into_iter().find(|(holds, _)| *holds).map_or(State::Ok, |(_, state)| state)
    }
}
