//! `tail`: the last events, then whatever happens.

use crate::support::*;

fn of_kind(tail: &Process, kind: &str) -> Vec<Value> {
    tail.json().into_iter().filter(|line| line["kind"] == kind).collect()
}

#[track_caller]
fn wait_for_keys(tail: &Process, keys: &[&str]) {
    eventually("tail has caught up", || of_kind(tail, "event").len() >= keys.len());
    assert_eq!(column(&of_kind(tail, "event"), "key"), keys);
}

#[test]
fn the_last_events_are_followed_by_arrivals_attempts_refusals_and_states() {
    let app = App::start();
    let hookbox = Hookbox::start(&(shop_to(&app, "") + &source("waha")));
    for key in ["a", "b", "c"] {
        hookbox.event(key);
    }
    hookbox.settled();
    let tail = hookbox.spawn("tail -n 2 --json");
    wait_for_keys(&tail, &["b", "c"]);
    hookbox.event("d");
    hookbox.send(&Request::post("/hooks/waha", "{}"));
    hookbox.accept(&sign::waha(r#"{"event":"session.status","session":"s","payload":{"status":"WORKING"}}"#));
    wait_for_keys(&tail, &["b", "c", "d"]);
    for kind in ["attempt", "refusal", "state"] {
        eventually(&format!("tail shows the {kind}"), || of_kind(&tail, kind).len() == 1);
    }
}

#[test]
fn tail_keeps_its_filter_and_misses_nothing_across_a_restart() {
    let mut hookbox = Hookbox::start(SHOP);
    hookbox.post(json!({ "id": "a", "type": "paid" }));
    hookbox.stop();
    let tail = hookbox.spawn("tail --json --type paid");
    wait_for_keys(&tail, &["a"]);
    hookbox.serve();
    hookbox.post(json!({ "id": "b", "type": "paid" }));
    hookbox.kill();
    hookbox.serve();
    hookbox.post(json!({ "id": "hidden", "type": "viewed" }));
    hookbox.post(json!({ "id": "c", "type": "paid" }));
    wait_for_keys(&tail, &["a", "b", "c"]);
}

#[test]
fn bytes_that_are_not_text_are_verified_and_shown_escaped() {
    let hookbox = Hookbox::start(&source("github"));
    let tail = hookbox.spawn("tail");
    let mut request = sign::github("not-text", b"n=\xe9\xff");
    hookbox.accept(&request);
    eventually("tail shows the event", || tail.stdout().contains("not-text"));
    request.body[3] = 0xfe;
    assert_eq!(hookbox.send(&request).status, 401);
    eventually("tail shows the refusal", || tail.stdout().contains("401"));
    assert!(!tail.stdout().contains('\x1b'));
}

#[test]
fn a_reader_that_stops_holds_up_neither_ingest_nor_checkpoints() {
    let hookbox = Hookbox::start(SHOP);
    hookbox.events((0..1000).map(|number| format!("{number:0100}")));
    let _stuck = [&["tail", "-n", "1000", "--json"][..], &["list", "--json"]].map(|args| {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let process = Process::spawn_with(&mut hookbox.command(args), |command| _ = command.stdout(writer));
        std::io::Read::read_exact(&mut reader, &mut [0]).unwrap();
        (process, reader)
    });
    let (mebibyte, wal) = ("x".repeat(1 << 20), hookbox.path("hookbox-data/hookbox.db-wal"));
    for number in 0..100 {
        hookbox.accept(&Request::post("/hooks/shop", format!("{number}{mebibyte}")));
        assert!(wal.metadata().unwrap().len() < 70 << 20, "the WAL has grown with each of {number} bodies");
    }
    hookbox.events(0..1000);
}
