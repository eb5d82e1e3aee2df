//! The way in for events that backfill has fetched from a provider's API.

use std::sync::Arc;

use super::{DeadLetter, Routed};
use crate::activity::Activity;
use crate::config::Config;
use crate::model::{Reason, Tally};
use crate::store::{Result, Tx, arrivals, keys, numbering, sweeps};

/// Why a fetched event is stored as a dead letter.
#[derive(Clone)]
pub enum Hold {
    /// The application may misread it. Its webhook replaces it.
    Misfit(String),
    /// It may have been delivered by a database that a restore has replaced. Idempotent destinations still get it.
    Forgotten,
}

/// What became of a fetched event.
#[derive(Clone, Copy, PartialEq)]
pub enum Admission {
    Known,
    Queued,
    Held,
}

impl Routed {
    /// As [`Routed::admit`]. It is no sign of life from the provider, so a silent or rejecting source stays so.
    pub fn admit_fetched(
        mut self,
        tx: &mut Tx,
        config: &Config,
        hold: Option<Hold>,
        activity: &Arc<Activity>,
    ) -> Result<Admission> {
        self.keep_known_ids(tx)?;
        let (source, Some(mut arrival)) = (self.source, self.events) else { return Ok(Admission::Known) };
        let fingerprint = if matches!(hold, Some(Hold::Misfit(_))) { sweeps::PROVISIONAL } else { sweeps::FETCHED };
        for mut event in std::mem::take(&mut arrival.events) {
            if keys::find(tx, event.id)?.is_none() {
                event.fingerprint = fingerprint;
                arrival.events.push(event);
            }
        }
        let first_seq = numbering::next_seq(tx)?;
        let accepted = arrivals::insert(tx, &source, None, &arrival)?;
        if accepted == 0 {
            return Ok(Admission::Known);
        }
        sweeps::mark_fetched(tx, first_seq)?;
        let (announcer, name) = (activity.clone(), source.clone());
        tx.after_commit(move || announcer.fetched(&name, Tally { accepted, ..Tally::default() }));

        let letter = match &hold {
            None => return Ok(Admission::Queued),
            Some(Hold::Misfit(cause)) => DeadLetter { reason: Reason::Rejected, cause },
            Some(Hold::Forgotten) => DeadLetter::FORGOTTEN,
        };
        let is_held = letter.apply_from(tx, first_seq, config, activity)?;
        Ok(if is_held { Admission::Held } else { Admission::Queued })
    }
}
