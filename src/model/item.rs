use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;
use jiff::Timestamp;
use wildmatch::WildMatch;

/// One piece of a request, as its provider's preset reads it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Item {
    /// What makes the item unique at its provider. `None`: take it as new every time.
    pub key: Option<String>,
    /// What the key is made of, if the sender left that out. `key` is then absent, or a digest of the content.
    pub missing_key: Option<Cow<'static, str>>,
    /// The item's type; empty if it has none. It may list several names, as [`Item::type_names`] reads them.
    pub kind: String,
    /// What the item is about. Ordered destinations get one entity's events one at a time.
    pub entity: Option<String>,
    /// When it happened, by the provider's clock.
    pub occurred_at: Option<Timestamp>,
    /// A digest of the item's own bytes, less the fields that change between a provider's attempts.
    pub fingerprint: u64,
    pub place: Place,
    /// Set for a volatile item, which overwrites a state and makes no event.
    pub slot: Option<Slot>,
}

impl Item {
    /// What a `types` filter is tried on: the whole type, then each name in a list such as `bounce,open`.
    pub fn type_names(kind: &str) -> impl Iterator<Item = &str> {
        std::iter::once(kind).chain(kind.split(',').filter(move |name| name.len() < kind.len()))
    }

    /// Whether a list of globs takes the type `kind`. An empty list takes every type.
    pub fn type_matches(globs: &[String], kind: &str) -> bool {
        globs.is_empty()
            || Self::type_names(kind).any(|name| globs.iter().any(|glob| WildMatch::new(glob).matches(name)))
    }
}

/// Where an item lies in its request's inflated body.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The pieces that, joined, are the provider's envelope narrowed to this item.
    /// Empty when nothing has to be removed.
    pub ranges: Vec<Range<usize>>,
    /// Where the item starts in the narrowed envelope; 0 if the item is the whole document.
    pub item_at: usize,
}

impl Place {
    pub fn is_whole(&self) -> bool {
        self.ranges.is_empty()
    }

    /// Where the item starts in the whole body.
    pub fn start_in_body(&self) -> usize {
        let mut rest = self.item_at;
        for range in &self.ranges {
            if rest < range.len() {
                return range.start + rest;
            }
            rest -= range.len();
        }
        rest
    }

    /// Whether the byte at `at` of the whole body is in the narrowed envelope.
    pub fn keeps(&self, at: usize) -> bool {
        self.is_whole() || self.ranges.iter().any(|range| range.contains(&at))
    }

    /// The inflated body `plain`, narrowed to this item. It must be the body that this place was found in.
    pub fn envelope(&self, plain: &Bytes) -> Bytes {
        if self.is_whole() {
            return plain.clone();
        }
        self.ranges.iter().map(|range| &plain[range.clone()]).collect::<Vec<_>>().concat().into()
    }
}

/// The state that a volatile item overwrites.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    pub name: String,
    /// The provider's own time for the value. A lower version never replaces a higher one.
    pub version: Option<i64>,
}
