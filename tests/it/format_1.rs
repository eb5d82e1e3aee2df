//! A format 1 database with one of everything, and what hookbox 0.1.0 said of it. To make the two files again:
//!
//! `HOOKBOX_UNDER_TEST=path/to/hookbox-0.1.0 cargo test --test it make_the_fixture -- --ignored`

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

pub const WALLET_SCHEMA: &str = "CREATE TABLE notes (note TEXT)";

pub fn database() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/fixtures/format-1.db")
}

/// What [`contents`] gave when the database was saved.
pub fn expected() -> Value {
    serde_json::from_slice(&fs::read(database().with_extension("json")).unwrap()).unwrap()
}

/// Every event as `show` gives it, with a digest of its bytes; and the states.
pub fn contents(hookbox: &Hookbox) -> Value {
    let events = column(&hookbox.list(""), "seq").into_iter().map(|seq| {
        let mut event = hookbox.show(&seq);
        event["body"] = sign::sha256_hex(text(&event["body"])).into();
        event["bytes"] = sign::sha256_hex(hookbox.ok(&format!("show {seq} --body")).bytes).into();
        event
    });
    json!({ "events": Vec::from_iter(events), "states": hookbox.ok("state --json").json() })
}

/// A hookbox with the fixture's configuration, and no database.
pub fn prepare(app: &App) -> Hookbox {
    let hookbox = Hookbox::new(&config(app, true));
    hookbox.write("note.sql", "INSERT INTO notes VALUES (:key); SELECT :key AS noted;");
    rusqlite::Connection::open(hookbox.path("wallet.db")).unwrap().execute_batch(WALLET_SCHEMA).unwrap();
    hookbox
}

fn config(app: &App, has_till: bool) -> String {
    let to = |name: &str, source, settings: &str| destination(name, source, &app.url(&format!("/{name}")), settings);
    let till = if has_till { "till" } else { "shop" };
    let parts = [
        "retention = 'forever'\ndedupe_window = 'forever'\n".to_owned() + &admin(),
        SHOP.to_owned() + &source("whatsapp") + &source("waha"),
        if has_till { SHOP.replace("shop", "till") } else { String::new() },
        format!("[sources.partners]\nprovider = 'token'\ntoken_sha256 = {{ acme = '{}' }}\n", sign::sha256_hex("acme")),
        to("app", "shop", "types = ['now.*']"),
        to("slow", "shop", "types = ['slow.*']\nordered = true\nretry = { first = '1h' }"),
        to("paused", "shop", "types = ['paused.*']"),
        to("chat", "whatsapp", ""),
        to("presence", "waha", ""),
        to("accounts", till, "types = ['till.*']"),
        to("receipts", "noted", ""),
        "[destinations.wallet]\nsources = ['partners']\nsqlite = 'wallet.db'\nscript = 'note.sql'\nemit = 'noted'"
            .into(),
    ];
    parts.concat()
}

fn post(hookbox: &Hookbox, key: &str, kind: &str) {
    hookbox.post(json!({ "id": key, "type": kind, "entity": "customer-1" }));
}

fn wait_until(hookbox: &Hookbox, key: &str, wanted: &str) {
    eventually(&format!("{key} is {wanted}"), || fate(&hookbox.show(key)) == wanted);
}

#[test]
#[ignore = "writes the fixture, and needs hookbox 0.1.0"]
fn make_the_fixture() {
    let app = App::answering(|got| match (got.key(), got.header("Hookbox-Attempt")) {
        ("retried", "1") | ("exhausted" | "retrying", _) => {
            Answer::Full(Response::new(500, "<p>Sorry</p>".repeat(200)))
        }
        ("rejected" | "discarded", _) => Answer::Full(Response::new(422, "no such order")),
        ("unknown", _) => Answer::Reset,
        ("in-flight" | "discarded-in-flight", _) => Answer::Hang,
        _ => Answer::Full(Response::new(200, "thanks")),
    });
    let mut hookbox = prepare(&app);
    hookbox.serve();
    post(&hookbox, "pruned", "now.paid");
    hookbox.settled();
    hookbox.ok(&format!("prune --before {}", moment()));

    for key in ["delivered", "retried", "rejected", "unknown", "exhausted", "discarded", "replayed"] {
        post(&hookbox, key, "now.paid");
    }
    post(&hookbox, "delivered", "now.variant");
    post(&hookbox, "unrouted", "other");
    let large = json!({ "id": "large", "type": "now.paid", "filler": "0123456789".repeat(7_000) }).to_string();
    let zipped = gzip(json!({ "id": "gzipped", "type": "now.paid", "filler": "x".repeat(200_000) }).to_string());
    let batch = r#"{"entry":[{"changes":[{"value":{"messages":[{"id":"m1"},{"id":"m2"},{"id":"m3"}]}}]}]}"#;
    hookbox.accept(&Request::post("/hooks/shop/orders?page=2", large).with("X-Note", "é"));
    hookbox.accept(&Request::post("/hooks/shop", zipped).with("Content-Encoding", "gzip"));
    hookbox.accept(&Request::post("/hooks/shop", b"\x00\xff{not json"));
    hookbox.accept(&sign::whatsapp(batch));
    hookbox.accept(&Request::post("/hooks/partners", "{}").with("Authorization", "Bearer acme"));
    hookbox.settled();
    hookbox.ok("discard discarded");
    hookbox.ok("replay replayed");
    hookbox.settled();

    post(&hookbox, "retrying", "slow.paid");
    wait_until(&hookbox, "retrying", "pending after 1");
    post(&hookbox, "behind", "slow.paid");
    for name in ["paused", "presence", "accounts"] {
        hookbox.ok(&format!("pause {name}"));
    }
    post(&hookbox, "waiting", "paused.paid");
    post(&hookbox, "replaying", "paused.paid");
    hookbox.ok("discard replaying");
    hookbox.ok("replay replaying");
    let payload = json!({ "id": "chat-1", "presences": [{ "participant": "chat-1", "lastKnownPresence": "typing" }] });
    let presence = json!({ "timestamp": 1_767_225_600_000_u64, "event": "presence.update", "session": "default", "payload": payload });
    hookbox.accept(&sign::waha(&presence.to_string()));
    hookbox.accept(&Request::post("/hooks/till", json!({ "id": "orphan", "type": "till.paid" }).to_string()));
    hookbox.reload(&config(&app, false));
    eventually("it has reloaded", || hookbox.log().contains("reloaded"));
    hookbox.ok("resume accounts");

    let sent = app.count();
    post(&hookbox, "in-flight", "now.paid");
    post(&hookbox, "discarded-in-flight", "now.paid");
    app.wait_for(sent + 2);
    hookbox.ok("discard discarded-in-flight");
    hookbox.sign_in_link();
    eventually("the counts are saved", || hookbox.api("GET", "/api/traffic").text().contains(r#""failed":8"#));

    hookbox.ok(&format!("backup {} --yes", database().display()));
    fs::write(database().with_extension("json"), format!("{:#}\n", contents(&hookbox))).unwrap();
    let format: i64 =
        rusqlite::Connection::open(database()).unwrap().query_one("PRAGMA user_version", [], |row| row.get(0)).unwrap();
    assert_eq!(format, 1, "this hookbox is not 0.1.0");
}
