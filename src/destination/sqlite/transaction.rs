//! Running the user's script, and recording that it ran, in one transaction.

use std::time::Instant;

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, ErrorCode, OptionalExtension, TransactionBehavior};
use serde_json::Value;

use crate::destination::script::{Bindings, Failure, Parameter, Rows, Script, Statement};
use crate::model::Outcome;

const MARKERS: &str = "CREATE TABLE IF NOT EXISTS hookbox_applied (
    id          TEXT NOT NULL,
    destination TEXT NOT NULL,
    rows        TEXT NOT NULL, -- what the script's last statement returned, as a JSON array
    applied_at  TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    delivery    TEXT,          -- which delivery of the event ran the script
    PRIMARY KEY (id, destination)
)";

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        let code = error.sqlite_error_code();
        let outages = [
            DatabaseBusy,
            DatabaseLocked,
            DiskFull,
            SystemIoFailure,
            CannotOpen,
            ReadOnly,
            DatabaseCorrupt,
            NotADatabase,
        ];
        match error {
            rusqlite::Error::SqlInputError { msg, .. } => Self::Rejected(msg),
            _ if code == Some(OperationInterrupted) => Self::past_timeout(),
            _ if code.is_some_and(|code| outages.contains(&code)) => Self::Outage(error.to_string()),
            _ => Self::Rejected(error.to_string()),
        }
    }
}

/// Applies each event that has not been applied before, and returns every event's outcome. All or nothing.
pub fn apply(db: &mut Connection, script: &Script, events: &[Bindings]) -> Result<Vec<Outcome>, Failure> {
    let deadline = Instant::now() + script.timeout;
    db.progress_handler(100_000, Some(move || Instant::now() > deadline))?;
    let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    tx.prepare_cached(MARKERS)?.execute([])?;
    if !tx.column_exists(None, "hookbox_applied", "delivery")? {
        tx.execute_batch("ALTER TABLE hookbox_applied ADD COLUMN delivery TEXT")?;
    }
    let outcomes = events.iter().map(|event| apply_once(&tx, script, event)).collect::<Result<_, _>>()?;
    tx.commit()?;
    Ok(outcomes)
}

fn apply_once(db: &Connection, script: &Script, event: &Bindings) -> Result<Outcome, Failure> {
    let marker = "SELECT rows, delivery IS NOT ?3 FROM hookbox_applied WHERE id = ?1 AND destination = ?2";
    let values = (&event.id, &script.destination, &event.delivery);
    let found = db.prepare_cached(marker)?.query_row(values, |row| <(String, bool)>::try_from(row)).optional()?;
    if let Some((rows, is_old)) = found {
        // A kill may have left that commit readable and not yet synced. Only a transaction that writes is synced.
        let rewrite = "REPLACE INTO hookbox_applied SELECT * FROM hookbox_applied WHERE id = ? AND destination = ?";
        db.prepare_cached(rewrite)?.execute((&event.id, &script.destination))?;
        return Ok(Rows::from_json(&rows)?.into_outcome(is_old));
    }
    let mut rows = Rows::default();
    for statement in &script.statements {
        rows = run(db, script, statement, event).map_err(|failure| failure.at(statement))?;
    }
    db.prepare_cached("INSERT INTO hookbox_applied (id, destination, delivery, rows) VALUES (?, ?, ?, ?)")?
        .execute((&event.id, &script.destination, &event.delivery, rows.to_json()))?;
    Ok(rows.into_outcome(false))
}

fn run(db: &Connection, script: &Script, statement: &Statement, event: &Bindings) -> Result<Rows, Failure> {
    let (mut prepared, parameters) = prepare(db, statement)?;
    for (parameter, index) in parameters.into_iter().zip(1..) {
        prepared.raw_bind_parameter::<usize, _>(index, event.value(parameter))?;
    }
    let writes =
        matches!(&*statement.verb, "INSERT" | "REPLACE" | "UPDATE" | "DELETE" | "WITH") && !prepared.readonly();
    let changes_before = db.total_changes();
    let (mut rows, mut returned) = (Rows::default(), prepared.raw_query());
    while let Some(row) = returned.next()? {
        let names = row.as_ref().column_names().enumerate();
        rows.push(names.map(|(index, name)| (name, to_json(row.get_ref_unwrap(index)))))?;
    }
    if writes {
        script.expect_change(&statement.verb, db.total_changes() - changes_before)?;
    }
    Ok(rows)
}

/// Prepares every statement and changes nothing.
pub fn compile(db: &mut Connection, script: &Script) -> Result<(), Failure> {
    let never_committed = db.transaction()?;
    for statement in &script.statements {
        let (mut prepared, _) = prepare(&never_committed, statement).map_err(|failure| failure.at(statement))?;
        // Later statements may need the table.
        if statement.verb == "CREATE" {
            prepared.raw_execute()?;
        }
    }
    Ok(())
}

fn prepare<'a>(db: &'a Connection, statement: &Statement) -> Result<(CachedStatement<'a>, Vec<Parameter>), Failure> {
    let prepared = db.prepare_cached(&statement.sql)?;
    let names = (1..=prepared.parameter_count()).map(|index| prepared.parameter_name(index).unwrap_or("?"));
    let parameters = names.map(str::parse).collect::<Result<_, _>>().map_err(Failure::Rejected)?;
    Ok((prepared, parameters))
}

fn to_json(value: ValueRef) -> String {
    let value: Value = match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => hex::encode(bytes).into(),
    };
    value.to_string()
}
