//! Decides what may be sent, and when. Pure: it is told what has happened and what time it is, and returns tasks.
//!
//! An attempt begins only through [`Scheduler::start`], which is called before the delivery is marked. So these hold:
//!
//! 1. A lane has at most `concurrency` attempts in flight, and starts them no faster than its pace allows.
//! 2. A lane that is paused or cannot be reached starts none. One whose breaker has tripped starts one at a time.
//! 3. All lanes together stay within the descriptors and the memory that delivery has.
//! 4. Nothing waits for no reason: a lane that has something due has a timer, a task or an attempt under way, or waits
//!    for memory or a descriptor that an attempt holds, or for a consumer.
//!
//! A lane exists from the first time that it is woken, and costs nothing while it waits.

mod breaker;
mod lane;
mod memory;
mod pace;
mod signal;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

pub use self::breaker::Search;
use self::lane::{Lane, Step};
pub use self::memory::Cost;
use self::memory::{Memory, Shortage};
pub use self::signal::Signal;
pub use crate::activity::Cause as Down;
use crate::model::Name;

/// The most attempts that all partners together have in flight. They also leave half of the descriptors.
const MOST_FOR_PARTNERS: usize = 4096;

#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub concurrency: usize,
    /// The least time between two attempts.
    pub interval: Option<Duration>,
    pub wait_when_down: bool,
    pub longest_probe_gap: Duration,
    /// The most that a `Retry-After` may hold the lane.
    pub longest_hold: Duration,
    /// It is one of many partners' lanes, so it gets little for as long as it does not answer.
    pub is_partners: bool,
    /// It starts attempts only on [demand](Event::Demand). They are leases, so it needs no connection and no descriptor.
    pub is_pulled: bool,
}

/// What an attempt carries: an event by its seq, or a volatile state by its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Event(u64),
    State(u64),
}

/// Something that has happened to one lane.
pub enum Event<'a> {
    /// It has these settings from now on. This makes the lane if there is none.
    Configured(Limits),
    Enabled(bool),
    /// Something may have come due.
    Woken,
    /// Its consumers would take this many now.
    Demand(usize),
    /// [`Task::Probe`] is over.
    Probed(Result<(), String>),
    /// [`Task::Claim`] is over. The queue has nothing more before `due_at`.
    Claimed {
        due_at: Option<Instant>,
        charged: usize,
    },
    /// [`Task::Close`] is over.
    Closed,
    Ended(Ended<'a>),
}

pub struct Ended<'a> {
    pub subject: Subject,
    /// The event's type.
    pub kind: &'a str,
    pub is_replay: bool,
    pub signal: Signal,
}

/// Something to be done for one lane. Each ends with the event of the same name.
#[derive(Debug)]
pub enum Task {
    /// Connect, and send nothing.
    Probe,
    /// Find what is due, and offer each to [`Scheduler::start`].
    Claim(Claim),
    /// Close its connections.
    Close,
}

#[derive(Debug, Default)]
pub struct Claim {
    /// The most to offer, probes included.
    pub room: usize,
    pub probes: Vec<Probe>,
    pub is_only_probing: bool,
    pub retries_first: bool,
    /// If set, nothing is offered: each delivery that is due is charged an attempt for this failure to connect.
    pub failure: Option<String>,
}

/// One event is wanted, to try a destination that is in trouble.
#[derive(Debug)]
pub struct Probe {
    /// Set if the trouble is with this source alone.
    pub source: Option<Name>,
    pub search: Search,
}

/// An attempt that could begin.
pub struct Start {
    pub subject: Subject,
    pub source: Name,
    pub entity: Option<String>,
    pub cost: Cost,
    /// The `source` of the [`Probe`] that it answers, if it answers one.
    pub probes: Option<Option<Name>>,
}

/// A lane's condition, for those who watch.
pub struct Condition {
    pub down: Option<Down>,
    pub in_flight: usize,
    pub is_at_rest: bool,
    pub demand: usize,
    pub slowed_to: Option<f64>,
    pub held_for: Option<Duration>,
}

pub struct Scheduler {
    /// Boxed, since a table of thousands is half empty.
    lanes: HashMap<Name, Box<Scheduled>>,
    timers: BTreeSet<(Instant, Name)>,
    /// Lanes that were refused memory or a descriptor, by how long they have wanted it.
    starved: BTreeSet<(Instant, Name)>,
    /// The first of those that wants much memory. No other lane gets much until it has tried again.
    first_in_line: Option<Name>,
    /// Lanes whose outage or hold has ended since [`take_recovered`](Self::take_recovered).
    recovered: Vec<Name>,
    memory: Memory,
    free_descriptors: usize,
    free_for_partners: usize,
}

struct Scheduled {
    lane: Lane,
    timer: Option<Instant>,
    /// Since when it has been trying to start the same attempt.
    starved_since: Option<Instant>,
}

impl Scheduler {
    /// Each attempt in flight takes one of `descriptors`.
    pub fn new(descriptors: usize) -> Self {
        Self {
            lanes: HashMap::new(),
            timers: BTreeSet::new(),
            starved: BTreeSet::new(),
            first_in_line: None,
            recovered: Vec::new(),
            memory: Memory::default(),
            free_descriptors: descriptors.max(1),
            free_for_partners: (descriptors / 2).clamp(1, MOST_FOR_PARTNERS),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.lanes.contains_key(name)
    }

    pub fn names(&self) -> Vec<Name> {
        self.lanes.keys().cloned().collect()
    }

    /// Events for a lane that has not been [configured](Event::Configured) are ignored.
    pub fn handle(&mut self, now: Instant, name: &Name, event: Event) {
        if let Event::Configured(limits) = event {
            let scheduled = || Box::new(Scheduled { lane: Lane::new(now, limits), timer: None, starved_since: None });
            self.lanes.entry(name.clone()).or_insert_with(scheduled);
        }
        let Some(Scheduled { lane, .. }) = self.lanes.get_mut(name).map(Box::as_mut) else { return };
        let (descriptors, mut has_recovered) = (lane.descriptors, false);
        match event {
            Event::Configured(limits) => lane.configure(now, limits),
            Event::Enabled(is_enabled) => lane.enable(now, is_enabled),
            Event::Woken => lane.wake(now),
            Event::Demand(demand) => lane.demand = demand,
            Event::Probed(result) => lane.probed(now, result),
            Event::Claimed { due_at, charged } => has_recovered = lane.claimed(now, due_at, charged),
            Event::Closed => lane.closed(),
            Event::Ended(ended) => has_recovered = lane.ended(now, ended),
        }
        if lane.descriptors < descriptors {
            self.free_descriptors += 1;
            self.free_for_partners += usize::from(lane.is_partners());
            self.feed_starved();
        }
        if has_recovered {
            self.recovered.push(name.clone());
        }
        self.reschedule(now, name);
    }

    /// An attempt has let go of the memory that [`start`](Self::start) gave it. That may be long before it ends.
    pub fn release(&mut self, now: Instant, cost: Cost) {
        self.memory.give_back(now, cost);
        self.feed_starved();
    }

    /// Has each starved lane try again, the longest starved first.
    fn feed_starved(&mut self) {
        self.first_in_line = None;
        while let Some((since, name)) = self.starved.pop_first() {
            self.set_timer(&name, Some(since));
        }
    }

    fn reschedule(&mut self, now: Instant, name: &Name) {
        let Scheduled { lane, starved_since, .. } = &*self.lanes[name];
        let is_starved = starved_since.is_some_and(|since| self.starved.contains(&(since, name.clone())));
        let time = match lane.next_step(now) {
            Step::Do(Task::Claim(_)) if is_starved => None,
            Step::Do(_) => Some(starved_since.unwrap_or(now)),
            Step::Wait(time) => time,
        };
        self.set_timer(name, time);
    }

    fn set_timer(&mut self, name: &Name, time: Option<Instant>) {
        let timer = &mut self.lanes.get_mut(name).expect("lanes are never removed").timer;
        if *timer != time {
            if let Some(old) = std::mem::replace(timer, time) {
                self.timers.remove(&(old, name.clone()));
            }
            self.timers.extend(time.map(|time| (time, name.clone())));
        }
    }

    /// When [`tasks`](Self::tasks) or [`take_closed`](Self::take_closed) will next have something.
    pub fn due_at(&self) -> Option<Instant> {
        self.timers.first().map(|(time, _)| *time).into_iter().chain(self.memory.next_expiry()).min()
    }

    /// What is to be done now: at most one task for each lane, in the order in which they should be done.
    pub fn tasks(&mut self, now: Instant) -> Vec<(Name, Task)> {
        let due = self.timers.iter().take_while(|(time, _)| *time <= now);
        let mut tasks = Vec::new();
        for name in due.map(|(_, name)| name.clone()).collect::<Vec<_>>() {
            let lane = &mut self.lanes.get_mut(&name).expect("it has a timer").lane;
            match lane.next_step(now) {
                Step::Wait(time) => self.set_timer(&name, time),
                Step::Do(task) => {
                    lane.begin(&task);
                    self.set_timer(&name, None);
                    tasks.push((name, task));
                }
            }
        }
        tasks
    }

    /// Begins an attempt within a claim's room, unless memory or descriptors are short. Returns whether it did.
    pub fn start(&mut self, now: Instant, name: &Name, start: Start) -> bool {
        let Scheduled { lane, starved_since, .. } = self.lanes.get_mut(name).expect("it has a claim").as_mut();
        // A lane takes at most half of what is left, so one that hangs cannot starve the others.
        let for_its_kind = if lane.is_partners() { self.free_for_partners } else { usize::MAX };
        let has_descriptor = lane.is_pulled() || lane.descriptors < self.free_descriptors.min(for_its_kind);
        let may_go_large = self.first_in_line.as_ref().is_none_or(|first| first == name);
        match has_descriptor.then(|| self.memory.take(now, start.cost, lane.flights.is_empty(), may_go_large)) {
            Some(Ok(())) => {
                *starved_since = None;
                self.free_descriptors -= usize::from(!lane.is_pulled());
                self.free_for_partners -= usize::from(lane.is_partners());
                lane.started(now, start);
                true
            }
            refused => {
                if refused == Some(Err(Shortage::Large)) {
                    self.first_in_line.get_or_insert_with(|| name.clone());
                }
                self.starved.insert((*starved_since.get_or_insert(now), name.clone()));
                false
            }
        }
    }

    /// The requests that are no longer counted as open, and so must be dropped.
    pub fn take_closed(&mut self, now: Instant) -> Vec<i64> {
        self.memory.take_closed(now)
    }

    pub fn take_recovered(&mut self) -> Vec<Name> {
        std::mem::take(&mut self.recovered)
    }

    /// What a lane has in flight, each with its entity.
    pub fn in_flight(&self, name: &str) -> impl Iterator<Item = (Subject, Option<&str>)> {
        let flights = self.lanes.get(name).into_iter().flat_map(|scheduled| &scheduled.lane.flights);
        flights.map(|(subject, flight)| (*subject, flight.entity.as_deref()))
    }

    pub fn is_in_flight(&self, name: &str, subject: Subject) -> bool {
        self.lanes.get(name).is_some_and(|scheduled| scheduled.lane.flights.contains_key(&subject))
    }

    /// Whether a lane holds back the events of `source`.
    pub fn is_holding(&self, name: &str, source: &str) -> bool {
        self.lanes.get(name).is_some_and(|scheduled| scheduled.lane.is_holding_source(source))
    }

    pub fn condition(&self, now: Instant, name: &str) -> Option<Condition> {
        let lane = &self.lanes.get(name)?.lane;
        Some(Condition {
            down: lane.down(),
            in_flight: lane.flights.len(),
            is_at_rest: lane.is_at_rest(),
            demand: lane.demand,
            slowed_to: lane.pace().slowed_to(now),
            held_for: lane.pace().held_for(now),
        })
    }
}
