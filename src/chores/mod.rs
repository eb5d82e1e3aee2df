//! The server's background work: watching for problems, and retention. Each has a thread, so neither delays the other.

mod alerts;
mod problems;
mod retention;
mod snapshot;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use self::alerts::Alerts;
pub use self::problems::{Problem, notes, problems};
pub use self::retention::Pass;
pub use self::snapshot::{DestinationStatus, Snapshot, SourceStatus};
use crate::inbox::Inbox;
use crate::store::{queue, tallies};

const TICK: Duration = Duration::from_millis(500);
/// A clock that leaps forward may be wrong, and pruning by it cannot be undone. It gets this long to be put right.
const DISTRUST: Duration = Duration::from_hours(1);

/// Dropping this stops the chores.
pub struct Chores(Vec<(mpsc::Sender<()>, JoinHandle<()>)>);

/// Ends when [`Chores`] is dropped.
struct Shift(Receiver<()>);

impl Shift {
    /// Returns whether to go on.
    fn rest(&self, duration: Duration) -> bool {
        self.0.recv_timeout(duration) == Err(RecvTimeoutError::Timeout)
    }
}

impl Chores {
    pub fn start(inbox: &Arc<Inbox>, started_at: Timestamp) -> std::io::Result<Self> {
        let spawn = |name: &str, chore: fn(&Inbox, &Shift, Timestamp)| {
            let ((stop, shift), inbox) = (mpsc::channel(), inbox.clone());
            let thread =
                thread::Builder::new().name(name.into()).spawn(move || chore(&inbox, &Shift(shift), started_at));
            thread.map(|thread| (stop, thread))
        };
        Ok(Self(vec![spawn("watch", watch)?, spawn("retention", prune)?]))
    }
}

impl Drop for Chores {
    fn drop(&mut self) {
        for (stop, thread) in self.0.drain(..) {
            drop(stop);
            let _ = thread.join();
        }
    }
}

fn watch(inbox: &Inbox, shift: &Shift, started_at: Timestamp) {
    let (mut alerts, mut clocks) = (Alerts::default(), Clocks(started_at, Instant::now()));
    while shift.rest(TICK) {
        let jump = clocks.jump(inbox);
        if jump < SignedDuration::from_secs(-2) {
            let config = inbox.config();
            drop(
                inbox.store.write(move |tx| {
                    config.destinations.keys().try_for_each(|name| queue::shift_retries(tx, name, jump))
                }),
            );
        }
        save_tallies(inbox);
        match Snapshot::take(inbox, Some(started_at)) {
            Ok(snapshot) => alerts.observe(&snapshot),
            Err(error) => tracing::error!("{error:#}"),
        }
        alerts.send_due(inbox, Instant::now());
    }
    alerts.send_all(inbox);
    save_tallies(inbox);
}

/// Also finds out when a database that could not be written can be again, with no webhook to try it.
fn save_tallies(inbox: &Inbox) {
    let mut unsaved = inbox.activity.board().take_unsaved();
    if inbox.store.failure().is_some() {
        unsaved.entry(inbox.config().alerts().name.clone()).or_default();
    }
    if !unsaved.is_empty() {
        let copy = unsaved.clone();
        if inbox.store.write(move |tx| tallies::add(tx, &copy)).wait().is_err() {
            inbox.activity.board().put_back_unsaved(unsaved);
        }
    }
}

fn prune(inbox: &Inbox, shift: &Shift, started_at: Timestamp) {
    let mut clocks = Clocks(started_at, Instant::now());
    let (mut last_pass, mut trusted_from) = (None::<Instant>, Instant::now());
    while shift.rest(Duration::from_secs(1)) {
        let (config, now) = (inbox.config(), inbox.store.now());
        if clocks.jump(inbox) > SignedDuration::from_hours(1) {
            tracing::warn!("the clock has jumped forward; nothing is pruned for an hour, in case it is wrong");
            trusted_from = Instant::now() + DISTRUST;
        }
        if Instant::now() < trusted_from || last_pass.is_some_and(|last| last.elapsed() < retention::interval(&config))
        {
            continue;
        }
        last_pass = Some(Instant::now());
        let shrink = snapshot::is_low(inbox.store.dir().free_bytes(), config.min_free);
        let mut pass = Pass { shrink, ..Pass::at(now) };
        while !pass.is_done() {
            let started = Instant::now();
            if let Err(error) = pass.step(inbox) {
                tracing::warn!("cannot prune: {error:#}");
                break;
            }
            // At least half of the writer's time stays with arrivals.
            if !shift.rest(started.elapsed().min(TICK)) {
                return;
            }
        }
    }
}

/// The wall clock and the steady clock at one moment.
struct Clocks(Timestamp, Instant);

impl Clocks {
    /// How far the wall clock has been moved since the last call.
    fn jump(&mut self, inbox: &Inbox) -> SignedDuration {
        let Self(wall, steady) = std::mem::replace(self, Self(inbox.store.now(), Instant::now()));
        self.0.duration_since(wall + (self.1 - steady))
    }
}
