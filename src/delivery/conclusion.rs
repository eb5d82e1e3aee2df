//! What follows from an outcome, and writing that down.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::retry::{self, Circumstances};
use crate::activity::Activity;
use crate::config::{Config, Destination};
use crate::inbox::{DeadLetter, OwnEvent, Routed};
use crate::model::{
    ALERT_SOURCE, Attempt, Name, Next, Outcome, Reason, Record, Status, clipped, destination_of, elapsed,
};
use crate::store::attempts::{self, PackedAttempt};
use crate::store::queue::{self, Entry, leases};
use crate::store::{Result, Tx, events, numbering, renames, states, summaries};

/// Keeps an attempt's row within its page.
const LONGEST_ERROR: usize = 600;

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub enum Conclusion {
    Delivery(Transition),
    /// A volatile state gets no retry and leaves no record.
    State {
        id: u64,
        source: Name,
        outcome: Outcome,
    },
}

/// Where a delivery goes next, and why.
pub struct Transition {
    /// With its new counts.
    entry: Entry,
    next: Next,
    /// Recorded unless `next` is to wait.
    attempt: PackedAttempt,
    /// Set when this delivers an event for the first time.
    received_at: Option<Timestamp>,
    emission: Option<Box<Emission>>,
    lease_end: Option<LeaseEnd>,
}

/// The unusual ends of a lease, each with its id.
pub enum LeaseEnd {
    RanOut(String),
    /// Its result has come after all.
    Late(String),
}

/// The rows that a script returned, which are to become events.
struct Emission {
    parent: Record,
    rows: Vec<String>,
    is_old: bool,
    source: Name,
    config: Arc<Config>,
}

/// When an attempt began, and how long it took.
pub type Timing = (Timestamp, Duration);

impl Transition {
    pub fn new(mut entry: Entry, outcome: &Outcome, next: Next, (started_at, took): Timing) -> Self {
        let (status, error, answer, answer_is_cut) = match outcome {
            Outcome::Answered(answer) => {
                let redirect = answer.location.as_ref().map(|to| format!("redirects are not followed; Location: {to}"));
                (Some(answer.status.as_u16()), redirect, answer.body.clone(), answer.is_cut)
            }
            other => (None, other.cause().map(|cause| clipped(cause, LONGEST_ERROR)), String::new(), false),
        };
        let (destination, number, replay) = (destination_of(&entry.lane).into(), entry.attempts + 1, entry.replay);
        let duration_ms = took.as_millis() as u64;
        let attempt =
            Attempt { destination, number, replay, started_at, duration_ms, status, error, answer, answer_is_cut };
        entry.attempts += u32::from(!matches!(next, Next::Wait(_)));
        entry.losses += u32::from(retry::is_loss(outcome));
        Self { entry, next, attempt: PackedAttempt::new(attempt), received_at: None, emission: None, lease_end: None }
    }

    /// For a write that may have gone out without this database's knowing.
    pub fn unknown(entry: Entry, cause: &str, now: Timestamp) -> Self {
        Self::new(entry, &Outcome::NoAnswer(cause.to_owned()), Next::Dead(Reason::Unknown), (now, Duration::ZERO))
    }

    /// Returns the status that the delivery is left with, if an attempt was recorded. `emitted` is how many of a
    /// script's rows became events.
    pub fn write(&self, tx: &mut Tx, emitted: Option<usize>) -> Result<Option<Status>> {
        let Self { entry, next, attempt, .. } = self;
        if let Some(LeaseEnd::Late(id)) = &self.lease_end {
            if let Some(former) = leases::lapsed_at(tx, entry.seq, id)?.filter(|name| *name != entry.lane) {
                renames::move_delivery(tx, entry.seq, &former, &entry.lane)?;
            }
            if !leases::reopen(tx, entry, id)? {
                return Ok(None);
            }
            summaries::outdate(tx, entry.seq)?;
        }
        let cause = matches!(next, Next::Retry(_) | Next::Wait(_)).then(|| attempt.attempt.summary());
        let status = queue::advance(tx, entry, *next, cause.as_deref())?.filter(|_| !matches!(next, Next::Wait(_)));
        if status.is_some() {
            attempts::insert(tx, entry.seq, attempt, emitted)?;
        }
        if let Some(LeaseEnd::RanOut(id)) = &self.lease_end {
            leases::note_lapsed(tx, entry, id)?;
        }
        Ok(status)
    }

    /// Writes it with the events that it emits, and announces it once `tx` has committed.
    pub fn record(&self, tx: &mut Tx, activity: &Arc<Activity>) -> Result<()> {
        let Self { entry, next, attempt, .. } = self;
        let emitted = self.emission.as_ref().map(|emission| emission.admit(tx, entry, activity)).transpose()?;
        let Some(status) = self.write(tx, emitted)? else { return Ok(()) };

        let latency = self.received_at.map(|received_at| elapsed(received_at, tx.now));
        let (activity, seq, source, attempt, next) =
            (activity.clone(), entry.seq, entry.source.clone(), attempt.attempt.clone(), *next);
        tx.after_commit(move || {
            if let Some(latency) = latency {
                activity.delivery_seconds.observe(latency.as_secs_f64());
            }
            activity.attempted(seq, &source, attempt, next, status);
        });
        Ok(())
    }
}

impl Emission {
    /// The rows become events in the transaction that ends their parent's delivery, so neither outlives the other.
    /// Returns how many there are.
    fn admit(&self, tx: &mut Tx, entry: &Entry, activity: &Arc<Activity>) -> Result<usize> {
        let Self { parent, rows, is_old, source, config } = self;
        // The rows have become events before. Their keys may have expired since, and would then not stop a repeat.
        if *is_old && attempts::has_emitted(tx, entry.seq, &entry.lane)? {
            return Ok(rows.len());
        }
        // The parent was erased while its script ran, and the rows may repeat what it said.
        if events::is_erased(tx, entry.seq)? {
            return Ok(0);
        }
        let first_seq = numbering::next_seq(tx)?;
        for (row, number) in rows.iter().zip(1..) {
            let child = OwnEvent {
                key: Some(format!("{}:{number}", parent.id)),
                kind: parent.kind.clone(),
                caller: parent.caller.clone(),
                entity: parent.entity.clone(),
                occurred_at: parent.occurred_at,
                parent: Some(parent.seq),
                json: row.clone(),
            };
            Routed::own(config, &config.sources[source], child).admit(tx, activity.clone())?;
        }
        if *is_old {
            // The script ran for a delivery that this database has forgotten, as after a restore. Its rows may have
            // gone out then.
            let cause = "its parent's script had run before, so it may have been sent then";
            DeadLetter { reason: Reason::Unknown, cause }.apply_from(tx, first_seq, config, activity)?;
        }
        Ok(rows.len())
    }
}

impl Conclusion {
    pub fn of_attempt(
        entry: Entry,
        event: Record,
        outcome: Outcome,
        config: &Arc<Config>,
        may_repeat: bool,
        is_early: bool,
        timing: Timing,
    ) -> Self {
        let destination = &config.destinations[destination_of(&entry.lane)];
        let next = match next(&entry, &outcome, destination, may_repeat, timing.0) {
            // A retry that went early, as a probe, loses neither an attempt nor its due time.
            Next::Retry(_) | Next::Dead(Reason::Exhausted) if is_early => Next::Wait(Duration::ZERO),
            next => next,
        };
        let mut transition = Transition::new(entry, &outcome, next, timing);
        transition.received_at = (next == Next::Delivered && transition.entry.replay == 0).then_some(event.received_at);
        if let (Outcome::Taken { rows, is_old }, Some(source)) = (outcome, destination.traits.emit.clone()) {
            transition.emission = Some(Emission { parent: event, rows, is_old, source, config: config.clone() }.into());
        }
        Self::Delivery(transition)
    }

    /// For a delivery that has failed without leaving.
    pub fn unsent(entry: Entry, outcome: Outcome, destination: &Destination, now: Timestamp) -> Self {
        let next = next(&entry, &outcome, destination, true, now);
        Self::Delivery(Transition::new(entry, &outcome, next, (now, Duration::ZERO)))
    }

    pub fn of_state(state: Record, outcome: Outcome) -> Self {
        Self::State { id: state.seq, source: state.source, outcome }
    }

    pub fn ending_lease(mut self, how: Option<LeaseEnd>) -> Self {
        if let Self::Delivery(transition) = &mut self {
            transition.lease_end = how;
        }
        self
    }

    /// `None` for a state.
    pub fn seq(&self) -> Option<u64> {
        if let Self::Delivery(transition) = self { Some(transition.entry.seq) } else { None }
    }

    pub fn is_replay(&self) -> bool {
        matches!(self, Self::Delivery(transition) if transition.entry.replay > 0)
    }

    pub fn record(&self, tx: &mut Tx, destination: &Name, activity: &Arc<Activity>) -> Result<()> {
        let (id, source, outcome) = match self {
            Self::Delivery(transition) => return transition.record(tx, activity),
            Self::State { id, source, outcome } => (*id, source.clone(), outcome),
        };
        let failure = match outcome {
            Outcome::Unreachable(_) | Outcome::Unavailable(_) | Outcome::Withheld(_) => {
                return states::mark_unsent(tx, destination, id);
            }
            Outcome::Answered(answer) if !answer.status.is_success() => Some(answer.status.to_string()),
            other => other.cause().map(str::to_owned),
        };
        let (activity, destination) = (activity.clone(), destination.clone());
        tx.wake(&destination);
        if let Some(cause) = failure {
            tx.after_commit(move || activity.state_dropped(&source, &destination, &cause));
        }
        Ok(())
    }
}

fn next(entry: &Entry, outcome: &Outcome, destination: &Destination, may_repeat: bool, now: Timestamp) -> Next {
    let circumstances = Circumstances {
        retry: &destination.retry,
        attempt: entry.attempts + 1,
        losses: entry.losses,
        waited: elapsed(entry.queued_at, now),
        may_repeat,
        wait_when_down: destination.wait_when_down,
        is_for_stranger: *entry.source == *ALERT_SOURCE || destination.calls_partners(),
    };
    retry::next(outcome, &circumstances, fastrand::f64())
}
