//! Moving about in a checked document.

use std::borrow::Cow;
use std::ops::Range;

use super::{Pointer, scan};

/// A value, known by where it starts. Its end is found only when asked for.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    bytes: &'a [u8],
    start: usize,
}

/// An array's element or an object's member.
pub struct Child<'a> {
    /// Where it starts, counting a member's name.
    pub start: usize,
    pub value: Value<'a>,
}

impl<'a> Child<'a> {
    /// `None` for an element.
    pub fn name(&self) -> Option<Cow<'a, [u8]>> {
        if self.start == self.value.start { None } else { Value::new(self.value.bytes, self.start).text() }
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name().is_some_and(|own| *own == *name.as_bytes())
    }
}

impl<'a> Value<'a> {
    pub(super) fn new(bytes: &'a [u8], start: usize) -> Self {
        Self { bytes, start }
    }

    pub fn start(self) -> usize {
        self.start
    }

    pub fn span(self) -> Range<usize> {
        self.start..scan::value_end(self.bytes, self.start)
    }

    pub fn raw(self) -> &'a [u8] {
        self.bytes.get(self.span()).unwrap_or_default()
    }

    pub fn is_object(self) -> bool {
        self.bytes.get(self.start) == Some(&b'{')
    }

    pub fn is_array(self) -> bool {
        self.bytes.get(self.start) == Some(&b'[')
    }

    /// A string decoded, anything else as written, and `None` for null. The bytes need not be UTF-8.
    pub fn text(self) -> Option<Cow<'a, [u8]>> {
        match self.raw() {
            b"null" => None,
            [b'"', inside @ .., b'"'] if inside.contains(&b'\\') => Some(unescape(inside).into()),
            [b'"', inside @ .., b'"'] => Some(inside.into()),
            raw => Some(raw.into()),
        }
    }

    /// Nothing, for a value that is neither an object nor an array.
    pub fn children(self) -> Children<'a> {
        let is_container = self.is_object() || self.is_array();
        Children { parent: self, at: if is_container { self.start + 1 } else { self.bytes.len() }, in_child: false }
    }

    /// The first member of this name, or the element of this number.
    pub fn get(self, segment: &str) -> Option<Self> {
        self.child(segment, &[])
    }

    pub(super) fn child(self, segment: &str, known_ends: &[usize]) -> Option<Self> {
        let wanted: Option<usize> = if self.is_array() { Some(segment.parse().ok()?) } else { None };
        let mut children = self.children();
        let mut index = 0;
        loop {
            let child = children.next()?;
            if wanted == Some(index) || child.is_named(segment) {
                return Some(child.value);
            }
            if let Some(&end) = known_ends.get(index) {
                children.resume_at(end);
            }
            index += 1;
        }
    }

    pub fn find(self, pointer: &Pointer) -> Option<Self> {
        pointer.segments().iter().try_fold(self, |value, segment| value.get(segment))
    }

    /// Visits all that `segments` name: every element for `*`, and every member where a name is repeated.
    /// Each path that leads nowhere is a visit with `None`.
    pub fn select(self, segments: &[String], visit: &mut impl FnMut(Option<Self>)) {
        let Some((segment, rest)) = segments.split_first() else { return visit(Some(self)) };
        let every = segment == "*" && self.is_array();
        let mut found = false;
        for (index, child) in self.children().enumerate() {
            if every || child.is_named(segment) || self.is_array() && segment.parse() == Ok(index) {
                found = true;
                child.value.select(rest, visit);
            }
        }
        if !found {
            visit(None);
        }
    }
}

/// Steps over a child only when asked for the next, so a search pays nothing for the value that it finds.
pub struct Children<'a> {
    parent: Value<'a>,
    at: usize,
    in_child: bool,
}

impl Children<'_> {
    /// Spares a pass over the latest child, for a caller who has found its end.
    pub fn resume_at(&mut self, end: usize) {
        self.at = end;
        self.in_child = false;
    }

    /// Where the parent ends, once every child has been taken.
    pub fn parent_end(&self) -> usize {
        self.at + 1
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Child<'a>;

    fn next(&mut self) -> Option<Child<'a>> {
        let bytes = self.parent.bytes;
        if self.in_child {
            self.resume_at(scan::value_end(bytes, self.at));
        }
        self.at = scan::skip_space(bytes, self.at);
        let start = match bytes.get(self.at)? {
            b'}' | b']' => return None,
            b',' => scan::skip_space(bytes, self.at + 1),
            _ => self.at,
        };
        self.at = if self.parent.is_object() { scan::member_value(bytes, start)? } else { start };
        self.in_child = true;
        Some(Child { start, value: Value::new(bytes, self.at) })
    }
}

/// Half a surrogate pair becomes the three bytes that UTF-8 would give it, and an unknown escape stays as written.
fn unescape(inside: &[u8]) -> Vec<u8> {
    struct AnyBytes;
    impl serde::de::Visitor<'_> for AnyBytes {
        type Value = Vec<u8>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.to_vec())
        }
    }
    let quoted = [b"\"", inside, b"\""].concat();
    let mut reader = serde_json::Deserializer::from_slice(&quoted);
    serde::Deserializer::deserialize_bytes(&mut reader, AnyBytes).unwrap_or_else(|_| inside.to_vec())
}
