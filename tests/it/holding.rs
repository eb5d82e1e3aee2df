//! A destination in trouble costs a few events, and not the backlog.

use std::collections::VecDeque;
use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

fn dead(hookbox: &Hookbox) -> usize {
    hookbox.settled().iter().filter(|event| event["status"] == "dead").count()
}

/// The application works, then gives `trouble` for six seconds, then works again.
fn six_bad_seconds(trouble: Answer) {
    let began = Mutex::new(None);
    let app = App::answering(move |got| match got.key().starts_with("warm") {
        false if began.lock().get_or_insert(got.at).elapsed() < 6 * SECOND => trouble.clone(),
        _ => Answer::Status(200),
    });
    let hookbox = Hookbox::start(&shop_to(&app, DEFAULT_RETRY));
    hookbox.events((0..20).map(|number| format!("warm-{number}")));
    hookbox.settled();
    hookbox.events(0..300);
    assert!((1..=16).contains(&dead(&hookbox)), "{} are dead", dead(&hookbox));
    assert_eq!(app.count(), 320, "none is sent twice");
}

#[test]
fn six_seconds_of_resets_cost_few_events() {
    six_bad_seconds(Answer::Reset);
}

#[test]
fn six_seconds_of_404_cost_few_events() {
    six_bad_seconds(Answer::Status(404));
}

#[test]
fn six_seconds_of_401_cost_few_events() {
    six_bad_seconds(Answer::Status(401));
}

#[test]
fn a_port_that_accepts_and_closes_a_moment_later_costs_few_events() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming() {
            thread::spawn(move || (thread::sleep(Duration::from_millis(30)), stream));
        }
    });
    let hookbox = Hookbox::start(&(SHOP.to_owned() + &destination("app", "shop", &url, DEFAULT_RETRY)));
    hookbox.events(0..300);
    throughout(3_000, "few are dead", || hookbox.list("--dead").len() <= 6);
    hookbox.wait_for_problem("destination.down");
}

#[test]
fn events_that_are_refused_for_themselves_hold_nothing() {
    let app = App::answering(|got| Answer::Status(if got.key().starts_with("bad") { 422 } else { 200 }));
    let hookbox = Hookbox::start(&shop_to(&app, DEFAULT_RETRY));
    backlog(&hookbox, (0..100).map(|number| format!("bad-{number}")));
    hookbox.events(0..20);
    assert_eq!((dead(&hookbox), app.count()), (100, 120));
    assert!(!hookbox.log().contains("destination.down"));
}

#[test]
fn a_run_of_honest_404s_does_not_keep_good_events_waiting() {
    let app = App::answering(|got| Answer::Status(if got.key().starts_with("bad") { 404 } else { 200 }));
    let hookbox = Hookbox::start(&shop_to(&app, DEFAULT_RETRY));
    hookbox.ok("pause app");
    hookbox.events((0..100).map(|number| format!("bad-{number}")));
    hookbox.events(0..20);
    hookbox.ok("resume app");
    eventually("the good ones are delivered", || hookbox.list("--status delivered").len() == 20);
}

#[test]
fn nor_do_two_runs_with_the_good_events_between_them() {
    let app = App::answering(|got| Answer::Status(if got.key().starts_with("bad") { 404 } else { 200 }));
    let hookbox = Hookbox::start(&shop_to(&app, DEFAULT_RETRY));
    hookbox.ok("pause app");
    for number in 0..35 {
        hookbox.event(if (5..25).contains(&number) { number.to_string() } else { format!("bad-{number}") });
    }
    hookbox.ok("resume app");
    eventually("the good ones are delivered", || hookbox.list("--status delivered").len() == 20);
}

#[test]
fn a_long_retry_after_is_shown_as_the_wait_that_it_is() {
    let app = App::scripted([Answer::Full(Response::new(429, "").with("Retry-After", "1800"))]);
    let hookbox = Hookbox::start(&shop_to(&app, DEFAULT_RETRY));
    hookbox.event("a");
    hookbox.settled();
    hookbox.event("b");
    assert_mentions(&hookbox.status()["notes"].to_string(), &["gets nothing for another"]);
    assert_mentions(&text(&hookbox.show("b")["waiting"][0]["text"]), &["asked for a pause"]);
}

#[test]
fn one_sources_refusals_hold_no_other_source_and_no_replay() {
    let app = App::answering(|got| Answer::Status(if got.header("Hookbox-Source") == "shop" { 401 } else { 200 }));
    let both = shop_to(&app, DEFAULT_RETRY).replace("['shop']", "['shop', 'till']");
    let hookbox = Hookbox::start(&(SHOP.replace("shop", "till") + &both));
    backlog(&hookbox, 0..100);
    hookbox.wait_for_problem("destination.down");
    hookbox.accept_all((0..50).map(|key| Request::post("/hooks/till", json!({ "id": key }).to_string())));
    eventually("the other source's are delivered", || hookbox.list("--status delivered").len() == 50);
    assert!(hookbox.list("--status pending").len() > 80);

    let before = app.count();
    let replayed = hookbox.ok("replay --dead --json").object()["deliveries"].as_u64().unwrap();
    app.wait_for(before + replayed as usize);
    // Held events outlast a kill, and go once the application takes them.
    let mut hookbox = hookbox;
    hookbox.restart();
    app.answer_all(200);
    assert!(dead(&hookbox) <= 20);
}

/// Takes 20 requests in any second, and answers 429 to the rest.
fn limited() -> App {
    let taken = Mutex::new(VecDeque::<Instant>::new());
    App::answering(move |got| {
        let mut taken = taken.lock();
        taken.retain(|at| got.at.saturating_duration_since(*at) < SECOND);
        if taken.len() >= 20 {
            return Answer::Status(429);
        }
        taken.push_back(got.at);
        Answer::Status(200)
    })
}

#[test]
fn a_rate_limit_costs_few_events() {
    let app = limited();
    let hookbox = Hookbox::start(&shop_to(&app, DEFAULT_RETRY));
    backlog(&hookbox, 0..200);
    assert!((1..=20).contains(&dead(&hookbox)), "{} are dead", dead(&hookbox));
}

#[test]
fn a_rate_limit_costs_none_and_few_requests_if_429_is_retried() {
    let app = limited();
    let hookbox = Hookbox::start(&shop_to(&app, "retry = { also = [429] }"));
    backlog(&hookbox, 0..200);
    assert_eq!(dead(&hookbox), 0);
    assert!(app.count() <= 240, "{} requests", app.count());
}

#[test]
fn retry_after_holds_every_event() {
    let app = App::scripted([Answer::Full(Response::new(503, "").with("Retry-After", 2)), Answer::Status(200)]);
    let hookbox = Hookbox::start(&shop_to(&app, DEFAULT_RETRY));
    backlog(&hookbox, 0..3);
    let got = app.wait_for(2);
    assert!(got[1].at - got[0].at >= 2 * SECOND);
}

#[test]
fn one_attempt_goes_alone_and_each_success_adds_one() {
    let app = App::scripted([Answer::Status(200), Answer::Status(200), Answer::Hang]);
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    backlog(&hookbox, 0..20);
    app.wait_for(2 + 3);
    throughout(500, "only three are in flight", || app.count() == 2 + 3);
}

#[test]
fn a_destination_that_is_down_for_503s_is_probed_although_its_retries_are_far_off() {
    let app = App::scripted([Answer::Status(503)]);
    let hookbox = Hookbox::start(&shop_to(&app, "retry = { first = '1h' }"));
    hookbox.events(0..5);
    hookbox.wait_for_problem("destination.down");
    app.answer_all(200);
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered"; 5]);
}

#[test]
fn an_outage_just_after_runs_of_honest_404s_still_costs_few() {
    let app = App::answering(|got| Answer::Status(if got.key().starts_with("good") { 200 } else { 404 }));
    let hookbox = Hookbox::start(&shop_to(&app, DEFAULT_RETRY));
    for length in [4, 14] {
        hookbox.ok("pause app");
        hookbox.events((0..length).map(|number| format!("bad-{length}-{number}")));
        hookbox.event(format!("good-{length}"));
        hookbox.ok("resume app");
        hookbox.settled();
    }
    let before = dead(&hookbox);
    backlog(&hookbox, 0..300);
    hookbox.wait_for_problem("destination.down");
    app.answer_all(200);
    let cost = dead(&hookbox) - before;
    assert!(cost <= 16, "{cost} are dead");
}
