//! Spelling values so that different ones never make the same key, while usual ones stay as they are.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use super::{Filled, Group, Piece, Scope, Template};

const MAX_KEY_BYTES: usize = 1024;
/// Goes between two values that would otherwise touch.
const JOINER: char = ':';

impl Template {
    /// Renders text of bounded length in which different values never read the same.
    /// `None` also if every part was optional and absent, since what is left would name any item.
    pub fn render_key(&self, scope: &Scope) -> Option<String> {
        let mut key = String::new();
        let mut value_end = None;
        let mut dropped: Vec<(usize, &Group)> = Vec::new();
        for group in &self.groups {
            let (start, value_end_before) = (key.len(), value_end);
            let is_filled = group.fill(scope, false, &mut key, |key, part: Filled| {
                if value_end == Some(key.len()) {
                    key.push(JOINER);
                }
                escape_key_part(key, part.bytes, part.separators);
                value_end = Some(key.len());
            });
            match (is_filled, group.optional) {
                (true, false) => {}
                (false, false) => return None,
                (false, true) => {
                    value_end = value_end_before;
                    dropped.push((start, group));
                }
                // In `[:{/a}][:{/b}]`, b alone must not pass for a: the gap keeps its text.
                (true, true) => {
                    let twins = dropped.drain(..).rev().map(|(at, gap)| (at, gap.literals()));
                    for (at, text) in twins.filter(|(_, text)| !text.is_empty() && *text == group.literals()) {
                        key.insert_str(at, &text);
                        value_end = value_end.map(|end| end + text.len());
                    }
                }
            }
        }
        (value_end.is_some() || self.is_literal() && !key.is_empty()).then(|| bounded(key))
    }
}

/// A value must not hold what marks the end of a part. The last is exempt while the number before it is fixed.
pub(super) fn note_separators(groups: &mut [Group]) {
    let last = groups.iter().rposition(|group| group.pieces.iter().any(|piece| matches!(piece, Piece::Part { .. })));
    let is_fixed = groups[..last.unwrap_or(0)].iter().all(|group| !group.optional || group.literals().is_empty());
    let mut pieces: Vec<_> = groups.iter_mut().flat_map(|group| &mut group.pieces).collect();
    pieces.retain(|piece| !matches!(piece, Piece::Text(text) if text.is_empty()));
    let is_part = |piece: &&mut Piece| matches!(piece, Piece::Part { .. });
    let (Some(first), Some(last)) = (pieces.iter().position(is_part), pieces.iter().rposition(is_part)) else { return };
    let mut marks: Vec<char> = pieces[first..=last]
        .windows(2)
        .filter_map(|pair| match (&pair[0], &pair[1]) {
            (_, Piece::Text(text)) => text.chars().next(),
            (Piece::Part { .. }, Piece::Part { .. }) => Some(JOINER),
            (Piece::Text(_), Piece::Part { .. }) => None,
        })
        .collect();
    marks.sort_unstable();
    marks.dedup();
    for piece in &mut pieces[first..last + usize::from(!is_fixed)] {
        if let Piece::Part { separators, .. } = piece {
            *separators = marks.iter().collect();
        }
    }
}

/// Appends `value`, writing as `\xNN` each separator, each byte that is not UTF-8,
/// and a backslash that would itself read as such an escape.
pub fn escape_key_part(key: &mut String, value: &[u8], separators: &str) {
    let escape = |key: &mut String, bytes: &[u8]| key.extend(bytes.iter().map(|byte| format!("\\x{byte:02X}")));
    for chunk in abridged(value.into()).utf8_chunks() {
        let mut rest = chunk.valid();
        while let Some(at) = rest.find(|next| next == '\\' || separators.contains(next)) {
            let (found, after) = rest[at..].split_at(rest.ceil_char_boundary(at + 1) - at);
            key.push_str(&rest[..at]);
            if separators.contains(found) || after.starts_with('x') {
                escape(key, found.as_bytes());
            } else {
                key.push_str(found);
            }
            rest = after;
        }
        key.push_str(rest);
        escape(key, chunk.invalid());
    }
}

/// A value that no key could hold whole, cut to its start and its digest. Doing it twice changes nothing.
pub(super) fn abridged(value: Cow<[u8]>) -> Cow<[u8]> {
    if value.len() <= 2 * MAX_KEY_BYTES {
        return value;
    }
    [&value[..MAX_KEY_BYTES], b"\xFF", &Sha256::digest(&value)].concat().into()
}

/// Replaces the tail of overlong text with a digest of the whole.
/// The result is longer than any text that is left alone, so the two kinds cannot meet.
pub fn bounded(text: String) -> String {
    if text.len() <= MAX_KEY_BYTES {
        return text;
    }
    format!("{}...{}", &text[..text.floor_char_boundary(MAX_KEY_BYTES)], hex::encode(Sha256::digest(&text)))
}
