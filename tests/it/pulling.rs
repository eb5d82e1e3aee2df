//! A pull destination's two routes.

use crate::support::pull::{self, from_shop};
use crate::support::*;

fn ok() -> Value {
    json!({ "status": 200 })
}

fn header<'a>(delivery: &'a Value, name: &str) -> Option<&'a str> {
    rows(&delivery["headers"]).iter().find(|pair| pair[0] == name).and_then(|pair| pair[1].as_str())
}

fn waiting_poll(hookbox: &Hookbox, query: &str) -> Connection {
    let polled_at = || hookbox.status()["destinations"][0]["polled_at"].clone();
    let (mut connection, before) = (Connection::open(hookbox.addr()).unwrap(), polled_at());
    connection.write(&pull::request(&format!("?wait=50s&{query}"), "").to_bytes()).unwrap();
    eventually("the poll waits", || polled_at() != before);
    connection
}

#[test]
fn a_waiting_poll_gets_the_next_event_signed_afresh_and_its_result_is_an_attempt() {
    let hookbox = Hookbox::start(&(source("stripe") + &pull::destination("stripe", "")));
    let mut poll = waiting_poll(&hookbox, "");
    let body = r#"{"id":"evt_1","type":"invoice.paid","note":"café"}"#;
    hookbox.accept(&sign::stripe(body));
    let delivery = poll.response().unwrap().json()["deliveries"][0].clone();
    assert_eq!([&delivery["provider"], &delivery["method"], &delivery["body"]], ["stripe", "POST", body]);
    assert_eq!(delivery["id"], hookbox.show("evt_1")["id"]);
    let signed = Request::post("/", body).with("Stripe-Signature", header(&delivery, "stripe-signature").unwrap());
    assert!(sign::stripe_accepts(sign::SECRET, &signed));
    assert_eq!(hookbox.status()["destinations"][0]["in_flight"], 1);

    assert!(hookbox.report(&delivery, json!({ "status": 201, "answer": "booked" })));
    let event = hookbox.show("evt_1");
    assert_eq!((fate(&event), &event["attempts"][0]["answer"]), ("delivered after 1".into(), &json!("booked")));
    assert!(!hookbox.report(&delivery, json!({ "status": 500 })), "it is finished");
    assert!(hookbox.pull("").is_empty());
}

#[test]
fn a_status_goes_through_the_retry_table_and_holds_nothing() {
    let hookbox = Hookbox::start(&from_shop("retry = { first = '1ms', max = '1ms' }"));
    (0..8).for_each(|key| drop(hookbox.event(key)));
    let first = hookbox.pull("max=100");
    assert_eq!(first.len(), 8, "no gentle start");
    first[..5].iter().for_each(|it| assert!(hookbox.report(it, json!({ "status": 404 }))));
    assert!(hookbox.report(&first[5], json!({ "status": 503 })));
    assert!(hookbox.report(&first[6], json!({ "sent": false })));
    assert!(hookbox.report(&first[7], json!({ "error": "the handler hung up" })));
    hookbox.event("new");
    let mut again = Vec::new();
    while again.len() < 3 {
        again.extend(hookbox.pull("wait=10s"));
    }
    assert_eq!(sorted(column(&again, "key")), ["5", "6", "new"]);
    again.iter().for_each(|it| assert!(hookbox.report(it, ok())));
    let fates = Vec::from_iter(hookbox.settled()[4..].iter().map(fate));
    let once = "delivered after 1";
    assert_eq!(fates, ["dead (rejected) after 1", "delivered after 2", once, "dead (unknown) after 1", once]);
}

#[test]
fn a_lease_outlives_a_kill_and_a_stop_which_waits_for_no_consumer() {
    let mut hookbox = Hookbox::start(&from_shop("ordered = true"));
    for key in ["a", "b"] {
        hookbox.post(json!({ "id": key, "entity": "e" }));
    }
    let held = hookbox.pull("");
    assert_eq!(column(&held, "key"), ["a"]);
    hookbox.kill();
    hookbox.serve();
    let mut poll = waiting_poll(&hookbox, "");
    hookbox.restart();
    assert_eq!(poll.response().unwrap().json(), json!({ "deliveries": [] }));
    assert!(hookbox.pull("").is_empty(), "it is still leased, and the other is behind it");
    assert!(hookbox.report(&held[0], ok()));
    assert_eq!(column(&hookbox.pull(""), "key"), ["b"]);
    assert_eq!(fate(&hookbox.show("a")), "delivered after 1");
}

#[test]
fn a_lease_that_runs_out_is_unknown_until_its_late_result_settles_it() {
    let mut hookbox = Hookbox::start(&from_shop("timeout = '200ms'"));
    ["done", "untried", "replayed"].iter().for_each(|key| drop(hookbox.event(key)));
    let held = hookbox.pull("");
    assert!(hookbox.settled().iter().all(|event| fate(event) == "dead (unknown) after 1"));
    hookbox.restart();
    let forged = json!({ "lease": format!("{}0", text(&held[0]["lease"])) });
    assert!(!hookbox.report(&forged, ok()) && !hookbox.report(&held[0], json!({ "taken": true })));
    hookbox.ok("replay replayed");
    assert!(hookbox.report(&held[0], ok()) && hookbox.report(&held[1], json!({ "sent": false })));
    assert!(!hookbox.report(&held[0], ok()) && !hookbox.report(&held[2], ok()));
    assert_eq!(
        Vec::from_iter(hookbox.list("").iter().map(fate)),
        ["delivered after 1", "pending after 0", "pending after 0"]
    );
    assert_eq!(column(rows(&hookbox.show("done")["attempts"]), "status"), ["200"]);
    assert_eq!(hookbox.status()["destinations"][0]["dead"], 0);
}

#[test]
fn an_offer_goes_back_untried_unless_it_is_taken() {
    let mut hookbox = Hookbox::start(&from_shop("timeout = '300ms'"));
    hookbox.event("a");
    let ignored = hookbox.pull("confirm=1");
    hookbox.pull("confirm=1&wait=10s");
    assert!(!hookbox.report(&ignored[0], json!({ "taken": true })));

    hookbox.stop();
    hookbox.configure(&from_shop("timeout = '1h'"));
    hookbox.serve();
    let lost = wait_for("the offer goes back", || hookbox.pull("confirm=1&poll=p1&wait=5s").pop());
    assert!(hookbox.pull("confirm=1&poll=p2").is_empty());
    let offer = &hookbox.pull("confirm=1&poll=p1")[0];
    assert!(!hookbox.report(&lost, json!({ "taken": true })), "the repeated poll has taken it back");
    assert!(hookbox.report(offer, json!({ "taken": true })) && hookbox.report(offer, json!({ "taken": true })));
    hookbox.kill();
    hookbox.serve();
    assert!(hookbox.pull("confirm=1&poll=p1").is_empty(), "what is taken stays taken");
    assert!(hookbox.report(offer, ok()));
    assert_eq!(fate(&hookbox.show("a")), "delivered after 1");
}

#[test]
fn a_consumer_that_has_hung_up_is_leased_nothing() {
    let hookbox = Hookbox::start(&from_shop(""));
    let mut gone = waiting_poll(&hookbox, "");
    gone.stream().shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(gone.response().unwrap().status, 400);
    hookbox.event("a");
    assert_eq!(column(&hookbox.pull(""), "key"), ["a"]);
}

#[test]
fn a_token_opens_only_its_own_destination() {
    let other = pull::destination("shop", "")
        .replace("laptop", "other")
        .replace(&sign::sha256_hex(pull::TOKEN), &sign::sha256_hex("other"));
    let hookbox = Hookbox::start(&(from_shop("") + &other));
    hookbox.event("a");
    let ask = |path: &str, token: &str, body: &str| {
        hookbox.send(&Request::post(path, body).with("Authorization", format!("Bearer {token}")))
    };
    let refusals = [("/pull/laptop", "other"), ("/pull/laptop/results", ""), ("/pull/nobody", "wrong")];
    for (path, token) in refusals {
        let refusal = ask(path, token, "");
        assert_eq!((refusal.status, refusal.json()), (401, json!({ "error": "unauthorized" })), "{path}");
    }
    assert_mentions(&ask("/pull/lapptop", pull::TOKEN, "").text(), &["laptop"]);

    let own = &hookbox.pull("")[0];
    let foreign = json!({ "results": [{ "lease": own["lease"], "status": 200 }] }).to_string();
    ask("/pull/other", "other", "");
    assert_eq!(ask("/pull/other/results", "other", &foreign).json()["results"][0]["ok"], false);
    assert_eq!(hookbox.keys("--status pending --destination other"), ["a"]);
    assert_eq!(Hookbox::start(SHOP).send(&pull::request("", "")).status, 404);
}

#[test]
fn mistakes_are_explained_and_change_nothing() {
    let hookbox = Hookbox::start(&from_shop(""));
    hookbox.event("a");
    for (rest, body, word) in [
        ("?max=none", "", "max"),
        ("?wait=soon", "", "duration"),
        ("?confrim=1", "", "confirm"),
        ("/results", "[]", "results"),
        ("/results", r#"{"results":[{"lease":"1-0","staus":200}]}"#, "status"),
    ] {
        let refusal = hookbox.send(&pull::request(rest, body));
        assert_eq!(refusal.status, 400, "{rest}");
        assert_mentions(&refusal.text(), &[word]);
    }
    let held = &hookbox.pull("")[0];
    for result in [json!({}), json!({ "status": 99 }), json!({ "status": 200, "sent": false })] {
        assert!(!hookbox.report(held, result));
    }
    assert!(hookbox.report(held, ok()));
    Hookbox::new(&(SHOP.to_owned() + "[destinations.d]\nsources = 'shop'\npull = true"))
        .run("check")
        .exits(2)
        .mentions(&["hookbox token"]);
}

#[test]
fn no_token_of_the_providers_is_in_a_reply() {
    let config = source("gitlab") + &source("evolution") + &pull::destination("gitlab', 'evolution", "");
    let hookbox = Hookbox::start(&config);
    hookbox.accept(&Request::post("/hooks/gitlab", "{}").with("X-Gitlab-Token", sign::SECRET));
    let body = json!({ "event": "messages.upsert", "apikey": sign::SECRET, "data": { "key": { "id": "m1" } } });
    hookbox.accept(&Request::post(&format!("/hooks/evolution?token={}", sign::SECRET), body.to_string()));
    let reply = hookbox.pull("");
    assert_eq!(reply.len(), 2);
    assert!(!json!(reply).to_string().contains(sign::SECRET.trim_end_matches('.')), "{reply:?}");
}

#[test]
fn a_reply_is_bounded_in_count_and_bytes_and_carries_any_body() {
    let hookbox = Hookbox::start(&from_shop("concurrency = 6"));
    hookbox.accept(&Request::post("/hooks/shop", [0xff, 0]));
    hookbox.accept(&Request::post("/hooks/shop", gzip(r#"{"id":"zipped"}"#)).with("Content-Encoding", "gzip"));
    (0..5).for_each(|key| drop(hookbox.post(json!({ "id": key, "text": "x".repeat(3 << 19) }))));
    let small = hookbox.pull("max=2");
    assert_eq!((&small[0]["body_base64"], &small[0]["body"]), (&json!("/wA="), &Value::Null));
    assert_eq!((&small[1]["body"], header(&small[1], "content-encoding")), (&json!(r#"{"id":"zipped"}"#), None));
    assert_eq!([0; 3].map(|_| hookbox.pull("wait=300ms").len()), [2, 2, 0]);
}

#[test]
fn pollers_past_their_limit_are_turned_away_and_webhooks_are_not() {
    let hookbox = Hookbox::start(&from_shop(""));
    let mut polls = Vec::new();
    eventually("one more is refused", || {
        for _ in 0..32 {
            polls.push(Connection::open(hookbox.addr()).unwrap());
            polls.last_mut().unwrap().write(&pull::request("?wait=50s", "").to_bytes()).unwrap();
        }
        hookbox.send(&pull::request("?wait=20ms", "")).status == 429
    });
    assert!(polls.len() >= 64);
    assert_eq!(hookbox.event("a")["new"], 1);
}

#[test]
fn pause_and_replay_work_and_a_restore_forgets_the_leases() {
    let mut hookbox = Hookbox::start(&from_shop(""));
    hookbox.ok("pause laptop");
    hookbox.event("a");
    assert!(hookbox.pull("").is_empty());
    let mut poll = waiting_poll(&hookbox, "");
    hookbox.ok("resume laptop");
    assert!(hookbox.report(&poll.response().unwrap().json()["deliveries"][0], ok()));
    hookbox.ok("replay --destination laptop --since 1w");
    let replayed = &hookbox.pull("")[0];
    assert_eq!(header(replayed, "hookbox-replay"), Some("1"));

    hookbox.ok("backup copy.db");
    hookbox.stop();
    hookbox.ok("restore copy.db");
    hookbox.serve();
    assert!(hookbox.pull("").is_empty() && !hookbox.report(replayed, ok()));
    assert_eq!(fate(&hookbox.show("a")), "dead (unknown) after 1");
}

#[test]
fn what_waits_too_long_expires_and_an_absence_is_then_no_problem() {
    let (app, alerts) = (App::away(), App::start());
    let settings = "behind_after = '1ms'\ndown_after = '1ms'\nexpire = '3s'";
    let config = from_shop(settings) + &destination("app", "shop", &app.url("/"), settings);
    let hookbox = Hookbox::start(&(config + &destination("alerts", "hookbox", &alerts.url("/"), "")));
    hookbox.event("old");
    eventually("both are away", || column(rows(&hookbox.status()["destinations"]), "state") == ["ok", "away", "away"]);
    hookbox.ok("status");
    let event = &hookbox.settled()[0];
    assert_eq!(column(rows(&event["deliveries"]), "reason"), ["expired"; 2]);
    assert_eq!((&event["status"], alerts.count()), (&json!("discarded"), 0));
    hookbox.ok("replay old --destination laptop");
    assert_eq!(column(&hookbox.pull(""), "key"), ["old"]);

    let patient = Hookbox::start(&from_shop("behind_after = '1ms'"));
    patient.event("a");
    assert_mentions(&text(&patient.wait_for_problem("destination.behind")["text"]), &["hookbox listen", "expire"]);
}

#[test]
fn a_lease_from_before_a_rename_still_takes_its_result() {
    let config = from_shop("timeout = '1h'");
    let hookbox = Hookbox::start(&config);
    hookbox.event("leased");
    let offer = &hookbox.pull("confirm=1")[0];
    hookbox.configure(&(config.replace("laptop", "desktop") + "was = 'laptop'"));
    hookbox.ok("reload");
    hookbox.event("later");
    assert!(hookbox.report(offer, json!({ "taken": true })));
    assert!(hookbox.report(offer, ok()));
    assert_eq!(column(&hookbox.pull("wait=20s"), "key"), ["later"]);
    assert_eq!(fate(&hookbox.show("leased")), "delivered after 1");
}

fn rename(hookbox: &Hookbox, settings: &str) {
    hookbox.configure(&(from_shop(settings).replace("laptop", "desktop") + "was = 'laptop'"));
    hookbox.ok("reload");
}

#[test]
fn a_poll_that_waits_through_a_rename_gets_the_next_event() {
    let hookbox = Hookbox::start(&from_shop(""));
    let mut poll = waiting_poll(&hookbox, "");
    rename(&hookbox, "");
    hookbox.event("a");
    assert_eq!(column(rows(&poll.response().unwrap().json()["deliveries"]), "key"), ["a"]);
}

#[test]
fn a_poll_takes_back_its_offer_from_before_a_rename() {
    let hookbox = Hookbox::start(&from_shop("timeout = '1h'"));
    hookbox.event("a");
    hookbox.pull("confirm=1&poll=p1");
    rename(&hookbox, "timeout = '1h'");
    assert_eq!(column(&hookbox.pull("confirm=1&poll=p1&wait=10s"), "key"), ["a"]);
}

#[test]
fn a_late_result_counts_after_a_rename_while_another_lease_has_the_old_name() {
    let hookbox = Hookbox::start(&from_shop("timeout = '100ms'"));
    ["moved", "unmoved"].iter().for_each(|key| drop(hookbox.event(key)));
    let late = hookbox.pull("");
    hookbox.settled();
    hookbox.configure(&from_shop("timeout = '1h'"));
    hookbox.ok("reload");
    hookbox.event("leased");
    let leased = &hookbox.pull("")[0];
    rename(&hookbox, "timeout = '1h'");
    assert!(hookbox.report(&late[1], ok()));
    eventually("it has moved", || hookbox.list("--destination desktop").len() == 2);
    assert!(hookbox.report(&late[0], ok()) && hookbox.report(leased, ok()));
    assert!(hookbox.settled().iter().all(|event| fate(event) == "delivered after 1"));
}

#[test]
fn the_lease_of_a_pruned_event_holds_nothing_up_after_a_restart_or_its_result() {
    for is_restarted in [true, false] {
        let mut hookbox = Hookbox::start(&from_shop("timeout = '1h'"));
        hookbox.event("gone");
        let held = hookbox.pull("");
        hookbox.ok("discard gone");
        assert_eq!(hookbox.ok(&format!("prune --json --before {}", moment())).object()["events"], 1);
        if is_restarted {
            hookbox.restart();
        }
        rename(&hookbox, "");
        hookbox.event("next");
        assert_eq!(hookbox.report(&held[0], ok()), !is_restarted);
        assert_eq!(column(&hookbox.pull("wait=10s"), "key"), ["next"]);
    }
}

#[test]
fn what_is_given_back_late_keeps_its_age() {
    let hookbox = Hookbox::start(&from_shop("timeout = '600ms'\nexpire = '500ms'"));
    let mut poll = waiting_poll(&hookbox, "");
    hookbox.event("a");
    let held = poll.response().unwrap().json()["deliveries"][0].clone();
    hookbox.settled();
    assert!(hookbox.report(&held, json!({ "sent": false })));
    assert!(hookbox.pull("").is_empty());
    assert_eq!(hookbox.show("a")["deliveries"][0]["reason"], "expired");
}

#[test]
fn an_untaken_offer_is_sent_once_the_destination_has_a_url() {
    let (mut hookbox, app) = (Hookbox::start(&from_shop("")), App::start());
    hookbox.event("a");
    hookbox.pull("confirm=1");
    hookbox.stop();
    hookbox.configure(&(SHOP.to_owned() + &destination("laptop", "shop", &app.url("/"), "")));
    hookbox.serve();
    assert_eq!(fate(&hookbox.settled()[0]), "delivered after 1");
}
