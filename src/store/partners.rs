//! Partners: who they are, and how their deliveries stand.

use std::borrow::Cow;

use jiff::Timestamp;
use rusqlite::{Connection, Result, Row, params};
use secrecy::ExposeSecret;

use super::columns::{Millis, all, first, optional_time};
use super::{Tx, attempts};
use crate::model::{Attempt, Name, Partner, lane, split_lane};

const COLUMNS: &str = "name, url, types, secret, old_secret, old_secret_until, is_stopped, is_retired";

/// The SHA-256 of a token, with its partner and, once it has been rotated, the end of its life.
pub type Token = ([u8; 32], Name, Option<Timestamp>);

/// How one partner's deliveries stand, over all destinations.
#[derive(Default)]
pub struct Standing {
    pub pending: u64,
    pub dead: u64,
    /// Why its latest delivery that waits for a retry has failed, or else its latest dead letter, if that is exhausted.
    pub failure: Option<String>,
}

fn read(row: &Row) -> Result<Partner> {
    let old_secret = row.get::<_, Option<String>>(4)?.map(Into::into).zip(optional_time(row, 5)?);
    Ok(Partner {
        name: row.get(0)?,
        url: row.get(1)?,
        types: row.get_ref(2)?.as_str()?.lines().map(str::to_owned).collect(),
        secret: row.get::<_, String>(3)?.into(),
        old_secret,
        is_stopped: row.get(6)?,
        is_retired: row.get(7)?,
    })
}

/// Also one that is retired.
pub fn get(db: &Connection, name: &str) -> Result<Option<Partner>> {
    first(db, &format!("SELECT {COLUMNS} FROM partners WHERE name = ?"), [name], read)
}

/// In order of name.
pub fn page(db: &Connection, after: &str, limit: usize) -> Result<Vec<Partner>> {
    let sql = format!("SELECT {COLUMNS} FROM partners WHERE name > ? AND NOT is_retired ORDER BY name LIMIT ?");
    all(db, &sql, (after, limit), read)
}

pub fn put(tx: &mut Tx, partner: &Partner) -> Result<()> {
    let Partner { name, url, types, secret, old_secret, is_stopped, is_retired } = partner;
    let (old, until) = old_secret.as_ref().map(|(secret, until)| (secret.expose_secret(), Millis(*until))).unzip();
    tx.run(
        &format!("INSERT OR REPLACE INTO partners ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"),
        params![name, url, types.join("\n"), secret.expose_secret(), old, until, is_stopped, is_retired],
    )?;
    tx.news.partners.push(name.clone());
    Ok(())
}

/// For a partner whose URL has answered 410.
pub fn stop(tx: &Tx, name: &str) -> Result<()> {
    tx.run("UPDATE partners SET is_stopped = 1 WHERE name = ?", [name]).map(drop)
}

pub fn add_token(tx: &Tx, partner: &str, digest: [u8; 32]) -> Result<()> {
    tx.run("INSERT INTO partner_tokens (digest, partner) VALUES (?, ?)", (digest, partner)).map(drop)
}

/// Has a partner's tokens last no longer than `until`.
pub fn end_tokens(tx: &Tx, partner: &str, until: Timestamp) -> Result<()> {
    let sql = "UPDATE partner_tokens SET until = min(ifnull(until, ?2), ?2) WHERE partner = ?1";
    tx.run(sql, (partner, Millis(until)))?;
    tx.run("DELETE FROM partner_tokens WHERE partner = ? AND until <= ?", (partner, Millis(tx.now))).map(drop)
}

/// One partner's, or everybody's.
pub fn tokens(db: &Connection, partner: Option<&str>) -> Result<Vec<Token>> {
    let read = |row: &Row| Ok((row.get(0)?, row.get(1)?, optional_time(row, 2)?));
    match partner {
        Some(name) => all(db, "SELECT digest, partner, until FROM partner_tokens WHERE partner = ?", [name], read),
        None => all(db, "SELECT digest, partner, until FROM partner_tokens", [], read),
    }
}

/// Which of `lanes` get an event of this type. A partner that does not take it is left out. One that does not exist gives
/// way to its destination's own lane, where the delivery becomes a dead letter that says so.
pub fn resolve<'a>(db: &Connection, lanes: &'a [Name], kind: &str) -> Result<Cow<'a, [Name]>> {
    if lanes.iter().all(|lane| split_lane(lane).1.is_none()) {
        return Ok(lanes.into());
    }
    let mut resolved = Vec::new();
    for lane in lanes {
        let (destination, name) = split_lane(lane);
        match name.map_or(Ok(None), |name| get(db, name))? {
            Some(partner) => resolved.extend(partner.takes_type(kind).then(|| lane.clone())),
            None => resolved.push(destination.into()),
        }
    }
    Ok(resolved.into())
}

pub fn standing(db: &Connection, destinations: &[Name], name: &str) -> Result<Standing> {
    let sql = "SELECT count(*) FROM outcomes INDEXED BY outcomes_dead_by_partner
               WHERE partner = ? AND status = 'dead'";
    let mut standing =
        Standing { dead: db.prepare_cached(sql)?.query_row([name], |row| row.get(0))?, ..Standing::default() };
    for destination in destinations {
        let sql = "SELECT (SELECT count(*) FROM queue INDEXED BY queue_by_due WHERE lane = ?1),
                          (SELECT cause FROM queue INDEXED BY queue_retries WHERE lane = ?1 AND phase = 'retry'
                           ORDER BY seq DESC LIMIT 1)";
        let (pending, failure): (u64, Option<String>) =
            db.prepare_cached(sql)?.query_row([lane(destination, name)], |row| row.try_into())?;
        standing.pending += pending;
        if standing.failure.is_none() {
            standing.failure = failure.map_or_else(|| exhaustion(db, destination, name), |it| Ok(Some(it)))?;
        }
    }
    Ok(standing)
}

fn exhaustion(db: &Connection, destination: &Name, partner: &str) -> Result<Option<String>> {
    let sql = "SELECT seq, reason = 'exhausted' FROM outcomes INDEXED BY outcomes_dead_by_partner
               WHERE partner = ? AND destination = ? AND status = 'dead' ORDER BY seq DESC";
    let Some((seq, true)) = first(db, sql, (partner, destination), |row| row.try_into())? else { return Ok(None) };
    let attempts = attempts::of_event(db, seq)?;
    Ok(attempts.iter().rfind(|attempt| attempt.destination == *destination).map(Attempt::summary))
}
