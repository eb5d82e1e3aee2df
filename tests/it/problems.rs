//! "All is well" is true: each problem shows, outlives a restart, clears when cured and gives the step that fits.

use crate::alerts::{alert, watched};
use crate::support::sign::{OTHER_SECRET, SECRET};
use crate::support::*;

fn signed(secret: &str, key: impl ToString) -> Request {
    sign::stripe_with(secret, sign::now(), json!({ "id": key.to_string() }).to_string())
}

fn kinds(hookbox: &Hookbox) -> Vec<String> {
    column(rows(&hookbox.status()["problems"]), "kind")
}

/// The problem's text, after checking that it is an alert too, and is still there after a restart.
#[track_caller]
fn lasting(hookbox: &mut Hookbox, pager: &App, kind: &str) -> String {
    alert(pager, kind);
    hookbox.restart();
    hookbox.run("status").exits(1);
    text(&hookbox.wait_for_problem(kind)["text"])
}

/// Changes the file in place, so that the destination for alerts stays.
#[track_caller]
fn mend(hookbox: &Hookbox, wrong: &str, right: &str) {
    let config = std::fs::read_to_string(hookbox.path("hookbox.toml")).unwrap();
    hookbox.write("hookbox.toml", config.replace(wrong, right));
    hookbox.ok("reload");
}

#[test]
fn one_of_two_senders_is_refused_until_its_secret_is_listed() {
    let (mut hookbox, pager) = watched(&source("stripe"));
    for number in 0..10 {
        assert_eq!(kinds(&hookbox), [""; 0]);
        hookbox.send(&signed(SECRET, format!("before {number}")));
        hookbox.send(&signed(OTHER_SECRET, number));
    }
    hookbox.accept(&signed(SECRET, "last"));
    assert_mentions(&lasting(&mut hookbox, &pager, "source.rejecting"), &["10 of its 21", "secret"]);
    mend(&hookbox, &format!("'{SECRET}'"), &format!("['{SECRET}', '{OTHER_SECRET}']"));
    hookbox.ok("status");
}

#[test]
fn a_scanner_is_no_problem() {
    let hookbox = Hookbox::start(&source("stripe"));
    hookbox.accept(&signed(SECRET, "good"));
    for _ in 0..30 {
        for path in ["/hooks/stripe", "/.env", "/wp-login.php"] {
            hookbox.send(&Request::post(path, "{}").with("Authorization", "Bearer x"));
            hookbox.send(&Request::get(path));
        }
    }
    hookbox.ok("status");
}

#[test]
fn each_kind_of_refusal_gets_its_own_step_and_one_row() {
    let skewed = |age: i64| sign::stripe_with(SECRET, sign::now() - age, "{}");
    let cases = [
        ("", [2000; 3].map(|size| sign::stripe("x".repeat(size))), "raise max_body"),
        ("allow_ips = ['192.0.2.1']", ["{}"; 3].map(sign::stripe), "add that address"),
        ("", [900, 1077, 1154].map(skewed), "check the clock"),
    ];
    for (setting, requests, step) in cases {
        let hookbox = Hookbox::start(&format!("max_body = '1KiB'\n{}{setting}", source("stripe")));
        requests.iter().for_each(|request| drop(hookbox.send(request)));
        let problem = text(&hookbox.wait_for_problem("source.rejecting")["text"]);
        assert!(!problem.contains("secret"), "{problem}");
        assert_mentions(&problem, &[step]);
        assert_eq!(column(rows(&hookbox.status()["refusals"]), "count"), ["3"]);
    }
}

#[test]
fn a_rule_that_takes_nothing_is_named() {
    let app = App::start();
    let (mut hookbox, pager) = watched(&shop_to(&app, "match = { '{/mode}' = 'lvie' }"));
    for number in 0..20 {
        assert_eq!(kinds(&hookbox), [""; 0]);
        hookbox.post(json!({ "id": format!("e{number}"), "mode": "live" }));
    }
    assert_mentions(&lasting(&mut hookbox, &pager, "source.unrouted"), &["replay --status unrouted"]);
    hookbox.ok("show e3").mentions(&["app", "{/mode}", "lvie", "\"live\""]);
    hookbox.run("replay e3").exits(1).mentions(&["route"]);
    mend(&hookbox, "lvie", "live");
    hookbox.ok("replay --status unrouted --source shop");
    app.wait_for(20);
    hookbox.ok("status");
}

#[test]
fn a_withheld_event_is_a_problem_until_it_is_replayed_or_discarded() {
    let app = App::start();
    let (mut hookbox, pager) = watched(&shop_to(&app, ""));
    for amount in 1..=3 {
        hookbox.post(json!({ "id": "a", "same": [1], "data": { "amount": amount } }));
    }
    assert_mentions(&lasting(&mut hookbox, &pager, "source.withholding"), &["discard --status duplicate"]);
    let variants = column(&hookbox.list("--status duplicate"), "seq");
    assert_eq!(hookbox.show(&variants[0])["differs_in"], json!(["/data/amount"]));
    hookbox.ok(&format!("show {}", variants[0])).mentions(&["/data/amount"]);
    hookbox.ok(&format!("replay {}", variants[0]));
    assert_eq!(kinds(&hookbox), ["source.withholding"]);
    assert_eq!(hookbox.ok("discard --status duplicate --json").object()["events"], 1);
    hookbox.ok("status");
    hookbox.ok("discard --status duplicate").mentions(&["nothing"]);
}

#[test]
fn what_a_preset_ignores_is_not_named_as_a_difference() {
    let hookbox = Hookbox::start(&source("stripe"));
    for (pending, amount) in [(1, 5), (2, 6)] {
        hookbox.accept(&sign::stripe(json!({ "id": "evt", "pending_webhooks": pending, "n": amount }).to_string()));
    }
    assert_eq!(hookbox.show("2")["differs_in"], json!(["/n"]));
}

#[test]
fn three_waiting_retries_name_their_status_and_types() {
    let app = App::answering(|got| Answer::Status(if got.key().starts_with("bad") { 500 } else { 200 }));
    let (mut hookbox, pager) = watched(&shop_to(&app, "retry = { first = '1h' }"));
    for number in 0..3 {
        assert_eq!(kinds(&hookbox), [""; 0]);
        hookbox.post(json!({ "id": format!("bad{number}"), "type": "invoice.paid" }));
        hookbox.event(format!("good{number}"));
        app.wait_for(2 * number + 2);
    }
    let problem = lasting(&mut hookbox, &pager, "destination.failing");
    assert_mentions(&problem, &["500", "invoice.paid", "hookbox list --status pending --destination app"]);
    assert_eq!(hookbox.status()["destinations"][0]["state"], "failing");
    hookbox.ok("replay --dead").mentions(&["3 pending"]);
    app.answer_all(200);
    hookbox.ok("replay --status pending --destination app").mentions(&["3 were pending"]);
    eventually("all is well", || hookbox.run("status").status.success());
}

#[test]
fn signed_requests_to_a_wrong_path_are_a_problem_until_either_end_is_changed() {
    for is_mended_here in [true, false] {
        let (mut hookbox, pager) = watched(&source("stripe"));
        for number in 0..10 {
            assert_eq!(kinds(&hookbox), [""; 0]);
            let mut stray = signed(SECRET, number);
            stray.target = "/webhooks/stripe".into();
            assert_eq!(hookbox.send(&stray).status, 404);
        }
        assert_mentions(&lasting(&mut hookbox, &pager, "path.unknown"), &["/webhooks/stripe", "/hooks/stripe"]);
        if is_mended_here {
            mend(&hookbox, "provider =", "path = '/webhooks/stripe'\nprovider =");
        } else {
            hookbox.accept(&signed(SECRET, "found"));
        }
        hookbox.ok("status");
    }
}

#[test]
fn a_short_outage_is_a_problem_and_no_alert() {
    let app = App::away();
    let (hookbox, pager) = watched(&shop_to(&app, ""));
    hookbox.event("a");
    hookbox.wait_for_problem("destination.down");
    throughout(1100, "nobody is paged", || pager.count() == 0);
    app.come_back();
    hookbox.settled();
    throughout(1100, "nobody is paged", || pager.count() == 0);
}

#[test]
fn a_dead_letter_shows_alike_everywhere_and_a_429_names_its_setting() {
    let app = App::scripted([Answer::Status(429)]);
    let hookbox = Hookbox::start(&(admin() + &shop_to(&app, "")));
    let metrics = || hookbox.ask(Request::get("/metrics")).text();
    assert_mentions(&metrics(), &[r#"hookbox_requests_total{source="shop",result="unavailable"} 0"#]);
    hookbox.event("a");
    assert_mentions(&text(&hookbox.wait_for_problem("delivery.dead")["text"]), &["retry = { also = [429] }"]);
    let state = text(&hookbox.status()["destinations"][0]["state"]);
    assert_ne!(state, "ok");
    assert_mentions(&metrics(), &[&format!(r#"hookbox_destination_state{{destination="app",state="{state}"}} 1"#)]);
}

#[test]
fn the_note_on_an_unparsed_body_clears() {
    let hookbox = Hookbox::start(SHOP);
    hookbox.accept(&Request::post("/hooks/shop", "{not json"));
    hookbox.ok("status").mentions(&["could not parse"]);
    hookbox.event("a");
    assert_eq!(hookbox.status()["notes"], json!([]));
}

#[test]
fn a_kill_loses_no_count_of_events() {
    let mut hookbox = Hookbox::new(SHOP);
    for round in 1..=3 {
        hookbox.serve();
        hookbox.events(round * 100..round * 100 + 50);
        hookbox.kill();
        assert_eq!(hookbox.status()["sources"][0]["accepted"], round * 50);
    }
}

#[test]
fn a_replay_says_what_it_left_in_flight() {
    let app = App::scripted([Answer::Hang]);
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.event("a");
    app.wait_for(1);
    hookbox.ok("replay a").mentions(&["1 delivery already in flight"]);
    app.release();
}

#[test]
fn times_name_their_zone_and_advice_fits_the_machine() {
    let mut hookbox = Hookbox::start(SHOP);
    hookbox.event("a");
    hookbox.stop();
    let list = |zone| Process::spawn(hookbox.command(&["list"]).env("TZ", zone)).finish().exits(0);
    list("BRT3").mentions(&[" BRT "]);
    assert_mentions(&list("Europe/Berlim").stderr, &["Europe/Berlim", "UTC"]);
    assert!(!hookbox.run("status").mentions(&["hookbox serve"]).all().contains("systemctl"));
}

#[test]
fn serve_logs_json_when_asked() {
    let hookbox = Hookbox::new(SHOP);
    let server = hookbox.spawn("serve --json");
    eventually("it is ready", || server.stderr().contains("listening on") && server.stderr().ends_with('\n'));
    for line in server.stderr().lines() {
        assert_eq!(serde_json::from_str::<Value>(line).unwrap()["level"], "info");
    }
}
