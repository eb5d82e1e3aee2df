//! Twilio signs the URL and a form's sorted fields. Any other body is covered by a digest in the query.

use std::borrow::Cow;

use http::HeaderName;
use http::header::CONTENT_TYPE;
use sha2::{Digest, Sha256};

use super::keys::Hash;
use super::message::Message;
use crate::model::Request;
use crate::provider::edit::set_parameter;
use crate::template::{form, json};

pub(super) const SETTINGS: HeaderName = HeaderName::from_static("x-twilio-webhooks-signature-settings");
const BODY_DIGEST: &str = "bodySHA256";
/// The fields of a stranger's form are sorted before anything is known about it.
const MAX_FIELDS: usize = 10_000;

pub(super) fn hash(request: &Request) -> Result<Hash, String> {
    let Some(settings) = request.header(SETTINGS.as_str()) else { return Ok(Hash::Sha1) };
    match settings.split(',').find_map(|setting| setting.trim().strip_prefix("algorithm=")) {
        None | Some("HMAC_SHA1") => Ok(Hash::Sha1),
        Some("HMAC_SHA256") => Ok(Hash::Sha256),
        Some(_) => Err(format!("{SETTINGS} names an algorithm other than HMAC_SHA1 and HMAC_SHA256")),
    }
}

pub(super) fn messages<'a>(request: &'a Request, url: &str) -> Result<Vec<Message<'a>>, String> {
    let fields = match form::field(request.query.as_bytes(), BODY_DIGEST) {
        Some(digest) if digest.eq_ignore_ascii_case(body_digest(request).as_bytes()) => Vec::new(),
        Some(_) => return Err(format!("the body does not match the query's {BODY_DIGEST}")),
        None if is_form(request) => sorted_fields(&request.body)?,
        None => return Err(format!("the body is not a form and the query has no {BODY_DIGEST}, so nothing signs it")),
    };
    let message = |url: String| [url.into_bytes().into()].into_iter().chain(fields.iter().cloned()).collect();
    Ok([url.to_owned()].into_iter().chain(with_port_toggled(url)).map(message).collect())
}

pub(super) fn cover_body(request: &mut Request) {
    if !is_form(request) || form::field(request.query.as_bytes(), BODY_DIGEST).is_some() {
        set_parameter(request, BODY_DIGEST, body_digest(request).as_bytes());
    }
}

fn body_digest(request: &Request) -> String {
    hex::encode(Sha256::digest(&request.body))
}

fn is_form(request: &Request) -> bool {
    let is_labelled_json = request.header(CONTENT_TYPE.as_str()).is_some_and(|label| label.contains("json"));
    request.body.is_empty() || !is_labelled_json && !json::looks_like(&request.body)
}

fn sorted_fields(body: &[u8]) -> Result<Vec<Cow<'_, [u8]>>, String> {
    let mut fields: Vec<_> =
        form::fields(body).take(MAX_FIELDS + 1).map(|(name, value)| [name, form::decode(value)]).collect();
    if fields.len() > MAX_FIELDS {
        return Err(format!("the form has more than {MAX_FIELDS} fields"));
    }
    fields.sort_unstable();
    fields.dedup();
    Ok(fields.into_flattened())
}

/// Twilio signs some URLs with their port and some without.
fn with_port_toggled(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    Some(match authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()) {
        Some((host, _)) => format!("{scheme}://{host}{path}"),
        None => format!("{scheme}://{authority}:{}{path}", if scheme == "https" { 443 } else { 80 }),
    })
}
