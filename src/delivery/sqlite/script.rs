//! Running the user's script, and recording that it ran, in one transaction.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, ErrorCode, OptionalExtension, Row, TransactionBehavior};
use serde_json::value::RawValue;

use crate::config::{SqliteTarget, Statement};
use crate::delivery::Parcel;
use crate::model::{Name, unknown_name};

const MARKERS: &str = "CREATE TABLE IF NOT EXISTS hookbox_applied (
    id          TEXT NOT NULL,
    destination TEXT NOT NULL,
    rows        TEXT NOT NULL, -- what the script's last statement returned, as a JSON array
    applied_at  TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    PRIMARY KEY (id, destination)
)";
const PARAMETERS: [&str; 7] = [":id", ":key", ":source", ":caller", ":type", ":body", ":received_at"];
/// Returned rows are held in memory, and become events in one commit.
const MOST_ROWS: usize = 10_000;

pub struct Script {
    pub target: Arc<SqliteTarget>,
    pub destination: Name,
    pub timeout: Duration,
}

/// The values of [`PARAMETERS`] for one event.
pub struct Bindings([String; PARAMETERS.len()]);

impl Bindings {
    pub fn of(parcel: &Parcel) -> Self {
        let event = parcel.event;
        let body = event.place.envelope(&parcel.opened.plain);
        // SQLite's JSON functions refuse a byte order mark.
        let body = String::from_utf8_lossy(&body).trim_start_matches('\u{feff}').to_owned();
        let [key, source, caller, kind] = [&*event.key, &event.source, &event.caller, &event.kind].map(str::to_owned);
        Self([event.id.to_string(), key, source, caller, kind, body, parcel.received_at()])
    }

    fn id(&self) -> &str {
        &self.0[0]
    }
}

pub struct Failure {
    pub message: String,
    /// The database is at fault, not the event.
    pub is_outage: bool,
}

impl Failure {
    fn rejected(message: String) -> Self {
        Self { message, is_outage: false }
    }

    fn at(self, statement: &Statement) -> Self {
        if self.is_outage { self } else { Self::rejected(format!("script line {}: {}", statement.line, self.message)) }
    }
}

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
        let message = match error {
            rusqlite::Error::SqlInputError { msg, .. } => msg,
            _ if code == Some(OperationInterrupted) => "it ran past the destination's timeout".to_owned(),
            other => other.to_string(),
        };
        Self { message, is_outage: code.is_some_and(|code| outages.contains(&code)) }
    }
}

impl Script {
    /// Applies each event that has not been applied before, and returns every event's rows. All or nothing.
    pub fn apply(&self, db: &mut Connection, events: &[Bindings]) -> Result<Vec<Vec<String>>, Failure> {
        let deadline = Instant::now() + self.timeout;
        db.progress_handler(100_000, Some(move || Instant::now() > deadline))?;
        let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        tx.prepare_cached(MARKERS)?.execute([])?;
        let returned = events.iter().map(|event| self.apply_once(&tx, event)).collect::<Result<_, _>>()?;
        tx.commit()?;
        Ok(returned)
    }

    fn apply_once(&self, db: &Connection, event: &Bindings) -> Result<Vec<String>, Failure> {
        let mut marker = db.prepare_cached("SELECT rows FROM hookbox_applied WHERE id = ? AND destination = ?")?;
        if let Some(rows) =
            marker.query_row((event.id(), &self.destination), |row| row.get::<_, String>(0)).optional()?
        {
            // A kill may have left that commit readable and not yet synced. Only a transaction that writes is synced.
            let rewrite = "REPLACE INTO hookbox_applied SELECT * FROM hookbox_applied WHERE id = ? AND destination = ?";
            db.prepare_cached(rewrite)?.execute((event.id(), &self.destination))?;
            let rows: Vec<&RawValue> = serde_json::from_str(&rows).unwrap_or_default();
            return Ok(rows.iter().map(|row| row.get().to_owned()).collect());
        }
        let mut rows = Vec::new();
        for statement in &self.target.statements {
            rows = self.run(db, statement, event).map_err(|failure| failure.at(statement))?;
        }
        db.prepare_cached("INSERT INTO hookbox_applied (id, destination, rows) VALUES (?, ?, ?)")?.execute((
            event.id(),
            &self.destination,
            format!("[{}]", rows.join(",")),
        ))?;
        Ok(rows)
    }

    fn run(&self, db: &Connection, statement: &Statement, event: &Bindings) -> Result<Vec<String>, Failure> {
        let mut prepared = bind(db, statement, event)?;
        let must_change = matches!(&*statement.verb, "INSERT" | "REPLACE" | "UPDATE" | "DELETE" | "WITH")
            && !prepared.readonly()
            && !self.target.allow_no_change;
        let changes_before = db.total_changes();
        let rows: Vec<_> = prepared.raw_query().mapped(to_json).take(MOST_ROWS + 1).collect::<Result<_, _>>()?;
        if rows.len() > MOST_ROWS {
            return Err(Failure::rejected(format!("it returns more than {MOST_ROWS} rows")));
        }
        if must_change && db.total_changes() == changes_before {
            let advice = "create the row that it needs and replay, or set allow_no_change = true";
            return Err(Failure::rejected(format!("{} changed no row; {advice}", statement.verb)));
        }
        Ok(rows)
    }

    /// Prepares every statement and changes nothing.
    pub fn compile(&self, db: &mut Connection) -> Result<(), Failure> {
        let never_committed = db.transaction()?;
        let blank = Bindings(Default::default());
        self.target.statements.iter().try_for_each(|statement| {
            let mut prepared = bind(&never_committed, statement, &blank).map_err(|failure| failure.at(statement))?;
            // Later statements may need the table.
            if statement.verb == "CREATE" {
                prepared.raw_execute()?;
            }
            Ok(())
        })
    }
}

fn bind<'a>(db: &'a Connection, statement: &Statement, event: &Bindings) -> Result<CachedStatement<'a>, Failure> {
    let mut prepared = db.prepare_cached(&statement.sql)?;
    for index in 1..=prepared.parameter_count() {
        let name = prepared.parameter_name(index).unwrap_or("?");
        let known = PARAMETERS.iter().position(|known| *known == name);
        let known = known.ok_or_else(|| Failure::rejected(unknown_name("parameter", name, PARAMETERS)))?;
        prepared.raw_bind_parameter(index, &event.0[known])?;
    }
    Ok(prepared)
}

/// A JSON object with the columns in their order. A blob becomes hex.
fn to_json(row: &Row) -> rusqlite::Result<String> {
    let member = |(index, name): (usize, &str)| {
        let value: serde_json::Value = match row.get_ref(index)? {
            ValueRef::Null => ().into(),
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) => number.into(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
            ValueRef::Blob(bytes) => hex::encode(bytes).into(),
        };
        Ok(format!("{}:{value}", serde_json::Value::from(name)))
    };
    let members: Vec<_> = row.as_ref().column_names().enumerate().map(member).collect::<rusqlite::Result<_>>()?;
    Ok(format!("{{{}}}", members.join(",")))
}
