//! The one way in, for webhooks, emitted rows, alerts and replays: route, commit, wake, announce.

mod arrival;
mod opened;
mod replay;

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::RwLock;

pub use self::arrival::{OwnEvent, Receipt, Routed};
pub use self::opened::{LastOpened, Opened};
use crate::activity::Activity;
use crate::config::Config;
use crate::model::{Clock, rough};
use crate::store::{Checkpoints, DataDir, Store, tallies};

/// The writer, or a destination's loop, is stuck if it has not moved for this long.
const STALLED_AFTER: Duration = Duration::from_secs(10);

pub struct Inbox {
    pub store: Store,
    pub activity: Arc<Activity>,
    config: RwLock<Arc<Config>>,
}

impl Inbox {
    /// The caller holds the folder's lock.
    pub fn open(config: Arc<Config>, dir: &DataDir, checkpoints: Checkpoints, clock: Clock) -> anyhow::Result<Self> {
        let store = Store::open(dir, checkpoints, clock)?;
        let activity = Arc::new(Activity::new(store.read(tallies::all_time)?));
        Ok(Self { store, activity, config: RwLock::new(config) })
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.read().clone()
    }

    pub fn reconfigure(&self, config: Arc<Config>) {
        *self.config.write() = config;
    }

    /// Stores a webhook, and returns once it is on disk. The error says why nothing was stored.
    pub async fn receive(&self, routed: Routed, min_free: u64) -> Result<Receipt, String> {
        let activity = self.activity.clone();
        let commit = self.store.write(move |tx| match lack_of_space(tx.free_bytes(), min_free) {
            Some(cause) => Ok(Err(cause)),
            None => routed.admit(tx, activity).map(Ok),
        });
        commit.await.map_err(|failure| failure.to_string())?
    }

    /// What has stopped moving. Only a restart cures this.
    pub fn stall(&self) -> Option<String> {
        let busy_for = self.store.busy_for();
        if busy_for > STALLED_AFTER {
            return Some(format!("a write to the database has been stuck for {}", rough(busy_for)));
        }
        let (destination, quiet_for) = self.activity.quietest_loop().filter(|(_, quiet)| *quiet > STALLED_AFTER)?;
        Some(format!("delivery to {destination} has been stuck for {}", rough(quiet_for)))
    }

    /// Whether hookbox itself is moving and can store a webhook.
    pub fn is_healthy(&self) -> bool {
        let has_space = self.store.dir().free_bytes() >= self.config().min_free;
        has_space && self.store.failure().is_none() && self.stall().is_none()
    }
}

fn lack_of_space(free: u64, min_free: u64) -> Option<String> {
    (free < min_free).then(|| format!("the disk has less free space than min_free ({})", ByteSize(min_free)))
}
