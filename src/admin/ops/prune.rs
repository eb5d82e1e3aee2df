use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::admin::{Admin, Operation, Result};
use crate::chores::Pass;

/// How long one call works before it reports progress.
const TURN: Duration = Duration::from_millis(200);

/// Carries a pass of retention on. Call it with its own output until the pass is done.
#[derive(Serialize, Deserialize)]
pub struct Prune {
    pub pass: Pass,
    log_id: Option<u64>,
}

impl Prune {
    pub fn new(pass: Pass) -> Self {
        Self { pass, log_id: None }
    }
}

impl Operation for Prune {
    const NAME: &str = "prune";
    type Output = Self;

    fn run(mut self, admin: &Admin) -> Result<Self> {
        let (started, events_before) = (Instant::now(), self.pass.events);
        while !self.pass.is_done() && started.elapsed() < TURN {
            self.pass.step(&admin.inbox)?;
        }
        let pruned = self.pass.events - events_before;
        if !self.pass.dry_run && (pruned > 0 || self.log_id.is_none()) {
            let detail = self.pass.before.map_or("by retention".to_owned(), |before| format!("--before {before:.0}"));
            let entry = admin.log_entry(self.log_id, "prune", detail);
            self.log_id = Some(admin.inbox.store.write(move |tx| entry.log(tx, pruned)).wait()?);
        }
        Ok(self)
    }
}
