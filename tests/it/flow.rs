//! What holds deliveries back: a pause, a rate, concurrency, or a destination that is down.

use std::time::Instant;

use crate::support::*;

#[test]
fn a_pause_survives_a_restart_and_resume_ends_it() {
    let app = App::start();
    let mut hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.ok("pause app");
    hookbox.ok("pause app");
    hookbox.event("a");
    hookbox.restart();
    hookbox.event("b");
    throughout(200, "nothing is sent", || app.count() == 0);
    let shown = &hookbox.status()["destinations"][0];
    assert_eq!((&shown["paused"], &shown["pending"]), (&json!(true), &json!(2)));
    hookbox.ok("resume app");
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered"; 2]);
}

#[test]
fn a_rate_spreads_a_backlog_out() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, "rate = '20/s'"));
    let start = Instant::now();
    hookbox.events(0..41);
    // Even if a whole second's worth may go at once.
    assert!((app.request(41).at - start).as_millis() >= 1000);
}

#[test]
fn concurrency_is_used_and_never_exceeded_and_delays_no_other_destination() {
    let (slow, quick) = (App::scripted([Answer::Hang]), App::start());
    let hookbox =
        Hookbox::start(&(shop_to(&slow, "concurrency = 3") + &destination("quick", "shop", &quick.url("/"), "")));
    hookbox.events(0..20);
    quick.wait_for(20);
    slow.wait_for(3);
    throughout(100, "three are in flight", || slow.count() == 3);
    slow.release();
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered"; 20]);
    assert_eq!(slow.count(), 20);
}

#[test]
fn an_outage_is_waited_out_and_does_not_make_hookbox_unhealthy() {
    let app = App::away();
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.events(0..100);
    assert_eq!(hookbox.wait_for_problem("destination.down")["subject"], "app");
    hookbox.accept(&Request::get("/healthz"));
    app.come_back();
    assert_eq!(hookbox.settled().iter().map(fate).collect::<Vec<_>>(), ["delivered after 1"; 100]);
    hookbox.ok("status");
}

const PATIENT: &str = "retry = { attempts = 1000, first = '20ms', max = '50ms' }";

#[test]
fn a_gateway_that_fails_for_everyone_is_probed_one_event_at_a_time() {
    let app = App::scripted([Answer::Status(502)]);
    let hookbox = Hookbox::start(&shop_to(&app, PATIENT));
    hookbox.events(0..20);
    hookbox.wait_for_problem("destination.down");
    app.wait_for(app.count() + 1);
    let (held, probes) = std::sync::mpsc::channel();
    app.answer(move |_| {
        let _ = held.send(());
        Answer::Hang
    });
    probes.recv_timeout(LONGEST_WAIT).unwrap();
    throughout(300, "one probe is in flight", || probes.try_recv().is_err());
    app.release();
    let events = hookbox.settled();
    assert_eq!(column(&events, "status"), ["delivered"; 20]);
    let attempts: u64 = events.iter().map(|event| event["deliveries"][0]["attempts"].as_u64().unwrap()).sum();
    assert_eq!(attempts, app.count() as u64);
}

#[test]
fn a_poison_event_cannot_keep_a_destination_down() {
    let app = App::scripted([Answer::Status(503)]);
    let hookbox = Hookbox::start(&shop_to(&app, PATIENT));
    hookbox.event("poison");
    app.wait_for(8);
    assert_eq!(hookbox.status()["destinations"][0]["down"], false, "one event proves nothing");
    hookbox.events(0..10);
    hookbox.wait_for_problem("destination.down");
    app.answer(|got| Answer::Status(if got.key() == "poison" { 503 } else { 200 }));
    eventually("only the poison is left", || hookbox.keys("--status pending") == ["poison"]);
}
