//! Delivery into MySQL or MariaDB, exactly once.

mod connect;
mod tables;
mod values;

use std::sync::Arc;
use std::time::Instant;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Error};

use self::connect::{Connector, Session, timeout};
use super::remote::{self, Address, Dialect, Engine, Query, creation_failure, marker_failure, tokens};
use super::script::{Bindings, Failure, Rows, Script, Statement};
use crate::model::Outcome;

pub(super) const KEYS: &[&str] = &["mysql", "script", "emit", "allow_no_change", "ca"];

const CREATE_MARKERS: &str = "CREATE TABLE IF NOT EXISTS hookbox_applied (id varchar(64) NOT NULL, \
    destination varchar(255) NOT NULL, `rows` longtext NOT NULL, applied_at datetime(3) NOT NULL DEFAULT now(3), \
    delivery varchar(64), PRIMARY KEY (id, destination)) ENGINE = InnoDB COLLATE utf8mb4_bin";
/// Waits for any other transaction that has the same marker, and fails if that one commits.
const MARK: &str = "INSERT INTO hookbox_applied (id, destination, delivery, `rows`) VALUES (?, ?, ?, '[]')";
const STORE_ROWS: &str = "UPDATE hookbox_applied SET `rows` = ? WHERE id = ? AND destination = ?";
const READ_MARKER: &str = "SELECT `rows`, delivery FROM hookbox_applied WHERE id = ? AND destination = ?";

const DUPLICATE_ENTRY: u16 = 1062;
const LOCK_WAIT_TIMEOUT: u16 = 1205;
/// Left in a packet for what surrounds the values.
const PACKET_OVERHEAD: usize = 1024;

pub struct Mysql {
    connector: Connector,
    script: Arc<Script>,
    queries: Vec<Query>,
}

impl Engine for Mysql {
    type Connection = Session;

    const KEY: &str = KEYS[0];
    const DIALECT: Dialect = Dialect::Mysql;

    /// Most other statements commit as they run, and so may a procedure.
    fn allows(statement: &Statement) -> bool {
        let pieces: Vec<_> = tokens(&statement.sql, Self::DIALECT).map(|(_, text)| text.to_uppercase()).collect();
        match &*statement.verb {
            _ if pieces.windows(2).any(|pair| pair == ["INTO", "OUTFILE"] || pair == ["INTO", "DUMPFILE"]) => false,
            "SELECT" | "INSERT" | "REPLACE" | "UPDATE" | "DELETE" | "WITH" | "DO" | "VALUES" | "(" => true,
            "SET" => sets_only_user_variables(&pieces),
            _ => false,
        }
    }

    fn new(address: Address, script: Arc<Script>, queries: Vec<Query>) -> Result<Self, String> {
        Ok(Self { connector: Connector::new(address, &script)?, script, queries })
    }

    async fn connect(&self) -> Result<Session, String> {
        self.connector.connect().await
    }

    async fn set_up(&self, Session { conn, .. }: &mut Session) -> Result<(), Failure> {
        if !self.inspect(conn).await? {
            conn.query_drop(CREATE_MARKERS).await.map_err(|error| creation_failure(error.into(), CREATE_MARKERS))?;
        }
        Ok(conn.query_drop("COMMIT").await?)
    }

    async fn apply(&self, session: &mut Session, event: &Bindings) -> Result<Outcome, Failure> {
        let (started, destination) = (Instant::now(), &*self.script.destination);
        let of_marker = |error: Error| marker_failure(error.into());
        // With autocommit off, this begins the transaction.
        match session.conn.exec_drop(MARK, (&event.id, destination, &event.delivery)).await {
            Err(Error::Server(error)) if error.code == DUPLICATE_ENTRY => {
                let marker = session.conn.exec_first(READ_MARKER, (&event.id, destination)).await.map_err(of_marker)?;
                self.roll_back(session).await?;
                return remote::already_applied(marker, event);
            }
            result => result.map_err(of_marker)?,
        }
        let mut rows = Rows::default();
        for (statement, query) in self.script.statements.iter().zip(&self.queries) {
            rows = self.run(session, statement, query, event).await.map_err(|failure| failure.at(statement))?;
            if started.elapsed() > timeout(&self.script) {
                return Err(Failure::past_timeout().at(statement));
            }
        }
        if rows.count() > 0 {
            let values = fitting(vec![rows.to_json(), event.id.clone(), destination.to_owned()], session)?;
            session.conn.exec_drop(STORE_ROWS, values).await.map_err(of_marker)?;
        }
        // MySQL defers no constraint, so a commit that fails is never the event's fault.
        session.conn.query_drop("COMMIT").await.map_err(|error| match error.into() {
            Failure::Rejected(cause) => Failure::Outage(format!("cannot commit: {cause}")),
            other => other,
        })?;
        Ok(rows.into_outcome(false))
    }

    async fn roll_back(&self, Session { conn, .. }: &mut Session) -> Result<(), Failure> {
        Ok(conn.query_drop("ROLLBACK").await?)
    }

    async fn check(&self, Session { conn, .. }: &mut Session) -> Result<(), Failure> {
        if self.inspect(conn).await? {
            for sql in [MARK, STORE_ROWS] {
                conn.exec_drop(sql, ("check", "check", "check")).await.map_err(|error| marker_failure(error.into()))?;
            }
        } else {
            conn.prep(CREATE_MARKERS).await.map_err(|error| creation_failure(error.into(), CREATE_MARKERS))?;
        }
        for (statement, query) in self.script.statements.iter().zip(&self.queries) {
            conn.prep(&*query.sql).await.map_err(|error| Failure::from(error).at(statement))?;
        }
        Ok(conn.query_drop("ROLLBACK").await?)
    }
}

impl Mysql {
    /// Refuses a script that writes where nothing rolls back. Returns whether `hookbox_applied` exists.
    async fn inspect(&self, conn: &mut Conn) -> Result<bool, Failure> {
        let schema =
            tables::Schema::read(conn, &self.script).await.map_err(|error| Failure::Outage(describe(&error)))?;
        schema.refuse_lasting_writes(MARK).map_err(|failure| Failure::Outage(failure.message()))?;
        for statement in &self.script.statements {
            schema.refuse_lasting_writes(&statement.sql).map_err(|failure| failure.at(statement))?;
        }
        Ok(schema.has_markers)
    }

    async fn run(
        &self,
        session: &mut Session,
        statement: &Statement,
        query: &Query,
        event: &Bindings,
    ) -> Result<Rows, Failure> {
        let values = query.parameters.iter().map(|parameter| event.value(*parameter).into_owned());
        let values = fitting(values.collect(), session)?;
        let (mut result, mut rows) = (session.conn.exec_iter(&*query.sql, values).await?, Rows::default());
        while let Some(row) = result.next().await? {
            let columns = row.columns();
            let values = columns.iter().zip(row.unwrap());
            rows.push(values.map(|(column, value)| (column.name_str(), values::to_json(column, value))))?;
        }
        if query.writes {
            // With MariaDB's RETURNING, the rows come in place of a count.
            self.script.expect_change(&statement.verb, result.affected_rows().max(rows.count()))?;
        }
        Ok(rows)
    }
}

/// The server hangs up on a packet that is too large, which would pass for an outage that never ends.
fn fitting(texts: Vec<String>, session: &Session) -> Result<Vec<String>, Failure> {
    let size = texts.iter().map(String::len).sum::<usize>() + PACKET_OVERHEAD;
    if size > session.largest_packet { Err(too_large()) } else { Ok(texts) }
}

/// `SET @a = 1, @b = 2`, and not `SET @a = 1, autocommit = 1`.
fn sets_only_user_variables(pieces: &[String]) -> bool {
    let mut depth = 0;
    pieces.iter().enumerate().all(|(at, piece)| {
        depth += i32::from(piece == "(") - i32::from(piece == ")");
        let precedes_a_variable = at == 0 || (depth == 0 && piece == ",");
        !precedes_a_variable || matches!(&pieces[at + 1..], [first, second, ..] if first == "@" && second != "@")
    })
}

fn too_large() -> Failure {
    Failure::Rejected("too large for the server's max_allowed_packet; raise that, then replay".into())
}

/// Without the layers of "Server error:" that the client adds.
fn describe(error: &Error) -> String {
    match error {
        Error::Server(error) => error.message.clone(),
        other => std::iter::successors(Some(other as &dyn std::error::Error), |error| error.source())
            .last()
            .map_or_else(String::new, ToString::to_string),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = describe(&error);
        match error {
            Error::Server(error) => match error.code {
                // A deadlock or a cluster's conflict, and a row or a table that has changed under the transaction.
                _ if error.state.starts_with("40") && error.code != LOCK_WAIT_TIMEOUT => Self::Conflict(message),
                1020 | 1412 | 1615 => Self::Conflict(message),
                1969 | 3024 => Self::past_timeout(),
                1153 => too_large(),
                // Out of disk, memory, connections or quota, or the storage engine has failed.
                3 | 1021 | 1026 | 1030 | 1037 | 1040 | 1041 | 1114 | 1180 | 1203 | 1206 | 1226 | 1461 => {
                    Self::Outage(message)
                }
                // Read-only, locked, or killed.
                1036 | 1290 | 1792 | 1836 | LOCK_WAIT_TIMEOUT | 1223 | 1317 | 1927 => Self::Outage(message),
                _ if error.state.starts_with("08") => Self::Outage(message),
                _ => Self::Rejected(message),
            },
            Error::Driver(DriverError::PacketTooLarge) => too_large(),
            Error::Driver(
                DriverError::StmtParamsMismatch { .. } | DriverError::MixedParams | DriverError::Params(_),
            ) => Self::Rejected(message),
            _ => Self::Outage(format!("the connection was lost: {message}")),
        }
    }
}
