//! Standard Webhooks, inbound and outbound.

use std::fmt;
use std::sync::LazyLock;

use http::HeaderValue;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

use super::keys::{Key, expected_secret};
use super::setup::header;
use super::{Credentials, Signing, signature};
use crate::model::Request;
use crate::provider::edit::set_header;
use crate::provider::preset::{Encoding, Scheme, SecretEncoding, Verify};
use crate::provider::{Invalid, Overrides, Preset};

/// Spells the scheme out as its two versions, `v1` and `v1a`. Each secret suits only one of them.
pub(super) fn checks(named: Verify) -> Result<[Verify; 2], Invalid> {
    let signature = named.header.as_ref().map_or("webhook-signature", |header| header.name.as_str());
    let family = signature.strip_suffix("-signature").ok_or_else(|| {
        Invalid::new("provider", "the header of scheme \"standard\" ends in -signature, as svix-signature does")
    })?;
    let signed = format!("{{header.{family}-id}}.{{timestamp}}.{{body}}");
    let shared = Verify {
        scheme: Scheme::HmacSha256,
        header: Some(header(signature)?),
        prefix: "v1,".into(),
        separator: Some(" ".into()),
        encoding: Encoding::Base64,
        secret_encoding: SecretEncoding::Whsec,
        signed: signed.try_into().map_err(|why: String| Invalid::new("provider", why))?,
        timestamp_header: Some(header(&format!("{family}-timestamp"))?),
        ..named
    };
    let public = Verify {
        scheme: Scheme::Ed25519,
        prefix: "v1a,".into(),
        secret_encoding: SecretEncoding::Whpk,
        ..shared.clone()
    };
    Ok([shared, public])
}

/// The answer is keyed apart from signatures, so a stranger who picks the challenge learns none.
pub(in crate::provider) fn answer_challenge(credentials: &Credentials, challenge: &HeaderValue) -> Option<HeaderValue> {
    let key = credentials.keys.iter().flatten().find_map(|key| key.sign(b"wev-v1"))?;
    let response = Key::shared(key)?.sign(challenge.as_bytes())?;
    format!("v1,{}", Encoding::Base64.encode(&response)).parse().ok()
}

/// Signs attempts for a destination that has its own secret.
pub struct StandardSigner {
    check: &'static Verify,
    keys: Vec<Key>,
}

impl StandardSigner {
    pub fn new(secrets: &[SecretString]) -> Result<Self, String> {
        static CHECK: LazyLock<Verify> = LazyLock::new(|| {
            let preset = Preset::builtin("standard").expect("`standard` is built in");
            super::Auth::new(&preset, &Overrides::default()).expect("and is valid").checks.remove(0)
        });
        let check = &*CHECK;
        let keys: Option<Vec<_>> = secrets.iter().map(|secret| Key::new(check, secret.expose_secret())).collect();
        let keys = keys.filter(|keys| !keys.is_empty()).ok_or_else(|| {
            let expected = expected_secret(check);
            format!("the secret is not {expected}: make one with `echo whsec_$(openssl rand -base64 32)`")
        })?;
        Ok(Self { check, keys })
    }

    /// `id` is an event's. Sets `webhook-id` and `webhook-timestamp`, and one signature for each secret.
    pub fn sign(&self, request: &mut Request, id: &str, now: Timestamp) {
        let signing = Signing { url: "", now, narrowed: false, id };
        set_header(request, &http::HeaderName::from_static("webhook-id"), id)
            .and_then(|()| signature::sign(self.check, &self.keys, request, &signing))
            .expect("an event's id fits a header, and this scheme reads neither the URL nor the body's fields");
    }
}

impl fmt::Debug for StandardSigner {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("StandardSigner").finish_non_exhaustive()
    }
}
