//! Small changes to a request that leave the rest of it as it was.

use std::ops::Range;

use bytes::Bytes;
use http::{HeaderName, HeaderValue};

use crate::model::Request;
use crate::template::form;

pub(super) fn set_header(request: &mut Request, name: &HeaderName, value: &str) -> Result<(), String> {
    let value = HeaderValue::from_str(value).map_err(|_| format!("the value for {name} is not one line of text"))?;
    request.headers.insert(name, value);
    Ok(())
}

/// Inflates the body so that it can be edited, and removes the headers that describe its old bytes.
pub(super) fn open_body(request: &mut Request) -> Result<(), String> {
    // `max_body` bounded it when it arrived.
    request.body = request.inflated(usize::MAX).map_err(|error| error.to_string())?;
    request.remove_headers(|name| {
        matches!(name.as_str(), "content-encoding" | "content-md5" | "content-digest" | "digest")
    });
    Ok(())
}

/// Gives `change` each parameter of this name, as written, and puts its answer there; `None` drops the parameter.
pub(super) fn change_parameter(query: &str, name: &str, change: impl Fn(&str) -> Option<String>) -> String {
    let is_named = |field: &str| *form::split_field(field.as_bytes()).0 == *name.as_bytes();
    let fields = query.split('&').filter_map(|field| if is_named(field) { change(field) } else { Some(field.into()) });
    fields.collect::<Vec<_>>().join("&")
}

pub(super) fn set_parameter(request: &mut Request, name: &str, value: &[u8]) {
    let field = format!("{}={}", form::encode(name.as_bytes()), form::encode(value));
    request.query = match form::field(request.query.as_bytes(), name) {
        Some(_) => change_parameter(&request.query, name, |_| Some(field.clone())),
        None if request.query.is_empty() => field,
        None => format!("{}&{field}", request.query),
    };
}

/// The stretches of `whole` that no cut covers.
pub(super) fn outside(whole: Range<usize>, mut cuts: Vec<Range<usize>>) -> Vec<Range<usize>> {
    cuts.sort_unstable_by_key(|cut| cut.start);
    let mut kept = Vec::with_capacity(cuts.len() + 1);
    let mut at = whole.start;
    for cut in cuts {
        if at < cut.start {
            kept.push(at..cut.start);
        }
        at = at.max(cut.end);
    }
    if at < whole.end {
        kept.push(at..whole.end);
    }
    kept
}

/// `bytes` with each range replaced. A range inside an earlier one is passed over.
pub(super) fn splice<T: AsRef<[u8]>>(bytes: &[u8], mut changes: Vec<(Range<usize>, T)>) -> Bytes {
    changes.sort_by_key(|(range, _)| range.start);
    let mut changed = Vec::with_capacity(bytes.len());
    let mut at = 0;
    for (range, replacement) in changes {
        if at <= range.start {
            changed.extend_from_slice(&bytes[at..range.start]);
            changed.extend_from_slice(replacement.as_ref());
            at = range.end;
        }
    }
    changed.extend_from_slice(&bytes[at..]);
    changed.into()
}
