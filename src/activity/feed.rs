//! The live feed. Readers pull from a ring, so a slow one misses notes and never holds anyone up.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Refusal;
use crate::model::{Attempt, Next, Status};

const CAPACITY: usize = 4096;
/// How long notes are kept after the last read.
const WATCHED_FOR: Duration = Duration::from_secs(10);

/// Arrivals are not among these: they are read from the database, which has them all.
#[derive(Clone)]
pub enum Note {
    Attempt { seq: u64, attempt: Attempt, next: Next, status: Status },
    Refusal(Refusal),
    State { id: u64 },
}

#[derive(Default)]
pub struct Feed {
    ring: Mutex<Ring>,
    changed: Condvar,
}

#[derive(Default)]
struct Ring {
    notes: VecDeque<Note>,
    /// How many notes there have been.
    end: u64,
    watched_until: Option<Instant>,
}

pub struct News {
    pub notes: Vec<Note>,
    pub missed: u64,
    /// Where to read from next.
    pub position: u64,
}

impl Feed {
    pub fn add(&self, note: impl FnOnce() -> Note) {
        let mut ring = self.ring.lock();
        ring.end += 1;
        if ring.watched_until.is_none_or(|until| until < Instant::now()) {
            ring.notes = VecDeque::new();
            return;
        }
        if ring.notes.len() == CAPACITY {
            ring.notes.pop_front();
        }
        ring.notes.push_back(note());
        self.changed.notify_all();
    }

    pub(super) fn announce_events(&self) {
        self.changed.notify_all();
    }

    /// The notes from `position` on, or from now on. If there are none, waits up to `timeout` for anything to happen.
    pub fn read(&self, position: Option<u64>, timeout: Duration) -> News {
        let mut ring = self.ring.lock();
        ring.watched_until = Some(Instant::now() + WATCHED_FOR);
        let position = position.map_or(ring.end, |position| position.min(ring.end));
        if position == ring.end {
            self.changed.wait_for(&mut ring, timeout);
        }
        let wanted = (ring.end - position) as usize;
        let kept = wanted.min(ring.notes.len());
        let notes = ring.notes.range(ring.notes.len() - kept..).cloned().collect();
        News { notes, missed: (wanted - kept) as u64, position: ring.end }
    }
}
