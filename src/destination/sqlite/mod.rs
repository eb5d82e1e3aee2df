//! Delivery into the user's own SQLite database, exactly once.

mod database;
mod statements;
mod transaction;

use std::path::PathBuf;
use std::sync::Arc;

use self::database::Database;
use super::{Common, Fault, Fields, Kind, Traits, Transport, script};
use crate::setting::{Secret, Text};

pub(super) const KEYS: &[&str] = &["sqlite", "script", "emit", "allow_no_change"];

struct Settings {
    database: PathBuf,
    script: script::Settings,
}

pub(super) fn read(fields: &mut Fields) -> Result<Box<dyn Kind>, Fault> {
    let database = fields.take_path("sqlite")?.expect("it chose this kind");
    Ok(Box::new(Settings { database, script: script::Settings::take(fields, "sqlite")? }))
}

impl Kind for Settings {
    fn traits(&self) -> Traits {
        self.script.traits()
    }

    fn secrets(&self) -> Vec<&Secret> {
        Vec::new()
    }

    fn open(&self, common: Common, _: &Text) -> Result<Arc<dyn Transport>, Fault> {
        Ok(Arc::new(Database::new(self.database.clone(), self.script.load(common, statements::split)?)))
    }
}
