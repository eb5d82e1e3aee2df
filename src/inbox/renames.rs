//! Carrying out `was`: the database follows the configuration's names, and a key is known under any of them.

use std::path::Path;
use std::time::{Duration, Instant};

use super::{Inbox, Routed};
use crate::config::Config;
use crate::model::{EventId, Rename, Role};
use crate::store::{self, Store, Tx, keys, renames};

/// Gives `config` the renames that its database remembers, which has to be done before it is put to use.
/// A former name that it uses again is a `ConfigError`.
pub fn recall_names(config: &Config) -> anyhow::Result<()> {
    recall(config, renames::remembered(&config.data_dir)?, &config.data_dir)
}

/// Only a new `was` needs the names in `data_dir`. So a damaged page of events cannot keep any other start from going on.
fn recall(config: &Config, remembered: Vec<Rename>, data_dir: &Path) -> anyhow::Result<()> {
    let stored = config.declares_more_than(&remembered).then(|| renames::stored_names(data_dir)).transpose()?;
    Ok(config.recall(remembered, |role, name| stored.as_ref().is_some_and(|it| it.of(role).contains(name)))?)
}

/// Brings a backup that is being restored up to the present names, even if it is older than a `was` that has since left
/// the file. If the live database is lost or damaged, the backup's own memory has to do.
pub fn rename_restored(backup: &Store, config: &Config) -> anyhow::Result<()> {
    let mut remembered = renames::remembered(&config.data_dir).unwrap_or_default();
    let mut own = renames::remembered(backup.dir().path())?;
    own.retain(|it| remembered.iter().all(|live| (live.role, &live.from) != (it.role, &it.from)));
    remembered.append(&mut own);
    recall(config, remembered, backup.dir().path())?;
    while step(backup, config.renames(), false)? {}
    Ok(())
}

/// Returns whether anything moved.
fn step(store: &Store, all: &[Rename], is_served: bool) -> anyhow::Result<bool> {
    let mut due = Vec::new();
    for rename in all {
        due.extend(store.read(|db| renames::is_due(db, rename))?.then(|| rename.clone()));
    }
    if due.is_empty() {
        return Ok(false);
    }
    let commit =
        store.write(move |tx| due.iter().try_fold(false, |moved, it| Ok(moved | renames::step(tx, it, is_served)?)));
    Ok(commit.wait()?)
}

impl Inbox {
    /// Moves what is under former names for about `limit`, and returns whether more could be moved at once. What is in
    /// flight, which nothing is unless delivery `is_served`, is left for a later call. Blocks.
    pub fn follow_renames(&self, limit: Duration, is_served: bool) -> anyhow::Result<bool> {
        let (config, started) = (self.config(), Instant::now());
        self.rename_counters();
        for Rename { from, to, .. } in config.renames().iter().filter(|rename| rename.role == Role::Source) {
            self.rename_refused(from, to)?;
        }
        while step(&self.store, config.renames(), is_served)? {
            if started.elapsed() > limit {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The part of [`Self::follow_renames`] that is in memory.
    pub fn rename_counters(&self) {
        for Rename { from, to, .. } in self.config().renames().iter().filter(|rename| rename.role == Role::Source) {
            self.activity.statistics().rename_source(from, to);
        }
    }
}

impl Routed {
    /// Ids are made from a source's first name. But it may have run under a later one before `was` tied them together,
    /// and a key that came then keeps the id that it got.
    pub(super) fn keep_known_ids(&mut self, tx: &mut Tx) -> store::Result<()> {
        let caller = self.caller.as_deref().unwrap_or("");
        for name in std::mem::take(&mut self.later_names) {
            for event in self.events.iter_mut().flat_map(|arrival| &mut arrival.events) {
                let id = EventId::new(&name, caller, &event.key);
                if keys::find(tx, id)?.is_some() {
                    event.id = id;
                }
            }
        }
        Ok(())
    }
}
