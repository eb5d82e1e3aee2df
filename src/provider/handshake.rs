//! The requests with which providers test an endpoint. They are answered, and never stored.

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode};
use serde::Deserialize;

use super::auth::{Proof, standard};
use super::{Credentials, Refusal, Reply};
use crate::model::Request;
use crate::template::{Scope, form, json};

const TEXT: HeaderValue = HeaderValue::from_static("text/plain; charset=utf-8");
const JSON: HeaderValue = HeaderValue::from_static("application/json");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Handshake {
    Discord,
    Graph,
    Line,
    Meta,
    Slack,
    Standard,
    Twitch,
    Woocommerce,
    Zoom,
}

impl Handshake {
    /// Answers a handshake that carries no signature.
    pub fn answer_unsigned(self, credentials: &Credentials, request: &Request) -> Option<Result<Reply, Refusal>> {
        let reply = match self {
            Self::Meta if request.method == Method::GET => return Some(meta(credentials, request)),
            Self::Graph => text(&form::field(request.query.as_bytes(), "validationToken")?),
            Self::Slack if is_slack_certificate_check(&request.body) => text(b""),
            Self::Woocommerce if is_woocommerce_ping(&request.body) => text(b""),
            Self::Standard => {
                let response = standard::answer_challenge(credentials, request.headers.get("webhook-challenge")?)?;
                let mut reply = text(b"");
                reply.headers.insert("webhook-challenge-response", response);
                reply
            }
            _ => return None,
        };
        Some(Ok(reply))
    }

    /// Answers a handshake whose signature has been verified.
    pub fn answer_signed(self, proof: &Proof, scope: &Scope) -> Option<Reply> {
        let member = |name| scope.item()?.get(name);
        let is = |name, wanted: &[u8]| member(name).and_then(|value| value.text()).is_some_and(|text| *text == *wanted);
        let twitch_type = || scope.request().header("twitch-eventsub-message-type");
        match self {
            Self::Slack if is("type", b"url_verification") => Some(text(&member("challenge")?.text()?)),
            Self::Twitch if twitch_type()? == "webhook_callback_verification" => {
                Some(text(&member("challenge")?.text()?))
            }
            Self::Discord if is("type", b"0") => Some(Reply::new(StatusCode::NO_CONTENT, JSON, "")),
            Self::Line => {
                let events = member("events")?;
                (events.is_array() && events.children().next().is_none()).then(|| text(b""))
            }
            Self::Zoom if is("event", b"endpoint.url_validation") => {
                let token = member("payload")?.get("plainToken")?.text()?;
                let signature = hex::encode(proof.key?.sign(&token)?);
                let token = serde_json::Value::from(String::from_utf8_lossy(&token));
                let body = format!(r#"{{"plainToken":{token},"encryptedToken":"{signature}"}}"#);
                Some(Reply::new(StatusCode::OK, JSON, body))
            }
            _ => None,
        }
    }
}

fn meta(credentials: &Credentials, request: &Request) -> Result<Reply, Refusal> {
    let parameter = |name| form::field(request.query.as_bytes(), name);
    let cause = match (parameter("hub.mode"), parameter("hub.verify_token"), parameter("hub.challenge")) {
        (Some(mode), Some(token), Some(challenge)) if *mode == *b"subscribe" => {
            match credentials.check_verify_token(&token) {
                Ok(()) => return Ok(text(&challenge)),
                Err(cause) => cause,
            }
        }
        _ => "a GET is a handshake, and this one lacks hub.mode=subscribe, hub.verify_token or hub.challenge",
    };
    Err(Refusal::new(StatusCode::FORBIDDEN, cause.into()))
}

/// Slack's own framework answers this before it looks for a signature.
fn is_slack_certificate_check(body: &[u8]) -> bool {
    !json::looks_like(body) && form::field(body, "ssl_check").is_some_and(|flag| *flag == *b"1")
}

fn is_woocommerce_ping(body: &[u8]) -> bool {
    body.strip_prefix(b"webhook_id=").is_some_and(|id| !id.is_empty() && id.iter().all(u8::is_ascii_digit))
}

fn text(body: &[u8]) -> Reply {
    Reply::new(StatusCode::OK, TEXT, Bytes::copy_from_slice(body))
}
