//! Deliveries whose outcome was lost, to a crash or to a restore.

use std::sync::Arc;
use std::time::Duration;

use super::conclusion::Transition;
use crate::config::Config;
use crate::inbox::Inbox;
use crate::model::{Name, Next, Outcome, Reason};
use crate::store::queue::leases::{self, Lease};
use crate::store::queue::{self, Entry, marks, undecided};
use crate::store::{self, DataDir, Store, Tx, WriteFailed, inbox, replaced, requests};

/// How many events one commit of a restore goes through.
const PAGE: usize = 1000;
const RESTORED: &str = "pending in a restored backup, so it may have been sent since";

/// A destination that has left the configuration cannot be assumed idempotent.
pub(super) fn may_repeat(tx: &Tx, config: &Config, seq: u64, lane: &str) -> store::Result<bool> {
    let Some(destination) = config.destination_of(lane) else { return Ok(false) };
    Ok(destination.idempotent || requests::method(tx, seq)?.is_some_and(|method| destination.may_repeat(&method)))
}

/// Settles what the last server left half done: the batches that it was queueing, and the deliveries that it had marked.
/// Each of those was perhaps sent, and never answered. Only a lease can still get its answer, and is left as it is.
pub fn settle_unanswered(inbox: &Inbox) -> Result<(), WriteFailed> {
    while inbox.store.write(queue::queue_deferred).wait()? {}
    let (config, activity) = (inbox.config(), inbox.activity.clone());
    let settle = move |tx: &mut Tx| {
        let outcome = Outcome::NoAnswer("hookbox stopped before the answer came".to_owned());
        let (mut leased, marked) = (leases::stored(tx)?, marks::entries(tx)?);
        let is_of = |lane: &Name, lease: &Lease, entry: &Entry| *lane == entry.lane && lease.seq == entry.seq;
        for (lane, leases) in &mut leased {
            // Nothing would ever end the lease of an event that has been discarded and pruned.
            leases.retain(|lease| marked.iter().any(|entry| is_of(lane, lease, entry)));
        }
        let is_pulled = |lane: &Name| config.destinations.get(lane).is_some_and(|it| it.is_pulled());
        // An offer that nobody has taken has had no effect, whatever has become of its destination.
        let needs_nothing = |entry: &Entry| {
            let mut all = leased.iter().flat_map(|(lane, leases)| leases.iter().map(move |lease| (lane, lease)));
            all.any(|(lane, lease)| is_of(lane, lease, entry) && (is_pulled(lane) || lease.offered_to.is_some()))
        };
        for entry in marked.into_iter().filter(|entry| !needs_nothing(entry)) {
            let attempts = config.destination_of(&entry.lane).map_or(1, |it| it.retry.attempts);
            let next = match may_repeat(tx, &config, entry.seq, &entry.lane)? {
                false => Next::Dead(Reason::Unknown),
                // The destination did nothing wrong, so there is no delay.
                true if entry.attempts + 1 < attempts => Next::Retry(Duration::ZERO),
                true => Next::Dead(Reason::Exhausted),
            };
            Transition::new(entry, &outcome, next, (tx.now, Duration::ZERO)).record(tx, &activity)?;
        }
        marks::clear(tx)?;
        for (lane, leases) in leased.iter().filter(|(lane, _)| is_pulled(lane)) {
            marks::set(tx, lane, &Vec::from_iter(leases.iter().map(|lease| lease.seq)))?;
            leases::set(tx, lane, leases.iter())?;
        }
        Ok(())
    };
    inbox.store.write(settle).wait()
}

/// Makes `unknown` each write of a restored database that may have gone out since the backup was taken.
/// Returns how many there were.
pub fn settle_restored(store: &Store, config: &Arc<Config>) -> anyhow::Result<u64> {
    while store.write(queue::queue_deferred).wait()? {}
    let live = DataDir::new(&config.data_dir)?;
    let forgot_at = store.read(|db| Ok(replaced::forgot_at(db, &live, store.now())))?;
    let forget = move |tx: &mut Tx| {
        inbox::set_forgot_at(tx, forgot_at)?;
        marks::clear(tx)?;
        undecided::hold(tx, 0, Reason::Unknown, RESTORED)?;
        inbox::outdate_counts(tx)
    };
    store.write(forget).wait()?;
    Ok(settle_replayed(store, config, &live)? + settle_pending(store, config)?)
}

fn settle_pending(store: &Store, config: &Arc<Config>) -> anyhow::Result<u64> {
    let (mut unknown, mut after) = (0, 0);
    loop {
        let entries = store.read(|db| queue::page(db, after + 1, PAGE))?;
        let config = config.clone();
        let Some(last) = entries.last() else { return Ok(unknown) };
        after = last.seq;
        let page = store.write(move |tx| {
            let mut unknown = 0;
            for entry in entries {
                if may_repeat(tx, &config, entry.seq, &entry.lane)? {
                    // A new `queued_at` makes it a new delivery. So a script that has run for it since the backup sees
                    // that its marker is an earlier delivery's, and the rows that it emits become `unknown`.
                    queue::requeue(tx, &entry)?;
                } else {
                    Transition::unknown(entry, RESTORED, tx.now).write(tx, None)?;
                    unknown += 1;
                }
            }
            Ok(unknown)
        });
        unknown += page.wait()?;
    }
}

/// Makes `unknown` the backup's dead letters that the database being replaced shows to have been replayed since.
fn settle_replayed(store: &Store, config: &Arc<Config>, live: &DataDir) -> anyhow::Result<u64> {
    let (replayed, config) = (store.read(|db| replaced::replayed_since(db, live))?, config.clone());
    let commit = store.write(move |tx| {
        let mut unknown = 0;
        for replaced::DeadLetter { seq, destination, source, reason } in replayed {
            if !may_repeat(tx, &config, seq, &destination)? {
                queue::make_unknown(tx, seq, &destination, &source, reason)?;
                unknown += 1;
            }
        }
        Ok(unknown)
    });
    Ok(commit.wait()?)
}
