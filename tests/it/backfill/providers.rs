//! What is particular to each provider.

use super::*;
use crate::support::api::{APP_KEY, paddle_h1};

#[test]
fn stripe_fetches_only_the_listed_types() {
    let scene = Scene::start("stripe");
    scene.api.add(Row { kind: "customer.created", ..Row::new("never_subscribed") });
    let missed = scene.miss("missed", 1);
    assert_eq!(scene.outcome(), missed);
}

#[test]
fn a_stripe_event_in_another_version_is_dead_until_its_webhook_replaces_it() {
    let scene = Scene::start("stripe");
    for key in ["replaced", "replayed"] {
        scene.api.add(Row { api_version: "2019-02-19", ..Row::new(key) });
    }
    assert!(scene.outcome().is_empty());
    assert_eq!(scene.hookbox.keys("--dead"), ["replaced", "replayed"]);
    scene.hookbox.ok("show replaced").mentions(&["api_version", "2019-02-19", "2026-09-30"]);
    scene.hookbox.ok("replay replayed");
    scene.app.wait_for(2);

    let answer = |key| text(&scene.hookbox.accept(&Row::new(key).webhook("stripe")).json()["status"]);
    assert_eq!(["replayed", "replaced", "replaced"].map(answer), ["duplicate", "accepted", "duplicate"]);
    assert_eq!(scene.outcome(), ["replayed", "replaced"]);
    assert_eq!(scene.app.request(3).json()["api_version"], "2026-09-30");
    assert_eq!(column(&scene.hookbox.list(""), "status"), ["delivered"; 3]);
    scene.hookbox.ok("status");
}

#[test]
fn github_is_asked_once_and_only_for_a_delivery_with_no_successful_attempt() {
    let mut scene = Scene::start("github");
    let again = |key, was_delivered| Row { is_redelivery: true, was_delivered, ..Row::new(key) };
    let mut account = scene.api.account();
    account.webhook = None;
    account.rows.extend([Row::new("mended"), Row::new("failing"), again("failing", false), again("mended", true)]);
    account.rows.extend([Row { was_delivered: true, ..Row::new("at_another_edge") }, again("from_long_ago", false)]);
    drop(account);
    scene.api.wait_for_sweep();
    scene.hookbox.restart();
    scene.hookbox.ok("backfill github --since 1h").mentions(&["asked for earlier: 1 event"]);
    assert!(scene.outcome().is_empty());
    assert_eq!(scene.api.account().redelivered, ["failing"]);
}

#[test]
fn github_takes_an_organisations_hook_and_an_apps_key() {
    for (setting, path) in
        [("hook = '/orgs/acme/hooks/123'", "/orgs/acme/"), ("app_id = 7, key = { file = 'app.pem' }", "/app/hook/")]
    {
        let scene = Scene::new("github", "100ms", "");
        scene.hookbox.write("app.pem", format!("\u{feff}{}", APP_KEY.replace('\n', "\r\n")));
        scene.hookbox.configure(&scene.config_with("", &format!("every = '100ms', {setting}")));
        let scene = scene.begin();
        let missed = scene.miss("missed", 2);
        assert_eq!(scene.outcome(), missed);
        assert!(scene.api.server.received().iter().all(|request| request.target.starts_with(path)));
    }
}

#[test]
fn paddle_fetches_only_what_its_own_destination_was_not_given() {
    for setting in ["every = '100ms'", "every = '100ms', hook = 'ntfset_01ours'"] {
        let scene = Scene::new("paddle", "100ms", "");
        scene.hookbox.configure(&scene.config_with("", setting));
        let scene = scene.begin();
        let missed = scene.miss("missed", 1);
        scene.api.add(Row { was_delivered: true, ..Row::new("at_another_edge") });
        scene.api.add(Row { destination: "ntfset_01other", ..Row::new("for_another_destination") });
        assert_eq!(scene.outcome(), missed);
        let request = scene.app.request(2);
        let (time, h1) = request.header("Paddle-Signature")["ts=".len()..].split_once(";h1=").unwrap();
        assert_eq!(h1, paddle_h1(time, &request.body));
    }
}
