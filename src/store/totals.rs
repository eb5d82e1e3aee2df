//! Counts of deliveries and stored events, at the cost of a few rows however many there are.

use std::collections::BTreeMap;

use rusqlite::{Connection, Result};

use super::Tx;
use super::columns::{all, reason, reason_text};
use crate::model::{Count, Name, Reason, Status};

/// What a transaction has done to `totals`. Whatever adds, removes or changes a delivery's status notes it here.
#[derive(Default)]
pub(super) struct Changes(BTreeMap<(Name, Name, Status, Option<Reason>), i64>);

impl Changes {
    pub fn add(&mut self, destination: &Name, source: &Name, (status, reason): (Status, Option<Reason>), change: i64) {
        *self.0.entry((destination.clone(), source.clone(), status, reason)).or_default() += change;
    }

    pub fn save(&self, tx: &Tx) -> Result<()> {
        for ((destination, source, status, reason), change) in self.0.iter().filter(|(_, change)| **change != 0) {
            tx.run(
                "INSERT INTO totals (destination, source, status, reason, count) VALUES (?, ?, ?, ?, ?5)
                 ON CONFLICT DO UPDATE SET count = count + ?5",
                (destination, source, status, reason_text(*reason), change),
            )?;
        }
        Ok(())
    }
}

pub fn deliveries(db: &Connection) -> Result<Vec<Count>> {
    all(db, "SELECT destination, source, status, reason, count FROM totals WHERE count > 0", [], |row| {
        Ok(Count {
            destination: row.get(0)?,
            source: row.get(1)?,
            status: row.get(2)?,
            reason: reason(row, 3)?,
            count: row.get(4)?,
        })
    })
}

/// For each source, how many stored events reuse a key for different bytes and have not been replayed.
pub fn variants(db: &Connection) -> Result<BTreeMap<Name, u64>> {
    let sql =
        "SELECT source, count(*) FROM events INDEXED BY events_by_status WHERE status = 'duplicate' GROUP BY source";
    Ok(all(db, sql, [], |row| row.try_into())?.into_iter().collect())
}

/// Every source that has a stored event, found by hopping through the index.
pub fn sources(db: &Connection) -> Result<Vec<String>> {
    let sql = "WITH RECURSIVE hop (source) AS (
                   SELECT min(source) FROM events
                   UNION ALL
                   SELECT (SELECT min(source) FROM events WHERE source > hop.source) FROM hop WHERE source NOTNULL)
               SELECT source FROM hop WHERE source NOTNULL";
    all(db, sql, [], |row| row.get(0))
}
