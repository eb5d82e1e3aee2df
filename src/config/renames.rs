//! `was`: the former names of sources and destinations, as the file declares them and the database remembers them.
//!
//! Ids, and the markers in an application's database, are out of hookbox's reach. So those keep the first name.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Config, Source, check_plain_name};
use crate::model::{Name, Rename, Role};
use crate::setting::{ConfigError, OneOrMany, Text};

#[derive(Default)]
pub(super) struct Lineage {
    /// The earliest names first.
    renames: Vec<Rename>,
    /// The default paths that sources had under those names.
    paths: BTreeMap<String, Arc<Source>>,
}

fn error(text: &Text, role: Role, name: &str, message: String) -> ConfigError {
    text.error(&[&format!("{role}s"), name, "was"], message)
}

pub(super) fn declared(role: Role, to: &Name, was: OneOrMany<Name>) -> impl Iterator<Item = Rename> {
    was.0.into_iter().map(move |from| Rename { role, from, to: to.clone() })
}

/// Takes `was` out of a destination's table.
pub(super) fn take_was(name: &Name, table: &mut toml::Table, text: &Text) -> Result<OneOrMany<Name>, ConfigError> {
    let advice = "write the former name in quotes, or a list of them, as in was = \"old\"";
    let was = table.remove("was").map(|was| text.parse_part(&was)).transpose();
    Ok(was.map_err(|_| error(text, Role::Destination, name, advice.into()))?.unwrap_or_default())
}

impl Config {
    pub(super) fn declare(&mut self, renames: Vec<Rename>) -> Result<(), ConfigError> {
        for (index, Rename { role, from, to }) in renames.iter().enumerate() {
            let refuse = |message| error(&self.text, *role, to, message);
            check_plain_name(from).map_err(refuse)?;
            if self.has(*role, from) {
                return Err(refuse(format!(
                    "`{from}` is the name of a {role}, so it cannot be a former name too; rename that {role}, or take it out of `was`"
                )));
            }
            if let Some(other) = renames[..index].iter().find(|it| it.role == *role && it.from == *from) {
                return Err(refuse(format!(
                    "{} has `{from}` in `was` already; a former name belongs to one {role}",
                    other.to
                )));
            }
        }
        self.declared = self.lineage_of(renames);
        Ok(())
    }

    /// Adds the renames that the database remembers. Of the file's new ones, those that `is_stored` come first, so that
    /// the order of a list does not decide which ids are kept.
    pub fn recall(&self, remembered: Vec<Rename>, is_stored: impl Fn(Role, &str) -> bool) -> Result<(), ConfigError> {
        let declared = |role, from: &Name| self.declared.renames.iter().find(|it| it.role == role && it.from == *from);
        let mut renames = Vec::new();
        for Rename { role, from, to } in remembered {
            let now = declared(role, &to).map_or(&to, |later| &later.to).clone();
            if self.has(role, &from) {
                let message = format!(
                    "the {role} `{from}` was renamed to `{to}`, and a former name cannot be used again; choose another"
                );
                return Err(self.text.error(&[&format!("{role}s"), &from], message));
            }
            if let Some(other) = declared(role, &from).filter(|it| it.to != now) {
                let message = format!(
                    "`{from}` was renamed to `{to}` before; if that is this {role}, write was = [\"{from}\", \"{to}\"]"
                );
                return Err(error(&self.text, role, &other.to, message));
            }
            renames.push(Rename { role, from, to: now });
        }
        let mut new: Vec<_> = self.declared.renames.iter().filter(|it| !renames.contains(it)).cloned().collect();
        new.sort_by_key(|rename| !is_stored(rename.role, &rename.from));
        renames.extend(new);
        self.recalled.get_or_init(|| self.lineage_of(renames));
        Ok(())
    }

    pub fn declares_more_than(&self, remembered: &[Rename]) -> bool {
        self.declared.renames.iter().any(|rename| !remembered.contains(rename))
    }

    pub fn has_recalled(&self) -> bool {
        self.recalled.get().is_some()
    }

    fn lineage_of(&self, renames: Vec<Rename>) -> Lineage {
        let path = |rename: &Rename| {
            let source = self.sources.get(&rename.to).filter(|_| rename.role == Role::Source)?;
            let endpoint = source.endpoint.as_ref()?;
            // A path of its own may be all that keeps strangers from a source that verifies nothing.
            let is_safe = endpoint.provider.needs_secret() || endpoint.path == format!("/hooks/{}", rename.to);
            is_safe.then(|| (format!("/hooks/{}", rename.from), source.clone()))
        };
        Lineage { paths: renames.iter().filter_map(path).collect(), renames }
    }

    fn lineage(&self) -> &Lineage {
        self.recalled.get().unwrap_or(&self.declared)
    }

    pub fn renames(&self) -> &[Rename] {
        &self.lineage().renames
    }

    pub(super) fn source_formerly_at(&self, path: &str) -> Option<&Arc<Source>> {
        self.lineage().paths.get(path)
    }

    pub fn has(&self, role: Role, name: &str) -> bool {
        match role {
            Role::Source => self.sources.contains_key(name),
            Role::Destination => self.destinations.contains_key(name),
        }
    }

    /// Every name that a source or destination has had, the first one first and `name` last.
    pub fn names_of<'a>(&'a self, role: Role, name: &'a str) -> impl Iterator<Item = &'a str> {
        let former = self.renames().iter().filter(move |it| it.role == role && *it.to == *name);
        former.map(|rename| &*rename.from).chain([name])
    }

    pub fn first_name<'a>(&'a self, role: Role, name: &'a str) -> &'a str {
        self.names_of(role, name).next().unwrap_or(name)
    }

    /// Reads a file that is named after a source, under the latest of the source's names that has one.
    pub fn read_source_file(&self, source: &str, path_of: impl Fn(&str) -> PathBuf) -> Option<Vec<u8>> {
        let names: Vec<_> = self.names_of(Role::Source, source).collect();
        names.into_iter().rev().find_map(|name| fs::read(path_of(name)).ok())
    }

    /// What a former name has become.
    pub fn renamed(&self, role: Role, name: &str) -> Option<&Name> {
        self.renames().iter().find(|it| it.role == role && *it.from == *name).map(|rename| &rename.to)
    }
}
