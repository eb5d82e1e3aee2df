//! Finds writes that a rollback would leave in place: those to a table whose engine, such as MyISAM, has no transactions.
//!
//! The server tells of one only once it is done. So the script is read beforehand, and with it the views, triggers and
//! functions that it reaches, as far as the user may see them.

use std::collections::BTreeSet;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error};

use crate::destination::remote::{Dialect, tokens, written_tables};
use crate::destination::script::{Failure, Script};

const DATABASES: &str = "SELECT schema_name, schema_name = database() FROM information_schema.schemata";
const TABLES: &str = "SELECT lower(table_name), engine FROM information_schema.tables WHERE table_schema = ?";
const ENGINES_WITHOUT_TRANSACTIONS: &str = "SELECT engine FROM information_schema.engines WHERE transactions = 'NO'";
const DEFINITIONS: &str = "
    SELECT 'view', lower(table_name), view_definition FROM information_schema.views WHERE table_schema = ?
    UNION ALL SELECT 'trigger', lower(event_object_table), action_statement
    FROM information_schema.triggers WHERE event_object_schema = ?
    UNION ALL SELECT 'routine', lower(routine_name), routine_definition
    FROM information_schema.routines WHERE routine_schema = ?";

/// Of the URL's database, and any other that the script names. Names are in lower case.
#[derive(Default)]
pub struct Schema {
    pub has_markers: bool,
    /// Each table that cannot roll back, and its engine.
    lasting: Vec<(String, String)>,
    /// The kind, the name and the SQL of each view and routine. A trigger goes by its table's name.
    definitions: Vec<(String, String, Option<String>)>,
}

impl Schema {
    pub async fn read(conn: &mut Conn, script: &Script) -> Result<Self, Error> {
        let named: BTreeSet<_> = script.statements.iter().flat_map(|statement| names(&statement.sql)).collect();
        let engines: Vec<String> = conn.query(ENGINES_WITHOUT_TRANSACTIONS).await?;
        let mut schema = Self::default();
        for (database, is_current) in conn.query::<(String, bool), _>(DATABASES).await? {
            if !is_current && !named.contains(&database.to_lowercase()) {
                continue;
            }
            for (table, engine) in conn.exec::<(String, Option<String>), _, _>(TABLES, (&database,)).await? {
                schema.has_markers |= is_current && table == "hookbox_applied";
                schema.lasting.extend(engine.filter(|engine| engines.contains(engine)).map(|engine| (table, engine)));
            }
            schema.definitions.extend(conn.exec(DEFINITIONS, (&database, &database, &database)).await?);
        }
        Ok(schema)
    }

    pub fn refuse_lasting_writes(&self, sql: &str) -> Result<(), Failure> {
        let mut written = BTreeSet::from_iter(written_tables(sql, Dialect::Mysql));
        let mut named = BTreeSet::from_iter(names(sql));
        let mut unreached: Vec<_> = self.definitions.iter().collect();
        while let Some(index) = unreached
            .iter()
            .position(|(kind, name, _)| if kind == "routine" { named.contains(name) } else { written.contains(name) })
        {
            let (kind, _, definition) = unreached.swap_remove(index);
            let sql = definition.as_deref().unwrap_or_default();
            written.extend(if kind == "view" { names(sql) } else { written_tables(sql, Dialect::Mysql) });
            named.extend(names(sql));
        }
        match self.lasting.iter().find(|(table, _)| written.contains(table)) {
            Some((table, engine)) => Err(Failure::Rejected(format!(
                "a write to the {engine} table {table} cannot be rolled back; run ALTER TABLE {table} ENGINE = InnoDB"
            ))),
            None => Ok(()),
        }
    }
}

fn names(sql: &str) -> Vec<String> {
    tokens(sql, Dialect::Mysql).map(|(_, text)| text.trim_matches(['`', '"']).to_lowercase()).collect()
}
