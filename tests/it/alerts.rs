//! Nothing fails silently: `status`, alerts, logs and metrics.

use crate::support::*;

/// A server whose alerts go to the application that is returned.
pub fn watched(config: &str) -> (Hookbox, App) {
    let pager = App::start();
    (Hookbox::start(&(config.to_owned() + &destination("pager", "hookbox", &pager.url("/"), ""))), pager)
}

#[track_caller]
pub fn alert(pager: &App, kind: &str) -> Value {
    let got =
        wait_for(&format!("{kind} is sent"), || pager.received().into_iter().find(|got| got.json()["type"] == kind));
    assert_eq!(
        ["Hookbox-Source", "Hookbox-Type", "Content-Type"].map(|name| got.header(name)),
        ["hookbox", kind, sign::JSON]
    );
    got.json()
}

#[test]
fn a_bad_night_takes_one_alert_and_the_command_that_it_names() {
    let app = App::start();
    let (hookbox, pager) = watched(&shop_to(&app, ""));
    hookbox.events(100..110);
    hookbox.settled();
    hookbox.ok("status");

    app.answer_all(422);
    hookbox.events(200..250);
    assert_mentions(&text(&alert(&pager, "delivery.dead")["text"]), &["app", "hookbox replay", "--dead"]);
    hookbox.settled();
    hookbox.run("status").exits(1).mentions(&["50", "422", "hookbox replay"]);
    throughout(1100, "the rest are folded", || pager.count() == 1);

    app.answer_all(200);
    hookbox.ok("replay --dead");
    hookbox.settled();
    assert_eq!(sorted(app.keys().split_off(60)), Vec::from_iter((200..250).map(|key| key.to_string())));
    hookbox.ok("status");
}

#[test]
fn a_destination_is_reported_down_behind_and_up() {
    let app = App::away();
    let (hookbox, pager) = watched(&shop_to(&app, "behind_after = '300ms'\ndown_after = '100ms'"));
    hookbox.event("a");
    assert_mentions(&text(&alert(&pager, "destination.down")["text"]), &["app"]);
    hookbox.run("status").exits(1);
    app.come_back();
    alert(&pager, "destination.up");

    app.answer(|_| Answer::Hang);
    hookbox.event("b");
    alert(&pager, "destination.behind");
    assert_eq!(hookbox.wait_for_problem("destination.behind")["subject"], "app");
    app.release();
    eventually("all is well", || hookbox.run("status").status.success());
}

#[test]
fn a_source_is_rejecting_until_an_authentic_request_comes() {
    let (hookbox, pager) = watched(&source("stripe"));
    let refuse = || assert_eq!(hookbox.send(&Request::post("/hooks/stripe", "{}")).status, 401);
    refuse();
    let refusal = &hookbox.ok("status --json").object()["refusals"][0];
    assert_eq!((&refusal["source"], &refusal["status"]), (&json!("stripe"), &json!(401)));
    assert_mentions(&text(&refusal["cause"]), &["Stripe-Signature"]);
    refuse();
    refuse();
    assert_mentions(&text(&alert(&pager, "source.rejecting")["text"]), &["stripe"]);
    hookbox.run("status").exits(1);
    hookbox.accept(&sign::stripe("{}"));
    hookbox.ok("status");
}

#[test]
fn a_source_is_silent_until_it_is_heard_from() {
    let (hookbox, pager) = watched(&format!("{SHOP}expect_every = '1s'"));
    assert_mentions(&text(&alert(&pager, "source.silent")["text"]), &["shop"]);
    assert_eq!(hookbox.wait_for_problem("source.silent")["subject"], "shop");
    eventually("a request ends the silence", || {
        hookbox.event(fastrand::u64(..));
        hookbox.run("status").status.success()
    });
}

#[test]
fn low_disk_is_reported_while_there_is_still_room() {
    let disk = rustix::fs::statvfs(std::env::temp_dir()).unwrap();
    let (hookbox, pager) =
        watched(&format!("min_free = '{}KiB'\n{SHOP}", disk.f_bavail * disk.f_frsize / 1024 * 3 / 4));
    alert(&pager, "disk.low");
    hookbox.event("still taken");
}

#[test]
fn a_failed_alert_raises_no_further_alert() {
    let app = App::scripted([Answer::Status(400)]);
    let (hookbox, pager) = watched(&shop_to(&app, ""));
    pager.answer_all(400);
    hookbox.event("a");
    alert(&pager, "delivery.dead");
    throughout(1100, "there is one alert", || hookbox.list("--source hookbox").len() == 1);
}

#[test]
fn an_alert_that_no_destination_takes_is_logged_and_not_stored() {
    let app = App::scripted([Answer::Status(400)]);
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.event("a");
    eventually("it is logged", || hookbox.log().contains("replay"));
    assert_eq!(hookbox.keys(""), ["a"]);
}

#[test]
fn the_log_is_quiet_when_all_is_well_and_bounded_when_it_is_not() {
    let app = App::start();
    let hookbox = Hookbox::start(&(shop_to(&app, "") + &source("stripe")));
    hookbox.events(0..200);
    hookbox.settled();
    assert!(hookbox.log().lines().count() < 10);

    app.answer_all(500);
    let mut connection = Connection::open(hookbox.addr()).unwrap();
    for number in 0..300 {
        let body = json!({ "id": format!("bad-{number}"), "card": "private-detail" }).to_string();
        connection.send(&Request::post("/hooks/shop", &body)).unwrap();
        hookbox.send(&sign::stripe_with(sign::SECRET, sign::now() - 1000 - number * 60, &body));
    }
    hookbox.settled();
    assert!(hookbox.log().lines().count() < 100 && !hookbox.log().contains("private-detail"));
    assert!(rows(&hookbox.status()["refusals"]).len() < 300);
}

#[test]
fn the_admin_listener_opens_only_metrics_and_health_and_no_label_takes_a_senders_text() {
    let app = App::start();
    let hookbox = Hookbox::start(&format!("[admin]\nlisten = '127.0.0.1:0'\n{}", shop_to(&app, "")));
    hookbox.post(json!({ "id": "senders-text", "type": "senders-text" }));
    hookbox.send(&Request::post("/hooks/senders-text", ""));
    hookbox.settled();
    let get = |path| Request::get(path).send_to(hookbox.admin_addr()).unwrap();
    assert_eq!([get("/healthz").status, get("/metrics").status], [200, 200]);
    assert_mentions(
        &get("/metrics").text(),
        &[r#"source="shop""#, r#"destination="app""#, "_seconds_bucket", "dead", "wal"],
    );
    for path in ["/metrics", "/", "/events", "/api/events"] {
        assert!(!get(path).text().contains("senders-text"), "{path}");
    }
    assert_ne!(shop_event("a").send_to(hookbox.admin_addr()).unwrap().status, 200);
}

#[test]
fn a_certificate_near_its_end_is_an_alert() {
    let (pager, [cert, key]) = (App::start(), Authority::new("own").issue(3));
    let tls = "[tls]\ncert = 'cert.pem'\nkey = 'key.pem'\n";
    let mut hookbox = Hookbox::new(&format!("{tls}{SHOP}{}", destination("pager", "hookbox", &pager.url("/"), "")));
    hookbox.write("cert.pem", cert);
    hookbox.write("key.pem", key);
    hookbox.serve();
    assert_mentions(&text(&alert(&pager, "tls.certificate")["text"]), &["expires in"]);
}
