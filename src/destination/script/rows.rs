//! The rows that a statement returns, as JSON objects, and as a marker stores them.

use serde_json::Value;
use serde_json::value::RawValue;

use super::Failure;
use crate::model::Outcome;

#[derive(Default)]
pub struct Rows {
    objects: Vec<String>,
    bytes: usize,
}

impl Rows {
    /// Returned rows are held in memory, and become events in one commit.
    const MOST: usize = 10_000;
    pub const MOST_BYTES: usize = 32 << 20;

    /// Takes each column's name and its value as JSON, and keeps their order.
    pub fn push<N: AsRef<str>>(&mut self, columns: impl Iterator<Item = (N, String)>) -> Result<(), Failure> {
        let members: Vec<_> = columns.map(|(name, json)| format!("{}:{json}", Value::from(name.as_ref()))).collect();
        let object = format!("{{{}}}", members.join(","));
        self.bytes += object.len();
        self.objects.push(object);
        if self.objects.len() > Self::MOST || self.bytes > Self::MOST_BYTES { Err(Self::too_many()) } else { Ok(()) }
    }

    pub fn too_many() -> Failure {
        Failure::Rejected(format!("it returns more than {} rows, or more than 32 MiB", Self::MOST))
    }

    /// For the marker's `rows`.
    pub fn to_json(&self) -> String {
        format!("[{}]", self.objects.join(","))
    }

    pub fn from_json(stored: &str) -> Result<Self, Failure> {
        let objects: Vec<&RawValue> = serde_json::from_str(stored).map_err(|error| {
            Failure::Rejected(format!("its row of hookbox_applied has `rows` that are not a JSON array: {error}"))
        })?;
        Ok(Self { objects: objects.iter().map(|object| object.get().to_owned()).collect(), bytes: stored.len() })
    }

    /// `is_old` if they come from the marker of an earlier delivery.
    pub fn into_outcome(self, is_old: bool) -> Outcome {
        Outcome::Taken { rows: self.objects, is_old }
    }
}

#[cfg(any(feature = "mysql", feature = "postgres"))]
impl Rows {
    pub fn count(&self) -> u64 {
        self.objects.len() as u64
    }

    /// A decimal or a JSON value, digit for digit as the server wrote it. What JSON lacks, such as NaN, is a string.
    pub fn literal(text: &str) -> String {
        serde_json::from_str::<&RawValue>(text).map_or_else(|_| Value::from(text).to_string(), RawValue::to_string)
    }
}
