//! Finding where JSON values end.

const MAX_DEPTH: usize = 128;
const REMEMBERED_ENDS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("the body is not valid JSON (at byte {0})")]
    Syntax(usize),
    #[error("the body nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
}

/// Checks that one value starts at `at` and nothing follows it. Returns where its first children end.
pub(super) fn check(bytes: &[u8], at: usize) -> Result<Vec<usize>, Unreadable> {
    let mut ends = Vec::with_capacity(REMEMBERED_ENDS);
    let end = skip_space(bytes, check_value(bytes, at, 0, &mut ends)?);
    if end == bytes.len() { Ok(ends) } else { Err(Unreadable::Syntax(end)) }
}

/// The end of a value in a document that has been checked.
pub(super) fn value_end(bytes: &[u8], at: usize) -> usize {
    check_value(bytes, at, 0, &mut Vec::new()).unwrap_or(bytes.len())
}

/// Notes children's ends only while `ends` has room, so it never allocates.
#[inline]
fn check_value(bytes: &[u8], at: usize, depth: usize, ends: &mut Vec<usize>) -> Result<usize, Unreadable> {
    match bytes.get(at) {
        Some(b'"') => string_end(bytes, at).ok_or(Unreadable::Syntax(at)),
        Some(b'{') => check_container(bytes, at, b'}', depth + 1, ends),
        Some(b'[') => check_container(bytes, at, b']', depth + 1, ends),
        _ => scalar_end(bytes, at).ok_or(Unreadable::Syntax(at)),
    }
}

fn check_container(
    bytes: &[u8],
    at: usize,
    close: u8,
    depth: usize,
    ends: &mut Vec<usize>,
) -> Result<usize, Unreadable> {
    if depth > MAX_DEPTH {
        return Err(Unreadable::TooDeep);
    }
    let mut at = skip_space(bytes, at + 1);
    if bytes.get(at) == Some(&close) {
        return Ok(at + 1);
    }
    loop {
        if close == b'}' {
            at = member_value(bytes, at).ok_or(Unreadable::Syntax(at))?;
        }
        at = check_value(bytes, at, depth, ends)?;
        if depth == 1 && ends.len() < ends.capacity() {
            ends.push(at);
        }
        at = skip_space(bytes, at);
        match bytes.get(at) {
            Some(b',') => at = skip_space(bytes, at + 1),
            Some(&byte) if byte == close => return Ok(at + 1),
            _ => return Err(Unreadable::Syntax(at)),
        }
    }
}

/// From the start of a member's name to the start of its value.
#[inline]
pub(super) fn member_value(bytes: &[u8], at: usize) -> Option<usize> {
    if bytes.get(at) != Some(&b'"') {
        return None;
    }
    let colon = skip_space(bytes, string_end(bytes, at)?);
    (bytes.get(colon) == Some(&b':')).then(|| skip_space(bytes, colon + 1))
}

/// The end of the string whose opening quote is at `at`.
#[inline]
pub fn string_end(bytes: &[u8], at: usize) -> Option<usize> {
    let mut at = at + 1;
    loop {
        at += quote_or_backslash(bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// Most strings are too short to repay a call to `memchr`, so their first bytes are searched a word at a time.
#[inline]
fn quote_or_backslash(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let zero_bytes = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
    let mut searched = 0;
    for word in bytes.as_chunks::<8>().0.iter().take(4) {
        let word = u64::from_le_bytes(*word);
        let hits = zero_bytes(word ^ (ONES * u64::from(b'"'))) | zero_bytes(word ^ (ONES * u64::from(b'\\')));
        if hits != 0 {
            return Some(searched + hits.trailing_zeros() as usize / 8);
        }
        searched += 8;
    }
    Some(searched + memchr::memchr2(b'"', b'\\', &bytes[searched..])?)
}

fn scalar_end(bytes: &[u8], at: usize) -> Option<usize> {
    let rest = bytes.get(at..)?;
    let length = match rest {
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => 4,
        [b'f', b'a', b'l', b's', b'e', ..] => 5,
        [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => {
            rest.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')).count()
        }
        _ => return None,
    };
    Some(at + length)
}

#[inline]
pub(super) fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\r' | b'\n') = bytes.get(at) {
        at += 1;
    }
    at
}
