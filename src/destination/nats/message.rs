//! The message that a stream gets.

use async_nats::{HeaderMap, HeaderValue, header};
use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::destination::Outgoing;
use crate::model::Outcome;
use crate::template::Template;

/// A server hangs up on a protocol line of over 4 KiB, and the subject is most of that line.
const LONGEST_SUBJECT: usize = 2048;

/// Keeps a value within one token. `$` starts the server's own subjects.
pub fn escape(value: &str) -> String {
    const SPECIAL: &AsciiSet =
        &CONTROLS.add(b' ').add(b'.').add(b'*').add(b'>').add(b'$').add(b'%').add(b'"').add(b'\\');
    utf8_percent_encode(value, SPECIAL).to_string()
}

/// The error says why this event has none.
pub fn subject(outgoing: &Outgoing, template: &Template) -> Result<String, Outcome> {
    let subject = outgoing.render("subject", template, |part| escape(part.value))?;
    if subject.split('.').any(str::is_empty) {
        return Err(Outcome::Rejected(
            "this event would leave a token of the subject empty; put that piece in [...]".into(),
        ));
    }
    if subject.len() > LONGEST_SUBJECT {
        return Err(Outcome::Rejected(format!(
            "this event's subject would be over {LONGEST_SUBJECT} bytes; make it from shorter parts"
        )));
    }
    Ok(subject)
}

/// Of the provider's headers, only those that say how to read the body.
pub fn contents(outgoing: Outgoing) -> Result<(HeaderMap, Bytes), Outcome> {
    let request = outgoing.unsigned()?;
    let described = request.headers.iter().filter(|(name, _)| [CONTENT_TYPE, CONTENT_ENCODING].contains(name));
    let mut headers = HeaderMap::new();
    for (name, value) in outgoing.headers().chain(described.map(|(name, value)| (name.clone(), value.clone()))) {
        let name: header::HeaderName = title_case(name.as_str()).parse().expect("these are hookbox's own names");
        headers.insert(name, HeaderValue::from_lossy(&String::from_utf8_lossy(value.as_bytes())));
    }
    let (id, replay) = (outgoing.event.id, outgoing.replay);
    let id = if replay == 0 { id.to_string() } else { format!("{id}:{replay}") };
    headers.insert(header::NATS_MESSAGE_ID, HeaderValue::from_lossy(&id));
    Ok((headers, outgoing.into_body(request.body)))
}

/// NATS clients look headers up by their exact case.
fn title_case(name: &str) -> String {
    let previous = std::iter::once('-').chain(name.chars());
    name.chars().zip(previous).map(|(c, previous)| if previous == '-' { c.to_ascii_uppercase() } else { c }).collect()
}
