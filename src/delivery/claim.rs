//! Taking from one lane's queue what the scheduler has room for.

use std::collections::HashSet;
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Instant;

use super::attempt::Job;
use super::conclusion::Conclusion;
use super::scheduler::{Claim, Cost, Probe, Scheduler, Start, Subject};
use crate::config::{Config, Destination};
use crate::model::{Name, Outcome, Record, Unreadable, elapsed};
use crate::store::queue::{self, Entry, Phase, Scan, order};
use crate::store::requests::{self, Packed};
use crate::store::{Result, Tx, events, readable, states};

/// How many deliveries one claim sets aside, so that a long backlog never holds up acknowledgements.
const MOST_SET_ASIDE: usize = 500;
/// How many deliveries are looked through for the best probe.
const PROBE_CHOICES: usize = 200;
/// The writer reads a request up to this size itself, since it has the pages at hand.
const LARGEST_AT_HAND: usize = 64 << 10;

pub struct Claimer<'a> {
    pub now: Instant,
    pub config: &'a Config,
    pub destination: &'a Destination,
    pub lane: &'a Name,
    pub scheduler: &'a mut Scheduler,
    /// Attempts that the scheduler has begun. They leave once their marks are on disk.
    pub jobs: &'a mut Vec<Job>,
    /// Deliveries that have failed without leaving.
    pub failed: &'a mut Vec<Conclusion>,
}

/// One claim, while it goes through the queue.
struct Search<'a, 'b> {
    claimer: &'b mut Claimer<'a>,
    tx: &'b Tx<'b>,
    claim: &'b Claim,
    /// Also 0 once the scheduler has refused an attempt.
    room: usize,
    set_aside: Vec<(u64, Phase)>,
    /// Set if the destination is ordered.
    order: Option<Order>,
}

struct Order {
    entities_in_flight: HashSet<String>,
    known_through: u64,
}

enum Verdict {
    Go,
    Skip,
    /// Neither it nor any later delivery can be judged yet.
    Stop,
    SetAside(Phase),
}

impl Claimer<'_> {
    /// Returns when the queue may have more.
    pub fn run(&mut self, tx: &Tx, claim: &Claim) -> Result<Option<Instant>> {
        let (now, lane) = (self.now, self.lane);
        let mut order = None;
        if self.destination.ordered {
            let entities = self.scheduler.in_flight(lane).filter_map(|(_, entity)| entity.map(str::to_owned));
            order =
                Some(Order { entities_in_flight: entities.collect(), known_through: order::known_through(tx, lane)? });
        }
        let mut search = Search { claimer: self, tx, claim, room: claim.room, set_aside: Vec::new(), order };
        search.run()?;

        let Search { room, set_aside, .. } = search;
        for (seq, phase) in &set_aside {
            queue::set_aside(tx, *seq, lane, *phase)?;
        }
        // What has just been parked may be the probe that its source is owed.
        let has_parked = set_aside.iter().any(|(_, phase)| *phase == Phase::Parked);
        if room == 0 || has_parked || set_aside.len() >= MOST_SET_ASIDE {
            return Ok(Some(now));
        }
        Ok(queue::next_retry(tx, lane)?.map(|due_at| now + elapsed(tx.now, due_at)))
    }
}

impl Search<'_, '_> {
    fn lane(&self) -> &Name {
        self.claimer.lane
    }

    fn run(&mut self) -> Result<()> {
        // Live deliveries and retries take turns, and both overtake a replay.
        let phases = match self.claim.retries_first {
            true => [Phase::Retry, Phase::Live, Phase::Replay],
            false => [Phase::Live, Phase::Retry, Phase::Replay],
        };
        if self.claim.is_only_probing {
            return self.claim.probes.iter().try_for_each(|probe| self.probe(probe));
        }
        if self.claim.retries_first {
            self.take_state(None)?;
        }
        self.claim.probes.iter().try_for_each(|probe| self.probe(probe))?;
        phases.into_iter().try_for_each(|phase| self.take(Scan::Oldest(phase), None))?;
        if self.claim.retries_first { Ok(()) } else { self.take_state(None) }
    }

    /// Takes what may go, in the order of `scan`, until there is no room.
    fn take(&mut self, scan: Scan, probe: Option<&Probe>) -> Result<()> {
        if self.room == 0 {
            return Ok(());
        }
        let room = self.room;
        queue::scan(self.tx, &self.lane().clone(), scan, |entry| {
            match self.judge(&entry, probe)? {
                Verdict::Go => self.offer(entry, probe, matches!(scan, Scan::Upcoming))?,
                Verdict::Skip => {}
                Verdict::Stop => return Ok(Break(())),
                Verdict::SetAside(phase) => self.set_aside.push((entry.seq, phase)),
            }
            let has_probe = probe.is_some() && self.room < room;
            Ok(stop_if(self.room == 0 || has_probe || self.set_aside.len() >= MOST_SET_ASIDE))
        })
    }

    fn judge(&self, entry: &Entry, probe: Option<&Probe>) -> Result<Verdict> {
        let Claimer { config, scheduler, .. } = &self.claimer;
        let is_its_probe = probe.is_some_and(|probe| probe.source.as_ref() == Some(&entry.source));
        let is_held = entry.replay == 0 && !is_its_probe && scheduler.is_holding(self.lane(), &entry.source);
        if scheduler.is_in_flight(self.lane(), Subject::Event(entry.seq)) {
            return Ok(Verdict::Skip);
        } else if entry.damage.is_some() {
            return Ok(Verdict::Go);
        } else if is_held || !config.sources.contains_key(&entry.source) {
            return Ok(Verdict::SetAside(Phase::Parked));
        }
        let Some(order) = &self.order else { return Ok(Verdict::Go) };
        if entry.seq > order.known_through {
            return Ok(Verdict::Stop);
        }
        let is_behind = entry.entity.as_ref().is_some_and(|entity| order.entities_in_flight.contains(entity))
            || order::has_earlier(self.tx, entry)?;
        Ok(if is_behind { Verdict::SetAside(Phase::Behind) } else { Verdict::Go })
    }

    /// The best probe is the newest event of a type that has not failed: the oldest may be what is wrong.
    fn probe(&mut self, probe: &Probe) -> Result<()> {
        let (newest, oldest) = match &probe.source {
            Some(source) => (vec![Scan::NewestParked { source }], vec![Scan::OldestParked { source }]),
            None => {
                let phases = [Phase::Live, Phase::Retry, Phase::Replay];
                (phases.map(Scan::Newest).into(), phases.map(Scan::Oldest).into())
            }
        };
        let room = self.room;
        if room == 0 {
            return Ok(());
        }
        match self.best_of(&newest, probe)? {
            Some((entry, is_new_type)) if is_new_type || !probe.search.needs_new_type => {
                self.offer(entry, Some(probe), false)
            }
            _ if probe.search.needs_new_type => Ok(()),
            // All of the newest may be behind older events of their entities.
            _ => {
                let early = (probe.source.is_none() && probe.search.may_be_early).then_some(Scan::Upcoming);
                for scan in oldest.into_iter().chain(early) {
                    if self.room == room {
                        self.take(scan, Some(probe))?;
                    }
                }
                if self.room == room && probe.source.is_none() { self.take_state(Some(probe)) } else { Ok(()) }
            }
        }
    }

    /// Also returns whether its type is one that has not failed.
    fn best_of(&self, scans: &[Scan], probe: &Probe) -> Result<Option<(Entry, bool)>> {
        let mut best = None;
        for scan in scans {
            let mut seen = 0;
            queue::scan(self.tx, self.lane(), *scan, |entry| {
                seen += 1;
                if matches!(self.judge(&entry, Some(probe))?, Verdict::Go) {
                    let is_new_type =
                        events::kind(self.tx, entry.seq)?.is_some_and(|it| !probe.search.failed_types.contains(&it));
                    if best.as_ref().is_none_or(|(_, has_new_type)| is_new_type && !has_new_type) {
                        best = Some((entry, is_new_type));
                    }
                }
                Ok(stop_if(seen == PROBE_CHOICES || matches!(best, Some((_, true)))))
            })?;
        }
        Ok(best)
    }

    /// Offers a delivery to the scheduler. One that cannot be read becomes a dead letter, and holds nothing up.
    fn offer(&mut self, mut entry: Entry, probe: Option<&Probe>, is_early: bool) -> Result<()> {
        let read = match entry.damage.take() {
            Some(damage) => Err(Unreadable::Damaged(damage)),
            None => self.read(events::record(self.tx, entry.seq)),
        };
        let outcome = match (read, &self.claim.failure) {
            (Ok((record, request)), None) => {
                entry.entity.clone_from(&record.entity);
                let job = self.job(Subject::Event(entry.seq), record, request);
                self.start(Job { entry: Some(entry), is_early, ..job }, probe);
                return Ok(());
            }
            (Ok(_), Some(cause)) => Outcome::Unreachable(cause.clone()),
            (Err(unreadable), _) => unreadable.into(),
        };
        self.room -= 1;
        self.claimer.failed.push(Conclusion::unsent(entry, outcome, self.claimer.destination, self.tx.now));
        Ok(())
    }

    /// States go one at a time, so that a slot's values cannot overtake each other.
    fn take_state(&mut self, probe: Option<&Probe>) -> Result<()> {
        let (tx, Claimer { destination, scheduler, .. }) = (self.tx, &self.claimer);
        let is_one_out = || scheduler.in_flight(self.lane()).any(|(subject, _)| matches!(subject, Subject::State(_)));
        if self.room == 0 || !destination.traits.takes_states || self.claim.failure.is_some() {
            return Ok(());
        }
        let Some(id) = states::next_unsent(tx, self.lane())?.filter(|_| !is_one_out()) else { return Ok(()) };
        let is_taken = match self.read(states::get(tx, id)) {
            Ok((record, request)) => self.start(self.job(Subject::State(id), record, request), probe),
            Err(unreadable) => {
                tracing::warn!("a state is not sent to {}: {unreadable}", self.lane());
                self.room = 0;
                true
            }
        };
        if is_taken { states::mark_sent(tx, self.lane(), id) } else { Ok(()) }
    }

    /// A record with its request, if that is small.
    fn read(&self, record: Result<Option<Record>>) -> std::result::Result<(Record, Option<Packed>), Unreadable> {
        let record = readable(record)?;
        let request = (record.open_bytes <= LARGEST_AT_HAND).then(|| readable(requests::load(self.tx, record.request)));
        Ok((record, request.transpose()?))
    }

    fn job(&self, subject: Subject, record: Record, request: Option<Packed>) -> Job {
        let Record { place, open_bytes, .. } = &record;
        let narrowed = place.ranges.iter().map(ExactSizeIterator::len).sum::<usize>().min(*open_bytes);
        let envelope = if place.is_whole() { *open_bytes } else { narrowed };
        let copies = narrowed + envelope * self.claimer.destination.traits.body_copies;
        let cost = match request {
            Some(_) => Cost { shared: None, own: open_bytes + copies },
            None => Cost { shared: Some((record.request, *open_bytes)), own: copies },
        };
        Job { lane: self.lane().clone(), subject, entry: None, record, request, cost, is_early: false }
    }

    /// Returns whether the scheduler had the means.
    fn start(&mut self, job: Job, probe: Option<&Probe>) -> bool {
        let Job { lane, subject, record, cost, .. } = &job;
        let (source, entity, probes) =
            (record.source.clone(), record.entity.clone(), probe.map(|it| it.source.clone()));
        let start = Start { subject: *subject, source, entity, cost: *cost, probes };
        let has_started = self.claimer.scheduler.start(self.claimer.now, lane, start);
        self.claimer.jobs.extend(has_started.then_some(job));
        self.room = if has_started { self.room - 1 } else { 0 };
        has_started
    }
}

fn stop_if(is_done: bool) -> ControlFlow<()> {
    if is_done { Break(()) } else { Continue(()) }
}
