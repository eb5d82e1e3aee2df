//! Recent refusals. Each source has a short list of its own, so a flood at one hides nothing at another.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Name;

const KEPT_PER_SOURCE: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub at: Timestamp,
    /// `None` if no source has the path.
    pub source: Option<Name>,
    pub client: String,
    pub status: u16,
    /// Safe to print.
    pub cause: String,
    /// How often this cause has come up; `at` and `client` are the last one's.
    pub count: u64,
}

impl Refusal {
    /// A crawler's GET says nothing about the provider, and a 503 is hookbox's own trouble.
    pub fn is_rejection(&self) -> bool {
        matches!(self.status, 401 | 403 | 413)
    }
}

#[derive(Default)]
pub struct Refusals {
    recent: BTreeMap<Option<Name>, VecDeque<Refusal>>,
    /// Refusals since each source's last authentic request.
    streaks: BTreeMap<Name, u64>,
}

impl Refusals {
    pub(super) fn add(&mut self, mut refusal: Refusal) {
        if let Some(source) = refusal.source.as_ref().filter(|_| refusal.is_rejection()) {
            *self.streaks.entry(source.clone()).or_default() += 1;
        }
        let recent = self.recent.entry(refusal.source.clone()).or_default();
        let same = recent.iter().position(|earlier| earlier.cause == refusal.cause);
        refusal.count += same.and_then(|index| recent.remove(index)).map_or(0, |earlier| earlier.count);
        recent.truncate(KEPT_PER_SOURCE - 1);
        recent.push_front(refusal);
    }

    pub(super) fn end_streak(&mut self, source: &str) {
        self.streaks.remove(source);
    }

    pub fn streak(&self, source: &str) -> u64 {
        self.streaks.get(source).copied().unwrap_or(0)
    }

    /// Newest first.
    pub fn list(&self) -> Vec<Refusal> {
        let mut all: Vec<_> = self.recent.values().flatten().cloned().collect();
        all.sort_by_key(|refusal| std::cmp::Reverse(refusal.at));
        all
    }
}
