//! What the database that a restore replaces still knows.

use jiff::Timestamp;
use rusqlite::{Connection, Result};

use super::columns::{all, first, reason};
use super::{DataDir, inbox, numbering, open};
use crate::model::{EventId, Name, Reason};

pub struct DeadLetter {
    pub seq: u64,
    pub destination: Name,
    pub source: Name,
    pub reason: Reason,
}

/// The dead letters of `backup` that the database in `live` has sent again, or may have: it has pruned them, or an
/// earlier restore has made them `unknown`.
/// If that database is lost or damaged, which is often why there is a restore, it tells nothing.
pub fn replayed_since(backup: &Connection, live: &DataDir) -> Result<Vec<DeadLetter>> {
    let Ok(live) = open::for_looking(&live.database()) else { return Ok(Vec::new()) };
    // Both formats have `deliveries`.
    let was_replayed = |id: EventId, seq: u64, destination: &Name, replay: u32| {
        let sql = "SELECT 1 FROM keys WHERE id = ?1 AND seq = ?2 AND NOT EXISTS (
                       SELECT 1 FROM deliveries
                       WHERE seq = ?2 AND destination = ?3 AND replay <= ?4 AND reason <> 'unknown')";
        live.prepare_cached(sql).and_then(|mut query| query.exists((id, seq, destination, replay))).unwrap_or(false)
    };
    let sql = "SELECT seq, o.destination, e.source, o.reason, e.id, replay
               FROM totals t CROSS JOIN outcomes o INDEXED BY outcomes_by_status USING (destination, status, reason)
               CROSS JOIN events e USING (seq)
               WHERE t.source = '' AND t.status = 'dead' AND t.reason <> 'unknown'";
    let letters = all(backup, sql, [], |row| {
        let (seq, destination, source) = (row.get(0)?, row.get(1)?, row.get(2)?);
        let is_doubted = was_replayed(row.get(4)?, seq, &destination, row.get(5)?);
        Ok(reason(row, 3)?.filter(|_| is_doubted).map(|reason| DeadLetter { seq, destination, source, reason }))
    })?;
    Ok(letters.into_iter().flatten().collect())
}

/// What [`inbox::forgot_at`] is to be once `backup` has replaced the database in `live`, which happens `now`.
pub fn forgot_at(backup: &Connection, live: &DataDir, now: Timestamp) -> Option<Timestamp> {
    let latest = |db: &Connection| {
        let id = first(db, "SELECT id FROM keys ORDER BY seq DESC", [], |row| row.get::<_, EventId>(0))?;
        Ok::<_, rusqlite::Error>((numbering::last_seq(db)?, id))
    };
    let compare = || {
        let live = open::for_looking(&live.database())?;
        if latest(&live)? == latest(backup)? { inbox::forgot_at(&live) } else { Ok(Some(now)) }
    };
    // A database that cannot be read may have had anything.
    compare().unwrap_or(Some(now))
}
