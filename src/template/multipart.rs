//! The fields of a `multipart/form-data` body (RFC 7578), read in place.

use memchr::memmem;

/// A part has two or three. One with more than this is passed over.
const MAX_HEADERS: usize = 16;

/// The boundary that a content type names, if it is that of a multipart form.
pub fn boundary(content_type: &[u8]) -> Option<&[u8]> {
    let media_type = content_type.split(|&byte| byte == b';').next()?.trim_ascii();
    if !media_type.eq_ignore_ascii_case(b"multipart/form-data") {
        return None;
    }
    parameter(content_type, "boundary").filter(|boundary| !boundary.is_empty())
}

/// The first value of a field. A part that the body's end cuts short has none.
pub fn field<'a>(body: &'a [u8], boundary: &[u8], name: &str) -> Option<&'a [u8]> {
    fields(body, boundary).find(|(found, _)| *found == name.as_bytes()).map(|(_, value)| value)
}

/// Each field's name and value.
pub fn fields<'a>(body: &'a [u8], boundary: &[u8]) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
    let delimiter = [b"--", boundary].concat();
    let length = delimiter.len();
    let is_own_line = move |&at: &usize| {
        let after = &body[at + length..];
        (at == 0 || body[at - 1] == b'\n')
            && (after.starts_with(b"--") || after.first().is_none_or(u8::is_ascii_whitespace))
    };
    let mut delimiters = memmem::find_iter(body, &delimiter).into_owned().filter(is_own_line);
    let mut start = delimiters.next().unwrap_or_default();
    let parts = delimiters.map(move |end| &body[std::mem::replace(&mut start, end) + length..end]);
    parts.take_while(|part| !part.starts_with(b"--")).filter_map(name_and_value)
}

/// `part` runs from the end of one delimiter to the start of the next.
fn name_and_value(part: &[u8]) -> Option<(&[u8], &[u8])> {
    let part = &part[memchr::memchr(b'\n', part)? + 1..];
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let Ok(httparse::Status::Complete((value_at, headers))) = httparse::parse_headers(part, &mut headers) else {
        return None;
    };
    let disposition = headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-disposition"))?;
    let (name, value) = (parameter(disposition.value, "name")?, &part[value_at..]);
    Some((name, value.strip_suffix(b"\r\n").or(value.strip_suffix(b"\n")).unwrap_or(value)))
}

/// The value of `; name=value` in a header, without its quotes.
fn parameter<'a>(header: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut is_quoted = false;
    let mut parameters = header.split(|&byte| {
        is_quoted ^= byte == b'"';
        byte == b';' && !is_quoted
    });
    parameters.find_map(|parameter| {
        let equals = memchr::memchr(b'=', parameter)?;
        let value = parameter[equals + 1..].trim_ascii();
        let unquoted = value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(value);
        parameter[..equals].trim_ascii().eq_ignore_ascii_case(name.as_bytes()).then_some(unquoted)
    })
}
