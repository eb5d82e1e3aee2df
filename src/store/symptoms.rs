//! What each source's requests have lately shown, as JSON.

use std::collections::BTreeMap;

use rusqlite::{Connection, Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Tx;
use super::columns::all;
use crate::model::Name;

pub fn save(tx: &Tx, symptoms: &BTreeMap<Name, impl Serialize>) -> Result<()> {
    for (source, symptoms) in symptoms {
        let json = serde_json::to_string(symptoms).map_err(|error| Error::ToSqlConversionFailure(error.into()))?;
        tx.run("REPLACE INTO symptoms (source, json) VALUES (?, ?)", (source, json))?;
    }
    Ok(())
}

/// A row that cannot be read is left out, since it must not keep the server from starting.
pub fn load<T: DeserializeOwned>(db: &Connection) -> Result<BTreeMap<Name, T>> {
    let rows: Vec<(Name, String)> = all(db, "SELECT source, json FROM symptoms", [], |row| row.try_into())?;
    Ok(rows.into_iter().filter_map(|(source, json)| Some((source, serde_json::from_str(&json).ok()?))).collect())
}
