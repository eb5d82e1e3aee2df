//! Running the user's script, and recording that it ran, in one transaction.

use std::time::{Duration, Instant};

use bytes::Bytes;
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection, ErrorCode, OptionalExtension, Row, TransactionBehavior};
use serde_json::value::RawValue;

use super::statements::Statement;
use crate::destination::Outgoing;
use crate::model::{Name, Outcome, unknown_name};

const MARKERS: &str = "CREATE TABLE IF NOT EXISTS hookbox_applied (
    id          TEXT NOT NULL,
    destination TEXT NOT NULL,
    rows        TEXT NOT NULL, -- what the script's last statement returned, as a JSON array
    applied_at  TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    delivery    TEXT,          -- which delivery of the event ran the script
    PRIMARY KEY (id, destination)
)";

/// `:body` is last, since it is kept apart from the others.
const PARAMETERS: [&str; 7] = [":id", ":key", ":source", ":caller", ":type", ":received_at", ":body"];

/// Returned rows are held in memory, and become events in one commit.
const MOST_ROWS: usize = 10_000;
const MOST_ROW_BYTES: usize = 32 << 20;

pub struct Script {
    pub statements: Vec<Statement>,
    pub allow_no_change: bool,
    pub destination: Name,
    pub timeout: Duration,
}

/// The values of [`PARAMETERS`] for one event.
#[derive(Default)]
pub struct Bindings {
    texts: [String; PARAMETERS.len() - 1],
    body: Bytes,
    /// The same for every attempt until the event is replayed, restored or received anew.
    delivery: String,
}

impl Bindings {
    pub fn of(outgoing: Outgoing) -> Result<Self, Outcome> {
        let event = outgoing.event;
        let [key, source, caller, kind] = [&*event.key, &event.source, &event.caller, &event.kind].map(str::to_owned);
        let texts = [event.id.to_string(), key, source, caller, kind, outgoing.received_at()];
        let delivery = format!("{}:{}:{}", event.seq, outgoing.replay, outgoing.queued_at.as_millisecond());
        let body = outgoing.plain()?.body;
        Ok(Self { texts, delivery, body: outgoing.into_body(body) })
    }

    fn id(&self) -> &str {
        &self.texts[0]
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
    /// Applies each event that has not been applied before, and returns every event's outcome. All or nothing.
    pub fn apply(&self, db: &mut Connection, events: &[Bindings]) -> Result<Vec<Outcome>, Failure> {
        let deadline = Instant::now() + self.timeout;
        db.progress_handler(100_000, Some(move || Instant::now() > deadline))?;
        let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        tx.prepare_cached(MARKERS)?.execute([])?;
        if !tx.column_exists(None, "hookbox_applied", "delivery")? {
            tx.execute_batch("ALTER TABLE hookbox_applied ADD COLUMN delivery TEXT")?;
        }
        let outcomes = events.iter().map(|event| self.apply_once(&tx, event)).collect::<Result<_, _>>()?;
        tx.commit()?;
        Ok(outcomes)
    }

    fn apply_once(&self, db: &Connection, event: &Bindings) -> Result<Outcome, Failure> {
        let marker = "SELECT rows, delivery IS NOT ?3 FROM hookbox_applied WHERE id = ?1 AND destination = ?2";
        let values = (event.id(), &self.destination, &event.delivery);
        let found = db.prepare_cached(marker)?.query_row(values, |row| <(String, bool)>::try_from(row)).optional()?;
        if let Some((rows, is_old)) = found {
            // A kill may have left that commit readable and not yet synced. Only a transaction that writes is synced.
            let rewrite = "REPLACE INTO hookbox_applied SELECT * FROM hookbox_applied WHERE id = ? AND destination = ?";
            db.prepare_cached(rewrite)?.execute((event.id(), &self.destination))?;
            let rows: Vec<&RawValue> = serde_json::from_str(&rows).map_err(|error| {
                Failure::rejected(format!("its row of hookbox_applied has `rows` that are not a JSON array: {error}"))
            })?;
            return Ok(Outcome::Taken { rows: rows.iter().map(|row| row.get().to_owned()).collect(), is_old });
        }
        let mut rows = Vec::new();
        for statement in &self.statements {
            rows = self.run(db, statement, event).map_err(|failure| failure.at(statement))?;
        }
        db.prepare_cached("INSERT INTO hookbox_applied (id, destination, delivery, rows) VALUES (?, ?, ?, ?)")?
            .execute((event.id(), &self.destination, &event.delivery, format!("[{}]", rows.join(","))))?;
        Ok(Outcome::Taken { rows, is_old: false })
    }

    fn run(&self, db: &Connection, statement: &Statement, event: &Bindings) -> Result<Vec<String>, Failure> {
        let mut prepared = bind(db, statement, event)?;
        let must_change = matches!(&*statement.verb, "INSERT" | "REPLACE" | "UPDATE" | "DELETE" | "WITH")
            && !prepared.readonly()
            && !self.allow_no_change;
        let changes_before = db.total_changes();
        let (mut rows, mut bytes) = (Vec::new(), 0);
        for row in prepared.raw_query().mapped(to_json) {
            let row = row?;
            bytes += row.len();
            rows.push(row);
            if rows.len() > MOST_ROWS || bytes > MOST_ROW_BYTES {
                return Err(Failure::rejected(format!("it returns more than {MOST_ROWS} rows, or more than 32 MiB")));
            }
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
        let blank = Bindings::default();
        self.statements.iter().try_for_each(|statement| {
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
        match event.texts.get(known) {
            Some(text) => prepared.raw_bind_parameter(index, text)?,
            // SQLite's JSON functions refuse a byte order mark.
            None => prepared
                .raw_bind_parameter(index, String::from_utf8_lossy(&event.body).trim_start_matches('\u{feff}'))?,
        }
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
