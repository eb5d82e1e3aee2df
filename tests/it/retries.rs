//! What is tried again, when, and what waits for the operator.

use std::time::Duration;

use crate::support::Answer::{Full, Hang, Raw, Reset, Status};
use crate::support::*;

/// A write, then the three ways of saying that a repeat is harmless.
const KINDS: [&str; 4] = ["", "method = 'GET'", "method = 'HEAD'", "idempotent = true"];

const DELIVERED: &str = "delivered after 1";
const RETRIED: &str = "delivered after 2";
const REJECTED: &str = "dead (rejected) after 1";
const UNKNOWN: &str = "dead (unknown) after 1";
const EXHAUSTED: &str = "dead (exhausted) after 3";

/// One event on its way to a destination of each of the [`KINDS`].
struct Row {
    hookbox: Hookbox,
    apps: [App; 4],
}

impl Row {
    fn start(settings: &str, app: impl Fn() -> App) -> Self {
        let apps = KINDS.map(|_| app());
        let destinations = (0..4).map(|index| {
            destination(&format!("d{index}"), "shop", &apps[index].url("/"), &format!("{}\n{settings}", KINDS[index]))
        });
        let hookbox = Hookbox::start(&(SHOP.to_owned() + &destinations.collect::<String>()));
        hookbox.event("a");
        Self { hookbox, apps }
    }

    #[track_caller]
    fn ends_as(&self, write: &str, harmless: &str, case: &str) {
        let mut deliveries = rows(&self.hookbox.settled()[0]["deliveries"]).to_vec();
        deliveries.sort_by_key(|delivery| text(&delivery["destination"]));
        assert_eq!(
            deliveries.iter().map(delivery_fate).collect::<Vec<_>>(),
            [write, harmless, harmless, harmless],
            "{case}"
        );
        for (delivery, app) in deliveries.iter().zip(&self.apps) {
            assert_eq!(delivery["attempts"], app.count(), "requests for {delivery}: {case}");
        }
    }
}

#[track_caller]
fn first_answers(answers: impl IntoIterator<Item = Answer>, settings: &str, write: &str, harmless: &str) {
    for answer in answers {
        let row = Row::start(settings, || App::scripted([answer.clone(), Status(200)]));
        row.ends_as(write, harmless, &format!("{answer:?}"));
    }
}

#[test]
fn any_2xx_is_delivered() {
    first_answers([200, 202, 204].map(Status), "", DELIVERED, DELIVERED);
}

#[test]
fn a_5xx_other_than_504_is_retried() {
    first_answers([500, 502, 503].map(Status), "", RETRIED, RETRIED);
}

#[test]
fn a_3xx_or_4xx_is_rejected() {
    first_answers([307, 400, 408, 429].map(Status), "", REJECTED, REJECTED);
}

#[test]
fn a_status_listed_in_also_is_retried() {
    let also = "retry = { first = '20ms', also = [429] }";
    first_answers([Status(429)], also, RETRIED, RETRIED);
    first_answers([Status(408)], also, REJECTED, REJECTED);
}

#[test]
fn a_write_that_got_no_answer_is_never_repeated() {
    first_answers([Status(504), Reset, Raw(""), Raw("not http\r\n\r\n")], "", UNKNOWN, RETRIED);
    first_answers([Hang], "timeout = '1s'", UNKNOWN, RETRIED);
}

#[test]
fn a_write_in_flight_when_hookbox_is_killed_is_never_repeated() {
    let mut row = Row::start("", || App::scripted([Hang, Status(200)]));
    row.apps.iter().for_each(|app| drop(app.wait_for(1)));
    row.hookbox.kill();
    row.hookbox.serve();
    let event = row.hookbox.settled().remove(0);
    for delivery in rows(&event["deliveries"]) {
        // A harmless attempt need not be on disk before it is sent, so its count may be one short.
        let expected = if delivery["destination"] == "d0" { UNKNOWN } else { "delivered" };
        assert!(delivery_fate(delivery).starts_with(expected), "{delivery}");
    }
    assert_eq!(row.apps.each_ref().map(App::count), [1, 2, 2, 2]);
}

#[test]
fn no_connection_costs_no_attempt() {
    let row = Row::start("retry = { attempts = 1 }", App::away);
    eventually("all are down", || column(rows(&row.hookbox.status()["destinations"]), "down") == ["true"; 4]);
    throughout(200, "the event waits", || row.hookbox.list("")[0]["status"] == "pending");
    row.apps.iter().for_each(App::come_back);
    row.ends_as(DELIVERED, DELIVERED, "after an outage");
}

#[test]
fn a_delivery_that_runs_out_of_attempts_is_exhausted() {
    Row::start("", || App::scripted([Status(500)])).ends_as(EXHAUSTED, EXHAUSTED, "always 500");
    let once = "dead (exhausted) after 1";
    first_answers([Status(500)], "retry = { attempts = 1 }", once, once);
}

#[test]
fn an_answer_that_breaks_off_after_its_status_still_counts() {
    first_answers([Raw("HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n")], "", DELIVERED, DELIVERED);
}

#[test]
fn a_partners_outage_follows_the_schedule_and_ends_in_a_dead_letter() {
    let partner = App::away();
    let hookbox = Hookbox::start(&shop_to(&partner, "wait_when_down = false"));
    hookbox.event("a");
    assert_eq!(fate(&hookbox.settled()[0]), EXHAUSTED);
    assert_mentions(&text(&hookbox.show("a")["attempts"][2]["error"]), &["refused"]);
    hookbox.run("status").exits(1).mentions(&["replay"]);
}

#[test]
fn every_attempt_is_recorded_with_the_start_of_its_answer() {
    let app = App::scripted([Full(Response::new(500, "x".repeat(100_000))), Full(Response::new(200, "thanks"))]);
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.event("a");
    hookbox.settled();
    let attempts = rows(&hookbox.show("a")["attempts"]).to_vec();
    assert_eq!([column(&attempts, "number"), column(&attempts, "status")], [["1", "2"], ["500", "200"]]);
    assert_eq!(column(&attempts, "answer"), ["x".repeat(1024), "thanks".into()]);
    assert!(attempts.iter().all(|attempt| attempt["duration_ms"].is_number() && attempt["started_at"].is_string()));
    let got = app.received();
    assert_eq!((got[1].header("Hookbox-Attempt"), got[1].header("Hookbox-Id")), ("2", got[0].header("Hookbox-Id")));
}

// A busy machine can lengthen any delay, so these tests set lower bounds, and upper ones only by finishing.

fn gaps(app: &App, requests: usize) -> Vec<Duration> {
    app.wait_for(requests).windows(2).map(|pair| pair[1].at - pair[0].at).collect()
}

#[test]
fn delays_double_up_to_max() {
    let app = App::scripted([Status(500)]);
    // Uncapped, twenty attempts would take an hour.
    let hookbox = Hookbox::start(&shop_to(&app, "retry = { attempts = 20, first = '10ms', max = '50ms' }"));
    hookbox.event("a");
    let gaps = gaps(&app, 20);
    for (gap, least) in gaps.iter().zip([7, 15, 31, 39, 39]) {
        assert!(gap.as_millis() >= least, "{gaps:?}");
    }
}

#[test]
fn retry_after_is_obeyed_up_to_max() {
    for (asked, max, least) in
        [("1", "1m", 990), ("3600", "300ms", 230), ("Fri, 01 Jan 2100 00:00:00 GMT", "300ms", 230)]
    {
        let app = App::scripted([Full(Response::new(503, "").with("Retry-After", asked)), Status(200)]);
        let hookbox = Hookbox::start(&shop_to(&app, &format!("retry = {{ first = '1ms', max = '{max}' }}")));
        hookbox.event("a");
        assert!(gaps(&app, 2)[0].as_millis() >= least, "Retry-After: {asked}");
    }
}

#[test]
fn a_delay_survives_a_restart_and_holds_up_nothing_else() {
    let app = App::scripted([Status(500), Status(200)]);
    let mut hookbox = Hookbox::start(&shop_to(&app, "concurrency = 1\nretry = { first = '1h' }"));
    hookbox.event("waiting");
    app.wait_for(1);
    hookbox.restart();
    hookbox.event("next");
    app.wait_for(2);
    assert_eq!(app.keys(), ["waiting", "next"]);
    assert_eq!(fate(&hookbox.show("waiting")), "pending after 1");
}

/// As Docker's port forwarder does while the application in its container starts.
#[test]
fn a_port_that_accepts_and_hangs_up_is_still_an_outage() {
    let app = App::away();
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.events(0..100);
    hookbox.wait_for_problem("destination.down");
    let forwarder = std::net::TcpListener::bind(app.addr()).unwrap();
    std::thread::spawn(move || forwarder.incoming().for_each(drop));
    eventually("status names the cause", || hookbox.run("status").stdout.contains("closes each connection"));
    assert!(!hookbox.list("--status pending").is_empty(), "the backlog waits");
}

#[test]
fn a_retry_that_hangs_does_not_delay_the_next() {
    let app = App::answering(|request| match (request.key(), request.header("Hookbox-Attempt")) {
        ("slow", "1") => Answer::Full(Response::new(500, "").with("Retry-After", 1)),
        ("slow", _) => Answer::Hang,
        (_, "1") => Answer::Full(Response::new(500, "").with("Retry-After", 2)),
        _ => Answer::Status(200),
    });
    let hookbox = Hookbox::start(&shop_to(&app, "retry = { first = '20ms' }"));
    hookbox.events(["slow", "quick"]);
    eventually("the later retry is made", || fate(&hookbox.show("quick")) == "delivered after 2");
}
