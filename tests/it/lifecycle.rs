//! Starting, stopping and being killed.

use crate::support::*;

#[test]
fn a_clean_stop_finishes_what_is_in_flight_starts_nothing_and_keeps_receiving() {
    let app = App::scripted([Answer::Hang]);
    let mut hookbox = Hookbox::start(&shop_to(&app, "concurrency = 2"));
    hookbox.events(0..5);
    app.wait_for(2);
    hookbox.server().signal(libc::SIGTERM);
    throughout(200, "it waits for the answers", || hookbox.server().is_running());
    hookbox.event("while stopping");
    let _idle = Connection::open(hookbox.addr()).unwrap();
    app.release();
    hookbox.wait_for_exit().exits(0);
    assert_eq!((app.count(), hookbox.list("--status delivered").len()), (2, 2));

    hookbox.serve();
    assert_eq!(hookbox.settled().iter().map(fate).collect::<Vec<_>>(), ["delivered after 1"; 6]);
}

#[test]
fn a_kill_loses_nothing_repeats_nothing_and_leaves_at_most_concurrency_unknown() {
    let app = App::start();
    let mut hookbox = Hookbox::start(&shop_to(&app, "concurrency = 4"));
    hookbox.ok("pause app");
    hookbox.events(0..400);
    hookbox.ok("resume app");
    app.wait_for(50);
    hookbox.kill();
    hookbox.serve();

    assert_eq!(hookbox.settled().len(), 400);
    let (delivered, unknown) = (hookbox.keys("--status delivered"), hookbox.keys("--reason unknown"));
    assert!(unknown.len() <= 4 && delivered.len() + unknown.len() == 400, "unknown: {unknown:?}");
    let sent = sorted(app.keys());
    assert!(sent.is_sorted_by(|one, next| one < next), "one was sent twice");
    assert!(delivered.iter().all(|key| sent.contains(key)));
}

#[test]
fn a_second_server_on_the_same_data_is_refused() {
    let first = Hookbox::start(SHOP);
    let second = Hookbox::new(&format!("data_dir = '{}'\n{SHOP}", first.path("hookbox-data").display()));
    second.run("serve").exits(1).mentions(&["hookbox-data"]);
    first.event("a");
    assert_eq!(first.ok("status --json").object()["running"], true);
}

#[test]
fn a_port_in_use_is_named() {
    let hookbox = Hookbox::new(SHOP);
    let _taken = std::net::TcpListener::bind(hookbox.addr()).unwrap();
    hookbox.run("serve").exits(1).mentions(&[&hookbox.addr().to_string(), "listen"]);
}

#[test]
fn a_database_from_a_newer_version_is_refused_untouched() {
    let mut hookbox = Hookbox::start(SHOP);
    hookbox.event("a");
    hookbox.stop();
    let future = "PRAGMA journal_mode = DELETE; PRAGMA user_version = 9999";
    rusqlite::Connection::open(hookbox.database()).unwrap().execute_batch(future).unwrap();
    let before = std::fs::read(hookbox.database()).unwrap();
    for line in ["serve", "list", "replay a", "prune"] {
        hookbox.run(line).exits(1).mentions(&["newer"]);
        assert!(std::fs::read(hookbox.database()).unwrap() == before, "{line}");
    }
}

#[test]
fn commands_reach_a_server_whose_data_is_too_deep_for_a_socket_address() {
    let hookbox = Hookbox::start(&format!("data_dir = '{}'\n{SHOP}", "deep/".repeat(30)));
    assert_eq!(hookbox.ok("status --json").object()["running"], true);
}

#[test]
fn nothing_is_marked_while_it_waits_for_memory() {
    let app = App::scripted([Answer::Status(200), Answer::Status(200), Answer::Status(200), Answer::Hang]);
    app.keep_no_record();
    let mut hookbox = Hookbox::start(&shop_to(&app, "concurrency = 80\ntimeout = '20s'"));
    hookbox.ok("pause app");
    let event = |key: u32| gzip(json!({ "id": key, "filler": "x".repeat(2_000_000) }).to_string());
    hookbox.accept_all((0..80).map(|key| Request::post("/hooks/shop", event(key)).with("Content-Encoding", "gzip")));
    hookbox.ok("resume app");
    eventually("three are delivered", || hookbox.list("--status delivered").len() == 3);
    hookbox.kill();
    hookbox.serve();
    // Four at most were on their way by then, and so only those can be in doubt.
    assert!(hookbox.list("--reason unknown").len() <= 4);
}

#[test]
fn a_stop_waits_for_the_deadline_that_an_attempt_began_with() {
    let app = App::scripted([Answer::Hang]);
    let mut hookbox = Hookbox::start(&shop_to(&app, "timeout = '50s'"));
    hookbox.event("slow");
    app.wait_for(1);
    hookbox.reload(&shop_to(&app, "timeout = '100ms'"));
    eventually("it has reloaded", || hookbox.log().contains("reloaded"));
    hookbox.server().signal(libc::SIGTERM);
    throughout(16_500, "the server waits", || hookbox.server().is_running());
    app.release();
    hookbox.wait_for_exit().exits(0);
    assert_eq!(fate(&hookbox.show("slow")), "delivered after 1");
}

#[test]
fn pause_returns_once_nothing_is_in_flight() {
    let app = App::scripted([Answer::Hang]);
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.event("slow");
    app.wait_for(1);
    hookbox.ok("pause app --no-wait");
    assert_eq!(hookbox.status()["destinations"][0]["in_flight"], 1);
    let mut pause = hookbox.spawn("pause app");
    throughout(300, "pause waits", || pause.is_running());
    app.release();
    pause.finish().exits(0);
    assert_eq!(fate(&hookbox.show("slow")), "delivered after 1");
}
