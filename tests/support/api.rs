//! The part of Stripe's, GitHub's and Paddle's APIs that lists events. The system suite pages through each with the
//! provider's own library.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use base64::Engine;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use rustls::pki_types::PrivatePkcs1KeyDer;
use rustls::pki_types::pem::PemObject;

use super::{Answer, App, Received, Request, Response, Value, json, sign};

pub const TOKEN: &str = "rk_test_51MockOnly0123456789abcdwxyz";
/// Of the GitHub app whose ID is 7. It was made for these tests, and opens nothing else.
pub const APP_KEY: &str = include_str!("github-app.pem");
pub const GITHUB_HOOK: &str = "repos/acme/shop/hooks/123";
pub const PADDLE_DESTINATION: &str = "ntfset_01ours";
/// As GitHub's are, these are too large for a double.
const FIRST_DELIVERY_ID: u64 = (1 << 60) + 1;

/// An event, or for GitHub an attempt at one.
#[derive(Clone)]
pub struct Row {
    pub key: String,
    pub at: Timestamp,
    pub kind: &'static str,
    pub api_version: &'static str,
    pub destination: &'static str,
    pub was_delivered: bool,
    pub is_redelivery: bool,
}

impl Row {
    pub fn new(key: impl ToString) -> Self {
        let (key, at, destination) = (key.to_string(), Timestamp::now(), PADDLE_DESTINATION);
        let (kind, api_version) = ("invoice.paid", "2026-09-30");
        Self { key, at, kind, api_version, destination, was_delivered: false, is_redelivery: false }
    }

    pub fn stripe(&self) -> Value {
        json!({
            "id": self.key, "object": "event", "api_version": self.api_version, "created": self.at.as_second(),
            "livemode": false, "pending_webhooks": 1, "type": self.kind, "data": { "object": { "id": "in_1" } },
        })
    }

    pub fn paddle(&self) -> Value {
        json!({
            "event_id": self.key, "event_type": "customer.created", "occurred_at": self.at,
            "notification_id": self.notification_id(), "data": { "id": "ctm_1", "email": "a@example.com" },
        })
    }

    fn notification_id(&self) -> String {
        format!("ntf_{}_{}", self.key, self.destination)
    }

    /// Its webhook from `provider`, laid out differently from the API's answer.
    pub fn webhook(&self, provider: &str) -> Request {
        match provider {
            "stripe" => sign::stripe(format!("{:#}", self.stripe())),
            "github" => sign::github(&self.key, json!({ "about": self.key }).to_string()),
            _ => {
                let (body, time) = (format!("{:#}", self.paddle()), sign::now());
                let signature = format!("ts={time};h1={}", paddle_h1(&time.to_string(), body.as_bytes()));
                Request::post("/hooks/paddle", body).with("Paddle-Signature", signature)
            }
        }
    }
}

pub fn paddle_h1(time: &str, body: &[u8]) -> String {
    hex::encode(sign::mac(ring::hmac::HMAC_SHA256, sign::SECRET, &[time.as_bytes(), b":", body]))
}

/// Sees a request with its faithful answer, and gives the one to send.
type Tamper = Arc<dyn Fn(&Received, Response) -> Answer + Send + Sync>;

#[derive(Default)]
pub struct Account {
    /// Oldest first.
    pub rows: Vec<Row>,
    /// Where GitHub sends a redelivery. With `None` it fails.
    pub webhook: Option<SocketAddr>,
    /// The key of each redelivery that was asked for.
    pub redelivered: Vec<String>,
    /// How many lists have been begun.
    pub listings: usize,
    tamper: Option<Tamper>,
}

pub struct Api {
    pub server: App,
    account: Arc<Mutex<Account>>,
}

impl Api {
    pub fn start() -> Self {
        let account = Arc::<Mutex<Account>>::default();
        let shared = account.clone();
        let server = App::answering(move |request| {
            let response = shared.lock().answer(request).with("Content-Type", "application/json");
            let tamper = shared.lock().tamper.clone();
            match tamper {
                Some(tamper) => tamper(request, response),
                None => Answer::Full(response),
            }
        });
        Self { server, account }
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock()
    }

    pub fn add(&self, row: Row) -> Row {
        self.account().rows.push(row.clone());
        row
    }

    pub fn tamper(&self, tamper: impl Fn(&Received, Response) -> Answer + Send + Sync + 'static) {
        self.account().tamper = Some(Arc::new(tamper));
    }

    pub fn mend(&self) {
        self.account().tamper = None;
    }

    /// A source's `backfill` line. It always names this server.
    pub fn setting(&self, rest: &str) -> String {
        let token = if rest.contains("app_id") { String::new() } else { format!("token = '{TOKEN}', ") };
        format!("backfill = {{ api = '{}', {token}{rest} }}\n", self.server.url(""))
    }

    /// Waits until a sweep has begun and ended.
    #[track_caller]
    pub fn wait_for_sweep(&self) {
        let before = self.account().listings;
        super::eventually("a whole sweep has been made", || self.account().listings >= before + 2);
    }
}

type Query = BTreeMap<String, String>;

impl Account {
    fn answer(&mut self, request: &Request) -> Response {
        let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
        let query: Query = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let token = request.headers.get("Authorization").and_then(|value| value.split(' ').nth(1)).unwrap_or("");
        if !(if path.starts_with("/app/") { Self::is_app_token(token) } else { token == TOKEN }) {
            return Response::new(401, json!({ "error": { "message": format!("Invalid key: {token}") } }).to_string());
        }
        let url = format!("http://{}{path}", request.header("Host"));
        let hooks = [GITHUB_HOOK, "orgs/acme/hooks/123", "app/hook"];
        let in_hook = hooks.iter().find_map(|hook| path.strip_prefix(&format!("/{hook}/deliveries")));
        match (&*request.method, path, in_hook) {
            ("GET", "/v1/events", _) => self.stripe(&query),
            ("GET", "/notifications", _) => self.paddle(&url, query),
            ("GET", _, Some("")) => self.github(&url, &query),
            ("POST", _, Some(rest)) => self.redeliver(rest),
            _ => Response::new(404, r#"{"message":"Not Found"}"#),
        }
    }

    fn is_app_token(token: &str) -> bool {
        let decode = |part| base64::prelude::BASE64_URL_SAFE_NO_PAD.decode(part).unwrap_or_default();
        let Some((signed, signature)) = token.rsplit_once('.') else { return false };
        let claims: Value = serde_json::from_slice(&decode(signed.split('.').nth(1).unwrap())).unwrap();
        let [from, until] = ["iat", "exp"].map(|claim| claims[claim].as_i64().unwrap() - sign::now());
        let pair = PrivatePkcs1KeyDer::from_pem_slice(APP_KEY.as_bytes()).unwrap();
        let pair = RsaKeyPair::from_der(pair.secret_pkcs1_der()).unwrap();
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, pair.public());
        let is_signed = key.verify(signed.as_bytes(), &decode(signature)).is_ok();
        is_signed && super::text(&claims["iss"]) == "7" && from <= 0 && (1..=600).contains(&until)
    }

    /// A page of `rows` after the one that `cursor` names, and whether there are more.
    fn page<'a>(
        rows: impl Iterator<Item = (String, &'a Row)>,
        cursor: Option<&String>,
        size: usize,
    ) -> (Vec<(String, &'a Row)>, bool) {
        let rest = rows.skip_while(|(id, _)| cursor.is_some_and(|cursor| id != cursor));
        let mut page: Vec<_> = rest.skip(cursor.is_some().into()).take(size + 1).collect();
        let has_more = page.len() > size;
        page.truncate(size);
        (page, has_more)
    }

    fn stripe(&mut self, query: &Query) -> Response {
        let cursor = query.get("starting_after");
        self.listings += usize::from(cursor.is_none());
        let since = query.get("created[gte]").map_or(0, |time| time.parse().unwrap());
        let rows = self.rows.iter().rev().filter(|row| row.at.as_second() >= since).map(|row| (row.key.clone(), row));
        let (page, has_more) = Self::page(rows, cursor, size(query, "limit", 10, 100));
        let data: Vec<_> = page.iter().map(|(_, row)| row.stripe()).collect();
        Response::new(
            200,
            json!({ "object": "list", "url": "/v1/events", "has_more": has_more, "data": data }).to_string(),
        )
    }

    fn github(&mut self, url: &str, query: &Query) -> Response {
        let (cursor, size) = (query.get("cursor"), size(query, "per_page", 30, 100));
        self.listings += usize::from(cursor.is_none());
        let rows =
            self.rows.iter().enumerate().rev().map(|(at, row)| ((FIRST_DELIVERY_ID + at as u64).to_string(), row));
        let (page, has_more) = Self::page(rows, cursor, size);
        let attempts = page.iter().map(|(id, row)| {
            let (status, code) = if row.was_delivered { ("OK", 200) } else { ("failed to connect to host", 502) };
            json!({
                "id": id.parse::<u64>().unwrap(), "guid": row.key, "delivered_at": format!("{:.0}", row.at),
                "redelivery": row.is_redelivery, "duration": 0.1, "status": status, "status_code": code,
                "event": "push", "action": null, "installation_id": null, "repository_id": 1,
            })
        });
        let response = Response::new(200, Value::from_iter(attempts).to_string());
        match page.last().filter(|_| has_more) {
            Some((id, _)) => response.with("Link", format!("<{url}?per_page={size}&cursor={id}>; rel=\"next\"")),
            None => response,
        }
    }

    fn redeliver(&mut self, rest: &str) -> Response {
        let id = rest.strip_prefix('/').and_then(|rest| rest.strip_suffix("/attempts")?.parse::<u64>().ok());
        let Some(row) = id.and_then(|id| self.rows.get(id.checked_sub(FIRST_DELIVERY_ID)? as usize)).cloned() else {
            return Response::new(404, r#"{"message":"Not Found"}"#);
        };
        let answer = self.webhook.and_then(|addr| row.webhook("github").send_to(addr).ok());
        let was_delivered = answer.is_some_and(|answer| answer.status == 200);
        self.rows.push(Row { was_delivered, is_redelivery: true, ..Row::new(&row.key) });
        self.redelivered.push(row.key);
        Response::new(202, "{}")
    }

    fn paddle(&mut self, url: &str, mut query: Query) -> Response {
        let (cursor, size) = (query.remove("after"), size(&query, "per_page", 50, 200));
        self.listings += usize::from(cursor.is_none() && query.contains_key("from"));
        let since: Option<Timestamp> = query.get("from").map(|time| time.parse().unwrap());
        let rows = self.rows.iter().rev().map(|row| (row.notification_id(), row)).filter(|(id, row)| {
            let is = |name, value: &str| query.get(name).is_none_or(|wanted| wanted == value);
            Some(row.at) >= since && is("notification_setting_id", row.destination) && is("search", id)
        });
        let (page, has_more) = Self::page(rows, cursor.as_ref(), size);
        let data = page.iter().map(|(id, row)| {
            json!({
                "id": id, "type": "customer.created", "status": if row.was_delivered { "delivered" } else { "failed" },
                "payload": row.paddle(), "occurred_at": row.at, "origin": "event", "times_attempted": 1,
                "notification_setting_id": row.destination,
            })
        });
        let mut next = form_urlencoded::Serializer::new(String::new());
        next.extend_pairs(&query).extend_pairs(page.last().map(|(id, _)| ("after", id)));
        let pagination = json!({ "per_page": size, "next": format!("{url}?{}", next.finish()), "has_more": has_more });
        Response::new(200, json!({ "data": Value::from_iter(data), "meta": { "pagination": pagination } }).to_string())
    }
}

fn size(query: &Query, name: &str, default: usize, most: usize) -> usize {
    query.get(name).map_or(default, |size| size.parse().unwrap()).min(most)
}
