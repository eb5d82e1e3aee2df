use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Name, Reason, Status};

/// What has happened at one source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// New events.
    pub accepted: u64,
    /// Items whose key was known.
    pub duplicate: u64,
    /// Requests that were turned away.
    pub refused: u64,
    /// Attempts that did not deliver.
    pub failed: u64,
    /// Bodies that could not be read, and so became one event.
    pub unsplit: u64,
    /// The last authentic request.
    pub last_seen_at: Option<Timestamp>,
}

impl Tally {
    pub fn add(&mut self, more: &Self) {
        self.accepted += more.accepted;
        self.duplicate += more.duplicate;
        self.refused += more.refused;
        self.failed += more.failed;
        self.unsplit += more.unsplit;
        self.last_seen_at = more.last_seen_at.or(self.last_seen_at);
    }
}

/// How many deliveries share a destination, status and reason.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Count {
    pub destination: Name,
    pub status: Status,
    pub reason: Option<Reason>,
    pub count: u64,
}
