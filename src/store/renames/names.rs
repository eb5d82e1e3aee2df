//! The names that a database knows. They are needed before it is opened for use, and `check` must not upgrade it.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, anyhow};
use rusqlite::{Connection, Result, Row};

use crate::model::{Rename, Role};
use crate::store::columns::all;
use crate::store::{DataDir, open, totals};

#[derive(Default)]
pub struct StoredNames {
    /// Those that have events, or the keys of pruned ones.
    pub sources: BTreeSet<String>,
    /// Those that have deliveries.
    pub destinations: BTreeSet<String>,
}

impl StoredNames {
    pub fn of(&self, role: Role) -> &BTreeSet<String> {
        if role == Role::Source { &self.sources } else { &self.destinations }
    }
}

/// The earliest first.
pub fn remembered(data_dir: &Path) -> anyhow::Result<Vec<Rename>> {
    let rename = |row: &Row| Ok(Rename { role: row.get(0)?, from: row.get(1)?, to: row.get(2)? });
    let sql = "SELECT role, name, renamed_to FROM former_names ORDER BY id";
    look(data_dir, |db, format| if format == 1 { Ok(Vec::new()) } else { all(db, sql, [], rename) })
}

pub fn stored_names(data_dir: &Path) -> anyhow::Result<StoredNames> {
    look(data_dir, |db, _| {
        let names = |sql| all(db, sql, [], |row| row.get::<_, String>(0));
        // A key does not say whose it is. Keys go oldest first, so a source has some if it was seen since the oldest.
        let with_keys = names(
            "SELECT source FROM tallies WHERE span_seconds = 0 AND accepted > 0
             AND last_seen_at >= (SELECT received_at FROM keys ORDER BY seq LIMIT 1)",
        )?;
        Ok(StoredNames {
            sources: totals::sources(db)?.into_iter().chain(with_keys).collect(),
            destinations: names("SELECT DISTINCT destination FROM totals WHERE count > 0")?.into_iter().collect(),
        })
    })
}

/// Gives `read` the database and its format, if there is one. Creates and changes nothing.
fn look<T: Default>(data_dir: &Path, read: impl FnOnce(&Connection, i64) -> Result<T>) -> anyhow::Result<T> {
    let database = if data_dir.is_dir() { Some(DataDir::new(data_dir)?.database()) } else { None };
    let Some(database) = database.filter(|file| file.exists()) else { return Ok(T::default()) };
    let explained = |error| anyhow!(open::explain(&error));
    let found = open::for_looking(&database)
        .map_err(explained)
        .and_then(|db| open::format(&db)?.map_or(Ok(T::default()), |format| read(&db, format).map_err(explained)));
    found.with_context(|| format!("cannot use {}", database.display()))
}
