//! Requests as providers sign them, written from their documentation. Each goes to `/hooks/<provider>`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::{digest, hmac};

use super::Request;

/// Serves every provider: Standard Webhooks decodes what follows `whsec_`, and the others take it as text.
pub const SECRET: &str = "whsec_bWFkZS11cC1zZWNyZXQtZm9yLXRlc3Rz";
pub const OTHER_SECRET: &str = "whsec_YW5vdGhlci1tYWRlLXVwLXNlY3JldC4u";

pub const FORM: &str = "application/x-www-form-urlencoded";
pub const JSON: &str = "application/json";

/// Unix time in seconds.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes.as_ref()))
}

pub fn mac(algorithm: hmac::Algorithm, key: impl AsRef<[u8]>, parts: &[&[u8]]) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(algorithm, key.as_ref()), &parts.concat())
}

fn mac_hex(secret: &str, parts: &[&[u8]]) -> String {
    hex::encode(mac(hmac::HMAC_SHA256, secret, parts))
}

pub fn stripe_v1(secret: &str, time: i64, body: &[u8]) -> String {
    mac_hex(secret, &[format!("{time}.").as_bytes(), body])
}

pub fn stripe(body: impl AsRef<[u8]>) -> Request {
    stripe_with(SECRET, now(), body)
}

pub fn stripe_with(secret: &str, time: i64, body: impl AsRef<[u8]>) -> Request {
    let signature = format!("t={time},v1={}", stripe_v1(secret, time, body.as_ref()));
    Request::post("/hooks/stripe", body).with("Content-Type", JSON).with("Stripe-Signature", signature)
}

/// Whether a Stripe handler that holds `secret` would take this request now.
pub fn stripe_accepts(secret: &str, request: &Request) -> bool {
    let values = |name| request.header("Stripe-Signature").split(',').filter_map(move |part| part.strip_prefix(name));
    let time: i64 = values("t=").next().unwrap().parse().unwrap();
    (now() - time).abs() <= 300 && values("v1=").any(|signature| signature == stripe_v1(secret, time, &request.body))
}

/// `X-Hub-Signature-256`, as GitHub and Meta write it.
pub fn hub_signature(secret: &str, body: &[u8]) -> String {
    format!("sha256={}", mac_hex(secret, &[body]))
}

pub fn github(delivery: &str, body: impl AsRef<[u8]>) -> Request {
    Request::post("/hooks/github", &body)
        .with("X-GitHub-Delivery", delivery)
        .with("X-GitHub-Event", "push")
        .with("X-Hub-Signature-256", hub_signature(SECRET, body.as_ref()))
}

pub fn whatsapp(body: impl AsRef<[u8]>) -> Request {
    let signature = hub_signature(SECRET, body.as_ref());
    Request::post("/hooks/whatsapp", body).with("Content-Type", JSON).with("X-Hub-Signature-256", signature)
}

pub fn standard_v1(secret: &str, id: &str, time: i64, body: &[u8]) -> String {
    let key = BASE64_STANDARD.decode(secret.trim_start_matches("whsec_")).unwrap();
    format!("v1,{}", base64(mac(hmac::HMAC_SHA256, key, &[format!("{id}.{time}.").as_bytes(), body])))
}

pub fn standard(id: &str, time: i64, body: impl AsRef<[u8]>) -> Request {
    Request::post("/hooks/standard", &body)
        .with("webhook-id", id)
        .with("webhook-timestamp", time)
        .with("webhook-signature", standard_v1(SECRET, id, time, body.as_ref()))
}

/// Whether a Standard Webhooks receiver that holds `secret` would take this request now.
pub fn standard_accepts(secret: &str, request: &Request) -> bool {
    let time: i64 = request.header("webhook-timestamp").parse().unwrap();
    let expected = standard_v1(secret, request.header("webhook-id"), time, &request.body);
    (now() - time).abs() <= 300 && request.header("webhook-signature").split(' ').any(|entry| entry == expected)
}

pub fn slack_v0(time: i64, body: &[u8]) -> String {
    format!("v0={}", mac_hex(SECRET, &[format!("v0:{time}:").as_bytes(), body]))
}

pub fn slack(time: i64, content_type: &str, body: &str) -> Request {
    Request::post("/hooks/slack", body)
        .with("Content-Type", content_type)
        .with("X-Slack-Request-Timestamp", time)
        .with("X-Slack-Signature", slack_v0(time, body.as_bytes()))
}

pub fn twilio_signature(url: &str, form: &[u8]) -> String {
    let pairs: std::collections::BTreeSet<_> = form_urlencoded::parse(form).collect();
    let signed = pairs.iter().fold(url.to_owned(), |signed, (name, value)| signed + name + value);
    base64(mac(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, SECRET, &[signed.as_bytes()]))
}

/// A form that Twilio posted to `url`.
pub fn twilio(url: &str, form: &str) -> Request {
    let signature = twilio_signature(url, form.as_bytes());
    Request::post("/hooks/twilio", form).with("Content-Type", FORM).with("X-Twilio-Signature", signature)
}

pub fn waha(body: &str) -> Request {
    let signature = hex::encode(mac(hmac::HMAC_SHA512, SECRET, &[body.as_bytes()]));
    Request::post("/hooks/waha", body).with("Content-Type", JSON).with("X-Webhook-Hmac", signature)
}
