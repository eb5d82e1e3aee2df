//! Taking from one lane's queue what the scheduler has room for.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Instant;

use jiff::Timestamp;

use super::attempt::Job;
use super::conclusion::Conclusion;
use super::judge::{Judge, Verdict};
use super::scheduler::{Claim, Cost, Probe, Scheduler, Start, Subject};
use crate::config::{Config, Destination};
use crate::model::{Name, Outcome, Record, Unreadable, elapsed};
use crate::store::queue::{self, Entry, Phase, Scan, expiry, latest, order};
use crate::store::requests::{self, Packed};
use crate::store::{Result, Tx, events, readable, states};

/// How many deliveries one claim sets aside or discards, so that a long backlog never holds up acknowledgements.
const MOST_MOVED: usize = 500;
/// How many deliveries are looked through for the best probe.
const PROBE_CHOICES: usize = 200;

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

/// One pass of a claim through the queue. The queue does not change meanwhile.
struct Search<'a, 'b> {
    claimer: &'b mut Claimer<'a>,
    tx: &'b Tx<'b>,
    claim: &'b Claim,
    judge: Judge<'b>,
    /// Also 0 once the scheduler has refused an attempt.
    room: usize,
    /// What is to be done to deliveries that do not go, and how many of those there may be.
    moves: Vec<(Entry, Verdict)>,
    most_moves: usize,
    /// When the first delivery that it had to stop at will be due.
    due_at: Option<Timestamp>,
}

impl Claimer<'_> {
    /// Returns when the queue may have more.
    pub fn run(&mut self, tx: &mut Tx, claim: &Claim) -> Result<Option<Instant>> {
        let (now, lane, config) = (self.now, self.lane, self.config);
        let mut room = claim.room;
        let mut most_moves = MOST_MOVED;
        let mut is_first = true;
        loop {
            let judge = Judge::new(tx, config, lane, self.scheduler)?;
            let mut search =
                Search { claimer: self, tx, claim, judge, room, moves: Vec::new(), most_moves, due_at: None };
            search.run(is_first)?;
            let Search { moves, due_at, room: left, .. } = search;
            // What has just been parked may be the probe that its source is owed.
            let has_parked = moves.iter().any(|(_, verdict)| matches!(verdict, Verdict::SetAside(Phase::Parked)));
            let (moved, has_released) = self.make_moves(tx, moves, most_moves)?;
            room = left;
            most_moves = most_moves.saturating_sub(moved);
            is_first = false;
            let must_return = claim.is_only_probing || claim.failure.is_some();
            if room == 0 || has_parked || most_moves == 0 || (has_released && must_return) {
                return Ok(Some(now));
            }
            // A delivery that the moves have made due goes in another pass of this claim. By the next claim, a later
            // event could have taken its place again.
            if !has_released {
                let due_at = due_at.into_iter().chain(queue::next_retry(tx, lane)?).min();
                return Ok(due_at.map(|due_at| now + elapsed(tx.now, due_at)));
            }
        }
    }

    /// Returns how many deliveries it has moved, and whether that may have made another due.
    fn make_moves(&self, tx: &mut Tx, moves: Vec<(Entry, Verdict)>, most: usize) -> Result<(usize, bool)> {
        let (lane, scheduler) = (self.lane, &*self.scheduler);
        let (mut moved, mut has_released, mut blocked) = (moves.len(), false, BTreeSet::new());
        for (entry, verdict) in moves {
            match verdict {
                Verdict::SetAside(phase) => {
                    queue::set_aside(tx, entry.seq, lane, phase)?;
                    blocked.extend(entry.entity.filter(|_| phase == Phase::Behind));
                    continue;
                }
                Verdict::Expired => tx.isolated(|tx| expiry::expire(tx, &entry))??,
                Verdict::HasRival => {
                    let is_in_flight = |seq| scheduler.is_in_flight(lane, Subject::Event(seq));
                    moved += tx.isolated(|tx| latest::supersede(tx, &entry, most, is_in_flight))??;
                }
                Verdict::Go | Verdict::Skip | Verdict::Stop(_) => unreachable!("a search acts on these itself"),
            }
            has_released = true;
        }
        if self.destination.delay.is_some() || self.destination.latest_only {
            // The head of a line may be waiting out its delay. It goes early, now that a delivery behind it is due.
            for entity in scheduler.in_flight(lane).filter_map(|(_, entity)| entity) {
                blocked.remove(entity);
            }
            for entity in &blocked {
                has_released |= order::release_next(tx, lane, Some(entity))?;
            }
        }
        Ok((moved, has_released))
    }
}

impl Search<'_, '_> {
    fn lane(&self) -> &Name {
        self.claimer.lane
    }

    /// Probes belong to a claim's first pass.
    fn run(&mut self, is_first: bool) -> Result<()> {
        // Live deliveries and retries take turns, and both overtake a replay.
        let phases = match self.claim.retries_first {
            true => [Phase::Retry, Phase::Early, Phase::Live, Phase::Replay],
            false => [Phase::Early, Phase::Live, Phase::Retry, Phase::Replay],
        };
        if self.claim.is_only_probing {
            return self.claim.probes.iter().try_for_each(|probe| self.probe(probe));
        }
        if self.claim.retries_first {
            self.take_state(None)?;
        }
        self.claim.probes.iter().filter(|_| is_first).try_for_each(|probe| self.probe(probe))?;
        phases.into_iter().try_for_each(|phase| self.take(Scan::Oldest(phase), None))?;
        if self.claim.retries_first { Ok(()) } else { self.take_state(None) }
    }

    /// A pass also ends at a delivery that `latest_only` applies to, since those discards may change every later
    /// verdict.
    fn is_over(&self) -> bool {
        self.room == 0
            || self.moves.len() >= self.most_moves
            || matches!(self.moves.last(), Some((_, Verdict::HasRival)))
    }

    /// Takes what may go, in the order of `scan`, until there is no room.
    fn take(&mut self, scan: Scan, probe: Option<&Probe>) -> Result<()> {
        if self.is_over() {
            return Ok(());
        }
        let room = self.room;
        queue::scan(self.tx, &self.lane().clone(), scan, |entry| {
            match self.judge(&entry, scan, probe)? {
                Verdict::Go => self.offer(entry, probe, matches!(scan, Scan::Upcoming))?,
                Verdict::Skip => {}
                Verdict::Stop(due_at) => {
                    self.due_at = self.due_at.into_iter().chain(due_at).min();
                    return Ok(Break(()));
                }
                verdict => self.moves.push((entry, verdict)),
            }
            let has_probe = probe.is_some() && self.room < room;
            Ok(stop_if(has_probe || self.is_over()))
        })
    }

    fn judge(&self, entry: &Entry, scan: Scan, probe: Option<&Probe>) -> Result<Verdict> {
        if self.claimer.failed.iter().any(|failed| failed.seq() == Some(entry.seq)) {
            return Ok(Verdict::Skip);
        }
        self.judge.judge(self.claimer.scheduler, entry, scan.phase(), probe.and_then(|probe| probe.source.as_ref()))
    }

    /// The best probe is the newest event of a type that has not failed: the oldest may be what is wrong.
    fn probe(&mut self, probe: &Probe) -> Result<()> {
        let (newest, oldest) = match &probe.source {
            Some(source) => (vec![Scan::NewestParked { source }], vec![Scan::OldestParked { source, from_seq: 0 }]),
            None => {
                let phases = [Phase::Live, Phase::Early, Phase::Retry, Phase::Replay];
                (phases.map(Scan::Newest).into(), phases.map(Scan::Oldest).into())
            }
        };
        let room = self.room;
        if room == 0 {
            return Ok(());
        }
        match self.best_of(&newest, probe)? {
            Some((entry, true)) => self.offer(entry, Some(probe), false),
            Some((newest, false)) if !probe.search.needs_new_type => {
                let entry = self.spread_probe(&newest, probe)?.unwrap_or(newest);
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

    /// Once a newer event has been refused as a probe, `newest` may be the next in a run of honest refusals. So this
    /// gives one from beside the last success or from the middle of what is held, and then from ever finer fractions.
    fn spread_probe(&self, newest: &Entry, probe: &Probe) -> Result<Option<Entry>> {
        let failed = probe.search.failed_probes;
        let Some(source) = probe.source.as_deref().filter(|_| failed.newest > Some(Subject::Event(newest.seq))) else {
            return Ok(None);
        };
        let mut oldest = newest.seq;
        queue::scan(self.tx, self.lane(), Scan::OldestParked { source, from_seq: 0 }, |entry| {
            oldest = entry.seq;
            Ok(Break(()))
        })?;
        // With its bits reversed, a count of 1, 2, 3 or 4 gives 1/2, 1/4, 3/4 or 1/8.
        let share = f64::from(failed.count.reverse_bits()) / f64::from(u32::MAX);
        let from_seq = match probe.search.last_success {
            Some(Subject::Event(seq)) if failed.count == 1 && (oldest..newest.seq).contains(&seq) => seq,
            _ => oldest + ((newest.seq - oldest) as f64 * share) as u64,
        };
        Ok(self.best_of(&[Scan::OldestParked { source, from_seq }], probe)?.map(|(entry, _)| entry))
    }

    /// Also returns whether its type is one that has not failed.
    fn best_of(&self, scans: &[Scan], probe: &Probe) -> Result<Option<(Entry, bool)>> {
        let mut best = None;
        for scan in scans {
            let mut seen = 0;
            queue::scan(self.tx, self.lane(), *scan, |entry| {
                seen += 1;
                if matches!(self.judge(&entry, *scan, Some(probe))?, Verdict::Go) {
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
        let tx = self.tx;
        let Claimer { destination, scheduler, .. } = &self.claimer;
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
        let request = (!record.is_large()).then(|| readable(requests::load(self.tx, record.request)));
        Ok((record, request.transpose()?))
    }

    fn job(&self, subject: Subject, record: Record, request: Option<Packed>) -> Job {
        let (open_bytes, envelope) = (&record.open_bytes, record.bytes());
        let narrowed = if record.place.is_whole() { 0 } else { envelope };
        let copies = narrowed + envelope * self.claimer.destination.traits.body_copies;
        let cost = match request {
            Some(_) => Cost { shared: None, own: open_bytes + copies },
            None => Cost { shared: Some((record.request, *open_bytes)), own: copies },
        };
        Job { lane: self.lane().clone(), subject, entry: None, record, request, cost, is_early: false }
    }

    /// Returns false if the scheduler has no memory or descriptor for it.
    fn start(&mut self, job: Job, probe: Option<&Probe>) -> bool {
        let Job { lane, subject, record, cost, .. } = &job;
        let (source, entity, probes) =
            (record.source.clone(), record.entity.clone(), probe.map(|it| it.source.clone()));
        let start = Start { subject: *subject, source, entity, cost: *cost, probes };
        let has_started = self.claimer.scheduler.start(self.claimer.now, lane, start);
        if has_started {
            self.claimer.jobs.push(job);
            self.room -= 1;
        } else {
            self.room = 0;
        }
        has_started
    }
}

fn stop_if(is_done: bool) -> ControlFlow<()> {
    if is_done { Break(()) } else { Continue(()) }
}
