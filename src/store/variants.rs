//! Events that reuse a key for other content. Each is withheld until an operator replays or discards it.

use std::collections::BTreeMap;

use rusqlite::{Connection, Result};

use super::Tx;
use super::columns::all;
use crate::model::Name;

/// For each source, how many of its latest `limit` variants are withheld, and the seq of the last of those.
pub fn withheld(db: &Connection, limit: u32) -> Result<BTreeMap<Name, (u64, u64)>> {
    // The plus sign keeps SQLite from planning the statement afresh each time that its limit is bound.
    let sql = "WITH RECURSIVE hop (name) AS (
                   SELECT ''
                   UNION ALL
                   SELECT (SELECT min(source) FROM events INDEXED BY events_by_status
                           WHERE status = 'duplicate' AND source > name)
                   FROM hop WHERE name NOTNULL)
               SELECT name, count(*), max(seq) FROM hop CROSS JOIN events
               WHERE dismissed ISNULL AND seq IN (SELECT seq FROM events INDEXED BY events_by_status
                                                  WHERE status = 'duplicate' AND source = name
                                                  ORDER BY seq DESC LIMIT +?)
               GROUP BY name";
    Ok(all(db, sql, [limit], |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?))))?.into_iter().collect())
}

pub fn is_withheld(db: &Connection, seq: u64) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM events WHERE seq = ? AND status = 'duplicate' AND dismissed ISNULL")?.exists([seq])
}

/// Returns whether it was withheld until now.
pub fn dismiss(tx: &Tx, seq: u64) -> Result<bool> {
    let sql = "UPDATE events SET dismissed = 1 WHERE seq = ? AND status = 'duplicate' AND dismissed ISNULL";
    Ok(tx.run(sql, [seq])? == 1)
}
