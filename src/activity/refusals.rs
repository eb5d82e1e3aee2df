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
    /// It carried its provider's signature or token, right or wrong, as a scanner's request does not.
    #[serde(rename = "signed")]
    pub is_signed: bool,
}

impl Refusal {
    /// A crawler's GET says nothing about the provider, and a 503 is hookbox's own trouble.
    pub fn is_rejection(&self) -> bool {
        matches!(self.status, 401 | 403 | 413)
    }

    /// A cause may hold a number that differs each time, such as the seconds of a clock's skew.
    fn has_same_cause(&self, other: &Self) -> bool {
        let is_word = |byte: &u8| self.status != 401 || !byte.is_ascii_digit();
        self.cause.bytes().filter(is_word).eq(other.cause.bytes().filter(is_word))
    }
}

#[derive(Default)]
pub struct Refusals {
    recent: BTreeMap<Option<Name>, VecDeque<Refusal>>,
}

impl Refusals {
    pub(super) fn add(&mut self, mut refusal: Refusal) {
        let recent = self.recent.entry(refusal.source.clone()).or_default();
        let same = recent.iter().position(|earlier| earlier.has_same_cause(&refusal));
        refusal.count += same.and_then(|index| recent.remove(index)).map_or(0, |earlier| earlier.count);
        recent.truncate(KEPT_PER_SOURCE - 1);
        recent.push_front(refusal);
    }

    /// Newest first.
    pub fn list(&self) -> Vec<Refusal> {
        let mut all: Vec<_> = self.recent.values().flatten().cloned().collect();
        all.sort_by_key(|refusal| std::cmp::Reverse(refusal.at));
        all
    }
}
