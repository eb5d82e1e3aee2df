//! The configuration's text, and errors that point into it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use toml::Value;
use toml::de::{DeTable, DeValue};

use super::conceal::conceal;
use super::decode::{self, decode};
use super::reference::{Reference, read_text};
use crate::model::{clipped, printable, unknown_name};
use crate::platform::permission_advice;

/// The variable that holds a whole configuration.
pub const CONFIG_VARIABLE: &str = "HOOKBOX_CONFIG_TOML";
/// What stands for that variable wherever a configuration is named by its path: in messages, and after `--config`.
pub const VARIABLE_PATH: &str = "$HOOKBOX_CONFIG_TOML";

/// A mistake in the configuration, with its line and what would be right.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

/// The settings whose line an error may quote. Any other, misspelt ones included, could hold a secret.
const QUOTABLE: &str = "listen data_dir retention dedupe_window max_body min_free checkpoint trusted_proxies provider \
    path tolerance allow_ips expect_every key type entity occurred_at split header algorithm encoding prefix sources types match \
    method rate idempotent ordered concurrency timeout wait_when_down behind_after retry attempts first max also \
    unix_socket sqlite script emit allow_no_change subject ca cert domains partner partners strict allow_private down_after remove_headers pass_headers \
    keep_refused where body delay latest_only expire";

pub struct Text {
    path: PathBuf,
    /// Where relative paths start: the file's folder or, for the variable, the working directory.
    folder: PathBuf,
    text: String,
    /// What each reference gave, for those that have been followed. No secret is among them.
    followed: Mutex<BTreeMap<Reference, String>>,
}

impl Text {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        if path == VARIABLE_PATH {
            let text = Reference::Env(CONFIG_VARIABLE.into()).read().map_err(ConfigError)?;
            return Ok(Self { text: text.trim_start_matches('\u{feff}').to_owned(), ..Self::empty(path) });
        }
        let text = read_text(path).map_err(|error| {
            let advice = match error.kind() {
                io::ErrorKind::NotFound => "check the path, or write a configuration with `hookbox init`",
                io::ErrorKind::PermissionDenied => &permission_advice("run the command with sudo"),
                _ => "it must be a TOML file saved as UTF-8",
            };
            ConfigError(format!("cannot read {}: {error}; {advice}", path.display()))
        })?;
        Ok(Self { text, ..Self::empty(path) })
    }

    /// As if the file at `path` held nothing.
    pub fn empty(path: &Path) -> Self {
        let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let folder = absolute.with_file_name("");
        let path = if path == VARIABLE_PATH { path.into() } else { absolute };
        Self { path, folder, text: String::new(), followed: Mutex::default() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_variable(&self) -> bool {
        self.path == Path::new(VARIABLE_PATH)
    }

    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.folder.join(path)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        let root = toml::from_str(&self.text).map_err(|error| {
            let is_one_line = self.is_variable() && !self.text.trim().contains('\n') && self.text.contains(r"\n");
            let advice = if is_one_line { r"; the variable needs real line breaks in place of \n" } else { "" };
            self.at(error.span().map_or(0, |span| span.start), reword(error.message()) + advice)
        })?;
        self.decode(&Value::Table(root)).map_err(|decode::Error { keys, message }| {
            let keys = Vec::from_iter(keys.iter().map(String::as_str));
            // This message quotes no value, and would lose each word that one of the table's values shares with it.
            if message.starts_with("missing field") {
                return self.at(self.offset(&keys), reword(&message));
            }
            self.error(&keys, reword(&message))
        })
    }

    /// Reads a part that `parse` left as TOML. The message is for [`Self::error`], which makes it safe to show.
    pub fn parse_part<T: DeserializeOwned>(&self, value: &Value) -> Result<T, String> {
        self.decode(value).map_err(|error| reword(&error.message))
    }

    fn decode<T: DeserializeOwned>(&self, value: &Value) -> Result<T, decode::Error> {
        decode(value, &|reference| {
            let (reference, mut followed) = (reference.under(&self.folder), self.followed.lock());
            if !followed.contains_key(&reference) {
                followed.insert(reference.clone(), reference.read_setting()?);
            }
            Ok(followed[&reference].clone())
        })
    }

    /// The references at or below a setting that have been followed, with what they gave.
    pub fn followed(&self, keys: &[&str]) -> BTreeMap<Reference, String> {
        let (followed, mut found) = (self.followed.lock(), BTreeMap::new());
        if followed.is_empty() {
            return found;
        }
        let root = toml::from_str(&self.text).map(Value::Table).ok();
        let setting = keys.iter().fold(root.as_ref(), |value, key| match value? {
            Value::Array(list) => list.get(key.parse::<usize>().ok()?),
            table => table.get(key),
        });
        let mut left = Vec::from_iter(setting);
        while let Some(value) = left.pop() {
            let reference = Reference::of(value).map(|reference| reference.under(&self.folder));
            found.extend(reference.and_then(|it| Some((it.clone(), followed.get(&it)?.clone()))));
            left.extend(value.as_table().into_iter().flat_map(toml::Table::values));
            left.extend(value.as_array().into_iter().flatten());
        }
        found
    }

    /// An error at a setting, or at the nearest table around it if the file does not have it.
    /// It does not repeat what the setting got from a variable or a file.
    pub fn error(&self, keys: &[&str], message: impl Display) -> ConfigError {
        let (mut message, mut places) = (message.to_string(), Vec::new());
        for (reference, value) in self.followed(keys) {
            let concealed = conceal(&message, &value);
            if concealed != message {
                places.push(reference.to_string());
            }
            message = concealed;
        }
        if !places.is_empty() {
            message += &format!(" (the value is in {})", places.join(" or "));
        }
        self.at(self.offset(keys), message)
    }

    fn offset(&self, keys: &[&str]) -> usize {
        let root = DeTable::parse(&self.text).ok().map(|root| DeValue::Table(root.into_inner()));
        let (mut value, mut offset) = (root.as_ref(), 0);
        for key in keys {
            let entry = value.and_then(|value| match value {
                DeValue::Array(list) => list.get(key.parse::<usize>().ok()?).map(|entry| (entry.span(), entry)),
                table => table.as_table()?.get_key_value(*key).map(|(key, entry)| (key.span(), entry)),
            });
            offset = entry.as_ref().map_or(offset, |(span, _)| span.start);
            value = entry.map(|(_, value)| value.get_ref());
        }
        offset
    }

    fn at(&self, offset: usize, message: impl Display) -> ConfigError {
        let number = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        let line =
            self.text.lines().nth(number - 1).and_then(|line| line.split('\r').next()).unwrap_or_default().trim();
        let key_length = line.find(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c)).unwrap_or(line.len());
        let (key, rest) = line.split_at(key_length);
        let is_heading = line.starts_with('[') && !line.contains(['"', '=']);
        // `sources = { … }` holds whole sources, and a variable may hold the whole configuration on one line.
        let may_hold_more = self.is_variable() || (key == "sources" && rest.contains('{'));
        // A source's `key` is a template. That of [tls] or of a backfill may be a secret.
        let may_be_secret = (key == "key" && !rest.contains('{')) || rest.contains("-----BEGIN");
        let is_quotable = QUOTABLE.split(' ').any(|quotable| quotable == key) && !may_hold_more && !may_be_secret;
        let shown = if is_heading || is_quotable {
            clipped(&printable(line), 120)
        } else if rest.trim_start().starts_with('=') && rest.contains(|c: char| c.is_alphanumeric()) {
            // With nothing after its `=`, it may be base64 that has slipped onto a line of its own.
            format!("{key} = …")
        } else {
            "…".to_owned()
        };
        ConfigError(format!("{}, line {number}: {message}\n  {number} | {shown}", self.path.display()))
    }
}

/// Puts serde's messages in a user's words. It quotes a string of the wrong type, which may be a misplaced secret.
fn reword(message: &str) -> String {
    let quoted: Vec<_> = message.split('`').skip(1).step_by(2).collect();
    match quoted.split_first() {
        Some((name, known)) if message.starts_with("unknown field") => unknown_name("key", name, known.iter().copied()),
        Some((name, known)) if message.starts_with("unknown variant") => {
            unknown_name("value", name, known.iter().copied())
        }
        Some((name, _)) if message.starts_with("missing field") => format!("`{name}` is missing from this table"),
        _ => match message.strip_prefix("invalid type: string").and_then(|rest| rest.rsplit_once(", expected ")) {
            Some((_, expected)) => reword(&format!("expected {expected} here, not text in quotes")),
            None => ["u16", "u32", "u64", "usize"]
                .iter()
                .fold(message.trim().to_owned(), |message, name| message.replace(name, "a whole number")),
        },
    }
}
