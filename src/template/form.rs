//! Forms and queries, read as bytes: lossy decoding would let two IDs or two signed bodies read the same.

use std::borrow::Cow;

/// Each field's decoded name and its still encoded value.
pub fn fields(form: &[u8]) -> impl Iterator<Item = (Cow<'_, [u8]>, &[u8])> {
    form.split(|&byte| byte == b'&').filter(|field| !field.is_empty()).map(split_field)
}

/// The decoded name and the still encoded value of `name=value`.
pub fn split_field(field: &[u8]) -> (Cow<'_, [u8]>, &[u8]) {
    match memchr::memchr(b'=', field) {
        Some(at) => (decode(&field[..at]), &field[at + 1..]),
        None => (decode(field), &[]),
    }
}

/// The first value of a field, decoded.
pub fn field<'a>(form: &'a [u8], name: &str) -> Option<Cow<'a, [u8]>> {
    fields(form).find(|(found, _)| **found == *name.as_bytes()).map(|(_, value)| decode(value))
}

pub fn decode(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'+') {
        return percent_encoding::percent_decode(text).into();
    }
    let spaced: Vec<u8> = text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    percent_encoding::percent_decode(&spaced).collect()
}

pub fn encode(value: &[u8]) -> String {
    form_urlencoded::byte_serialize(value).collect()
}
