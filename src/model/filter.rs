use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Reason, Status};

/// Which events a command is about. Every member must hold; a list holds if it is empty or any entry does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    pub since: Option<Timestamp>,
    /// Exclusive.
    pub until: Option<Timestamp>,
    pub sources: Vec<String>,
    /// With this set, `statuses` and `reasons` look only at these destinations' deliveries.
    pub destinations: Vec<String>,
    /// Globs.
    pub types: Vec<String>,
    pub statuses: Vec<Status>,
    pub reasons: Vec<Reason>,
    /// Text in the key, the type or the body.
    pub grep: Option<String>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the filter takes a delivery of an event that it has selected.
    pub fn takes_delivery(&self, destination: &str, status: Status, reason: Option<Reason>) -> bool {
        self.takes_destination(destination)
            && (self.statuses.is_empty() || self.statuses.contains(&status))
            && (self.reasons.is_empty() || reason.is_some_and(|reason| self.reasons.contains(&reason)))
    }

    pub fn takes_destination(&self, destination: &str) -> bool {
        self.destinations.is_empty() || self.destinations.iter().any(|name| name == destination)
    }

    pub fn takes_source(&self, source: &str) -> bool {
        self.sources.is_empty() || self.sources.iter().any(|name| name == source)
    }
}

/// As command-line flags.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn flags(name: &str, values: impl IntoIterator<Item: fmt::Display>) -> Vec<String> {
            values.into_iter().map(|value| format!("--{name} {value}")).collect()
        }
        let seconds = |time: Option<Timestamp>| time.map(|time| format!("{time:.0}"));
        let all = [
            flags("since", seconds(self.since)),
            flags("until", seconds(self.until)),
            flags("source", &self.sources),
            flags("destination", &self.destinations),
            flags("type", &self.types),
            flags("status", &self.statuses),
            flags("reason", &self.reasons),
            flags("grep", &self.grep),
        ];
        f.write_str(&all.concat().join(" "))
    }
}
