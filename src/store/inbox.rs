//! What the database remembers of the server that ran on it: its configuration, its sources and its clock.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, Result};

use super::Tx;
use super::columns::{Millis, all, optional_time};
use crate::model::Name;

/// The revision of the last commit that added an event or changed a delivery's status.
pub fn revision(db: &Connection) -> Result<u64> {
    db.prepare_cached("SELECT revision FROM inbox")?.query_row([], |row| row.get(0))
}

/// Whether what was counted at `revision` can still be told from what was not.
pub fn is_count_current(db: &Connection, revision: u64) -> Result<bool> {
    db.query_row("SELECT ? BETWEEN recount_below AND revision FROM inbox", [revision], |row| row.get(0))
}

/// Makes every earlier count stale.
pub fn outdate_counts(tx: &Tx) -> Result<()> {
    tx.run("UPDATE inbox SET recount_below = ?", [tx.revision()?]).map(drop)
}

/// Notes the configuration that a server now runs on. Writes nothing if it is the same as the last.
pub fn remember_config(tx: &Tx, digest: &[u8], retentions: &[(Name, Option<Duration>)]) -> Result<()> {
    if tx.run("UPDATE inbox SET config_digest = ?1 WHERE config_digest IS NOT ?1", [digest])? == 0 {
        return Ok(());
    }
    for (source, retention) in retentions {
        let milliseconds = retention.map(|retention| retention.as_millis() as u64);
        tx.run("REPLACE INTO sources (name, retention_ms) VALUES (?, ?)", (source, milliseconds))?;
    }
    outdate_counts(tx)
}

/// The retention that each source had when a server last ran with it. Those kept forever are left out.
pub fn retentions(db: &Connection) -> Result<BTreeMap<String, Duration>> {
    let sql = "SELECT name, retention_ms FROM sources WHERE retention_ms NOTNULL";
    Ok(all(db, sql, [], |row| Ok((row.get(0)?, Duration::from_millis(row.get(1)?))))?.into_iter().collect())
}

pub fn trusted_time(db: &Connection) -> Result<Option<Timestamp>> {
    db.query_row("SELECT trusted_time FROM inbox", [], |row| optional_time(row, 0))
}

pub fn set_trusted_time(tx: &Tx, time: Timestamp) -> Result<()> {
    tx.run("UPDATE inbox SET trusted_time = ?", [Millis(time)]).map(drop)
}

/// When a restore last lost keys, or may have. An item that was sent before then can be a repeat and not look it.
pub fn forgot_at(db: &Connection) -> Result<Option<Timestamp>> {
    db.query_row("SELECT forgot_at FROM inbox", [], |row| optional_time(row, 0))
}

pub fn set_forgot_at(tx: &Tx, time: Option<Timestamp>) -> Result<()> {
    tx.run("UPDATE inbox SET forgot_at = ?", [time.map(Millis)]).map(drop)
}
