//! How far back a server goes by itself.

use super::*;

#[test]
fn nothing_from_before_the_first_webhook_is_fetched_even_in_the_same_second() {
    for provider in ["stripe", "github", "paddle"] {
        let mut scene = Scene::new(provider, "100ms", "");
        scene.api.add(aged("old", 3600));
        scene.hookbox.serve();
        wait_for_next_second();
        scene.miss("just_before", 2);
        scene.deliver(Row::new("first"));
        let missed = scene.miss("just_after", 2);
        assert_eq!(scene.outcome(), missed, "{provider}");
    }
}

#[test]
fn a_sample_is_no_first_webhook() {
    let mut scene = Scene::new("stripe", "100ms", "");
    scene.hookbox.serve();
    scene.hookbox.ok("send stripe");
    assert!(scene.app.request(1).headers.get("Hookbox-Sample").is_none());
    scene.miss("sent_to_the_old_endpoint", 1);
    throughout(500, "the API is not asked", || scene.api.server.count() == 0);
    scene.deliver(Row::new("first"));
    let missed = scene.miss("missed", 1);
    assert_eq!(scene.outcome()[1..], missed);
}

#[test]
fn the_first_webhook_is_remembered_once_it_has_been_pruned() {
    let mut scene = Scene::start("stripe");
    scene.api.wait_for_sweep();
    scene.hookbox.ok("prune --before now");
    scene.hookbox.stop();
    let missed = scene.miss("missed", 2);
    scene.hookbox.serve();
    assert_eq!(scene.outcome(), missed);
}

#[test]
fn an_event_whose_key_has_expired_is_not_fetched_again() {
    let scene = Scene::new("stripe", "100ms", "retention = '1s'\ndedupe_window = '2s'").begin();
    scene.deliver(Row::new("second"));
    let db = rusqlite::Connection::open(scene.hookbox.database()).unwrap();
    eventually("the keys have expired", || !db.prepare("SELECT 1 FROM keys").unwrap().exists([]).unwrap());
    scene.hookbox.ok("backfill stripe --since 1h").mentions(&["dedupe_window", "0 missing events"]);
    assert_eq!(scene.outcome(), ["second"]);
}

#[test]
fn what_a_restore_forgets_is_fetched_only_by_hand_and_as_unknown() {
    let mut scene = Scene::start("stripe");
    scene.hookbox.ok("backup backup.db");
    scene.deliver(Row::new("forgotten"));
    scene.hookbox.settled();
    scene.hookbox.stop();
    scene.hookbox.ok("restore backup.db");
    wait_for_next_second();
    scene.miss("after", 1);
    scene.hookbox.serve();
    assert_eq!(scene.outcome(), ["forgotten", "after0"]);
    assert_eq!(scene.hookbox.keys(""), ["first", "after0"]);

    scene.hookbox.ok("backfill stripe --since 1h").mentions(&["restore", "1 dead letter"]);
    assert_eq!(scene.hookbox.keys("--reason unknown"), ["forgotten"]);
    assert_eq!(scene.outcome(), ["forgotten", "after0"]);
}

#[test]
fn a_new_events_webhook_is_given_time_to_come_first() {
    let mut scene = Scene::new("paddle", "1h", "").begin();
    scene.hookbox.stop();
    let (row, listings) = (scene.api.add(Row::new("slow")), scene.api.account().listings);
    scene.miss("missed", 1);
    scene.hookbox.serve();
    eventually("the sweep has listed both", || scene.api.account().listings > listings);
    assert_eq!(scene.hookbox.accept(&row.webhook("paddle")).json()["status"], "accepted");
    scene.app.wait_for(3);
    assert_eq!(column(&scene.hookbox.settled(), "key"), ["first", "slow", "missed0"]);
}
