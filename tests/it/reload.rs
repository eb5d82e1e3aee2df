//! A reload changes sources, secrets and destinations while requests keep coming.

use crate::alerts::{alert, watched};
use crate::support::sign::{OTHER_SECRET, SECRET};
use crate::support::*;

#[test]
fn reloads_under_traffic_drop_no_request_and_repeat_no_delivery() {
    let apps = [App::start(), App::start()];
    let mut hookbox = Hookbox::start(&shop_to(&apps[0], ""));
    let traffic = Traffic::start(hookbox.addr());
    for round in 1..=6 {
        let app = &apps[round % 2];
        hookbox.reload(&shop_to(app, &format!("concurrency = {round}")));
        app.wait_for(app.count() + 20);
    }
    let acknowledged = traffic.stop();
    assert!(hookbox.settled().iter().all(|event| fate(event) == "delivered after 1"));
    assert_eq!(sorted([apps[0].keys(), apps[1].keys()].concat()), sorted(acknowledged));
}

#[test]
fn a_reload_reads_secret_files_again_and_reaches_open_connections() {
    let stripe = "[sources.stripe]\nprovider = 'stripe'\nsecret = { file = 'stripe.secret' }\n";
    let mut hookbox = Hookbox::new(stripe);
    hookbox.write("stripe.secret", SECRET);
    hookbox.serve();
    let mut connection = Connection::open(hookbox.addr()).unwrap();
    let mut status = |secret| connection.send(&sign::stripe_with(secret, sign::now(), "{}")).unwrap().status;
    assert_eq!(status(SECRET), 200);

    hookbox.write("stripe.secret", OTHER_SECRET);
    hookbox.reload(&(stripe.to_owned() + SHOP));
    eventually("the new source answers", || hookbox.send(&shop_event("a")).status == 200);
    assert_eq!([status(OTHER_SECRET), status(SECRET)], [200, 401]);
}

#[test]
fn a_bad_file_keeps_the_old_configuration_and_says_why() {
    let app = App::start();
    let mut hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.reload(&shop_to(&app, "concurency = 2"));
    eventually("the log says why", || hookbox.log().contains("concurency"));
    hookbox.event("a");
    app.wait_for(1);
    hookbox.run("status").mentions(&["concurency"]);
}

#[test]
fn a_setting_that_needs_a_restart_says_so() {
    let mut hookbox = Hookbox::start(SHOP);
    hookbox.reload(&format!("data_dir = 'elsewhere'\n{SHOP}"));
    eventually("the log says so", || hookbox.log().contains("restart") && hookbox.log().contains("data_dir"));
    assert_eq!(hookbox.event("a")["new"], 1);
    assert!(!hookbox.path("elsewhere").exists());
}

#[test]
fn deliveries_wait_visibly_while_their_destination_or_source_is_out_of_the_configuration() {
    let app = App::away();
    let till = SHOP.replace("shop", "till");
    for (reduced, missing) in [(SHOP.to_owned(), "app"), (destination("app", "till", &app.url("/"), ""), "shop")] {
        let mut hookbox = Hookbox::start(&shop_to(&app, ""));
        hookbox.event("a");
        hookbox.reload(&(till.clone() + &reduced));
        eventually("it has reloaded", || hookbox.send(&Request::post("/hooks/till", "")).status == 200);
        app.come_back();
        throughout(200, "it waits", || hookbox.show("a")["status"] == "pending");
        hookbox.run("status").mentions(&[missing, "configuration"]);
        hookbox.reload(&(till.clone() + &shop_to(&app, "")));
        eventually("it is delivered", || hookbox.show("a")["status"] == "delivered");
        app.go_away();
    }
}

#[test]
fn an_attempt_in_flight_outlives_the_removal_of_its_destination() {
    let app = App::scripted([Answer::Hang]);
    let mut hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.event("a");
    app.wait_for(1);
    hookbox.reload(&source("stripe"));
    eventually("it has reloaded", || hookbox.send(&shop_event("a")).status == 404);
    app.release();
    assert_eq!(fate(&hookbox.settled()[0]), "delivered after 1");
}

#[test]
fn the_command_waits_and_a_refusal_is_a_problem_until_a_reload_succeeds() {
    let (mut hookbox, pager) = watched(SHOP);
    hookbox.reload(&format!("{SHOP}retension = '1d'"));
    alert(&pager, "config.rejected");
    hookbox.run("reload").exits(1).mentions(&["retension"]);
    hookbox.run("status").exits(1).mentions(&["config.rejected"]);

    hookbox.write("hookbox.toml", "");
    hookbox.run("reload").exits(1).mentions(&["no source"]);
    hookbox.event("still taken");

    hookbox.configure(&source("stripe"));
    hookbox.ok("reload");
    hookbox.accept(&sign::stripe("{}"));
    hookbox.ok("status");
    hookbox.stop();
    hookbox.run("reload").exits(1).mentions(&["not running"]);
}

#[test]
fn a_mistake_in_the_file_does_not_hide_a_running_server() {
    let app = App::start();
    let config = format!("data_dir = 'the data' # here\n{}", shop_to(&app, ""));
    let mut hookbox = Hookbox::start(&config);
    hookbox.event("a");
    for spoilt in [config.replace("data_dir", "data_dri"), config.replace("[sources.shop]", "[sources.shop")] {
        hookbox.configure(&spoilt);
        for command in ["status", "list", "show a", "pause app", "resume app"] {
            assert_mentions(&hookbox.ok(command).stderr, &["hookbox.toml, line"]);
        }
        let tail = hookbox.spawn("tail");
        eventually("tail shows the event", || tail.stdout().contains("shop"));
    }
    hookbox.stop();
    hookbox.run("list").exits(2);
    assert!(!hookbox.path("hookbox-data").exists());
}
