//! Makes the format 1 fixture:
//!
//! `HOOKBOX_UNDER_TEST=path/to/hookbox-0.1.0 cargo test --test it make_the_fixture -- --ignored`

use std::fs;

use crate::support::format_1::{config, contents, database, prepare};
use crate::support::*;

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
