//! Where a destination's open connections meet its due deliveries. The writer calls [`Slots::claim`].

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, mpsc};

use super::attempt::Conclusion;
use super::gate::Gate;
use super::transport::{Link, Ready};
use crate::activity::Activity;
use crate::model::{Name, Outcome, Received, elapsed};
use crate::store::queue::{self, Demand, Job, Phase};
use crate::store::{Result, Tx, requests, states};

pub struct Slots {
    pub name: Name,
    /// Signalled when there are volatile states to send.
    pub states_waiting: Notify,
    state: Mutex<State>,
    activity: Arc<Activity>,
}

/// The writer takes this lock, so it is never held across anything slow.
pub struct State {
    pub link: Arc<Link>,
    pub gate: Gate,
    pub idle: VecDeque<Ready>,
    /// Deliveries that may go and have no connection.
    pub wanted: usize,
    /// Counts the claims that sent something, so that the phases take turns.
    turn: usize,
    /// `None` once closed. A claim keeps a sender until it has committed, and the lane ends when the last is gone.
    lane: Option<mpsc::UnboundedSender<Message>>,
}

pub enum Message {
    /// A claim has committed.
    Claimed {
        link: Arc<Link>,
        marked: Vec<Marked>,
        look_again: Option<Instant>,
    },
    Relinked,
}

/// A delivery that is marked on disk, and the connection that it goes out on.
pub struct Marked {
    pub job: Job,
    pub ready: Ready,
    /// A small request is read by the writer, which has its pages at hand.
    pub received: Option<Received>,
}

impl Slots {
    pub fn new(link: Arc<Link>, activity: Arc<Activity>) -> (Arc<Self>, mpsc::UnboundedReceiver<Message>) {
        let (lane, messages) = mpsc::unbounded_channel();
        let _ = lane.send(Message::Relinked);
        let (name, gate) = (link.destination.name.clone(), Gate::new(link.limits(), Instant::now()));
        let state = State { link, gate, idle: VecDeque::new(), wanted: 0, turn: 0, lane: Some(lane) };
        (Arc::new(Self { name, states_waiting: Notify::new(), state: Mutex::new(state), activity }), messages)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn relink(&self, link: Arc<Link>) {
        let mut state = self.state();
        state.gate.set_limits(link.limits(), Instant::now());
        state.idle.clear();
        state.link = link;
        state.lane.iter().for_each(|lane| drop(lane.send(Message::Relinked)));
    }

    pub fn close(&self) {
        self.state().lane = None;
        self.states_waiting.notify_one();
    }

    /// Marks as many due deliveries as the gate allows and there are connections for.
    pub fn claim(self: &Arc<Self>, tx: &mut Tx) -> Result<()> {
        let now = Instant::now();
        let (in_flight, paused) = (queue::in_flight(tx, &self.name)?, queue::is_paused(tx, &self.name)?);
        let state = self.state();
        let Some(lane) = state.lane.clone() else { return Ok(()) };
        let (link, room, phases) = (state.link.clone(), state.gate.room(now, in_flight.len(), paused), state.phases());
        drop(state);

        let source_exists = &|source: &str| link.settings.config.sources.contains_key(source);
        let ordered = link.destination.ordered;
        let demand = Demand { destination: &self.name, room, phases, ordered, in_flight: &in_flight, source_exists };
        let due = queue::due(tx, &demand)?;
        let is_drained = due.jobs.len() < room;
        let next_retry = if is_drained { queue::next_retry(tx, &self.name)? } else { None };
        let is_empty = is_drained && due.jobs.is_empty() && in_flight.is_empty() && next_retry.is_none();
        let has_states = !paused && states::has_unsent(tx, &self.name)?;

        let connections = self.state().take_connections(&link, due.jobs.len());
        let (mut marked, mut started, mut look_at_once) = (Vec::new(), Vec::new(), due.unfinished);
        for (job, connection) in due.jobs.into_iter().zip(connections) {
            started.push(job.event.seq);
            if let Some(cause) = connection.failure() {
                // Recorded without a mark, so that no crash can make it look sent.
                let outcome = Outcome::NotSent(cause.to_owned());
                Conclusion::new(&link, job, outcome, true, tx.now, now).record(tx, &self.activity)?;
                look_at_once = true;
            } else {
                queue::mark(tx, &job)?;
                let is_small = job.event.request_bytes <= requests::SMALL_BODY;
                let received = is_small.then(|| requests::load(tx, job.event.request).ok()).flatten().flatten();
                marked.push(Marked { job, ready: connection, received });
            }
        }

        let next_retry = next_retry.map(|due_at| now + elapsed(tx.now, due_at));
        let slots = self.clone();
        tx.after_commit(move || {
            let mut state = slots.state();
            started.into_iter().for_each(|seq| state.gate.started(now, seq));
            if is_empty {
                state.gate.queue_emptied();
            }
            let times = [look_at_once.then_some(now), next_retry, state.gate.opens_after(now)];
            drop(state);
            let _ = lane.send(Message::Claimed { link, marked, look_again: times.into_iter().flatten().min() });
            if has_states {
                slots.states_waiting.notify_one();
            }
        });
        Ok(())
    }
}

impl State {
    pub fn is_closed(&self) -> bool {
        self.lane.is_none()
    }

    /// Keeps a connection for the next delivery, unless the settings have changed since it was made.
    pub fn offer(&mut self, link: &Arc<Link>, ready: Ready) {
        if Arc::ptr_eq(link, &self.link) {
            self.idle.push_back(ready);
        }
    }

    /// A connection that closes before its first request never reached an application, and so has failed.
    pub fn drop_closed(&mut self) {
        for ready in self.idle.iter_mut().filter(|ready| !ready.is_open() && !ready.is_used) {
            *ready = Ready::closed_at_once();
            self.gate.connect_failed(Instant::now(), ready.failure().unwrap_or_default().to_owned());
        }
        let failures_count = !self.link.destination.wait_when_down;
        self.idle.retain(|ready| ready.is_open() && (ready.failure().is_none() || failures_count));
    }

    fn take_connections(&mut self, link: &Arc<Link>, wanted: usize) -> Vec<Ready> {
        self.drop_closed();
        let available = if Arc::ptr_eq(link, &self.link) { self.idle.len().min(wanted) } else { 0 };
        // While it cannot be reached, only the probe connects.
        let is_waiting = link.destination.wait_when_down && self.gate.next_connection_probe().is_some();
        self.wanted = if is_waiting { 0 } else { wanted - available };
        self.turn += usize::from(available > 0);
        self.idle.drain(..available).collect()
    }

    /// Live deliveries and retries take turns, and both overtake a replay. Probes rotate through all three, so that
    /// events which always fail cannot be the only ones tried.
    fn phases(&self) -> [Phase; 3] {
        let mut phases = [Phase::Live, Phase::Retry, Phase::Replay];
        let taking_turns = if self.gate.down_cause().is_some() { 3 } else { 2 };
        phases[..taking_turns].rotate_left(self.turn % taking_turns);
        phases
    }
}
