//! HubSpot signs a half-decoded URL, and still sends its older, weaker signature beside the current one.

use http::HeaderName;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};

use super::keys::Key;
use crate::model::Request;

pub(super) const OLDER_SIGNATURE: HeaderName = HeaderName::from_static("x-hubspot-signature");

/// None of these is `%` or a hex digit, so decoding one cannot make another escape.
const DECODED: &str = ":/?@!$'()*,;";

pub(super) fn decode_url(url: &str) -> Vec<u8> {
    let decode = |url: String, plain: char| url.replace(&format!("%{:02X}", u32::from(plain)), &plain.to_string());
    if url.contains('%') { DECODED.chars().fold(url.to_owned(), decode).into_bytes() } else { url.into() }
}

/// Never trusted, but kept true for the handlers that read it.
pub(super) fn older_signature(key: &Key, request: &Request, url: &str) -> Option<(HeaderName, String)> {
    let Key::Shared(key) = key else { return None };
    request.headers.get(OLDER_SIGNATURE)?;
    let mut digest = Sha256::new_with_prefix(key.bytes.expose_secret());
    if request.header("x-hubspot-signature-version") == Some("v2") {
        digest.update(request.method.as_str());
        digest.update(url);
    }
    Some((OLDER_SIGNATURE, hex::encode(digest.chain_update(&request.body).finalize())))
}
