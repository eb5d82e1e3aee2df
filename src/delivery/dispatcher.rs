//! Connects the scheduler to the queue and to the attempts. It runs on the writer's thread, last in every transaction.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::attempt::{self, Job, Report, Shared, SharedRequest};
use super::claim::Claimer;
use super::conclusion::Conclusion;
use super::mailbox::Message;
use super::scheduler::{Claim, Ended, Event, Limits, Scheduler, Signal, Subject, Task};
use super::upkeep::Upkeep;
use crate::activity::{Activity, Cause};
use crate::config::Settings;
use crate::model::Name;
use crate::store::queue::{self, marks, order};
use crate::store::{self, BatchLimits, Participant, Result, Tx, states, totals};

/// How long after a failure of the database the same work is tried again.
const RETRY_AFTER: Duration = Duration::from_millis(250);

pub struct Dispatcher {
    settings: Arc<Settings>,
    scheduler: Scheduler,
    upkeep: Upkeep,
    paused: BTreeSet<Name>,
    /// Outcomes that are not on disk yet. A lane claims nothing until its own are, so their marks stay until then too.
    unrecorded: BTreeMap<Name, Vec<Conclusion>>,
    /// Lanes whose part of a transaction has failed, and why.
    faults: HashMap<Name, String>,
    large_requests: HashMap<i64, SharedRequest>,
    round: Round,
    /// Set at the start, by new settings and by a rollback: the lanes must be set up from the database.
    needs_setup: bool,
    retry_at: Option<Instant>,
    /// How many attempts the last commit started for lanes that have more waiting.
    awaited: usize,
    stop: Stop,
    shared: Arc<Shared>,
    activity: Arc<Activity>,
    runtime: Handle,
}

/// What the open transaction has decided. None of it happens unless that commits.
#[derive(Default)]
struct Round {
    jobs: Vec<Job>,
    /// The lanes whose unrecorded outcomes it has written.
    recorded: BTreeSet<Name>,
    /// Deliveries that failed in a claim, to be written by the next transaction.
    failed: Vec<(Name, Vec<Conclusion>)>,
    /// The lanes that anything has happened to.
    touched: BTreeSet<Name>,
    awaited: usize,
}

enum Stop {
    NotAsked,
    Waiting(#[expect(dead_code, reason = "held for its drop")] oneshot::Sender<()>),
    Done,
}

impl Participant for Dispatcher {
    fn due_at(&self) -> Option<Instant> {
        let has_work = self.needs_setup || self.upkeep.is_pending() || !self.unrecorded.is_empty();
        let due_at =
            if has_work || self.shared.mailbox.is_urgent() { Some(Instant::now()) } else { self.scheduler.due_at() };
        due_at.map(|due_at| due_at.max(self.retry_at.unwrap_or(due_at)))
    }

    /// A slot turns over once a commit at best, and only if its attempt is back in time. So while deliveries wait for
    /// slots, a batch waits a little for those attempts, and does not run much longer than its sync.
    fn batch_limits(&self, commit_time: Duration) -> BatchLimits {
        let usual = BatchLimits::default();
        if self.awaited == 0 {
            return usual;
        }
        let shortest = if self.shared.mailbox.is_awaiting() { commit_time * KNOB.0 / 8 } else { Duration::ZERO };
        BatchLimits { shortest, longest: (commit_time * KNOB.1 / 8).min(usual.longest).max(shortest) }
    }

    fn before_commit(&mut self, tx: &mut Tx) -> Result<()> {
        let now = Instant::now();
        self.shared.mailbox.take().into_iter().for_each(|message| self.receive(now, message));
        if std::mem::take(&mut self.needs_setup) {
            self.set_up(tx, now)?;
        }
        self.record(tx)?;
        self.scheduler.take_recovered().into_iter().for_each(|name| self.upkeep.recovered(name));
        self.upkeep.step(tx, &self.settings.config, &self.scheduler)?;

        let news = tx.take_news();
        for (name, is_paused) in news.pauses {
            _ = if is_paused { self.paused.insert(name.clone()) } else { self.paused.remove(&name) };
            self.tell(now, &name, Event::Enabled(self.is_enabled(&name)));
        }
        news.woken.iter().for_each(|name| self.wake(now, name));
        for (name, task) in self.scheduler.tasks(now) {
            self.round.touched.insert(name.clone());
            match task {
                Task::Claim(claim) => self.claim(tx, now, &name, &claim)?,
                Task::Probe | Task::Close => self.spawn_task(name, matches!(task, Task::Probe)),
            }
        }
        self.mark(tx)
    }

    fn committed(&mut self) {
        let (now, round) = (Instant::now(), std::mem::take(&mut self.round));
        self.unrecorded.retain(|name, _| !round.recorded.contains(name));
        self.retry_at = (!self.unrecorded.is_empty()).then(|| now + RETRY_AFTER);
        for (name, failed) in round.failed {
            self.unrecorded.entry(name).or_default().extend(failed);
        }
        for request in self.scheduler.take_closed(now) {
            self.large_requests.remove(&request);
        }
        self.shared.mailbox.await_attempts(round.awaited);
        for job in round.jobs {
            let large =
                job.request.is_none().then(|| self.large_requests.entry(job.record.request).or_default().clone());
            self.runtime.spawn(attempt::run(job, large, self.settings.clone(), self.shared.clone()));
        }
        self.awaited = round.awaited;
        self.publish(now, &round.touched);
        if matches!(self.stop, Stop::Waiting(_)) && self.scheduler.names().iter().all(|name| self.is_at_rest(now, name))
        {
            self.stop = Stop::Done;
        }
    }

    fn rolled_back(&mut self) {
        let (now, round) = (Instant::now(), std::mem::take(&mut self.round));
        for Job { destination, subject, cost, .. } in round.jobs {
            self.scheduler.release(now, cost);
            let ended = Ended { subject, kind: "", is_replay: false, signal: Signal::Nothing };
            self.scheduler.handle(now, &destination, Event::Ended(ended));
        }
        // A claim that was cut short has not said that it is over.
        round.touched.iter().for_each(|name| self.scheduler.handle(now, name, Event::Woken));
        (self.needs_setup, self.retry_at, self.awaited) = (true, Some(now + RETRY_AFTER), 0);
    }
}

impl Dispatcher {
    pub fn new(
        settings: Arc<Settings>,
        descriptors: usize,
        shared: Arc<Shared>,
        activity: Arc<Activity>,
        runtime: Handle,
    ) -> Self {
        Self {
            settings,
            scheduler: Scheduler::new(descriptors),
            upkeep: Upkeep::default(),
            paused: BTreeSet::new(),
            unrecorded: BTreeMap::new(),
            faults: HashMap::new(),
            large_requests: HashMap::new(),
            round: Round::default(),
            needs_setup: true,
            retry_at: None,
            awaited: 0,
            stop: Stop::NotAsked,
            shared,
            activity,
            runtime,
        }
    }

    fn receive(&mut self, now: Instant, message: Message) {
        match message {
            Message::Ended(report) => {
                let Report { destination, subject, kind, signal, conclusion } = *report;
                let ended = Ended { subject, kind: &kind, is_replay: conclusion.is_replay(), signal };
                self.tell(now, &destination, Event::Ended(ended));
                self.unrecorded.entry(destination).or_default().push(conclusion);
            }
            Message::Released(cost) => self.scheduler.release(now, cost),
            Message::Probed { destination, settings, result } if Arc::ptr_eq(&settings, &self.settings) => {
                self.tell(now, &destination, Event::Probed(result));
            }
            Message::Closed { destination, settings } if Arc::ptr_eq(&settings, &self.settings) => {
                self.tell(now, &destination, Event::Closed);
            }
            Message::Probed { .. } | Message::Closed { .. } => {}
            Message::Reconfigure(settings) => {
                (self.settings, self.needs_setup) = (settings, true);
                self.scheduler.names().iter().for_each(|name| self.configure(now, name));
            }
            Message::Stop(stopped) => (self.stop, self.needs_setup) = (Stop::Waiting(stopped), true),
        }
    }

    fn tell(&mut self, now: Instant, name: &Name, event: Event) {
        self.scheduler.handle(now, name, event);
        if !self.round.touched.contains(name) {
            self.round.touched.insert(name.clone());
        }
    }

    fn is_enabled(&self, name: &Name) -> bool {
        matches!(self.stop, Stop::NotAsked)
            && self.settings.transports.contains_key(name)
            && !self.paused.contains(name)
    }

    /// A lane is made when its destination first has something to be sent.
    fn wake(&mut self, now: Instant, name: &Name) {
        if self.scheduler.has(name) {
            self.tell(now, name, Event::Woken);
        } else if self.settings.transports.contains_key(name) {
            self.configure(now, name);
        }
    }

    fn configure(&mut self, now: Instant, name: &Name) {
        let limits = match (self.settings.config.destinations.get(name), self.settings.transports.get(name)) {
            (Some(destination), Some(transport)) => Limits {
                concurrency: destination.most_in_flight(),
                interval: destination.interval,
                wait_when_down: destination.wait_when_down,
                longest_probe_gap: Duration::from_secs(if transport.is_remote() { 15 } else { 1 }),
                longest_hold: destination.retry.max,
            },
            _ => Limits::default(),
        };
        self.tell(now, name, Event::Configured(limits));
        self.tell(now, name, Event::Enabled(self.is_enabled(name)));
    }

    fn set_up(&mut self, tx: &mut Tx, now: Instant) -> Result<()> {
        let config = self.settings.config.clone();
        self.paused = queue::paused(tx)?;
        for name in self.scheduler.names() {
            self.tell(now, &name, Event::Enabled(self.is_enabled(&name)));
        }
        order::set_ordered(
            tx,
            config.destinations.values().filter(|it| it.ordered).map(|it| it.name.clone()).collect(),
        )?;
        let pending = totals::pending_from(tx, "")?.into_iter().map(|(name, _)| name);
        let waiting = pending.chain(states::unsent_destinations(tx)?.into_iter().map(Name::from)).chain(tx.woken());
        for destination in waiting.filter_map(|name| config.destinations.get(&name)).collect::<Vec<_>>() {
            queue::clamp_retries(tx, &destination.name, tx.now + destination.retry.max)?;
            self.upkeep.settings_changed(&destination.name);
            tx.wake(&destination.name);
        }
        Ok(())
    }

    /// Each lane's outcomes are written apart, so that one which cannot be fails neither an arrival nor another lane.
    fn record(&mut self, tx: &mut Tx) -> Result<()> {
        for (name, conclusions) in &self.unrecorded {
            self.round.touched.insert(name.clone());
            match tx.isolated(|tx| conclusions.iter().try_for_each(|it| it.record(tx, name, &self.activity)))? {
                Ok(()) => {
                    self.faults.remove(name);
                    self.round.recorded.insert(name.clone());
                }
                Err(error) => _ = self.faults.insert(name.clone(), fault("record its attempts", &error)),
            }
        }
        Ok(())
    }

    fn claim(&mut self, tx: &Tx, now: Instant, name: &Name, claim: &Claim) -> Result<()> {
        let (config, jobs_before, mut failed) = (&self.settings.config, self.round.jobs.len(), Vec::new());
        let mut due_at = Some(now + RETRY_AFTER);
        if !self.unrecorded.contains_key(name) || self.round.recorded.contains(name) {
            let (destination, scheduler, jobs) =
                (&config.destinations[name], &mut self.scheduler, &mut self.round.jobs);
            match (Claimer { now, config, destination, scheduler, jobs, failed: &mut failed }).run(tx, claim) {
                Ok(next) => {
                    due_at = next;
                    self.faults.remove(name);
                }
                Err(error) if tx.is_autocommit() => return Err(error),
                Err(error) => _ = self.faults.insert(name.clone(), fault("read its queue", &error)),
            }
        }
        if due_at == Some(now) {
            self.round.awaited += self.round.jobs.len() - jobs_before;
        }
        self.scheduler.handle(now, name, Event::Claimed { due_at, charged: failed.len() });
        self.round.failed.extend((!failed.is_empty()).then(|| (name.clone(), failed)));
        Ok(())
    }

    /// Writes down what each lane has in flight, if that has changed.
    fn mark(&self, tx: &Tx) -> Result<()> {
        let started = self.round.jobs.iter().map(|job| &job.destination);
        for name in started.chain(&self.round.recorded).collect::<BTreeSet<_>>() {
            let seqs = self.scheduler.in_flight(name).filter_map(|(subject, _)| match subject {
                Subject::Event(seq) => Some(seq),
                Subject::State(_) => None,
            });
            marks::set(tx, name, seqs)?;
        }
        Ok(())
    }

    /// Probes a destination, or closes its connections. Neither needs a commit first.
    fn spawn_task(&self, destination: Name, is_probe: bool) {
        let (settings, shared) = (self.settings.clone(), self.shared.clone());
        self.runtime.spawn(async move {
            let transport = settings.transports[&destination].clone();
            let message = if is_probe {
                Message::Probed { result: transport.probe().await, destination, settings }
            } else {
                transport.close().await;
                Message::Closed { destination, settings }
            };
            shared.mailbox.put(message, true);
        });
    }

    fn is_at_rest(&self, now: Instant, name: &Name) -> bool {
        !self.unrecorded.contains_key(name) && self.scheduler.condition(now, name).is_none_or(|it| it.is_at_rest)
    }

    fn publish(&self, now: Instant, lanes: &BTreeSet<Name>) {
        let mut board = self.activity.board();
        for (name, condition) in lanes.iter().filter_map(|name| Some((name, self.scheduler.condition(now, name)?))) {
            let (health, unrecorded) = (board.health(name), self.unrecorded.get(name).map_or(0, Vec::len));
            let fault = self.faults.get(name).map(|fault| Cause::Unreachable(fault.clone()));
            let down = fault.or(condition.down).filter(|_| self.settings.transports.contains_key(name));
            health.set_down(down, || self.shared.clock.now());
            health.in_flight = (condition.in_flight + unrecorded) as u64;
            health.is_busy = !condition.is_at_rest || unrecorded > 0;
            health.slowed_to = condition.slowed_to;
        }
    }
}

fn fault(task: &str, error: &store::Error) -> String {
    format!("hookbox cannot {task}: {}", store::explain(error))
}
static KNOB: std::sync::LazyLock<(u32, u32)> = std::sync::LazyLock::new(|| {
    let v = |n, d| std::env::var(n).map_or(d, |v| v.parse().unwrap());
    (v("K0", 2), v("K1", 16))
});
