//! What a provider makes of an arriving request.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderValue, StatusCode};
use jiff::Timestamp;

use super::auth::Proof;
use super::preset::SuccessReply;
use super::{Credentials, Provider};
use crate::model::{InflateError, Item, Request};
use crate::template::{Names, Scope};

const MAX_CAUSE_BYTES: usize = 400;

/// The circumstances of a request.
#[derive(Clone, Copy, Debug)]
pub struct Arrival<'a> {
    pub source: &'a str,
    /// The request's public URL, without the query.
    pub url: Option<&'a str>,
    pub now: Timestamp,
    pub max_body: usize,
}

#[derive(Debug)]
pub enum Verdict {
    Refused(Refusal),
    Handshake(Reply),
    Accepted(Accepted),
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    /// For the operator, not the sender. It holds no secret and no signature.
    pub cause: String,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Debug)]
pub struct Accepted {
    /// The name of the token that was presented; empty if it has none.
    pub caller: String,
    /// Never empty.
    pub items: Vec<Item>,
    /// The body after inflating.
    pub plain: Bytes,
    /// Why a body that had to be read could not be.
    pub unsplit: Option<String>,
    /// Replaces the usual success reply.
    pub reply: Option<Reply>,
    /// Set where the signature covers a one-time token and not the body. The token is good for one body only.
    pub nonce: Option<String>,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, mut cause: String) -> Self {
        cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
        Self { status, cause }
    }
}

impl Reply {
    /// Several handshakes echo a stranger's text, so no browser may guess at the type.
    pub(super) fn new(status: StatusCode, content_type: HeaderValue, body: impl Into<Bytes>) -> Self {
        let headers = [(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"))];
        Self { status, headers: headers.into_iter().collect(), body: body.into() }
    }
}

impl From<&SuccessReply> for Reply {
    fn from(reply: &SuccessReply) -> Self {
        Self::new(reply.status.0, reply.content_type.0.clone(), reply.body.clone())
    }
}

impl Provider {
    /// How many items a request can hold at most, judged without parsing it.
    pub fn most_items(&self, request: &Request) -> usize {
        self.reader.most_items(request)
    }

    pub fn receive(&self, credentials: &Credentials, request: &Request, arrival: &Arrival) -> Verdict {
        let verdict = match self.handshake.and_then(|handshake| handshake.answer_unsigned(credentials, request)) {
            Some(answer) => answer.map(Verdict::Handshake),
            None => self.admit(request, arrival, |scope| self.auth.verify(credentials, scope, arrival)),
        };
        verdict.unwrap_or_else(Verdict::Refused)
    }

    /// The SHA-256 of each reading of the token that a request presents.
    pub fn token_digests(&self, request: &Request) -> Vec<[u8; 32]> {
        self.auth.token_digests(&Scope::of_request(request, &[], Names::default()))
    }

    /// As [`Self::receive`], for a request whose token is known to be `caller`'s.
    pub fn receive_from(&self, caller: &str, request: &Request, arrival: &Arrival) -> Verdict {
        self.admit(request, arrival, |_| Ok(Proof { caller, ..Proof::default() })).unwrap_or_else(Verdict::Refused)
    }

    pub(super) fn admit<'a>(
        &self,
        request: &Request,
        arrival: &Arrival,
        verify: impl Fn(&Scope) -> Result<Proof<'a>, String>,
    ) -> Result<Verdict, Refusal> {
        let names = Names { source: arrival.source, ..Names::default() };
        let verify = |scope: &Scope| verify(scope).map_err(|why| Refusal::new(StatusCode::UNAUTHORIZED, why));
        // A stranger gets nothing inflated, unless the proof lies inside the body.
        let early = (!self.auth.reads_body()).then(|| verify(&Scope::of_request(request, &request.body, names)));
        let early = early.transpose()?;
        let plain = request.inflated(arrival.max_body).map_err(|error| match error {
            InflateError::TooLarge(_) => {
                Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format!("{error}, which is max_body"))
            }
            InflateError::OutOfMemory => Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
        })?;
        let mut scope = Scope::of_request(request, &plain, names);
        let proof = early.map_or_else(|| verify(&scope), Ok)?;
        if let Some(reply) = self.handshake.and_then(|handshake| handshake.answer_signed(&proof, &scope)) {
            return Ok(Verdict::Handshake(reply));
        }
        scope.set_caller(proof.caller);
        let reading = self.reader.read(scope, || self.auth.query_without_tokens(&request.query));
        Ok(Verdict::Accepted(Accepted {
            caller: proof.caller.to_owned(),
            items: reading.items,
            unsplit: reading.unsplit,
            reply: reading.reply.map(Reply::from),
            nonce: proof.nonce,
            plain,
        }))
    }
}
