//! What a provider makes of an arriving request.

use std::io::Read;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderValue, StatusCode};
use jiff::Timestamp;

use super::preset::SuccessReply;
use super::{Credentials, Provider};
use crate::model::{Item, Request};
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
    pub fn receive(&self, credentials: &Credentials, request: &Request, arrival: &Arrival) -> Verdict {
        self.admit(credentials, request, arrival).unwrap_or_else(Verdict::Refused)
    }

    fn admit(&self, credentials: &Credentials, request: &Request, arrival: &Arrival) -> Result<Verdict, Refusal> {
        if let Some(answer) = self.handshake.and_then(|handshake| handshake.answer_unsigned(credentials, request)) {
            return answer.map(Verdict::Handshake);
        }
        let names = Names { source: arrival.source, ..Names::default() };
        let verify = |scope: &Scope| {
            self.auth.verify(credentials, scope, arrival).map_err(|why| Refusal::new(StatusCode::UNAUTHORIZED, why))
        };
        // A stranger gets nothing inflated, unless the proof lies inside the body.
        let early = (!self.auth.reads_body()).then(|| verify(&Scope::of_request(request, &request.body, names)));
        let early = early.transpose()?;
        let plain = inflate(request, arrival.max_body).ok_or_else(|| {
            let cause = format!("the gzipped body expands to more than max_body ({} bytes)", arrival.max_body);
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, cause)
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
            plain,
        }))
    }
}

/// The body after inflating: itself if it is not valid gzip, and `None` only past `limit`.
pub fn inflate(request: &Request, limit: usize) -> Option<Bytes> {
    let is_gzip = |coding: &HeaderValue| {
        let coding = coding.as_bytes().trim_ascii();
        coding.eq_ignore_ascii_case(b"gzip") || coding.eq_ignore_ascii_case(b"x-gzip")
    };
    if !request.headers.get(CONTENT_ENCODING).is_some_and(is_gzip) {
        return Some(request.body.clone());
    }
    let mut plain = Vec::new();
    match MultiGzDecoder::new(&request.body[..]).take((limit as u64).saturating_add(1)).read_to_end(&mut plain) {
        Ok(length) => (length <= limit).then(|| plain.into()),
        Err(_) => Some(request.body.clone()),
    }
}
