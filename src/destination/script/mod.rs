//! What SQLite, PostgreSQL and MySQL destinations share: a script's settings, parameters and returned rows.
//!
//! Each engine runs the script in one transaction with a marker, the event's row in `hookbox_applied`. An event whose
//! marker is there has been applied, so an attempt whose end is unknown can always be made again.

mod bindings;
mod rows;

use std::path::PathBuf;
use std::time::Duration;

pub use self::bindings::Bindings;
pub use self::rows::Rows;
use super::{Common, Fault, Fields, Traits};
pub use crate::expression::Parameter;
use crate::model::{Name, Outcome};
use crate::setting::read_text;

pub struct Settings {
    path: PathBuf,
    emit: Option<Name>,
    allow_no_change: bool,
}

impl Settings {
    /// `engine` is the setting that names the database.
    pub fn take(fields: &mut Fields, engine: &str) -> Result<Self, Fault> {
        let no_script = || Fault::new(engine, "add script = \"FILE.sql\", to run for each event");
        Ok(Self {
            path: fields.take_path("script")?.ok_or_else(no_script)?,
            emit: fields.take("emit")?,
            allow_no_change: fields.take("allow_no_change")?.unwrap_or(false),
        })
    }

    pub fn traits(&self) -> Traits {
        // A bound value is copied once, and again for the network or to be parsed as JSON.
        Traits { is_idempotent: true, always_waits: true, emit: self.emit.clone(), body_copies: 2, ..Traits::default() }
    }

    /// Reads the file, which `split` cuts into statements.
    pub fn load(
        &self,
        common: Common,
        split: impl FnOnce(&str) -> Result<Vec<Statement>, String>,
    ) -> Result<Script, Fault> {
        let fault = |why: String| Fault::new("script", format!("{}: {why}", self.path.display()));
        let text = read_text(&self.path).map_err(|error| fault(error.to_string()))?;
        let statements = split(&text).map_err(fault)?;
        let last = statements.last().ok_or_else(|| fault("it holds no statement".into()))?;
        // Such an event would be applied and emit nothing, and no replay could make up for that.
        if self.emit.is_some() && last.returns_nothing() {
            return Err(fault("`emit` needs rows; end the script with a SELECT, or add RETURNING".into()));
        }
        Ok(Script {
            statements,
            allow_no_change: self.allow_no_change,
            destination: common.first_name,
            timeout: common.timeout,
        })
    }
}

pub struct Script {
    pub statements: Vec<Statement>,
    allow_no_change: bool,
    pub destination: Name,
    pub timeout: Duration,
}

impl Script {
    /// Judges a statement that writes by how many rows it changed.
    pub fn expect_change(&self, verb: &str, changed: u64) -> Result<(), Failure> {
        if changed > 0 || self.allow_no_change {
            return Ok(());
        }
        let advice = "create the row that it needs and replay, or set allow_no_change = true";
        Err(Failure::Rejected(format!("{verb} changed no row; {advice}")))
    }
}

pub struct Statement {
    pub sql: String,
    /// Where it starts in the script.
    pub line: usize,
    /// Its first word, in capitals.
    pub verb: String,
}

impl Statement {
    fn returns_nothing(&self) -> bool {
        matches!(&*self.verb, "INSERT" | "REPLACE" | "UPDATE" | "DELETE" | "MERGE")
            && !self.sql.to_uppercase().contains("RETURNING")
    }

    /// The error for a statement that would end, split or outlive the transaction.
    pub fn refusal(&self) -> String {
        let Self { verb, line, .. } = self;
        format!(
            "remove {verb} from its line {line}: hookbox runs the script in one transaction of its own, all of which \
             must be able to roll back"
        )
    }
}

/// Why a transaction did not commit, or may not have.
#[derive(Clone)]
pub enum Failure {
    /// The event or the script is at fault.
    Rejected(String),
    /// The database is.
    Outage(String),
    /// It lost a deadlock or a race with another transaction, and may pass if it runs again.
    #[cfg(any(feature = "mysql", feature = "postgres"))]
    Conflict(String),
}

impl Failure {
    pub fn past_timeout() -> Self {
        Self::Rejected("it ran past the destination's timeout".into())
    }

    pub fn at(self, statement: &Statement) -> Self {
        match self {
            Self::Rejected(message) => Self::Rejected(format!("script line {}: {message}", statement.line)),
            other => other,
        }
    }

    pub fn message(self) -> String {
        Outcome::from(self).cause().expect("a failure has a cause").to_owned()
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Rejected(message) => Self::Rejected(message),
            Failure::Outage(message) => Self::Unavailable(message),
            #[cfg(any(feature = "mysql", feature = "postgres"))]
            Failure::Conflict(message) => Self::Deferred(message),
        }
    }
}
