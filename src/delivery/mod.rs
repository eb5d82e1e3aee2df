//! The worker pool that forwards events.
//!
//! Each destination has a lane, which keeps open connections ready. The writer pairs them with due deliveries at the
//! end of every transaction, so an arrival is marked in its own commit, a result shares one with the next mark, and
//! nothing is marked while there is no connection to send it on.

mod attempt;
mod forward;
mod gate;
mod http;
mod keep_alive;
mod lane;
mod loader;
#[cfg(feature = "nats")]
mod nats;
mod parcel;
mod recovery;
mod retry;
mod slots;
mod sqlite;
mod states;
mod transport;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

pub use self::forward::request as forwarded_request;
pub use self::http::post;
use self::lane::Lane;
pub use self::parcel::Parcel;
pub use self::recovery::{settle_restored, settle_unanswered};
use self::slots::Slots;
use self::transport::Link;
pub use self::transport::check;
use crate::config::Settings;
use crate::inbox::Inbox;
use crate::model::Name;

pub struct Pool {
    shared: Arc<Shared>,
    /// Also held by the writer's hook, so nothing in here may own the store.
    lanes: Arc<RwLock<BTreeMap<Name, Arc<Slots>>>>,
    runtime: Handle,
}

/// What every lane and attempt uses.
struct Shared {
    inbox: Arc<Inbox>,
    /// Lanes and attempts: what a clean stop waits for.
    tasks: TaskTracker,
    in_memory: loader::InMemory,
}

impl Pool {
    pub fn start(inbox: Arc<Inbox>, settings: &Arc<Settings>, runtime: Handle) -> Self {
        let lanes = Arc::<RwLock<BTreeMap<Name, Arc<Slots>>>>::default();
        let hooked = lanes.clone();
        inbox.store.before_each_commit(move |tx| {
            let lanes = hooked.read();
            tx.take_woken().iter().filter_map(|name| lanes.get(name)).try_for_each(|slots| slots.claim(tx))
        });
        let shared = Arc::new(Shared { inbox, tasks: TaskTracker::new(), in_memory: Default::default() });
        let pool = Self { shared, lanes, runtime };
        pool.reconfigure(settings);
        pool
    }

    /// Attempts in flight finish under the settings that they began with.
    pub fn reconfigure(&self, settings: &Arc<Settings>) {
        let mut lanes = self.lanes.write();
        lanes.extract_if(.., |name, _| !settings.targets.contains_key(name)).for_each(|(_, slots)| slots.close());
        for (name, destination) in &settings.config.destinations {
            let link = Arc::new(Link::new(destination.clone(), settings.clone()));
            if let Some(slots) = lanes.get(name) {
                slots.relink(link);
            } else {
                let (slots, messages) = Slots::new(link, self.shared.inbox.activity.clone());
                self.shared.tasks.spawn_on(Lane::new(slots.clone(), self.shared.clone()).run(messages), &self.runtime);
                lanes.insert(name.clone(), slots);
            }
        }
    }

    /// Starts no new attempt, and returns when those in flight have been recorded.
    pub async fn stop(&self) {
        std::mem::take(&mut *self.lanes.write()).values().for_each(|slots| slots.close());
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
    }
}
