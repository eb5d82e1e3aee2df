//! Deliveries whose outcome was lost, to a crash or to a restore.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::attempt::{Conclusion, blank_attempt};
use super::retry::{self, Circumstances};
use crate::config::{Config, Retry};
use crate::inbox::Inbox;
use crate::model::{Attempt, Next, Outcome, Reason};
use crate::store::queue::{self, Job};
use crate::store::{self, Store, Tx, requests};

/// A destination that has left the configuration cannot be assumed idempotent.
fn may_repeat(tx: &Tx, config: &Config, job: &Job) -> store::Result<bool> {
    let method = requests::method(tx, job.event.request)?;
    Ok(config.destinations.get(&job.destination).is_some_and(|destination| destination.may_repeat(&method)))
}

/// Settles what the last server had marked when it died: each was perhaps sent, and never answered.
pub fn settle_unanswered(inbox: &Inbox) -> Result<(), store::WriteFailed> {
    let (config, activity) = (inbox.config(), inbox.activity.clone());
    let settle = move |tx: &mut Tx| {
        for job in queue::marked(tx)? {
            let cause = "hookbox stopped before the answer came".to_owned();
            let attempt = Attempt { error: Some(cause.clone()), ..blank_attempt(&job, tx.now) };
            let attempts =
                config.destinations.get(&job.destination).map_or(1, |destination| destination.retry.attempts);
            // The destination did nothing wrong, so there is no delay.
            let retry = &Retry { attempts, first: Duration::ZERO, ..Retry::default() };
            let may_repeat = may_repeat(tx, &config, &job)?;
            let circumstances = Circumstances { retry, attempt: job.attempt, may_repeat, wait_when_down: true };
            let next = retry::next(&Outcome::NoAnswer(cause), &circumstances, 0.0);
            Conclusion { job, attempt, next, rows: Vec::new(), config: config.clone() }.record(tx, &activity)?;
        }
        Ok(())
    };
    inbox.store.write(settle).wait()
}

/// Makes the pending writes of a restored database `unknown`: they may have gone out since the backup was taken.
/// Returns how many there were.
pub fn settle_restored(store: &Store, config: &Arc<Config>) -> anyhow::Result<u64> {
    let mut unknown = 0;
    let destinations = store.read(store::totals::deliveries)?.into_iter().map(|count| count.destination);
    for destination in destinations.collect::<BTreeSet<_>>() {
        let mut after = 0;
        loop {
            let (jobs, config) = (store.read(|db| queue::pending(db, &destination, after))?, config.clone());
            let Some(last) = jobs.last() else { break };
            after = last.event.seq;
            let page = store.write(move |tx| {
                let mut unknown = 0;
                for job in jobs {
                    if !may_repeat(tx, &config, &job)? {
                        let error = Some("pending in a restored backup, so it may have been sent since".to_owned());
                        let attempt = Attempt { error, ..blank_attempt(&job, tx.now) };
                        queue::finish(tx, &job, &attempt, Next::Dead(Reason::Unknown))?;
                        unknown += 1;
                    }
                }
                Ok(unknown)
            });
            unknown += page.wait()?;
        }
    }
    Ok(unknown)
}
