//! `replay` and `discard`.

use crate::support::Answer::Status;
use crate::support::*;

#[test]
fn a_replay_starts_a_fresh_budget_and_keeps_the_history() {
    let app = App::scripted([500, 500, 500, 503, 200].map(Status));
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.event("a");
    assert_eq!(fate(&hookbox.settled()[0]), "dead (exhausted) after 3");
    hookbox.ok("replay a");
    assert_eq!(hookbox.settled()[0]["status"], "delivered");

    let attempts = rows(&hookbox.show("a")["attempts"]).to_vec();
    assert_eq!(column(&attempts, "status"), ["500", "500", "500", "503", "200"]);
    assert_eq!(column(&attempts, "number"), ["1", "2", "3", "1", "2"]);
    let got = app.received();
    assert_eq!([got[2].headers.get("Hookbox-Replay"), got[3].headers.get("Hookbox-Replay")], [None, Some("1")]);
    assert_eq!([got[3].header("Hookbox-Attempt"), got[3].header("Hookbox-Id")], ["1", got[0].header("Hookbox-Id")]);
    hookbox.ok("replay a");
    assert_eq!(app.request(6).header("Hookbox-Replay"), "2");
}

#[test]
fn replaying_the_dead_leaves_the_same_events_successes_alone() {
    let (app, audit) = (App::scripted([Status(400), Status(200)]), App::start());
    let hookbox = Hookbox::start(&(shop_to(&app, "") + &destination("audit", "shop", &audit.url("/"), "")));
    hookbox.event("a");
    assert_eq!(hookbox.settled()[0]["status"], "dead");
    let report = hookbox.ok("replay --dead --json").object();
    assert_eq!([&report["events"], &report["deliveries"]], [1, 1]);
    assert_eq!(hookbox.settled()[0]["status"], "delivered");
    assert_eq!((app.count(), audit.count()), (2, 1));
}

#[test]
fn nothing_changes_on_a_dry_run_without_a_selection_or_with_a_wrong_one() {
    let app = App::scripted([Status(400)]);
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.events(["a", "b"]);
    let before = hookbox.settled();
    for command in ["replay", "discard"] {
        let report = hookbox.ok(&format!("{command} --dead --dry-run --json")).object();
        assert_eq!((&report["events"], &report["dry_run"]), (&json!(2), &json!(true)));
        hookbox.run(command).exits(2);
        hookbox.run(&format!("{command} --yes")).exits(2);
        assert!(!hookbox.run(&format!("{command} absent")).mentions(&["absent"]).status.success());
    }
    assert_eq!((hookbox.settled(), app.count()), (before, 2));
}

#[test]
fn a_time_range_is_replayed_and_discarded_while_the_server_is_stopped() {
    let app = App::scripted([Status(400)]);
    let mut hookbox = Hookbox::start(&shop_to(&app, ""));
    let [since, until, _] = ["early", "middle", "late"].map(|key| {
        hookbox.event(key);
        hookbox.settled();
        moment()
    });
    hookbox.stop();
    hookbox.ok(&format!("replay --since {since} --until {until}"));
    hookbox.ok(&format!("discard --until {since}"));
    app.answer_all(200);
    hookbox.serve();
    assert_eq!(column(&hookbox.settled(), "status"), ["discarded", "delivered", "dead"]);
}

#[test]
fn a_new_destination_can_be_filled_with_old_events() {
    let (app, new) = (App::start(), App::start());
    let mut hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.post(json!({ "id": "a", "type": "paid" }));
    hookbox.post(json!({ "id": "b", "type": "viewed" }));
    hookbox.settled();
    hookbox.configure(&(shop_to(&app, "") + &destination("new", "shop", &new.url("/"), "types = ['paid']")));
    hookbox.restart();
    hookbox.ok("replay --since 1h --destination new");
    hookbox.settled();
    assert_eq!((new.keys(), app.count()), (vec!["a".into()], 2));
}

#[test]
fn replaying_what_is_pending_makes_it_due_and_does_not_double_it() {
    let app = App::scripted([Status(500), Answer::Hang]);
    let hookbox = Hookbox::start(&shop_to(&app, "retry = { first = '1h' }"));
    hookbox.event("a");
    eventually("it has failed once", || hookbox.show("a")["attempts"][0]["status"] == 500);
    hookbox.ok("replay a");
    app.wait_for(2);
    hookbox.ok("replay a");
    app.release();
    assert_eq!((&hookbox.settled()[0]["status"], app.count()), (&json!("delivered"), 2));
}

#[test]
fn discarded_deliveries_stay_given_up_until_they_are_named() {
    let app = App::scripted([Status(200), Status(400), Status(200)]);
    let hookbox = Hookbox::start(&shop_to(&app, "concurrency = 1"));
    hookbox.event("done");
    hookbox.event("dead");
    hookbox.settled();
    hookbox.ok("pause app");
    hookbox.event("waiting");
    assert_eq!(hookbox.ok("discard --source shop --json").object()["deliveries"], 2);
    hookbox.ok("resume app");
    hookbox.ok("status");
    hookbox.ok("replay --source shop");
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered", "discarded", "discarded"]);
    hookbox.ok("replay dead");
    hookbox.ok("replay --status discarded");
    hookbox.settled();
    assert_eq!(app.keys(), ["done", "dead", "done", "dead", "waiting"]);
}

#[test]
fn a_live_event_overtakes_a_replays_backlog() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, "concurrency = 1"));
    hookbox.events(0..100);
    hookbox.settled();
    app.answer(|_| Answer::Hang);
    hookbox.ok("replay --source shop");
    app.wait_for(101);
    hookbox.event("live");
    app.release();
    hookbox.settled();
    let place = app.keys().iter().position(|key| key == "live").unwrap() - 100;
    assert!(place <= 3, "{place} replayed events went first");
}

#[test]
fn a_pending_delivery_is_found_although_its_event_is_dead_elsewhere() {
    let (rejecting, away) = (App::scripted([Answer::Status(400)]), App::away());
    let hookbox = Hookbox::start(&(shop_to(&rejecting, "") + &destination("later", "shop", &away.url("/"), "")));
    hookbox.event("a");
    eventually("it is dead at one", || !hookbox.list("--dead").is_empty());
    assert_eq!(hookbox.ok("discard --status pending --json").object()["by_status"], json!({ "pending": 1 }));
    assert_eq!(hookbox.ok("replay --status discarded --json").object()["by_status"], json!({ "discarded": 1 }));
}

#[test]
fn a_number_that_is_both_a_seq_and_a_key_is_pointed_out() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.event(2);
    hookbox.event(1);
    hookbox.ok("replay 1 --dry-run").mentions(&["taken for a seq", "key 1"]);
}
