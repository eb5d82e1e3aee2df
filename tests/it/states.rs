//! Volatile items keep only their latest value.

use crate::support::*;

fn presence(chat: &str, time: u64, state: &str) -> Request {
    let payload = json!({ "id": chat, "presences": [{ "participant": chat, "lastKnownPresence": state }] });
    let timestamp = 1_767_225_600_000 + time;
    let body = json!({ "id": format!("evt_{time}"), "timestamp": timestamp, "event": "presence.update", "session": "default", "payload": payload });
    sign::waha(&body.to_string())
}

#[test]
fn ten_thousand_updates_for_one_chat_leave_one_state_and_no_event() {
    let hookbox = Hookbox::start(&source("waha"));
    hookbox.accept_all((0..10_000).map(|time| presence("ana", time, &format!("state-{time}"))));
    let state = hookbox.ok("state --json").object();
    assert_eq!([&state["source"], &state["type"]], ["waha", "presence.update"]);
    assert_mentions(&text(&state["value"]), &["state-9999"]);
    assert!(hookbox.list("").is_empty());
}

#[test]
fn each_slot_keeps_its_newest_value_through_a_restart() {
    let mut hookbox = Hookbox::start(&(source("waha") + SHOP));
    hookbox.accept(&presence("ana", 2, "typing"));
    hookbox.accept(&presence("ben", 2, "online"));
    hookbox.restart();
    hookbox.accept(&presence("ana", 1, "overtaken"));
    let shown = hookbox.ok("state waha").mentions(&["typing", "online"]).stdout;
    assert!(!shown.contains("overtaken"), "{shown}");
    assert_eq!(["waha", "shop"].map(|name| hookbox.ok(&format!("state {name} --json")).json().len()), [2, 0]);
}

#[test]
fn a_destination_that_comes_up_is_sent_only_the_latest_value() {
    let app = App::away();
    let hookbox = Hookbox::start(&provider_to("waha", &app, ""));
    hookbox.accept(&presence("ana", 1, "typing"));
    let latest = presence("ana", 2, "paused");
    hookbox.accept(&latest);
    eventually("the destination is down", || hookbox.status()["destinations"][0]["down"] == true);
    app.come_back();
    let got = app.request(1);
    assert_eq!((&got.body, got.header("X-Webhook-Hmac")), (&latest.body, latest.header("X-Webhook-Hmac")));
}

#[test]
fn a_state_is_not_retried_and_goes_only_where_it_matches() {
    let (app, picky) = (App::scripted([Answer::Status(500)]), App::start());
    let picky_one = destination("picky", "waha", &picky.url("/"), "types = ['message']");
    let hookbox = Hookbox::start(&(provider_to("waha", &app, "") + &picky_one));
    hookbox.accept(&presence("ana", 1, "typing"));
    app.wait_for(1);
    throughout(300, "nothing more is sent", || app.count() == 1 && picky.count() == 0);
    hookbox.ok("status");
}

#[test]
fn an_untouched_slot_is_pruned() {
    let hookbox = Hookbox::start(&format!("retention = '1s'\n{}", source("waha")));
    hookbox.accept(&presence("ana", 1, "typing"));
    assert_eq!(hookbox.ok("state --json").json().len(), 1);
    eventually("the slot is gone", || hookbox.ok("state --json").json().is_empty());
}
