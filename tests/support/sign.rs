//! Requests as providers sign them, written from their documentation. Each goes to `/hooks/<provider>`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair};
use ring::{digest, hmac};

use super::{Request, Value, json};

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

/// The SHA-256 HMAC of the body, as a header's value.
pub fn body_hex(body: &[u8]) -> String {
    mac_hex(SECRET, &[body])
}

pub fn body_base64(body: &[u8]) -> String {
    base64(mac(hmac::HMAC_SHA256, SECRET, &[body]))
}

pub fn messenger(body: &str) -> Request {
    Request { target: "/hooks/messenger".into(), ..whatsapp(body) }
}

pub fn evolution(body: &str) -> Request {
    Request::post("/hooks/evolution", body).with("Authorization", format!("Bearer {SECRET}"))
}

pub fn paystack(body: &str) -> Request {
    let signature = hex::encode(mac(hmac::HMAC_SHA512, SECRET, &[body.as_bytes()]));
    Request::post("/hooks/paystack", body).with("X-Paystack-Signature", signature)
}

pub fn shopify(body: &str) -> Request {
    Request::post("/hooks/shopify", body).with("X-Shopify-Hmac-Sha256", body_base64(body.as_bytes()))
}

/// For a source whose public URL is `https://hooks.example.com/hooks/hubspot`.
pub fn hubspot(body: &str) -> Request {
    let time = now() * 1000;
    let signed = format!("POSThttps://hooks.example.com/hooks/hubspot{body}{time}");
    Request::post("/hooks/hubspot", body)
        .with("X-HubSpot-Request-Timestamp", time)
        .with("X-HubSpot-Signature-v3", body_base64(signed.as_bytes()))
}

/// `id` is the resource's.
pub fn mercadopago(id: &str, body: &str) -> Request {
    let (request_id, time) = (fastrand::u64(..), now());
    let signature = body_hex(format!("id:{id};request-id:{request_id};ts:{time};").as_bytes());
    Request::post(&format!("/hooks/mercadopago?data.id={id}"), body)
        .with("X-Request-Id", request_id)
        .with("X-Signature", format!("ts={time},v1={signature}"))
}

pub const ADYEN_KEY: &str = "00112233445566778899aabbccddeeff";

/// A successful notification with no amount.
pub fn adyen(code: &str, reference: &str, original: &str, account: &str, date: &str) -> Request {
    let signed = format!("{reference}:{original}:{account}::::{code}:true");
    let signature = base64(mac(hmac::HMAC_SHA256, hex::decode(ADYEN_KEY).unwrap(), &[signed.as_bytes()]));
    let item = json!({
        "eventCode": code, "pspReference": reference, "originalReference": original, "merchantAccountCode": account,
        "eventDate": date, "success": "true", "additionalData": { "hmacSignature": signature },
    });
    Request::post("/hooks/adyen", json!({ "notificationItems": [{ "NotificationRequestItem": item }] }).to_string())
}

pub fn linear_body(time: i64) -> String {
    format!(r#"{{ "action":"create","type":"Issue","data":{{"id":"1","n":1.0}},"webhookTimestamp":{}}}"#, time * 1000)
}

pub fn linear(time: i64, body: impl AsRef<[u8]>) -> Request {
    Request::post("/hooks/linear", &body)
        .with("Linear-Delivery", "d1")
        .with("Linear-Timestamp", time * 1000)
        .with("Linear-Signature", body_hex(body.as_ref()))
}

/// A provider that signs with a private key of its own.
pub struct SendGrid(EcdsaKeyPair);

impl SendGrid {
    pub fn generate() -> Self {
        let (algorithm, random) = (&ECDSA_P256_SHA256_ASN1_SIGNING, SystemRandom::new());
        let stored = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
        Self(EcdsaKeyPair::from_pkcs8(algorithm, stored.as_ref(), &random).unwrap())
    }

    /// As the dashboard shows it: a SubjectPublicKeyInfo in base64.
    pub fn public_key(&self) -> String {
        let start = hex::decode("3059301306072a8648ce3d020106082a8648ce3d030107034200").unwrap();
        base64([&start, self.0.public_key().as_ref()].concat())
    }

    pub fn source(&self) -> String {
        format!("[sources.sendgrid]\nprovider = 'sendgrid'\nsecret = '{}'\n", self.public_key())
    }

    /// A batch of events, each given by its type and ID.
    pub fn batch(&self, events: &[(&str, &str)]) -> Request {
        let events: Vec<_> = events.iter().map(|(kind, id)| json!({ "event": kind, "sg_event_id": id })).collect();
        let (body, time) = (format!("{}\r\n", json!(events)), now());
        let signature = self.0.sign(&SystemRandom::new(), format!("{time}{body}").as_bytes()).unwrap();
        Request::post("/hooks/sendgrid", body)
            .with("Content-Type", JSON)
            .with("X-Twilio-Email-Event-Webhook-Timestamp", time)
            .with("X-Twilio-Email-Event-Webhook-Signature", base64(signature))
    }
}

fn telnyx_key() -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap()
}

pub fn telnyx_source() -> String {
    format!("[sources.telnyx]\nprovider = 'telnyx'\nsecret = '{}'\n", base64(telnyx_key().public_key()))
}

pub fn telnyx(body: &str) -> Request {
    let time = now();
    Request::post("/hooks/telnyx", body)
        .with("Telnyx-Timestamp", time)
        .with("Telnyx-Signature-Ed25519", base64(telnyx_key().sign(format!("{time}|{body}").as_bytes())))
}

/// A WhatsApp envelope with one change, which holds these members and the business number's.
pub fn whatsapp_change(mut value: Value) -> Request {
    value["messaging_product"] = json!("whatsapp");
    value["metadata"] = json!({ "display_phone_number": "15550100", "phone_number_id": "100" });
    let entry = json!({ "id": "200", "changes": [{ "field": "messages", "value": value }] });
    whatsapp(json!({ "object": "whatsapp_business_account", "entry": [entry] }).to_string())
}
