//! JSON read in place, as offsets into the sender's bytes.
//!
//! serde_json's `RawValue` refuses a document with invalid UTF-8 anywhere in it, and gives no offsets to cut at.
//! Here one pass checks the structure and allocates nothing for nested values; strings are decoded only on demand.

mod pointer;
mod scan;
mod value;

use std::borrow::Cow;

pub use pointer::Pointer;
pub use scan::{Unreadable, string_end};
pub use value::{Child, Children, Value};

const BOM: &[u8] = b"\xEF\xBB\xBF";

/// Bytes that are known to hold one JSON value.
pub struct Document<'a> {
    bytes: Cow<'a, [u8]>,
    root: usize,
    /// Where the root's first few children end, so that a look-up need not cross them again.
    ends: Vec<usize>,
}

impl<'a> Document<'a> {
    pub fn parse(bytes: Cow<'a, [u8]>) -> Result<Self, Unreadable> {
        let root = first_byte(&bytes);
        let ends = scan::check(&bytes, root)?;
        Ok(Self { bytes, root, ends })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn root(&self) -> Value<'_> {
        self.value_at(self.root)
    }

    pub fn value_at(&self, start: usize) -> Value<'_> {
        Value::new(&self.bytes, start)
    }

    pub fn find(&self, pointer: &Pointer) -> Option<Value<'_>> {
        let (first, rest) = pointer.segments().split_first()?;
        let top = self.root().child(first, &self.ends)?;
        rest.iter().try_fold(top, |value, segment| value.get(segment))
    }

    /// Where each value that encloses the one at `start` begins, outermost first.
    pub fn ancestors(&self, start: usize) -> Vec<usize> {
        let mut ancestors = Vec::new();
        let mut next = Some(self.root());
        while let Some(value) = next.filter(|value| value.start() < start) {
            ancestors.push(value.start());
            next = value.children().map(|child| child.value).take_while(|child| child.start() <= start).last();
        }
        ancestors
    }
}

/// Whether `bytes` start as an object or an array does.
pub fn looks_like(bytes: &[u8]) -> bool {
    matches!(bytes.get(first_byte(bytes)), Some(b'{' | b'['))
}

fn first_byte(bytes: &[u8]) -> usize {
    scan::skip_space(bytes, if bytes.starts_with(BOM) { BOM.len() } else { 0 })
}
