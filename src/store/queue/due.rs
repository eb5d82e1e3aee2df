//! Finding what is due, and setting aside what may not go yet.

use std::ops::ControlFlow;

use jiff::Timestamp;
use rusqlite::{Result, ToSql};

use super::{DUE_AGAIN, Entry, Phase};
use crate::model::Name;
use crate::store::Tx;
use crate::store::columns::{Millis, first, time};

/// How many deliveries one call of [`unpark`] moves: about a millisecond of the writer's time.
const PAGE: usize = 500;

/// Which of a lane's deliveries to look through.
#[derive(Clone, Copy)]
pub enum Scan<'a> {
    /// Those of one phase that are due, the longest waiting first.
    Oldest(Phase),
    Newest(Phase),
    /// Retries that are not due yet, the next first.
    Upcoming,
    OldestParked {
        source: &'a str,
        from_seq: u64,
    },
    NewestParked {
        source: &'a str,
    },
}

impl Scan<'_> {
    pub fn phase(self) -> Phase {
        match self {
            Self::Oldest(phase) | Self::Newest(phase) => phase,
            Self::Upcoming => Phase::Retry,
            Self::OldestParked { .. } | Self::NewestParked { .. } => Phase::Parked,
        }
    }
}

/// Shows `visit` one delivery after another, until it says to stop. It must not change the queue.
pub fn scan(tx: &Tx, lane: &Name, scan: Scan, mut visit: impl FnMut(Entry) -> Result<ControlFlow<()>>) -> Result<()> {
    macro_rules! select {
        ($rest:literal) => {
            concat!("SELECT seq, source, entity, queued_at, attempts, losses, replay FROM queue INDEXED BY ", $rest)
        };
    }
    let now = Millis(tx.now);
    let (sql, values): (_, &[&dyn ToSql]) = match &scan {
        Scan::Oldest(phase) => (
            select!("queue_by_due WHERE lane = ? AND phase = ? AND due_at <= ? ORDER BY due_at, seq"),
            &[lane, phase, &now],
        ),
        Scan::Newest(phase) => (
            select!("queue_by_due WHERE lane = ? AND phase = ? AND due_at <= ? ORDER BY due_at DESC, seq DESC"),
            &[lane, phase, &now],
        ),
        Scan::Upcoming => (
            select!("queue_by_due WHERE lane = ? AND phase = 'retry' AND due_at > ? ORDER BY due_at, seq"),
            &[lane, &now],
        ),
        Scan::OldestParked { source, from_seq } => (
            select!("queue_parked WHERE lane = ? AND source = ? AND seq >= ? AND phase = 'parked' ORDER BY seq"),
            &[lane, source, from_seq],
        ),
        Scan::NewestParked { source } => (
            select!("queue_parked WHERE lane = ? AND source = ? AND phase = 'parked' ORDER BY seq DESC"),
            &[lane, source],
        ),
    };
    let mut statement = tx.prepare_cached(sql)?;
    let mut rows = statement.query(values)?;
    while let Some(row) = rows.next()?
        && visit(Entry::read(row, lane)?)?.is_continue()
    {}
    Ok(())
}

/// `phase` is [`Phase::Behind`] or [`Phase::Parked`].
pub fn set_aside(tx: &Tx, seq: u64, lane: &str, phase: Phase) -> Result<()> {
    tx.run("UPDATE queue SET phase = ?, due_at = 0 WHERE seq = ? AND lane = ?", (phase, seq, lane)).map(drop)
}

/// Makes a page of parked deliveries due again, from the sources that `may_go`. Returns whether there may be more.
pub fn unpark(tx: &mut Tx, lane: &Name, may_go: impl Fn(&str) -> bool) -> Result<bool> {
    let next_source =
        "SELECT source FROM queue INDEXED BY queue_parked WHERE lane = ? AND source > ? AND phase = 'parked'";
    let mut source = String::new();
    while let Some(next) = first(tx, next_source, (lane, &source), |row| row.get(0))? {
        source = next;
        if may_go(&source) {
            let sql = format!(
                "UPDATE queue SET phase = {DUE_AGAIN} WHERE lane = ?1 AND seq IN (
                     SELECT seq FROM queue INDEXED BY queue_parked
                     WHERE lane = ?1 AND source = ?2 AND phase = 'parked' LIMIT ?3)"
            );
            tx.run(&sql, (lane, &source, PAGE))?;
            tx.wake(lane);
            return Ok(true);
        }
    }
    Ok(false)
}

/// When the lane's next retry comes due, leaving out those that already are.
pub fn next_retry(tx: &Tx, lane: &str) -> Result<Option<Timestamp>> {
    let sql = "SELECT due_at FROM queue INDEXED BY queue_by_due
               WHERE lane = ? AND phase = 'retry' AND due_at > ? ORDER BY due_at LIMIT 1";
    first(tx, sql, (lane, Millis(tx.now)), |row| time(row, 0))
}

/// When the last of the replays that are due was queued. A replay goes through its events in order of seq.
pub fn last_replayed_at(tx: &Tx, lane: &str) -> Result<Option<Timestamp>> {
    let sql = "SELECT queued_at FROM queue INDEXED BY queue_by_due
               WHERE lane = ? AND phase = 'replay' ORDER BY due_at DESC, seq DESC";
    first(tx, sql, [lane], |row| time(row, 0))
}
