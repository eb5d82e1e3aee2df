//! The client for requests of hookbox's own, such as to an ACME server or a provider's API.
//!
//! It speaks to one site, on a connection a request, and follows no redirect. So a credential goes nowhere else.

use std::time::Duration;

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, HOST, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Response};
use jiff::Timestamp;

use super::Dialer;
use super::http::{Connection, encode_head};
use super::tls::Trust;
use crate::model::{Request, elapsed, rough};
use crate::setting::Site;

#[derive(Clone, Copy)]
pub struct Limits {
    /// For connecting, and again for the exchange.
    pub timeout: Duration,
    pub answer_bytes: usize,
}

pub struct Client {
    site: Site,
    dialer: Dialer,
    limits: Limits,
}

impl Client {
    pub fn new(site: Site, trust: Trust, limits: Limits) -> Self {
        Self { dialer: Dialer::new(site.clone(), None, trust), site, limits }
    }

    /// Returns the answer, whatever its status. No error repeats the request's path, query or headers.
    pub async fn send(&self, mut request: Request) -> anyhow::Result<Response<Bytes>> {
        let (headers, timeout) = (&mut request.headers, self.limits.timeout);
        headers.insert(HOST, self.site.authority.as_str().parse()?);
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(concat!("hookbox/", env!("CARGO_PKG_VERSION"))));
        if !matches!(request.method, Method::GET | Method::HEAD) {
            headers.insert(CONTENT_LENGTH, request.body.len().into());
        }
        let stream = self.dialer.connect(timeout).await.map_err(|cause| anyhow!(cause))?;
        let answer = tokio::time::timeout(timeout, self.exchange(Connection::new(stream), request)).await;
        let answer = answer.unwrap_or_else(|_| Err(anyhow!("none came within {}", rough(timeout))));
        answer.with_context(|| format!("no usable answer from {}", self.site.authority))
    }

    async fn exchange(&self, mut connection: Connection, request: Request) -> anyhow::Result<Response<Bytes>> {
        connection.queue(encode_head(&request, false), request.body);
        let mut head = connection.next_head().await?;
        while head.status.is_informational() {
            head = connection.next_head().await?;
        }
        let mut body = Vec::new();
        let keep = |piece: &[u8]| {
            body.extend_from_slice(piece);
            body.len() <= self.limits.answer_bytes
        };
        connection.read_body(&head, &request.method, keep).await?;
        let mut response = Response::new(body.into());
        (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers);
        Ok(response)
    }
}

/// How long `Retry-After` asks to wait. It holds seconds or a date.
pub fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(elapsed(now, jiff::fmt::rfc2822::parse(text).ok()?.timestamp())),
    }
}
