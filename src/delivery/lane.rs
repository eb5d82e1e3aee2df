//! One destination's loop: it opens the connections that are wanted, starts what the writer has marked, and asks the
//! writer to look again when a retry, a probe or the rate comes due.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, sleep_until};

use super::loader::Loader;
use super::slots::{Message, Slots};
use super::transport::{Link, Ready};
use super::{Shared, attempt, states};
use crate::activity::Down;
use crate::store::queue;

/// How often an idle lane shows that it is alive. It does not look at the queue.
const HEARTBEAT: Duration = Duration::from_secs(1);

pub struct Lane {
    slots: Arc<Slots>,
    shared: Arc<Shared>,
    loader: Arc<Loader>,
    connecting: JoinSet<(Arc<Link>, Ready)>,
    /// Holds the one task that puts back what earlier settings set aside.
    reconsidering: JoinSet<()>,
    look_again: Option<Instant>,
    failures_seen: u64,
}

impl Lane {
    pub fn new(slots: Arc<Slots>, shared: Arc<Shared>) -> Self {
        let (connecting, reconsidering) = (JoinSet::new(), JoinSet::new());
        Self { slots, shared, loader: Arc::default(), connecting, reconsidering, look_again: None, failures_seen: 0 }
    }

    pub async fn run(mut self, mut messages: mpsc::UnboundedReceiver<Message>) {
        self.shared.tasks.spawn(states::forward(self.slots.clone(), self.shared.clone()));
        let mut heartbeat = tokio::time::interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let wake_at = self.tend(Instant::now());
            tokio::select! {
                message = messages.recv() => match message {
                    Some(message) => self.handle(message),
                    None => break,
                },
                Some(Ok((link, ready))) = self.connecting.join_next() => self.connected(&link, ready),
                () = sleep_until(wake_at.unwrap_or_else(Instant::now).into()), if wake_at.is_some() => {}
                _ = heartbeat.tick() => self.beat(),
            }
        }
        self.slots.state().idle.clear();
        let mut board = self.shared.inbox.activity.board();
        let health = board.health(&self.slots.name);
        (health.beat, health.down) = (None, None);
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Claimed { link, marked, look_again } => {
                self.look_again = look_again;
                for marked in marked {
                    let (slots, loader) = (self.slots.clone(), self.loader.clone());
                    self.shared.tasks.spawn(attempt::run(marked, link.clone(), slots, loader, self.shared.clone()));
                }
            }
            Message::Relinked => {
                // Dropping a set aborts what is in it.
                (self.connecting, self.reconsidering) = (JoinSet::new(), JoinSet::new());
                let link = self.slots.state().link.clone();
                self.reconsidering.spawn(reconsider(link, self.shared.clone()));
            }
        }
    }

    /// Closes stale connections, opens wanted ones, and returns when there will next be something to do.
    fn tend(&mut self, now: Instant) -> Option<Instant> {
        let mut state = self.slots.state();
        let (before, is_wanted) = (state.idle.len(), state.wanted > 0);
        state.drop_closed();
        state.idle.retain(|ready| ready.stale_at(is_wanted).is_none_or(|stale| now < stale));
        // The writer has not come for them, so it is asked again before any more are opened.
        let is_unsure = state.idle.len() < before && std::mem::take(&mut state.wanted) > 0;

        let probe_at = state.gate.next_connection_probe().filter(|_| self.connecting.is_empty());
        let missing = state.wanted.saturating_sub(state.idle.len() + self.connecting.len());
        let is_probing = probe_at.is_some_and(|probe_at| probe_at <= now);
        for _ in 0..missing.max(is_probing.into()) {
            let link = state.link.clone();
            self.connecting.spawn(async move {
                let ready = link.connect().await;
                (link, if is_probing { ready.if_it_stays_open().await } else { ready })
            });
        }
        let stale_at = state.idle.iter().filter_map(|ready| ready.stale_at(is_wanted)).min();
        let cause = state.gate.down_cause().map(str::to_owned);
        drop(state);

        self.report(cause, now);
        if self.look_again.take_if(|at| *at <= now).is_some() || is_unsure {
            self.nudge();
        }
        [self.look_again, stale_at, probe_at.filter(|_| !is_probing)].into_iter().flatten().min()
    }

    fn connected(&mut self, link: &Arc<Link>, ready: Ready) {
        let mut state = self.slots.state();
        match ready.failure() {
            None => state.gate.connected(),
            Some(cause) => state.gate.connect_failed(Instant::now(), cause.to_owned()),
        }
        if ready.failure().is_some() && link.destination.wait_when_down {
            state.wanted = 0;
        } else {
            state.offer(link, ready);
            drop(state);
            self.nudge();
        }
    }

    fn beat(&mut self) {
        self.loader.forget();
        // A failed transaction takes its claims with it.
        let failures = self.shared.inbox.store.failures();
        if std::mem::replace(&mut self.failures_seen, failures) != failures {
            self.nudge();
        }
    }

    /// Has the writer run a claim. If that finds nothing, it writes nothing.
    fn nudge(&self) {
        let name = self.slots.name.clone();
        drop(self.shared.inbox.store.write(move |tx| {
            tx.wake(&name);
            Ok(())
        }));
    }

    fn report(&self, cause: Option<String>, now: Instant) {
        let inbox = &self.shared.inbox;
        let down = cause.map(|cause| Down { since: inbox.store.now(), cause });
        let mut board = inbox.activity.board();
        let health = board.health(&self.slots.name);
        health.beat = Some(now);
        let since = health.down.as_ref().map(|earlier| earlier.since);
        health.down = down.map(|down| Down { since: since.unwrap_or(down.since), ..down });
    }
}

async fn reconsider(link: Arc<Link>, shared: Arc<Shared>) {
    let mut next = Some(0);
    while let Some(after) = next {
        let destination = link.destination.clone();
        let page = shared.inbox.store.write(move |tx| {
            queue::clamp_retries(tx, &destination.name, tx.now + destination.retry.max)?;
            queue::reconsider(tx, &destination.name, destination.ordered, after)
        });
        match page.await {
            Ok(more) => next = more,
            Err(_) => sleep(HEARTBEAT).await,
        }
    }
}
