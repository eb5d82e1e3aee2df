//! Why a destination's deliveries are failing. Each answer reads a sample, whatever the backlog.

use jiff::Timestamp;
use rusqlite::{Connection, Result};
use serde::{Deserialize, Serialize};

use super::columns::{all, time};

/// A destination's deliveries that wait to be tried again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Retrying {
    /// At most [`Retrying::MOST_COUNTED`].
    pub count: u64,
    /// When the oldest first failed.
    pub since: Timestamp,
    /// What went wrong for the oldest few, and their types.
    pub causes: Vec<String>,
    pub types: Vec<String>,
}

impl Retrying {
    pub const MOST_COUNTED: u64 = 10_000;
}

pub fn retrying(db: &Connection, destination: &str) -> Result<Option<Retrying>> {
    let sql = "SELECT ifnull((SELECT min(started_at) FROM attempts
                              WHERE seq = queue.seq AND destination = ?1 AND replay = queue.replay), queued_at),
                      ifnull(cause, ''), type
               FROM queue INDEXED BY queue_retries CROSS JOIN events USING (seq)
               WHERE lane = ?1 AND phase = 'retry' ORDER BY seq LIMIT 50";
    let sample = all(db, sql, [destination], |row| {
        let text = |column| Ok::<_, super::Error>(String::from_utf8_lossy(row.get_ref(column)?.as_bytes()?).into());
        Ok((time(row, 0).ok(), text(1)?, text(2)?))
    })?;
    let Some(since) = sample.iter().filter_map(|(since, ..)| *since).min() else { return Ok(None) };
    let sql = "SELECT count(*) FROM (SELECT 1 FROM queue INDEXED BY queue_retries
                                     WHERE lane = ? AND phase = 'retry' LIMIT ?)";
    let count = db.prepare_cached(sql)?.query_row((destination, Retrying::MOST_COUNTED), |row| row.get(0))?;
    let (mut causes, mut types): (Vec<String>, Vec<String>) = sample.into_iter().map(|it| (it.1, it.2)).unzip();
    for texts in [&mut causes, &mut types] {
        texts.retain(|text| !text.is_empty());
        texts.sort_unstable();
        texts.dedup();
    }
    Ok(Some(Retrying { count, since, causes, types }))
}

/// Whether one of the destination's latest rejected deliveries died of this status.
pub fn was_rejected_with(db: &Connection, destination: &str, status: u16) -> Result<bool> {
    let sql = "SELECT 1 FROM (SELECT seq, replay, attempts AS number FROM outcomes INDEXED BY outcomes_by_status
                              WHERE destination = ?1 AND status = 'dead' AND reason = 'rejected'
                              ORDER BY seq DESC LIMIT 100)
               CROSS JOIN attempts USING (seq, replay, number) WHERE destination = ?1 AND status = ?2";
    db.prepare_cached(sql)?.exists((destination, status))
}

/// Whether a destination that calls partners back has a dead letter that is no partner's.
pub fn has_dead_for_nobody(db: &Connection, destination: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM outcomes INDEXED BY outcomes_dead_by_partner
               WHERE partner = '' AND destination = ? AND status = 'dead'";
    db.prepare_cached(sql)?.exists([destination])
}
