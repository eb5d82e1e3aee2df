//! Proof of where a request came from: checking it on the way in, and giving it afresh on the way out.

mod again;
mod hubspot;
mod in_body;
mod keys;
mod late;
mod mercadopago;
mod message;
mod offered;
mod setup;
mod signature;
pub(super) mod standard;
mod time;
mod token;
mod twilio;

use std::slice;

use http::HeaderName;
use jiff::Timestamp;

use super::preset::{Scheme, SignedPart, Verify};
use super::{Arrival, Provider};
use crate::model::Request;
use crate::template::Scope;
use crate::template::json::Pointer;
pub use again::Terms;
use keys::Key;
pub use keys::{Credentials, Secrets};
pub use standard::StandardSigner;

/// The circumstances of one attempt.
#[derive(Clone, Copy, Debug)]
pub struct Signing<'a> {
    /// The URL as the application will see it, without the query.
    pub url: &'a str,
    pub now: Timestamp,
    /// The body is not the one that the provider signed.
    pub narrowed: bool,
    /// The event's id, for a scheme whose ID header is absent.
    pub id: &'a str,
}

/// What a verified request has shown.
#[derive(Default)]
pub(super) struct Proof<'a> {
    pub caller: &'a str,
    /// The key that its signature matched.
    pub key: Option<&'a Key>,
    /// A digest of what was signed, if that is good for one body only.
    pub nonce: Option<String>,
}

/// The ways in which a source's requests can prove themselves. One is enough; with none, anybody may post.
#[derive(Debug)]
pub(super) struct Auth {
    checks: Vec<Verify>,
}

impl Provider {
    /// Signs one attempt as the provider would now, with the source's first secret.
    /// A time or signature inside the body is renewed there. The error says why the request must not be sent.
    pub fn sign(&self, credentials: &Credentials, request: &mut Request, signing: &Signing) -> Result<(), String> {
        let cannot_sign = |why| format!("this event cannot be signed as the source's provider signs: {why}");
        self.remove_retry_headers(request);
        let mut signed = false;
        for (check, keys) in self.auth.with_keys(credentials).filter(|(check, _)| !check.is_token()) {
            match keys.first() {
                Some(key) if check.resigns() && check.is_offered(request) => {
                    signature::sign(check, slice::from_ref(key), request, signing).map_err(cannot_sign)?;
                    signed = true;
                }
                Some(_) if signing.narrowed && !signed && !check.resigns() && check.covers_body() => {
                    request.remove_headers(|name| check.uses_header(name));
                }
                _ => {}
            }
        }
        match (self.auth.checks.iter().find(|check| check.is_token()), credentials.token(signed)) {
            (Some(check), Some(token)) => token::present(check, request, token)?,
            _ => self.auth.remove_query_marks(request),
        }
        let mut able = self.auth.with_keys(credentials).filter(|(check, keys)| check.resigns() && !keys.is_empty());
        // The request was stored under other settings, or had its signature taken off.
        if let Some((check, keys)) = able.next().filter(|_| !signed && credentials.token(false).is_none()) {
            signature::sign(check, &keys[..1], request, signing).map_err(cannot_sign)?;
        }
        Ok(())
    }
}

impl Auth {
    pub fn verify<'a>(&self, credentials: &'a Credentials, scope: &Scope, at: &Arrival) -> Result<Proof<'a>, String> {
        let usable = || self.with_keys(credentials).filter(|(check, keys)| check.is_token() || !keys.is_empty());
        let any_offered = usable().any(|(check, _)| check.is_offered(scope.request()));
        let mut cause = None;
        for (check, keys) in usable().filter(|(check, _)| !any_offered || check.is_offered(scope.request())) {
            let proof = if check.is_token() {
                token::verify(check, credentials, scope).map(|caller| Proof { caller, ..Proof::default() })
            } else {
                signature::verify(check, keys, scope, at)
            };
            match proof {
                Ok(proof) => return Ok(proof),
                Err(why) => _ = cause.get_or_insert(why),
            }
        }
        if self.is_open() { Ok(Proof::default()) } else { Err(cause.unwrap_or("the source has no secret".into())) }
    }

    /// Gives a new request its first proof, also where that lies inside the body.
    pub fn sign_as_provider(
        &self,
        credentials: &Credentials,
        request: &mut Request,
        signing: &Signing,
        given_token: Option<&str>,
    ) -> Result<(), String> {
        let token = given_token.or(credentials.token(self.checks.iter().any(|check| !check.is_token())));
        for (check, keys) in self.with_keys(credentials) {
            match (token, keys.first()) {
                (Some(token), _) if check.is_token() => return token::present_as_provider(check, request, token),
                (_, Some(key)) if check.hash().is_some() => {
                    if let Some(field) = &check.timestamp_field {
                        in_body::write_time(check, request, field, &time::write(check, signing.now))?;
                    }
                    return signature::sign(check, slice::from_ref(key), request, signing);
                }
                _ => {}
            }
        }
        match self.checks.first() {
            None => Ok(()),
            Some(check) if check.is_token() => Err("only the token's digest is known: pass it with --token".into()),
            Some(_) => Err("only the provider has the private key to sign with: have it send a test event".into()),
        }
    }

    pub fn is_open(&self) -> bool {
        self.checks.is_empty()
    }

    pub fn is_basic(&self) -> bool {
        self.checks.iter().any(|check| matches!(check.scheme, Scheme::Basic))
    }

    pub fn signs_url(&self) -> bool {
        self.checks.iter().any(Verify::signs_url)
    }

    pub fn reads_body(&self) -> bool {
        self.checks.iter().any(Verify::reads_body)
    }

    pub fn is_token_header(&self, name: &HeaderName) -> bool {
        self.checks.iter().any(|check| check.is_token() && check.uses_header(name))
    }

    pub fn is_proof_header(&self, name: &HeaderName) -> bool {
        self.checks.iter().any(|check| check.uses_header(name))
    }

    /// Where a body holds the token itself.
    pub fn token_fields(&self) -> impl Iterator<Item = Pointer> {
        self.checks.iter().filter(|check| check.is_token()).flat_map(|check| {
            check.field.iter().map(|field| check.each.as_ref().map_or(field.clone(), |each| each.join(field)))
        })
    }

    /// Whether the application gets a fresh proof, where the source has any.
    pub fn resigns(&self) -> bool {
        self.checks.first().is_none_or(|check| check.is_token() || check.resigns())
    }

    fn with_keys<'a>(&self, credentials: &'a Credentials) -> impl Iterator<Item = (&Verify, &'a [Key])> {
        self.checks.iter().zip(credentials.keys.iter().map(Vec::as_slice))
    }
}

impl Verify {
    fn is_token(&self) -> bool {
        matches!(self.scheme, Scheme::Token | Scheme::Basic)
    }

    /// Whether the request tries this way at all.
    fn is_offered(&self, request: &Request) -> bool {
        self.header.as_ref().is_none_or(|header| request.headers.contains_key(&header.name))
            || self.query.is_some() && !request.query.is_empty()
    }

    fn uses_header(&self, name: &HeaderName) -> bool {
        let mut own =
            self.header.iter().chain(&self.timestamp_header).chain(self.twins.iter().map(|twin| &twin.header));
        own.any(|header| header.name == name)
            || self.scheme == Scheme::Twilio && name == twilio::SETTINGS
            || self.scheme == Scheme::Hubspot && name.as_str().starts_with(hubspot::OLDER_SIGNATURE.as_str())
    }

    fn signs_url(&self) -> bool {
        self.scheme == Scheme::Twilio || self.signed.has(&SignedPart::Url)
    }

    fn covers_body(&self) -> bool {
        self.scheme != Scheme::Mercadopago
            && (self.signed.has(&SignedPart::Body) || self.signed.has(&SignedPart::Payload))
    }

    fn reads_body(&self) -> bool {
        !self.field.is_empty()
            || self.timestamp_field.is_some()
            || self.scheme == Scheme::Mercadopago
            || self.signed.0.iter().any(|part| matches!(part, SignedPart::Field(_)))
    }

    fn has_timestamp(&self) -> bool {
        self.timestamp_prefix.is_some() || self.timestamp_header.is_some() || self.timestamp_field.is_some()
    }

    /// False where the time is merely a member of a signed body.
    fn signs_time_apart(&self) -> bool {
        self.timestamp_field.is_none() || self.signed.has(&SignedPart::Timestamp)
    }

    /// A signature goes stale with its time, or with a narrowed body. One that covers neither stays as it came.
    /// So does Mercado Pago's: its SDKs check no age by default, and disagree on the signed ID's letter case.
    fn resigns(&self) -> bool {
        self.hash().is_some() && self.scheme != Scheme::Mercadopago && (self.covers_body() || self.has_timestamp())
    }
}
