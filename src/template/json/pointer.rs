use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

/// A JSON pointer (RFC 6901) of at least one segment. Where several values are wanted, `*` is every element.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Pointer(Vec<String>);

const MAX_SEGMENTS: usize = 128;

impl Pointer {
    pub fn segments(&self) -> &[String] {
        &self.0
    }

    pub fn join(&self, inner: &Self) -> Self {
        Self([self.segments(), inner.segments()].concat())
    }
}

impl FromStr for Pointer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some(path) = text.strip_prefix('/') else {
            return Err(format!("{text:?} is not a JSON pointer: start it with a slash, as in \"/data/id\""));
        };
        if path.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1'])) {
            return Err(format!("{text:?} has a bare `~`: in a name, write `~0` for `~` and `~1` for `/`"));
        }
        let segments: Vec<_> = path.split('/').map(|segment| segment.replace("~1", "/").replace("~0", "~")).collect();
        if segments.len() > MAX_SEGMENTS {
            return Err(format!("a JSON pointer can go at most {MAX_SEGMENTS} levels deep"));
        }
        Ok(Self(segments))
    }
}

impl TryFrom<String> for Pointer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|segment| write!(f, "/{}", segment.replace('~', "~0").replace('/', "~1")))
    }
}
