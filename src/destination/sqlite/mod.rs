//! Delivery into the user's own SQLite database, exactly once.

mod database;
mod script;
mod statements;

use std::path::PathBuf;
use std::sync::Arc;

use self::database::Database;
use self::script::Script;
use super::{Common, Fault, Fields, Kind, Traits, Transport};
use crate::model::Name;
use crate::setting::{Secret, Text, read_text};

pub(super) const KEYS: &[&str] = &["sqlite", "script", "emit", "allow_no_change"];

struct Settings {
    database: PathBuf,
    script: PathBuf,
    emit: Option<Name>,
    allow_no_change: bool,
}

pub(super) fn read(fields: &mut Fields) -> Result<Box<dyn Kind>, Fault> {
    let no_script = || Fault::new("sqlite", "add script = \"FILE.sql\", to run for each event");
    Ok(Box::new(Settings {
        database: fields.take_path("sqlite")?.expect("it chose this kind"),
        script: fields.take_path("script")?.ok_or_else(no_script)?,
        emit: fields.take("emit")?,
        allow_no_change: fields.take("allow_no_change")?.unwrap_or(false),
    }))
}

impl Kind for Settings {
    fn traits(&self) -> Traits {
        // SQLite copies a value that is bound, and again to parse it as JSON.
        Traits { is_idempotent: true, always_waits: true, emit: self.emit.clone(), body_copies: 2, ..Traits::default() }
    }

    fn secrets(&self) -> Vec<&Secret> {
        Vec::new()
    }

    fn open(&self, Common { name, timeout, .. }: Common, _: &Text) -> Result<Arc<dyn Transport>, Fault> {
        let statements =
            read_text(&self.script).map_err(|error| error.to_string()).and_then(|it| statements::split(&it));
        let statements = statements.map_err(|why| Fault::new("script", format!("{}: {why}", self.script.display())))?;
        let script = Script { statements, allow_no_change: self.allow_no_change, destination: name, timeout };
        Ok(Arc::new(Database::new(self.database.clone(), script)))
    }
}
