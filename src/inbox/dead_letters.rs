//! Deliveries that become dead letters without being tried.

use std::sync::Arc;

use http::Method;

use crate::activity::Activity;
use crate::config::Config;
use crate::model::{Attempt, Next, Reason, Status, destination_of};
use crate::store::attempts::{self, PackedAttempt};
use crate::store::queue::{self, Entry, undecided};
use crate::store::{Result, Tx, numbering};

/// Why a new delivery is not to be sent. With [`Reason::Unknown`] it is still sent wherever a repeat does no harm.
pub struct DeadLetter<'a> {
    pub reason: Reason,
    pub cause: &'a str,
}

impl DeadLetter<'_> {
    /// For an event that a database which a restore has replaced may have delivered.
    pub const FORGOTTEN: Self =
        Self { reason: Reason::Unknown, cause: "it is from before a restore, so it may have been sent" };

    /// Applies to each delivery of the events that `tx` has just stored, from `first_seq` on, including those that a
    /// `where` has yet to decide on. Returns whether any is dead now.
    pub fn apply_from(&self, tx: &mut Tx, first_seq: u64, config: &Config, activity: &Arc<Activity>) -> Result<bool> {
        undecided::hold(tx, first_seq, self.reason, self.cause)?;
        let events = numbering::next_seq(tx)? - first_seq;
        let mut is_any_dead = false;
        for entry in queue::page(tx, first_seq, events as usize)? {
            is_any_dead |= self.apply(tx, &entry, config, activity)?;
        }
        Ok(is_any_dead)
    }

    /// Applies to a delivery that has just been queued. Returns whether it is dead now.
    pub(super) fn apply(&self, tx: &mut Tx, entry: &Entry, config: &Config, activity: &Arc<Activity>) -> Result<bool> {
        let Self { reason, cause } = *self;
        if reason == Reason::Unknown
            && config.destination_of(&entry.lane).is_some_and(|it| it.may_repeat(&Method::POST))
        {
            return Ok(false);
        }
        let attempt = Attempt {
            destination: destination_of(&entry.lane).into(),
            number: 1,
            replay: 0,
            started_at: tx.now,
            duration_ms: 0,
            status: None,
            error: Some(cause.to_owned()),
            answer: String::new(),
            answer_is_cut: false,
        };
        queue::advance(tx, &Entry { attempts: 1, ..entry.clone() }, Next::Dead(reason), Some(cause))?;
        attempts::insert(tx, entry.seq, &PackedAttempt::new(attempt.clone()), None)?;
        let (activity, seq, source) = (activity.clone(), entry.seq, entry.source.clone());
        tx.after_commit(move || activity.attempted(seq, &source, attempt, Next::Dead(reason), Status::Dead));
        Ok(true)
    }
}
