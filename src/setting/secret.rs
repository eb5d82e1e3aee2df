//! Where a secret is kept. No error here repeats what was written.

use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

use super::placeholder::{is_placeholder, names_a_secret};
use super::reference::{FORMS, QUOTED, Reference, is_quoted, trim};
use super::text::Text;
use super::values::OneOrMany;

#[derive(Clone)]
pub enum Secret {
    Inline(SecretString),
    File(PathBuf),
    Env(String),
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        match (Reference::of(&value), value) {
            (Some(Reference::File(path)), _) => Ok(Self::File(path)),
            (Some(Reference::Env(name)), _) => Ok(Self::Env(name)),
            (None, Value::String(text)) => Ok(Self::Inline(text.into())),
            (None, _) => Err(D::Error::custom(FORMS)),
        }
    }
}

impl Secret {
    /// The value, without the white space around it.
    pub fn read(&self, text: &Text) -> Result<SecretString, String> {
        let written = match self {
            Self::Inline(secret) => secret.expose_secret().to_owned(),
            Self::File(path) => Reference::File(text.resolve(path)).read()?,
            Self::Env(name) => Reference::Env(name.clone()).read()?,
        };
        let value = trim(&written);
        let fault = if value.is_empty() {
            "is empty; put the secret there"
        } else if is_placeholder(value) {
            "holds a placeholder, which hookbox does not fill in; put the real value there, or name its place with \
             { env = \"NAME\" } or { file = \"PATH\" }, with no quotes around the braces"
        } else if is_quoted(value) && !matches!(self, Self::Inline(_)) {
            QUOTED
        } else {
            return Ok(value.into());
        };
        Err(format!("{} {fault}", self.place(text)))
    }

    /// As `read`, for a key, token or password. These take fewer forms than a URL or a header's value does.
    fn read_credential(&self, text: &Text) -> Result<SecretString, String> {
        let secret = self.read(text)?;
        let value = secret.expose_secret();
        let fault = if is_quoted(value) {
            QUOTED
        } else if matches!(value, "null" | "None") {
            "holds a placeholder that a script wrote for a missing value; put the secret there"
        } else if is_assignment(value) {
            "holds a NAME=value line; keep only the value"
        } else if has_stray_lines(value) {
            "holds several lines; keep only the secret, and to rotate, list a file for each"
        } else {
            return Ok(secret);
        };
        Err(format!("{} {fault}", self.place(text)))
    }

    fn place(&self, text: &Text) -> String {
        match self {
            Self::Inline(_) => "the setting".to_owned(),
            Self::File(path) => text.resolve(path).display().to_string(),
            Self::Env(name) => Reference::Env(name.clone()).to_string(),
        }
    }
}

impl OneOrMany<Secret> {
    pub fn read(&self, text: &Text) -> Result<Vec<SecretString>, String> {
        self.0.iter().map(|secret| secret.read_credential(text)).collect()
    }
}

/// A line of a `.env` file. The `=` that pads base64 has nothing after it.
fn is_assignment(value: &str) -> bool {
    value.trim_start_matches("export ").split_once('=').is_some_and(|(name, rest)| {
        let name = name.trim_end();
        names_a_secret(name)
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && rest.contains(|c| c != '=')
    })
}

/// Only a PEM key, wrapped base64 and a list of servers run over several lines.
fn has_stray_lines(value: &str) -> bool {
    let Some((first, _)) = value.split_once(['\r', '\n']) else { return false };
    let is_wrapped = matches!(first.len(), 64 | 76) && !first.contains([' ', '_']) && hex::decode(first).is_err();
    let is_server = first.contains(':') && !first.starts_with('#');
    !(first.starts_with("-----BEGIN") || is_wrapped || is_server)
}
