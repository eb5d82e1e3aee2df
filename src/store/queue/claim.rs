//! Finding what is due, and marking it before it is sent.

use jiff::Timestamp;
use rusqlite::{Connection, Result};

use super::{Job, inspect};
use crate::model::Name;
use crate::store::Tx;
use crate::store::columns::{Millis, all, first, time};

/// How many deliveries one commit sets aside, so that a long backlog never holds up acknowledgements.
const MOST_SET_ASIDE: usize = 500;

/// The phases from which a delivery can come due.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    Live,
    Retry,
    Replay,
}

impl Phase {
    pub(super) fn name(self) -> &'static str {
        self.into()
    }
}

/// What a destination is ready to take.
pub struct Demand<'a> {
    pub destination: &'a Name,
    pub room: usize,
    /// Where to look first.
    pub phases: [Phase; 3],
    pub ordered: bool,
    /// From [`in_flight`].
    pub in_flight: &'a [Option<String>],
    pub source_exists: &'a dyn Fn(&str) -> bool,
}

pub struct Due {
    pub jobs: Vec<Job>,
    /// The search stopped early; another commit will carry it on.
    pub unfinished: bool,
}

/// The entity of each marked delivery. The marks themselves count the slots in use, so that a crash can never
/// leave more of them than `concurrency`.
pub fn in_flight(db: &Connection, destination: &str) -> Result<Vec<Option<String>>> {
    let sql = "SELECT entity FROM deliveries INDEXED BY deliveries_queue WHERE destination = ? AND phase = 'sending'";
    all(db, sql, [destination], |row| row.get(0))
}

/// Up to `demand.room` deliveries that may go now. Sets aside those on the way that may not.
pub fn due(tx: &Tx, demand: &Demand) -> Result<Due> {
    let (mut ready, mut set_aside) = (Vec::new(), Vec::new());
    let mut candidates = tx.prepare_cached(
        "SELECT seq, source, entity, attempts, replay FROM deliveries INDEXED BY deliveries_queue
         WHERE destination = ? AND phase = ? AND due_at <= ? ORDER BY due_at, seq",
    )?;
    for phase in demand.phases {
        let mut rows = candidates.query((demand.destination, phase.name(), Millis(tx.now)))?;
        while ready.len() < demand.room
            && set_aside.len() < MOST_SET_ASIDE
            && let Some(row) = rows.next()?
        {
            let seq: u64 = row.get(0)?;
            if !(demand.source_exists)(row.get_ref(1)?.as_str()?) {
                set_aside.push((seq, "orphan"));
            } else if demand.ordered && is_behind(tx, demand, seq, row.get_ref(2)?.as_str_or_null()?)? {
                set_aside.push((seq, "held"));
            } else {
                ready.extend(inspect::job(tx, seq, demand.destination.clone(), row.get(3)?, row.get(4)?)?);
            }
        }
    }
    for (seq, phase) in &set_aside {
        set_phase(tx, *seq, demand.destination, phase)?;
    }
    Ok(Due { jobs: ready, unfinished: set_aside.len() == MOST_SET_ASIDE })
}

/// Whether the entity has a delivery in flight, or an earlier one pending.
fn is_behind(tx: &Tx, demand: &Demand, seq: u64, entity: Option<&str>) -> Result<bool> {
    let Some(entity) = entity else { return Ok(false) };
    let earlier = "SELECT 1 FROM deliveries INDEXED BY deliveries_by_entity
                   WHERE destination = ? AND entity = ? AND status = 'pending' AND seq < ?";
    Ok(demand.in_flight.iter().flatten().any(|sending| sending == entity)
        || tx.prepare_cached(earlier)?.exists((demand.destination, entity, seq))?)
}

pub fn mark(tx: &Tx, job: &Job) -> Result<()> {
    set_phase(tx, job.event.seq, &job.destination, "sending")
}

fn set_phase(tx: &Tx, seq: u64, destination: &str, phase: &str) -> Result<()> {
    tx.run("UPDATE deliveries SET phase = ?, due_at = 0 WHERE seq = ? AND destination = ?", (phase, seq, destination))
        .map(drop)
}

/// When the destination's next retry comes due, leaving out those that already are.
pub fn next_retry(tx: &Tx, destination: &str) -> Result<Option<Timestamp>> {
    let sql = "SELECT due_at FROM deliveries INDEXED BY deliveries_queue
               WHERE destination = ? AND phase = 'retry' AND due_at > ? ORDER BY due_at LIMIT 1";
    first(tx, sql, (destination, Millis(tx.now)), |row| time(row, 0))
}
