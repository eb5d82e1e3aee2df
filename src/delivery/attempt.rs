//! One attempt, from its mark to its record.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::loader::Loader;
use super::retry::{self, Circumstances};
use super::slots::{Marked, Slots};
use super::transport::Link;
use super::{Parcel, Shared};
use crate::activity::Activity;
use crate::config::{Config, Destination};
use crate::inbox::{OwnEvent, Routed};
use crate::model::{Attempt, Next, Outcome, elapsed};
use crate::store::queue::{self, Job};
use crate::store::{self, Tx};

const WRITE_AGAIN_AFTER: Duration = Duration::from_millis(250);

pub(super) async fn run(marked: Marked, link: Arc<Link>, slots: Arc<Slots>, loader: Arc<Loader>, shared: Arc<Shared>) {
    let Marked { job, mut ready, received } = marked;
    let inbox = &shared.inbox;
    let (started_at, started) = (inbox.store.now(), Instant::now());
    let (outcome, may_repeat) = match loader.open(&job.event, received, &shared).await {
        Ok(loaded) => {
            let parcel = link.parcel(&job.event, &loaded.opened, inbox.store.now());
            let outcome = link.send(&mut ready, &Parcel { attempt: job.attempt, replay: job.replay, ..parcel }).await;
            (outcome, link.destination.may_repeat(&loaded.opened.received.request.method))
        }
        Err(error) => (Outcome::NotSent(format!("{error:#}")), true),
    };
    {
        let mut state = slots.state();
        match ready.failure() {
            Some(cause) => state.gate.connect_failed(Instant::now(), cause.to_owned()),
            None => state.offer(&link, ready),
        }
        state.gate.finished(Instant::now(), job.event.seq, &outcome);
    }
    let conclusion = Arc::new(Conclusion::new(&link, job, outcome, may_repeat, started_at, started));
    // Until it is written, only this task knows what happened. The mark keeps its slot meanwhile.
    loop {
        let (conclusion, activity) = (conclusion.clone(), inbox.activity.clone());
        if inbox.store.write(move |tx| conclusion.record(tx, &activity)).await.is_ok() {
            return;
        }
        tokio::time::sleep(WRITE_AGAIN_AFTER).await;
    }
}

/// An outcome and what follows from it.
pub(super) struct Conclusion {
    pub job: Job,
    pub attempt: Attempt,
    pub next: Next,
    /// What a script returned.
    pub rows: Vec<String>,
    pub config: Arc<Config>,
}

impl Conclusion {
    pub fn new(
        link: &Link,
        job: Job,
        outcome: Outcome,
        may_repeat: bool,
        started_at: Timestamp,
        started: Instant,
    ) -> Self {
        let Destination { retry, wait_when_down, .. } = &*link.destination;
        let circumstances = Circumstances { retry, attempt: job.attempt, may_repeat, wait_when_down: *wait_when_down };
        let next = retry::next(&outcome, &circumstances, fastrand::f64());
        let mut attempt =
            Attempt { duration_ms: started.elapsed().as_millis() as u64, ..blank_attempt(&job, started_at) };
        let mut rows = Vec::new();
        match outcome {
            Outcome::Answered { status, body, location, .. } => {
                (attempt.status, attempt.answer) = (Some(status.as_u16()), body);
                attempt.error = location.map(|location| format!("redirects are not followed; Location: {location}"));
            }
            Outcome::Taken { rows: returned } => rows = returned,
            Outcome::Rejected(error) | Outcome::NoAnswer(error) | Outcome::NotSent(error) => {
                attempt.error = Some(error)
            }
        }
        Self { job, attempt, next, rows, config: link.settings.config.clone() }
    }

    /// Emitted rows become events in the transaction that ends their parent's delivery, so neither outlives the other.
    pub fn record(&self, tx: &mut Tx, activity: &Arc<Activity>) -> store::Result<()> {
        let Self { job, config, .. } = self;
        let event = &job.event;
        queue::finish(tx, job, &self.attempt, self.next)?;
        if let Some(source) = config.destinations.get(&job.destination).and_then(|destination| destination.emit()) {
            for (row, number) in self.rows.iter().zip(1..) {
                let child = OwnEvent {
                    key: Some(format!("{}:{number}", event.id)),
                    kind: event.kind.clone(),
                    caller: event.caller.clone(),
                    entity: event.entity.clone(),
                    parent: Some(event.seq),
                    json: row.clone(),
                };
                Routed::own(config, &config.sources[source], child).admit(tx, activity.clone())?;
            }
        }
        let latency = (self.next == Next::Delivered && job.replay == 0).then(|| elapsed(event.received_at, tx.now));
        let (activity, seq, source) = (activity.clone(), event.seq, event.source.clone());
        let (attempt, next) = (self.attempt.clone(), self.next);
        tx.after_commit(move || {
            latency.iter().for_each(|latency| activity.delivery_seconds.observe(latency.as_secs_f64()));
            activity.attempted(seq, &source, attempt, next);
        });
        Ok(())
    }
}

pub(super) fn blank_attempt(job: &Job, started_at: Timestamp) -> Attempt {
    let (destination, number, replay) = (job.destination.clone(), job.attempt, job.replay);
    Attempt {
        destination,
        number,
        replay,
        started_at,
        duration_ms: 0,
        status: None,
        error: None,
        answer: String::new(),
    }
}
