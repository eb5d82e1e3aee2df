//! Where a secret is kept. No error here repeats what was written.

use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::Value;

use super::text::{Text, read_text};
use super::values::OneOrMany;

#[derive(Clone)]
pub enum Secret {
    Inline(SecretString),
    File(PathBuf),
    Env(String),
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let secret = match Value::deserialize(deserializer)? {
            Value::String(text) => Some(Self::Inline(text.into())),
            Value::Table(table) if table.len() == 1 => table.into_iter().next().and_then(|entry| match entry {
                (key, Value::String(path)) if key == "file" => Some(Self::File(path.into())),
                (key, Value::String(name)) if key == "env" => Some(Self::Env(name)),
                _ => None,
            }),
            _ => None,
        };
        secret.ok_or_else(|| D::Error::custom(r#"write text in quotes, { file = "PATH" } or { env = "NAME" }"#))
    }
}

impl Secret {
    pub fn read(&self, text: &Text) -> Result<SecretString, String> {
        let (value, place) = match self {
            Self::Inline(secret) => (secret.expose_secret().to_owned(), "the value".to_owned()),
            Self::File(path) => {
                let path = text.resolve(path);
                let advice = "create it, readable by the user that runs hookbox";
                let value =
                    read_text(&path).map_err(|error| format!("cannot read {}: {error}; {advice}", path.display()))?;
                (value.trim().to_owned(), path.display().to_string())
            }
            Self::Env(name) => {
                let value = std::env::var(name).map_err(|_| format!("the environment variable {name} is not set"))?;
                (value.trim().to_owned(), format!("the environment variable {name}"))
            }
        };
        if value.is_empty() { Err(format!("{place} is empty; put the secret there")) } else { Ok(value.into()) }
    }
}

impl OneOrMany<Secret> {
    pub fn read(&self, text: &Text) -> Result<Vec<SecretString>, String> {
        self.0.iter().map(|secret| secret.read(text)).collect()
    }
}
