//! One destination, or one partner of one: what it has in flight, whether it can be reached, and what may happen next.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::breaker::{Backoff, Breaker, Strike};
use super::pace::Pace;
use super::signal::{Failure, Signal};
use super::{Claim, Down, Ended, Limits, Probe, Start, Subject, Task};
use crate::model::Name;

/// How many different events in a row must get no answer, or be refused, before the rest are held back.
const COSTLY_STRIKES: usize = 3;
/// The same for a 502 or 503, which costs an event only an attempt.
const GATEWAY_STRIKES: usize = 5;
const FIRST_PROBE_GAP: Duration = Duration::from_millis(100);
/// While the window is still opening, an attempt that takes this long lets one more start beside it. Otherwise a
/// single event that hangs would hold up all the others for its whole timeout.
const SLOW_ATTEMPT: Duration = Duration::from_secs(5);

pub struct Lane {
    limits: Limits,
    /// False while it is paused or out of the configuration, and when the server is stopping.
    is_enabled: bool,
    /// When the queue may next have something for it.
    due_at: Option<Instant>,
    pub flights: BTreeMap<Subject, Flight>,
    /// How many of those are not leases.
    pub descriptors: usize,
    /// How many more its consumers would take, if it is pulled.
    pub demand: usize,
    /// How many may be in flight: 1 at the start and after an outage, and one more for each success.
    window: usize,
    last_start: Instant,
    link: Link,
    /// Why the last connection failed, and the pause before the next. A probe that connects clears it.
    link_failure: Option<(String, Duration)>,
    outage: Breaker,
    refusals: BTreeMap<Name, Breaker>,
    pace: Pace,
    /// Live deliveries and retries take turns to go first.
    retries_first: bool,
}

pub struct Flight {
    began: Instant,
    is_lease: bool,
    source: Name,
    pub entity: Option<String>,
}

/// Nothing is marked until a connection has been made, so that a crash during an outage leaves nothing `unknown`.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    Closed,
    /// It may have connections, but must be probed before it gets another event.
    Unproven,
    Probing,
    Open,
    /// Where `wait_when_down` is off, a failed probe costs each due delivery an attempt. `must_charge` is set until it
    /// has.
    Failed {
        probe_at: Instant,
        must_charge: bool,
    },
    Closing,
}

pub enum Step {
    Do(Task),
    /// Until this time, or until something happens.
    Wait(Option<Instant>),
}

impl Lane {
    pub fn new(now: Instant, limits: Limits) -> Self {
        Self {
            limits,
            is_enabled: false,
            due_at: None,
            flights: BTreeMap::new(),
            descriptors: 0,
            demand: 0,
            window: 1,
            last_start: now,
            link: Link::Closed,
            link_failure: None,
            outage: Breaker::default(),
            refusals: BTreeMap::new(),
            pace: Pace::new(now),
            retries_first: false,
        }
    }

    pub fn next_step(&self, now: Instant) -> Step {
        let at = |time: Option<Instant>, task| {
            if time.is_some_and(|it| it <= now) { Step::Do(task) } else { Step::Wait(time) }
        };
        let due_at = self.due_at.map(|due_at| due_at.max(self.pace.opens_at()));
        if self.is_pulled() {
            let slots = self.limits.concurrency.saturating_sub(self.flights.len()).min(self.demand);
            let (room, retries_first) = (slots.min(self.pace.room(now)), self.retries_first);
            let claim = Task::Claim(Claim { room, retries_first, ..Claim::default() });
            return at(due_at.filter(|_| self.is_enabled && slots > 0), claim);
        }
        match (self.link, &self.link_failure) {
            (Link::Probing | Link::Closing, _) => Step::Wait(None),
            (Link::Closed, _) if !self.is_enabled => Step::Wait(None),
            _ if !self.is_enabled => at(self.flights.is_empty().then_some(now), Task::Close),
            (Link::Closed | Link::Unproven, failure) => {
                at(if failure.is_some() { Some(now) } else { self.due_at }, Task::Probe)
            }
            (Link::Failed { probe_at, .. }, _) if self.limits.wait_when_down => at(Some(probe_at), Task::Probe),
            (Link::Failed { must_charge: true, .. }, Some((cause, _))) => {
                let room = self.limits.concurrency.min(self.pace.room(now));
                Step::Do(Task::Claim(Claim { room, failure: Some(cause.clone()), ..Claim::default() }))
            }
            (Link::Failed { probe_at, .. }, _) => at(Some(due_at.map_or(probe_at, |it| it.min(probe_at))), Task::Probe),
            (Link::Open, _) => self.next_claim(now),
        }
    }

    fn next_claim(&self, now: Instant) -> Step {
        let is_out = self.is_holding() && self.outage.cause().is_some();
        let held = self.refusals.iter().filter(|_| self.is_holding() && !is_out);
        let wanted_at = match is_out {
            true => self.outage.look_at(),
            false => held.clone().filter_map(|(_, breaker)| breaker.look_at()).chain(self.due_at).min(),
        };
        let in_flight = self.flights.len();
        let slot_at = match in_flight {
            _ if in_flight >= self.limits.concurrency => None,
            _ if in_flight >= self.window && !is_out => (!self.is_partners()).then_some(self.last_start + SLOW_ATTEMPT),
            _ => Some(now),
        };
        match wanted_at.zip(slot_at).map(|(wanted_at, slot_at)| wanted_at.max(slot_at).max(self.pace.opens_at())) {
            Some(time) if time <= now => {}
            later => return Step::Wait(later),
        }
        let slots = self.window.min(self.limits.concurrency).saturating_sub(in_flight).max(1);
        let room = slots.min(self.pace.room(now));
        let probes = match is_out {
            true => Vec::from_iter(self.outage.search(now).map(|search| Probe { source: None, search })),
            false => held
                .filter_map(|(name, it)| Some(Probe { source: Some(name.clone()), search: it.search(now)? }))
                .collect(),
        };
        Step::Do(Task::Claim(Claim {
            room,
            probes,
            is_only_probing: is_out,
            retries_first: self.retries_first,
            failure: None,
        }))
    }

    pub fn is_partners(&self) -> bool {
        self.limits.is_partners
    }

    pub fn is_pulled(&self) -> bool {
        self.limits.is_pulled
    }

    /// Without `wait_when_down`, trouble is reported and holds nothing back.
    fn is_holding(&self) -> bool {
        self.limits.wait_when_down
    }

    pub fn is_holding_source(&self, source: &str) -> bool {
        self.is_holding() && self.refusals.get(source).is_some_and(|breaker| breaker.cause().is_some())
    }

    /// Notes that the task from [`next_step`](Self::next_step) is under way.
    pub fn begin(&mut self, task: &Task) {
        self.link = match (task, self.link) {
            (Task::Probe, _) => Link::Probing,
            (Task::Close, _) => Link::Closing,
            (Task::Claim(_), Link::Failed { probe_at, .. }) => Link::Failed { probe_at, must_charge: false },
            (Task::Claim(_), link) => link,
        };
    }

    /// New settings come with new connections, and may have cured whatever was wrong.
    pub fn configure(&mut self, now: Instant, limits: Limits) {
        (self.limits, self.link) = (limits, Link::Closed);
        if limits.is_pulled {
            // What was wrong at the URL that it had before says nothing about its consumers.
            (self.link_failure, self.outage, self.refusals) = Default::default();
        }
        self.pace.set_interval(now, limits.interval);
        self.breakers().for_each(|breaker| breaker.hasten(now));
        self.wake(now);
    }

    pub fn enable(&mut self, now: Instant, is_enabled: bool) {
        if is_enabled && !self.is_enabled {
            self.breakers().for_each(|breaker| breaker.hasten(now));
            self.wake(now);
        }
        self.is_enabled = is_enabled;
    }

    pub fn wake(&mut self, now: Instant) {
        self.due_at = Some(now);
        self.breakers().for_each(Breaker::wake);
    }

    fn breakers(&mut self) -> impl Iterator<Item = &mut Breaker> {
        self.refusals.values_mut().chain([&mut self.outage])
    }

    pub fn probed(&mut self, now: Instant, result: Result<(), String>) {
        match result {
            Ok(()) => {
                self.link = Link::Open;
                if self.link_failure.take().is_some() {
                    // The failed connections explain the answers that were lost before them.
                    self.outage.hasten(now);
                }
            }
            Err(cause) => {
                let probe_at = self.connection_failed(now, cause);
                self.link = Link::Failed { probe_at, must_charge: true };
            }
        }
    }

    /// Returns when to probe again.
    fn connection_failed(&mut self, now: Instant, cause: String) -> Instant {
        let pause = self.cheap_backoff().after(self.link_failure.as_ref().map(|(_, pause)| *pause));
        self.link_failure = Some((cause, pause));
        self.window = 1;
        now + pause
    }

    fn cheap_backoff(&self) -> Backoff {
        Backoff { first: FIRST_PROBE_GAP, longest: self.limits.longest_probe_gap }
    }

    pub fn closed(&mut self) {
        self.link = Link::Closed;
    }

    pub fn started(&mut self, now: Instant, Start { subject, source, entity, probes, .. }: Start) {
        match probes {
            Some(None) => self.outage.probe_started(subject),
            Some(Some(source)) => {
                if let Some(breaker) = self.refusals.get_mut(&source) {
                    breaker.probe_started(subject);
                }
            }
            None => {}
        }
        self.flights.insert(subject, Flight { began: now, is_lease: self.is_pulled(), source, entity });
        self.descriptors += usize::from(!self.is_pulled());
        self.last_start = now;
        self.pace.started(now);
    }

    /// A claim is over. Returns whether a breaker has given up waiting for a probe.
    pub fn claimed(&mut self, now: Instant, due_at: Option<Instant>, charged: usize) -> bool {
        (self.due_at, self.retries_first) = (due_at, !self.retries_first);
        (0..charged).for_each(|_| self.pace.started(now));
        let mut has_forgotten = false;
        for breaker in self.breakers() {
            breaker.searched(now, due_at);
            has_forgotten |= breaker.is_forgotten(now) && breaker.reset(now);
        }
        has_forgotten
    }

    /// Returns whether this has ended an outage or a hold.
    pub fn ended(&mut self, now: Instant, Ended { subject, kind, is_replay, signal }: Ended) -> bool {
        let Some(Flight { began, is_lease, source, .. }) = self.flights.remove(&subject) else { return false };
        self.descriptors -= usize::from(!is_lease);
        if self.flights.is_empty() {
            // An empty map keeps its node, which is half of what an idle lane would take.
            self.flights = BTreeMap::new();
        }
        let strike = |limit, cause, backoff| Strike { subject, kind, limit, cause, backoff, is_forgiving: false };
        let mut has_recovered = false;
        match signal {
            Signal::Working => {
                has_recovered = self.outage.reset(now)
                    | self.refusals.get_mut(&source).is_some_and(|it| it.succeeded(now, subject));
                self.window = if has_recovered { 2 } else { (self.window + 1).min(self.limits.concurrency) };
                self.pace.accepted(now);
            }
            Signal::Refused(status) => {
                has_recovered = self.outage.reset(now);
                // Replays and states hold no source back: a replay may be refused for being old, and a state leaves no
                // dead letter.
                if !is_replay && matches!(subject, Subject::Event(_)) {
                    let cause = format!("it answers {status} to every event of {source}");
                    let breaker = self.refusals.entry(source.clone()).or_default();
                    breaker
                        .strike(now, Strike { is_forgiving: true, ..strike(COSTLY_STRIKES, cause, Backoff::COSTLY) });
                }
            }
            Signal::TooFast { retry_after } => {
                has_recovered = self.outage.reset(now);
                self.pace.refused(now, began, retry_after, self.limits.longest_hold);
            }
            Signal::Failed(failure) => {
                let was_unanswered = matches!(failure, Failure::NoAnswer(_));
                let strike = match failure {
                    Failure::NoAnswer(cause) => strike(COSTLY_STRIKES, cause, Backoff::COSTLY),
                    Failure::Unavailable(cause) => strike(1, cause, self.cheap_backoff()),
                    Failure::Gateway { status, retry_after } => {
                        if retry_after.is_some() {
                            self.pace.refused(now, began, retry_after, self.limits.longest_hold);
                        }
                        strike(GATEWAY_STRIKES, format!("it answers {status} to every event"), self.cheap_backoff())
                    }
                };
                self.outage.strike(now, strike);
                if self.is_partners() {
                    self.window = 1;
                } else if was_unanswered && self.outage.cause().is_some() && self.link == Link::Open {
                    // A connection may show what is wrong, and costs no event.
                    self.link = Link::Unproven;
                }
            }
            // Connections that fail together are one failure.
            Signal::Unreachable(cause) if self.link == Link::Open => {
                let probe_at = self.connection_failed(now, cause);
                self.link = Link::Failed { probe_at, must_charge: false };
            }
            Signal::Unreachable(_) | Signal::Nothing => {}
        }
        self.breakers().for_each(|breaker| breaker.ended(now, subject));
        self.refusals.retain(|_, breaker| !breaker.is_idle(now));
        has_recovered
    }

    pub fn down(&self) -> Option<Down> {
        let unreachable = self.link_failure.as_ref().map(|(cause, _)| Down::Unreachable(cause.clone()));
        let failing = || self.outage.cause().map(|cause| Down::Failing(cause.to_owned()));
        let refusing = || self.refusals.values().find_map(Breaker::cause).map(|cause| Down::Refusing(cause.to_owned()));
        unreachable.or_else(failing).or_else(refusing)
    }

    pub fn pace(&self) -> &Pace {
        &self.pace
    }

    /// Whether it has nothing in flight and, if it is disabled, holds no connection either.
    pub fn is_at_rest(&self) -> bool {
        self.flights.is_empty() && (self.is_enabled || self.link == Link::Closed)
    }
}
