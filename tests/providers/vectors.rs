//! Requests signed outside hookbox, most of them checked with the provider's SDK. None is live traffic.

use std::collections::{BTreeMap, BTreeSet};

use hookbox::model::Request;
use hookbox::provider::{self, Overrides, Preset, Secrets, Signing, Tolerance, Verdict};
use jiff::Timestamp;
use serde::Deserialize;

use crate::support::{Source, post, secrets, text};

#[derive(Deserialize)]
struct Vector {
    name: String,
    provider: String,
    secret: String,
    verify_token: Option<String>,
    now: i64,
    public_url: String,
    method: String,
    query: String,
    headers: Vec<(String, String)>,
    body: String,
    expect: Expected,
}

#[derive(Deserialize)]
struct Expected {
    accept: bool,
    #[serde(default)]
    why: String,
    #[serde(default)]
    items: Vec<ExpectedItem>,
    reply: Option<ExpectedReply>,
}

#[derive(Deserialize)]
struct ExpectedItem {
    key: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(default)]
    volatile: bool,
}

#[derive(Deserialize)]
struct ExpectedReply {
    status: u16,
    body: String,
}

/// These hold no ID or time, so their content is no key.
const NEW_EACH_TIME: [&str; 2] = ["whatsapp/errors-only-change", "paystack/awkward-bytes-no-data-id"];

fn vectors() -> Vec<Vector> {
    let files = [include_str!("vectors/messaging.jsonl"), include_str!("vectors/payments-and-tools.jsonl")];
    files.iter().flat_map(|file| file.lines()).map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl Vector {
    fn source(&self) -> Source {
        let tolerance = self.name.ends_with("when-window-enabled").then(Tolerance::default);
        let verify_tokens = self.verify_token.iter().map(|token| token.as_str().into()).collect();
        let split = (self.name == "sendgrid/batch").then(|| "/*".parse().unwrap());
        let secrets = Secrets { verify_tokens, ..secrets(&[&self.secret]) };
        Source::new(
            Preset::builtin(&self.provider).unwrap(),
            Overrides { tolerance, split, ..Overrides::default() },
            secrets,
        )
    }

    fn request(&self) -> Request {
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        Request { method: self.method.parse().unwrap(), ..post(&self.query, &headers, &self.body) }
    }

    fn now(&self) -> Timestamp {
        Timestamp::from_second(self.now).unwrap()
    }
}

#[test]
fn every_vector_gets_its_verdict() {
    for vector in vectors() {
        let (name, expect, source, request) = (&vector.name, &vector.expect, vector.source(), vector.request());
        assert!(source.provider.methods().contains(&request.method), "{name}");
        match source.receive_at(&request, &vector.public_url, vector.now()) {
            Verdict::Refused(refusal) => {
                assert!(!expect.accept, "{name}: {}", refusal.cause);
                assert_eq!(refusal.status, if vector.method == "GET" { 403 } else { 401 }, "{name}");
                assert_eq!(refusal.cause.contains("skew"), expect.why.contains(" old"), "{name}: {}", refusal.cause);
                assert!(!refusal.cause.contains(&vector.secret), "{name}");
            }
            Verdict::Handshake(reply) => {
                assert!(expect.accept && expect.items.is_empty(), "{name}");
                let expected = expect.reply.as_ref().map_or((200, ""), |reply| (reply.status, &reply.body));
                assert_eq!((reply.status.as_u16(), &*text(&reply.body)), expected, "{name}");
            }
            Verdict::Accepted(accepted) => {
                assert!(expect.accept, "{name}");
                assert_eq!((accepted.items.len(), accepted.unsplit), (expect.items.len(), None), "{name}");
                for (item, expected) in accepted.items.iter().zip(&expect.items) {
                    assert_eq!(item.kind, expected.kind.clone().unwrap_or_default(), "{name}");
                    assert_eq!(item.slot.is_some(), expected.volatile, "{name}");
                    if expected.key.is_some()
                        || expected.volatile
                        || vector.provider == "msgraph"
                        || NEW_EACH_TIME.contains(&name.as_str())
                    {
                        assert_eq!(item.key, expected.key, "{name}");
                    } else {
                        assert!(item.key.as_ref().unwrap().starts_with("sha256:"), "{name}");
                    }
                }
            }
        }
    }
}

/// `stored-keys.json` has the key and fingerprint that hookbox 0.1.0 stored for each event of each vector.
/// With another key a stored event is delivered again, and with another fingerprint it shows as a variant.
#[test]
fn a_stored_event_is_still_a_duplicate() {
    let stored: BTreeMap<String, Vec<(String, u64)>> =
        serde_json::from_str(include_str!("vectors/stored-keys.json")).unwrap();
    let (mut compared, mut changed) = (0, Vec::new());
    for vector in vectors() {
        let Some(stored) = stored.get(&vector.name) else { continue };
        let Verdict::Accepted(accepted) =
            vector.source().receive_at(&vector.request(), &vector.public_url, vector.now())
        else {
            panic!("{} is not accepted", vector.name)
        };
        let events: Vec<_> =
            accepted.items.into_iter().filter_map(|item| Some((item.key?, item.fingerprint))).collect();
        compared += 1;
        if events != *stored {
            changed.push(vector.name);
        }
    }
    assert_eq!(compared, stored.len());
    assert_eq!(
        changed,
        ["whatsapp/errors-only-change", "waha/valid", "waha/awkward-bytes", "paystack/awkward-bytes-no-data-id"]
    );
}

#[test]
fn every_named_provider_has_vectors() {
    let covered: BTreeSet<_> = vectors().into_iter().map(|vector| vector.provider).collect();
    let uncovered: Vec<_> = provider::names().filter(|name| !covered.contains(*name)).collect();
    assert_eq!(uncovered, ["basic", "hmac", "none", "token"]);
}

/// Twin headers and tokens included. Vectors that hold a time, or that were signed in a variant way, cannot repeat.
#[test]
fn signing_reproduces_the_providers_own_headers() {
    let mut reproduced = BTreeSet::new();
    for vector in vectors().iter().filter(|vector| !vector.expect.items.is_empty()) {
        let (source, original) = (vector.source(), vector.request());
        if vector.name.contains("-port") || vector.name.contains("rotation") || vector.name.contains("parent") {
            continue;
        }
        let signs_the_same_at = |now: Timestamp| {
            let mut request = original.clone();
            source.provider.strip_credentials(&mut request);
            if source.provider.resigns() && !vector.secret.starts_with("whpk_") {
                let signatures = request.headers.iter_mut().filter(|(name, _)| {
                    (name.as_str().contains("signature") || name.as_str().contains("hmac"))
                        && !["version", "settings", "algorithm"].iter().any(|end| name.as_str().ends_with(end))
                });
                signatures.for_each(|(_, value)| *value = "stale".parse().unwrap());
            }
            let signing = Signing { url: &vector.public_url, now, narrowed: false, id: "hb_1" };
            source.provider.sign(&source.credentials, &mut request, &signing).unwrap();
            (&request.headers, &request.query, &request.body) == (&original.headers, &original.query, &original.body)
        };
        let recent = [0, 500, 750, 1000, 2000].map(|ago| Timestamp::from_millisecond(vector.now * 1000 - ago).unwrap());
        let twitch = "2025-12-31T23:59:58.634234626Z".parse().unwrap();
        assert!(recent.into_iter().chain([twitch]).any(signs_the_same_at), "{}", vector.name);
        reproduced.insert(vector.provider.clone());
    }
    assert_eq!(reproduced.len(), 37);
}
