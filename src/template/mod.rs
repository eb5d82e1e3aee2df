//! Text with parts in braces, compiled once and filled in from a request. Pure.

pub mod form;
pub mod json;
mod key;
mod parse;
mod scope;

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use json::Pointer;
pub use key::{bounded, escape_key_part};
pub use scope::{Names, Scope, sha256_label};

/// A compiled template, such as `status:{/id}[:{/participant}]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Template {
    text: String,
    groups: Vec<Group>,
}

/// A stretch of a template that is rendered whole or not at all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    optional: bool,
    pieces: Vec<Piece>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Text(String),
    Part {
        /// The first that is present gives the value.
        choices: Vec<Lookup>,
        /// The characters that can mark this part's end, if another part follows.
        separators: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Lookup {
    Json { up: usize, pointer: Pointer },
    Header(String),
    Query(String),
    Form(String),
    Source,
    Type,
    Caller,
    Subpath,
    Hash,
}

/// A value on its way into rendered text.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    pub value: &'a str,
    /// A subpath is already percent-encoded, and its slashes are meant.
    pub is_subpath: bool,
    /// The text rendered so far.
    pub before: &'a str,
}

/// A part's value, exactly as the sender gave it.
struct Filled<'a> {
    bytes: &'a [u8],
    is_subpath: bool,
    separators: &'a str,
}

impl Template {
    pub fn is_literal(&self) -> bool {
        self.lookups().next().is_none()
    }

    pub fn reads_body(&self) -> bool {
        self.lookups().any(|lookup| matches!(lookup, Lookup::Json { .. } | Lookup::Form(_) | Lookup::Hash))
    }

    /// The text that every rendering starts with.
    pub fn literal_prefix(&self) -> &str {
        match self.groups.first().map(|group| (group.optional, group.pieces.first())) {
            Some((false, Some(Piece::Text(text)))) => text,
            _ => "",
        }
    }

    /// `None` if a required part is absent.
    pub fn render(&self, scope: &Scope) -> Option<String> {
        self.fill(scope, false, |text, part| text.push_str(&String::from_utf8_lossy(part.bytes))).map(|(text, _)| text)
    }

    /// Renders with each value passed through `escape`. An empty `{subpath}` counts as present.
    pub fn render_escaped(&self, scope: &Scope, escape: impl Fn(Part<'_>) -> String) -> Option<String> {
        let write = |text: &mut String, part: Filled| {
            let value = String::from_utf8_lossy(part.bytes);
            let escaped = escape(Part { value: &value, is_subpath: part.is_subpath, before: text });
            text.push_str(&escaped);
        };
        self.fill(scope, true, write).map(|(text, _)| text)
    }

    /// Renders text of bounded length in which different values never read the same.
    /// `None` also if every part was optional and absent, since what is left would name any item.
    pub fn render_key(&self, scope: &Scope) -> Option<String> {
        let (text, parts) = self.fill(scope, false, |text, part| escape_key_part(text, part.bytes, part.separators))?;
        (parts > 0 || self.is_literal() && !text.is_empty()).then(|| bounded(text))
    }

    /// The rendered text, and how many parts went into it.
    fn fill(&self, scope: &Scope, empty_subpath: bool, write: impl Fn(&mut String, Filled)) -> Option<(String, usize)> {
        let mut text = String::new();
        let mut parts = 0;
        for group in &self.groups {
            let before = (text.len(), parts);
            for piece in &group.pieces {
                let (choices, separators) = match piece {
                    Piece::Text(literal) => {
                        text.push_str(literal);
                        continue;
                    }
                    Piece::Part { choices, separators } => (choices, separators),
                };
                match choices.iter().find_map(|lookup| Some((lookup, scope.look_up(lookup)?))) {
                    Some((lookup, bytes)) => {
                        write(&mut text, Filled { bytes: &bytes, is_subpath: *lookup == Lookup::Subpath, separators });
                        parts += 1;
                    }
                    None if group.optional => {
                        text.truncate(before.0);
                        parts = before.1;
                        break;
                    }
                    None if empty_subpath && choices.contains(&Lookup::Subpath) => {}
                    None => return None,
                }
            }
        }
        Some((text, parts))
    }

    fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.groups.iter().flat_map(|group| &group.pieces).flat_map(|piece| match piece {
            Piece::Text(_) => &[][..],
            Piece::Part { choices, .. } => choices,
        })
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self { groups: parse::groups(text)?, text: text.to_owned() })
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
