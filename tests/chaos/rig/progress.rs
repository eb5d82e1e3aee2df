//! Waiting for something that may take long, as long as it moves.

use std::time::Instant;

use crate::support::LONGEST_WAIT;

pub struct Progress {
    what: &'static str,
    last: (u64, Instant),
}

impl Progress {
    pub fn new(what: &'static str) -> Self {
        Self { what, last: (0, Instant::now()) }
    }

    pub fn note(&mut self, value: u64) {
        if value != self.last.0 {
            self.last = (value, Instant::now());
        }
        assert!(self.last.1.elapsed() < LONGEST_WAIT, "gave up waiting until {}: stuck at {value}", self.what);
    }
}
