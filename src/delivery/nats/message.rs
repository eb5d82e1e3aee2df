//! The message that a stream gets.

use async_nats::{HeaderMap, HeaderValue, header};
use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::delivery::Parcel;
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
pub fn subject(parcel: &Parcel, template: &Template) -> Result<String, String> {
    let subject = parcel.render("subject", template, |part| escape(part.value))?;
    if subject.split('.').any(str::is_empty) {
        return Err("this event would leave a token of the subject empty; put that piece in [...]".into());
    }
    if subject.len() > LONGEST_SUBJECT {
        return Err(format!("this event's subject would be over {LONGEST_SUBJECT} bytes; make it from shorter parts"));
    }
    Ok(subject)
}

/// Of the provider's headers, only those that say how to read the body.
pub fn contents(parcel: &Parcel) -> (HeaderMap, Bytes) {
    let (event, arrived) = (parcel.event, &parcel.opened.received.request);
    let mut request = parcel.opened.narrowed(&event.place);
    if let Some(endpoint) = parcel.endpoint {
        endpoint.provider.strip_signatures(&mut request);
    }
    // An encoding that hookbox could not undo is left to the consumer.
    let still_encoded = arrived.headers.contains_key(CONTENT_ENCODING) && request.body == arrived.body;
    let described = [CONTENT_TYPE].into_iter().chain(still_encoded.then_some(CONTENT_ENCODING));
    let described = described.filter_map(|name| arrived.headers.get(&name).map(|value| (name, value.clone())));

    let mut headers = HeaderMap::new();
    for (name, value) in parcel.headers().chain(described) {
        if let Ok(name) = title_case(name.as_str()).parse::<header::HeaderName>() {
            headers.insert(name, HeaderValue::from_lossy(&String::from_utf8_lossy(value.as_bytes())));
        }
    }
    let id = if parcel.replay == 0 { event.id.to_string() } else { format!("{}:{}", event.id, parcel.replay) };
    headers.insert(header::NATS_MESSAGE_ID, HeaderValue::from_lossy(&id));
    (headers, request.body)
}

/// NATS clients look headers up by their exact case.
fn title_case(name: &str) -> String {
    let previous = std::iter::once('-').chain(name.chars());
    name.chars().zip(previous).map(|(c, previous)| if previous == '-' { c.to_ascii_uppercase() } else { c }).collect()
}
