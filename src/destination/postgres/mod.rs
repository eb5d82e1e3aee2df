//! Delivery into PostgreSQL, exactly once.
//!
//! An event takes two round trips, however long the script: one for the marker and every statement, and one to commit.
//! Nothing outlives its transaction, neither a setting nor a prepared statement, so PgBouncer may stand between.

mod connect;
mod wire;

use std::sync::Arc;
use std::time::Instant;

use self::connect::Connector;
use self::wire::{Command, Error, Mode, Reply, Wire};
use super::remote::{self, Address, Dialect, Engine, Query, creation_failure, marker_failure, tokens};
use super::script::{Bindings, Failure, Rows, Script, Statement};
use crate::model::Outcome;

pub(super) const KEYS: &[&str] = &["postgres", "script", "emit", "allow_no_change", "ca"];

const CREATE_MARKERS: &str = "CREATE TABLE hookbox_applied (id text NOT NULL, destination text NOT NULL, \
    rows text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now(), delivery text, PRIMARY KEY (id, destination))";
const HAS_MARKERS: &str = "SELECT WHERE to_regclass('hookbox_applied') IS NOT NULL";
/// Waits for any other transaction that has the same marker, and fails if that one commits.
const MARK: &str = "INSERT INTO hookbox_applied (id, destination, delivery, rows) VALUES ($1, $2, $3, '[]')";
const STORE_ROWS: &str = "UPDATE hookbox_applied SET rows = $3 WHERE id = $1 AND destination = $2";
const READ_MARKER: &str = "SELECT rows::text, delivery FROM hookbox_applied WHERE id = $1 AND destination = $2";

const INSUFFICIENT_PRIVILEGE: &str = "42501";
const UNIQUE_VIOLATION: &str = "23505";

pub struct Postgres {
    connector: Connector,
    script: Arc<Script>,
    queries: Vec<Query>,
    /// Sets the transaction's timeouts, and makes its commit durable.
    limits: String,
}

impl Engine for Postgres {
    type Connection = Wire;

    const KEY: &str = KEYS[0];
    const DIALECT: Dialect = Dialect::Postgres;

    fn allows(statement: &Statement) -> bool {
        match &*statement.verb {
            "BEGIN" | "START" | "COMMIT" | "END" | "ROLLBACK" | "ABORT" | "SAVEPOINT" | "RELEASE" | "PREPARE"
            | "DEALLOCATE" | "DISCARD" | "RESET" | "LISTEN" | "VACUUM" | "COPY" => false,
            "SET" => tokens(&statement.sql, Self::DIALECT)
                .nth(1)
                .is_some_and(|(_, scope)| matches!(&*scope.to_uppercase(), "LOCAL" | "CONSTRAINTS")),
            _ => true,
        }
    }

    fn new(address: Address, script: Arc<Script>, queries: Vec<Query>) -> Result<Self, String> {
        let [timeout, lock] =
            [script.timeout, remote::lock_timeout(&script)].map(|it| it.as_millis().clamp(1, 1 << 30));
        // The third frees the locks of a hookbox that has vanished without closing its connection.
        let limits = format!(
            "SELECT set_config('statement_timeout', '{timeout}', true), set_config('lock_timeout', '{lock}', true), \
             set_config('idle_in_transaction_session_timeout', '30s', true), \
             CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'local', true) END"
        );
        Ok(Self { connector: Connector::new(address)?, script, queries, limits })
    }

    async fn connect(&self) -> Result<Wire, String> {
        self.connector.connect().await
    }

    async fn set_up(&self, wire: &mut Wire) -> Result<(), Failure> {
        match create_markers(wire).await {
            // Another connection may have been creating it too.
            Err(_) if has_markers(wire).await? => Ok(()),
            result => result,
        }
    }

    async fn apply(&self, wire: &mut Wire, event: &Bindings) -> Result<Outcome, Failure> {
        let (started, destination) = (Instant::now(), &*self.script.destination);
        let opening = [
            Command::plain("BEGIN"),
            Command::plain(&self.limits),
            Command::new(MARK, [&event.id, destination, &event.delivery]),
        ];
        let statements = self.queries.iter().map(|query| Command {
            sql: &query.sql,
            values: query.parameters.iter().map(|parameter| event.value(*parameter)).collect(),
            mode: Mode::Rows,
        });
        let first_statement = opening.len();
        let (replies, error) = wire.pipeline(opening.into_iter().chain(statements).collect()).await;
        let rows = match error {
            Some(error) if replies.len() < first_statement => {
                if error.code != UNIQUE_VIOLATION {
                    return Err(marker_failure(error.into()));
                }
                let marker = self.read_marker(wire, &event.id).await?;
                return remote::already_applied(marker, event);
            }
            error => self.judge(replies.into_iter().skip(first_statement), error)?,
        };
        if started.elapsed() > self.script.timeout {
            return Err(Failure::past_timeout());
        }

        let json = rows.to_json();
        let store = (rows.count() > 0).then(|| Command::new(STORE_ROWS, [&event.id, destination, &json]));
        let commit = usize::from(store.is_some());
        match wire.pipeline(store.into_iter().chain([Command::plain("COMMIT")]).collect()).await {
            (_, None) => Ok(rows.into_outcome(false)),
            (replies, Some(error)) if replies.len() < commit => Err(marker_failure(error.into())),
            (_, Some(error)) => Err(error.into()),
        }
    }

    async fn roll_back(&self, wire: &mut Wire) -> Result<(), Failure> {
        wire.run(Command::plain("ROLLBACK")).await.map(drop)
    }

    async fn check(&self, wire: &mut Wire) -> Result<(), Failure> {
        wire.run(Command::plain("BEGIN")).await?;
        create_markers(wire).await?;
        for sql in [MARK, STORE_ROWS] {
            wire.run(Command::new(sql, ["check"; 3])).await.map_err(marker_failure)?;
        }
        for (statement, query) in self.script.statements.iter().zip(&self.queries) {
            // Later statements may need a new table or a `search_path`.
            let is_run = matches!(&*statement.verb, "CREATE" | "SET") && query.parameters.is_empty();
            let mode = if is_run { Mode::Texts } else { Mode::Prepare };
            let command = Command { sql: &query.sql, values: vec!["".into(); query.parameters.len()], mode };
            wire.run(command).await.map_err(|failure| failure.at(statement))?;
            check_rights(wire, query).await.map_err(|failure| failure.at(statement))?;
        }
        self.roll_back(wire).await
    }
}

impl Postgres {
    /// The last statement's rows, or the first thing that went wrong. `error` is of the statement after the last reply.
    fn judge(&self, mut replies: impl Iterator<Item = Reply>, error: Option<Error>) -> Result<Rows, Failure> {
        let mut rows = Rows::default();
        for (statement, query) in self.script.statements.iter().zip(&self.queries) {
            let Some(reply) = replies.next() else {
                return Err(Failure::from(error.expect("only an error cuts the replies short")).at(statement));
            };
            if query.writes {
                self.script.expect_change(&statement.verb, reply.count).map_err(|failure| failure.at(statement))?;
            }
            rows = reply.rows;
        }
        error.map_or(Ok(rows), |error| Err(error.into()))
    }

    /// Ends the failed transaction first.
    async fn read_marker(&self, wire: &mut Wire, id: &str) -> Result<Option<(String, Option<String>)>, Failure> {
        self.roll_back(wire).await?;
        let reply =
            wire.run(Command::new(READ_MARKER, [id, &self.script.destination])).await.map_err(marker_failure)?;
        let mut columns = reply.texts.into_iter();
        Ok(columns.next().flatten().map(|rows| (rows, columns.next().flatten())))
    }
}

/// Preparing a statement does not try the rights that it needs, but planning it does. Any other error here comes of the
/// missing values, or of a statement that has no plan.
async fn check_rights(wire: &mut Wire, query: &Query) -> Result<(), Failure> {
    let (sql, values) = (format!("EXPLAIN {}", query.sql), vec!["".into(); query.parameters.len()]);
    let plan = Command { sql: &sql, values, mode: Mode::Nulls };
    match wire.pipeline(vec![Command::plain("SAVEPOINT plan"), plan]).await {
        (_, Some(error)) if error.code == INSUFFICIENT_PRIVILEGE => Err(error.into()),
        _ => wire.run(Command::plain("ROLLBACK TO plan")).await.map(drop),
    }
}

async fn has_markers(wire: &mut Wire) -> Result<bool, Failure> {
    Ok(wire.run(Command::plain(HAS_MARKERS)).await.map_err(marker_failure)?.count > 0)
}

/// Asks first, since even `CREATE TABLE IF NOT EXISTS` fails for a role that may not create tables.
async fn create_markers(wire: &mut Wire) -> Result<(), Failure> {
    if !has_markers(wire).await? {
        wire.run(Command::plain(CREATE_MARKERS)).await.map_err(|failure| creation_failure(failure, CREATE_MARKERS))?;
    }
    Ok(())
}
