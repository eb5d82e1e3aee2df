//! The one way in, for webhooks, emitted rows, alerts and replays: route, commit, wake, announce.

mod arrival;

mod choosing;
mod clock;
mod dead_letters;
mod deciding;
mod fetched;
mod opened;
mod partner_tokens;
mod refused;
mod renames;
mod replay;

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};

pub use self::arrival::{OwnEvent, Receipt, Routed};
use self::clock::TrustedClock;
pub use self::dead_letters::DeadLetter;
pub use self::fetched::{Admission, Hold};
pub use self::opened::{LastOpened, SharedOpened, open};
use self::partner_tokens::PartnerTokens;
pub use self::refused::Readmission;
use self::refused::Refused;
pub use self::renames::{recall_names, rename_restored};
use crate::activity::Activity;
use crate::config::Config;
use crate::model::{Clock, Tally, rough};
use crate::store::{Checkpoints, Commit, DataDir, Store, WriteFailed, inbox, partners, queue, symptoms, tallies};

/// The writer, or delivery, is stuck if it has not moved for this long.
const STALLED_AFTER: Duration = Duration::from_secs(10);

pub struct Inbox {
    pub store: Store,
    pub activity: Arc<Activity>,
    pub partner_tokens: Arc<PartnerTokens>,
    config: RwLock<Arc<Config>>,
    trusted_clock: Mutex<TrustedClock>,
    refused: Refused,
    queueing: tokio::sync::Mutex<()>,
}

/// Why a webhook was not stored.
#[derive(Debug, thiserror::Error)]
pub enum NotStored {
    #[error("the disk has less free space than min_free ({})", ByteSize(*.0))]
    LowDisk(u64),
    #[error(transparent)]
    WriteFailed(#[from] WriteFailed),
    #[error("its signature is good, but has come before with another body, so this is not the provider's")]
    TokenReused,
    #[error("this key has come before with other content; send the same content again, or use a new key")]
    KeyReused,
}

impl Inbox {
    /// The caller holds the folder's lock.
    pub fn new(config: Arc<Config>, dir: &DataDir, checkpoints: Checkpoints, clock: Clock) -> anyhow::Result<Self> {
        let store = Store::open(dir, checkpoints, clock)?;
        let activity = Arc::new(Activity::new(store.read(tallies::all_time)?, store.read(symptoms::load)?));
        for (source, tally) in store.read(tallies::missing)? {
            activity.statistics().count(&source, tally);
        }
        let trusted = store.read(inbox::trusted_time)?.unwrap_or_else(|| clock.now());
        let partner_tokens = Arc::<PartnerTokens>::default();
        partner_tokens.replace(Vec::new(), store.read(|db| partners::tokens(db, None))?);
        Ok(Self {
            partner_tokens,
            store,
            activity,
            config: config.into(),
            refused: Refused::new(dir),
            queueing: Default::default(),
            trusted_clock: TrustedClock::new(trusted, Instant::now()).into(),
        })
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.read().clone()
    }

    pub fn reconfigure(&self, config: Arc<Config>) {
        *self.config.write() = config;
    }

    /// Has the database note the configuration that a server runs on, and the time that it trusts.
    pub fn remember(&self) -> Commit<()> {
        let (config, trusted) = (self.config(), self.trusted_now());
        self.store.write(move |tx| {
            let retentions: Vec<_> = config.sources.values().map(|it| (it.name.clone(), it.retention)).collect();
            inbox::remember_config(tx, &config.digest, &retentions)?;
            tallies::begin(tx)?;
            inbox::set_trusted_time(tx, trusted)
        })
    }

    /// Writes down the counts and symptoms that the database lacks.
    pub fn save_tallies(&self) -> Commit<()> {
        let (activity, own_source) = (self.activity.clone(), self.config().alerts().name.clone());
        self.store.write(move |tx| {
            // Taken here, where they match the events that have been committed.
            let mut unsaved = activity.take_unsaved();
            if unsaved.tallies.is_empty() {
                // Only a write shows whether the database can be written.
                unsaved.tallies.insert(own_source, Tally::default());
            }
            tallies::add(tx, &unsaved.tallies)?;
            symptoms::save(tx, &unsaved.symptoms)?;
            tx.after_commit(|| unsaved.saved());
            Ok(())
        })
    }

    /// The time that retention goes by. It is behind the wall clock while that is in doubt.
    pub fn trusted_now(&self) -> Timestamp {
        self.trusted_clock.lock().now(self.store.now(), Instant::now())
    }

    /// Stores a webhook, and returns once it is on disk. `held` is dropped when its memory has been freed.
    pub async fn receive(
        self: &Arc<Self>,
        mut routed: Routed,
        config: &Config,
        held: impl Send + 'static,
    ) -> Result<Receipt, NotStored> {
        let (activity, min_free, window) = (self.activity.clone(), config.min_free, config.dedupe_window);
        let is_deferred = routed.is_deferred();
        let commit = self.store.write(move |tx| {
            // The request comes back, because freeing it would cost the writer a twentieth of its time.
            Ok((routed.admit_webhook(tx, min_free, window, activity)?, routed, held))
        });
        if is_deferred {
            tokio::spawn(self.clone().queue_deferred());
        }
        commit.await?.0
    }

    /// One task at a time, so that a commit has at most one page of this.
    async fn queue_deferred(self: Arc<Self>) {
        let _turn = self.queueing.lock().await;
        loop {
            match self.store.write(queue::queue_deferred).await {
                Ok(true) => {}
                Ok(false) => return,
                Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
    }

    /// What has stopped moving. Only a restart cures this.
    pub fn stall(&self) -> Option<String> {
        let busy_for = self.store.busy_for();
        if busy_for > STALLED_AFTER {
            return Some(format!("a write to the database has been stuck for {}", rough(busy_for)));
        }
        let quiet_for = self.activity.statistics().delivery_beat?.elapsed();
        (quiet_for > STALLED_AFTER).then(|| format!("delivery has been stuck for {}", rough(quiet_for)))
    }

    /// Whether hookbox itself is moving and can store a webhook.
    pub fn is_healthy(&self) -> bool {
        let has_space = self.store.dir().free_bytes() >= self.config().min_free;
        has_space && self.store.failure().is_none() && self.stall().is_none()
    }
}
