//! Connects the scheduler to the queue and to the attempts. It runs on the writer's thread, last in every transaction.

mod leases;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::attempt::{self, Job, Shared, SharedRequest};
use super::claim::Claimer;
use super::conclusion::Conclusion;
use super::lanes::Lanes;
use super::mailbox::{Message, Report};
use super::pull::{Handout, Pulls};
use super::scheduler::{Claim, Ended, Event, Signal, Subject, Task};
use super::upkeep::Upkeep;
use crate::activity::{Activity, Cause};
use crate::config::Destination;
use crate::model::{Name, Role, destination_of, split_lane};
use crate::store::queue::order::{self, Sorting};
use crate::store::queue::{self, marks};
use crate::store::{self, BatchLimits, Participant, Result, Tx, partners, renames, states};

/// How long after a failure of the database the same work is tried again.
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// On a very fast disk, batches that were cut shorter than this would spend more on commits than on events.
const SHORTEST_LIMIT: Duration = Duration::from_millis(1);

pub struct Dispatcher {
    lanes: Lanes,
    upkeep: Upkeep,
    pulls: Pulls,
    /// Set until the leases that the last server left have been taken over.
    needs_leases: bool,
    /// Outcomes that are not on disk yet. A lane claims nothing until its own are, so their marks stay until then too.
    unrecorded: BTreeMap<Name, Vec<Conclusion>>,
    /// Lanes whose part of a transaction has failed, and why.
    faults: HashMap<Name, String>,
    /// What each busy lane adds to its destination's `in_flight`.
    published: HashMap<Name, u64>,
    large_requests: HashMap<i64, SharedRequest>,
    round: Round,
    /// Set at the start, by new settings, by a rename and by a rollback: the lanes must be set up from the database.
    needs_setup: bool,
    retry_at: Option<Instant>,
    /// Whether the last commit started attempts for lanes that have more waiting.
    has_backlog: bool,
    /// Dropped once all that was in flight is on disk.
    stopping: Option<oneshot::Sender<()>>,
    shared: Arc<Shared>,
    activity: Arc<Activity>,
    runtime: Handle,
}

/// What the open transaction has decided. None of it happens unless that commits.
#[derive(Default)]
struct Round {
    jobs: Vec<Job>,
    /// The jobs that go to consumers.
    handouts: Vec<Handout>,
    /// When it made its claims.
    claimed_at: Option<Instant>,
    has_undecided: bool,
    /// The lanes whose unrecorded outcomes it has written.
    recorded: BTreeSet<Name>,
    /// Deliveries that failed in a claim, to be written by the next transaction.
    failed: Vec<(Name, Vec<Conclusion>)>,
    /// The partners that it has changed.
    partners: Vec<Name>,
    /// How many attempts it has started for lanes that have more waiting.
    awaited: usize,
}

impl Participant for Dispatcher {
    fn due_at(&self) -> Option<Instant> {
        let has_work = self.needs_setup || self.upkeep.is_pending() || !self.unrecorded.is_empty();
        let is_due = has_work || self.shared.mailbox.is_urgent();
        let due_at = if is_due { Some(Instant::now()) } else { self.lanes.scheduler.due_at() };
        let due_at = due_at.into_iter().chain(self.pulls.due_at()).min();
        due_at.map(|due_at| due_at.max(self.retry_at.unwrap_or(due_at)))
    }

    /// A commit can start a new attempt only for each one that has ended by then. So while there is a backlog, a batch
    /// waits a little for the last attempts to end, and is otherwise kept short, so that commits come often.
    fn batch_limits(&self, commit_time: Duration) -> BatchLimits {
        let usual = BatchLimits::default();
        if !self.has_backlog {
            return usual;
        }
        let shortest = if self.shared.mailbox.is_awaiting() { commit_time / 4 } else { Duration::ZERO };
        BatchLimits { shortest, longest: (commit_time * 2).clamp(SHORTEST_LIMIT, usual.longest).max(shortest) }
    }

    fn before_commit(&mut self, tx: &mut Tx) -> Result<()> {
        let now = Instant::now();
        if self.needs_leases {
            self.restore_leases(tx, now)?;
        }
        self.catch_up(tx, now)?;
        if std::mem::take(&mut self.needs_setup) {
            self.set_up(tx, now)?;
        }
        self.lanes.scheduler.take_recovered().into_iter().for_each(|lane| self.upkeep.recovered(lane));
        self.upkeep.step(tx, &self.lanes.settings.config, &self.lanes.scheduler)?;

        let news = tx.take_news();
        if news.has_paused_or_resumed {
            self.lanes.set_paused(now, renames::held_back(tx, self.lanes.settings.config.renames())?);
        }
        news.woken.iter().for_each(|lane| self.lanes.wake(tx, now, lane));
        self.round.claimed_at = Some(now);
        self.round.has_undecided = news.has_undecided;
        self.tell_demand(tx, now);
        for (lane, task) in self.lanes.scheduler.tasks(now) {
            self.lanes.touched.insert(lane.clone());
            match task {
                Task::Claim(claim) => self.claim(tx, now, &lane, &claim)?,
                Task::Probe | Task::Close => self.spawn_task(lane, matches!(task, Task::Probe)),
            }
        }
        self.tell_demand(tx, now);
        self.mark(tx)
    }

    fn committed(&mut self) {
        let (now, round) = (Instant::now(), std::mem::take(&mut self.round));
        self.shared.mailbox.await_attempts(round.awaited);
        self.has_backlog = round.awaited > 0;
        self.unrecorded.retain(|lane, _| !round.recorded.contains(lane));
        self.retry_at = (!self.unrecorded.is_empty()).then(|| now + RETRY_AFTER);
        for (lane, failed) in round.failed {
            self.unrecorded.entry(lane).or_default().extend(failed);
        }
        for request in self.lanes.scheduler.take_closed(now) {
            self.large_requests.remove(&request);
        }
        round.jobs.into_iter().for_each(|job| self.spawn_attempt(job));
        round.handouts.into_iter().for_each(|handout| self.spawn_reply(handout));
        round.recorded.iter().for_each(|lane| self.pulls.recorded(lane));
        // What has ended under a former name may have been holding the present one back.
        let is_former =
            |lane: &Name| self.lanes.settings.config.renamed(Role::Destination, destination_of(lane)).is_some();
        self.needs_setup |= round.recorded.iter().any(is_former);
        if let Some(claimed_at) = round.claimed_at {
            self.pulls.end_polls(claimed_at);
        }
        if round.has_undecided {
            self.shared.has_undecided.notify_one();
        }
        self.publish(now);
        if self.stopping.is_some() && self.is_at_rest(now) {
            self.stopping = None;
        }
    }

    fn rolled_back(&mut self) {
        let (now, round) = (Instant::now(), std::mem::take(&mut self.round));
        let leased: Vec<_> = round.handouts.into_iter().rev().flat_map(|it| self.pulls.take_back(it)).collect();
        round.jobs.into_iter().chain(leased).for_each(|job| self.cancel(now, &job));
        // A lane whose claim was cut short has no timer, and would wait for ever.
        self.lanes.touched.iter().for_each(|lane| self.lanes.scheduler.handle(now, lane, Event::Woken));
        self.round.partners = round.partners;
        self.needs_setup = true;
        self.retry_at = Some(now + RETRY_AFTER);
        self.has_backlog = false;
    }
}

impl Dispatcher {
    pub fn new(lanes: Lanes, shared: Arc<Shared>, activity: Arc<Activity>, runtime: Handle) -> Self {
        Self {
            lanes,
            upkeep: Upkeep::default(),
            pulls: Pulls::default(),
            needs_leases: true,
            unrecorded: BTreeMap::new(),
            faults: HashMap::new(),
            published: HashMap::new(),
            large_requests: HashMap::new(),
            round: Round::default(),
            needs_setup: true,
            retry_at: None,
            has_backlog: false,
            stopping: None,
            shared,
            activity,
            runtime,
        }
    }

    /// Takes in what has happened, and writes the outcomes down.
    fn catch_up(&mut self, tx: &mut Tx, now: Instant) -> Result<()> {
        for partner in tx.take_changed_partners() {
            self.partner_changed(tx, now, partner);
        }
        let mut gone = Vec::new();
        for message in self.shared.mailbox.take() {
            gone.extend(self.receive(tx, now, message));
        }
        for partner in gone {
            partners::stop(tx, &partner)?;
            self.partner_changed(tx, now, partner);
        }
        let ended = self.pulls.run_out(tx, now);
        self.end_leases(now, ended);
        self.record(tx)
    }

    fn partner_changed(&mut self, tx: &Tx, now: Instant, partner: Name) {
        self.lanes.partner_changed(tx, now, &partner);
        self.round.partners.push(partner);
    }

    /// Returns the partner, if the message is that its URL has answered 410.
    fn receive(&mut self, tx: &Tx, now: Instant, message: Message) -> Option<Name> {
        match message {
            Message::Ended(report) => {
                let Report { lane, transport, subject, kind, signal, conclusion } = *report;
                let is_gone = signal == Signal::Refused(StatusCode::GONE) && self.lanes.still_has(&lane, &transport);
                let ended = Ended { subject, kind: &kind, is_replay: conclusion.is_replay(), signal };
                self.lanes.tell(now, &lane, Event::Ended(ended));
                self.unrecorded.entry(lane.clone()).or_default().push(conclusion);
                return split_lane(&lane).1.filter(|_| is_gone).map(Name::from);
            }
            Message::Released(cost) => self.lanes.scheduler.release(now, cost),
            Message::Done { lane, transport, probed } if self.lanes.still_has(&lane, &transport) => {
                self.lanes.tell(now, &lane, probed.map_or(Event::Closed, Event::Probed));
            }
            Message::Done { .. } => {}
            Message::Poll { lane, poll } => {
                let ended = self.pulls.poll(tx, now, &self.lanes.settings.config, &lane, poll);
                self.end_leases(now, ended);
            }
            Message::Reports { lane, reports, reply } => {
                let (ended, lanes) = self.pulls.report(tx, now, &self.lanes.settings.config, &lane, reports, reply);
                self.end_leases(now, ended);
                // An offer that has been taken ends nothing, and must be written all the same.
                for lane in lanes {
                    self.unrecorded.entry(lane).or_default();
                }
            }
            Message::Unsendable { lane, id, outcome } => {
                let ended = self.pulls.fail(tx, &lane, &id, outcome);
                self.end_leases(now, ended);
            }
            Message::Reconfigure(settings) => {
                self.pulls.follow_renames(&settings.config);
                self.lanes.reconfigure(tx, now, settings);
                self.needs_setup = true;
            }
            Message::Stop(stopped) => {
                self.lanes.stop(now);
                self.pulls.stop();
                self.stopping = Some(stopped);
            }
        }
        None
    }

    fn set_up(&mut self, tx: &mut Tx, now: Instant) -> Result<()> {
        let config = self.lanes.settings.config.clone();
        self.round.partners.iter().for_each(|partner| self.lanes.partner_changed(tx, now, partner));
        self.lanes.set_paused(now, renames::held_back(tx, config.renames())?);
        let sortings = config.destinations.values().filter_map(|it| Some((it.name.clone(), sorting(it)?)));
        order::set_sortings(tx, sortings.collect())?;
        for lane in queue::lanes(tx)?.into_iter().chain(states::unsent_destinations(tx)?).map(Name::from) {
            if let Some(destination) = config.destination_of(&lane) {
                queue::clamp_retries(tx, &lane, tx.now + destination.retry.max)?;
                self.upkeep.settings_changed(&lane);
                tx.wake(&lane);
            }
        }
        Ok(())
    }

    /// Each lane's outcomes are written apart, so that one which cannot be fails neither an arrival nor another lane.
    fn record(&mut self, tx: &mut Tx) -> Result<()> {
        for (lane, conclusions) in &self.unrecorded {
            self.lanes.touched.insert(lane.clone());
            match tx.isolated(|tx| conclusions.iter().try_for_each(|it| it.record(tx, lane, &self.activity)))? {
                Ok(()) => {
                    self.faults.remove(lane);
                    self.round.recorded.insert(lane.clone());
                }
                Err(error) => _ = self.faults.insert(lane.clone(), fault("record its attempts", &error)),
            }
        }
        Ok(())
    }

    fn claim(&mut self, tx: &mut Tx, now: Instant, lane: &Name, claim: &Claim) -> Result<()> {
        let jobs_before = self.round.jobs.len();
        let mut failed = Vec::new();
        let mut due_at = Some(now + RETRY_AFTER);
        if !self.unrecorded.contains_key(lane) || self.round.recorded.contains(lane) {
            let (config, scheduler, jobs) =
                (&self.lanes.settings.config, &mut self.lanes.scheduler, &mut self.round.jobs);
            let destination = config.destination_of(lane).expect("its lane is enabled");
            match (Claimer { now, config, destination, lane, scheduler, jobs, failed: &mut failed }).run(tx, claim) {
                Ok(next) => {
                    due_at = next;
                    self.faults.remove(lane);
                }
                Err(error) if tx.is_autocommit() => return Err(error),
                Err(error) => _ = self.faults.insert(lane.clone(), fault("read its queue", &error)),
            }
        }
        if self.lanes.settings.config.destination_of(lane).is_some_and(|it| it.is_pulled()) {
            let mut jobs = self.round.jobs.split_off(jobs_before).into();
            self.round.handouts.extend(self.pulls.lease(tx, now, &self.lanes.settings.config, lane, &mut jobs));
            jobs.iter().for_each(|job| self.cancel(now, job));
            due_at = if jobs.is_empty() { due_at } else { Some(now) };
        } else if due_at == Some(now) {
            self.round.awaited += self.round.jobs.len() - jobs_before;
        }
        self.lanes.scheduler.handle(now, lane, Event::Claimed { due_at, charged: failed.len() });
        if !failed.is_empty() {
            self.round.failed.push((lane.clone(), failed));
        }
        Ok(())
    }

    /// Ends an attempt that has not left.
    fn cancel(&mut self, now: Instant, Job { lane, subject, cost, .. }: &Job) {
        self.lanes.scheduler.release(now, *cost);
        self.lanes.end_quietly(now, lane, *subject);
    }

    fn large_request(&mut self, job: &Job) -> Option<SharedRequest> {
        job.request.is_none().then(|| self.large_requests.entry(job.record.request).or_default().clone())
    }

    fn spawn_attempt(&mut self, job: Job) {
        let large = self.large_request(&job);
        let transport = self.lanes.transport(&job.lane).expect("its lane is enabled").clone();
        self.runtime.spawn(attempt::run(job, large, transport, self.lanes.settings.clone(), self.shared.clone()));
    }

    /// Writes down what each lane has in flight, if that has changed.
    fn mark(&self, tx: &Tx) -> Result<()> {
        let started = self.round.jobs.iter().map(|job| &job.lane).chain(self.round.handouts.iter().map(|it| &it.lane));
        for lane in started.chain(&self.round.recorded).collect::<BTreeSet<_>>() {
            let seqs = self.lanes.scheduler.in_flight(lane).filter_map(|(subject, _)| match subject {
                Subject::Event(seq) => Some(seq),
                Subject::State(_) => None,
            });
            marks::set(tx, lane, &seqs.collect::<Vec<_>>())?;
            self.pulls.save(tx, lane)?;
        }
        Ok(())
    }

    /// Probes a destination, or closes its connections. Neither needs a commit first.
    fn spawn_task(&self, lane: Name, is_probe: bool) {
        let transport = self.lanes.transport(&lane).expect("only a lane that has one connects").clone();
        let shared = self.shared.clone();
        self.runtime.spawn(async move {
            let probed = if is_probe {
                Some(transport.probe().await)
            } else {
                transport.close().await;
                None
            };
            shared.mailbox.send(Message::Done { lane, transport, probed });
        });
    }

    fn is_at_rest(&self, now: Instant) -> bool {
        let (scheduler, names) = (&self.lanes.scheduler, self.lanes.scheduler.names());
        // Leases outlive the server, so a stop does not wait for them.
        let has_only_leases = |lane, in_flight| in_flight > 0 && in_flight == self.pulls.leased(lane);
        let is_at_rest =
            |lane| scheduler.condition(now, lane).is_none_or(|it| it.is_at_rest || has_only_leases(lane, it.in_flight));
        self.unrecorded.is_empty() && names.iter().map(|lane| &**lane).all(is_at_rest)
    }

    /// Tells `status` how the lanes that have changed stand. A partner's lane adds only its attempts in flight to that.
    fn publish(&mut self, now: Instant) {
        let mut statistics = self.activity.statistics();
        for lane in std::mem::take(&mut self.lanes.touched) {
            let Some(condition) = self.lanes.scheduler.condition(now, &lane) else { continue };
            let in_flight = (condition.in_flight + self.unrecorded.get(&lane).map_or(0, Vec::len)) as u64;
            let before = if in_flight > 0 {
                self.published.insert(lane.clone(), in_flight)
            } else {
                self.published.remove(&lane)
            };
            let health = statistics.health(&destination_of(&lane).into());
            health.in_flight = health.in_flight + in_flight - before.unwrap_or(0);
            if split_lane(&lane).1.is_none() {
                let fault = self.faults.get(&lane).map(|fault| Cause::Unreachable(fault.clone()));
                let down = fault.or(condition.down).filter(|_| self.lanes.transport(&lane).is_some());
                health.set_down(down, || self.shared.clock.now());
                health.is_busy = !condition.is_at_rest;
                health.slowed_to = condition.slowed_to;
                health.held_until = condition.held_for.map(|wait| self.shared.clock.now() + wait);
            }
        }
    }
}

fn sorting(destination: &Destination) -> Option<Sorting> {
    match (destination.ordered, destination.latest_only) {
        (true, false) if destination.delay.is_none() => Some(Sorting::Arrival),
        (true, _) => Some(Sorting::Time),
        (false, true) => Some(Sorting::Latest),
        (false, false) => None,
    }
}

fn fault(task: &str, error: &store::Error) -> String {
    format!("hookbox cannot {task}: {}", store::explain(error))
}
