//! A raw HTTP request in a file, as a capture leaves it or as an editor saves it.

use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderName, HeaderValue, Uri};

use crate::model::Request;

const SHAPE: &str =
    "it must be a raw HTTP request: `POST /hooks/NAME HTTP/1.1`, the headers, an empty line, then the body";

/// Also returns what to say of a body that is not as long as its header says, which explains a bad signature.
pub fn parse(file: &[u8]) -> Result<(Request, Option<String>), String> {
    let mut rest = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file).trim_ascii_start();
    let start = String::from_utf8_lossy(take_line(&mut rest)).into_owned();
    let mut words = start.split_whitespace();
    let method = words.next().and_then(|word| word.to_uppercase().parse().ok());
    let target = words.next().and_then(|word| word.parse::<Uri>().ok()).filter(|uri| uri.path().starts_with('/'));
    let (method, target) = method.zip(target).ok_or(SHAPE)?;
    let (path, query) = (target.path().to_owned(), target.query().unwrap_or_default().to_owned());
    let mut request = Request { method, path, query, ..Request::default() };
    for (line, number) in std::iter::from_fn(|| Some(take_line(&mut rest)).filter(|line| !line.is_empty())).zip(2..) {
        let (name, value) = header(line).ok_or_else(|| format!("line {number} is not a header; {SHAPE}"))?;
        request.headers.append(name, value);
    }

    let stated = request.header(CONTENT_LENGTH.as_str()).and_then(|length| length.parse().ok()).unwrap_or(rest.len());
    // An editor's final newline is not part of the body.
    let body =
        rest.split_at_checked(stated).filter(|(_, more)| more.trim_ascii().is_empty()).map_or(rest, |(body, _)| body);
    let doubt = (body.len() != stated).then(|| {
        format!(
            "the body has {} bytes and Content-Length says {stated}, so it was changed when it was saved",
            body.len()
        )
    });
    // Some tools keep the header and save the body already joined.
    let joined = request.headers.contains_key(TRANSFER_ENCODING).then(|| join_chunks(body)).flatten();
    request.body = joined.unwrap_or_else(|| body.to_vec()).into();
    Ok((request, doubt))
}

fn take_line<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let (line, after) = rest.split_at(memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1));
    *rest = after;
    line.trim_ascii_end()
}

fn header(line: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    let colon = memchr::memchr(b':', line)?;
    Some((line[..colon].try_into().ok()?, line[colon + 1..].trim_ascii().try_into().ok()?))
}

fn join_chunks(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let size = str::from_utf8(take_line(&mut rest)).ok()?.split(';').next()?;
        match usize::from_str_radix(size, 16).ok()? {
            0 => return Some(body),
            size => body.extend_from_slice(rest.split_off(..size)?),
        }
        take_line(&mut rest);
    }
}
