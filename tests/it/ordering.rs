//! With `ordered = true`, an entity's events go one at a time, in order of arrival.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::*;

const ORDERED: &str = "ordered = true\nretry = { attempts = 1000, first = '5ms', max = '20ms' }";

/// Posts events whose entity is the first letter of their key.
fn post(hookbox: &Hookbox, keys: &[&str]) {
    for key in keys {
        hookbox.post(json!({ "id": key, "entity": key[..1] }));
    }
}

/// The keys that the application saw for one entity, with immediate retries folded.
fn sequence(app: &App, entity: char) -> Vec<String> {
    let mut keys: Vec<String> = app.keys().into_iter().filter(|key| key.starts_with(entity)).collect();
    keys.dedup();
    keys
}

fn failing(key: &'static str, status: u16) -> App {
    App::answering(move |got| Answer::Status(if got.key() == key { status } else { 200 }))
}

#[test]
fn failures_and_restarts_never_reorder_an_entity() {
    let (random, taken) = (Mutex::new(fastrand::Rng::with_seed(7)), Arc::new(Mutex::new(HashMap::<_, Vec<_>>::new())));
    let record = taken.clone();
    let app = App::answering(move |got| {
        if random.lock().u8(..100) < 15 {
            return Answer::Status(500);
        }
        record.lock().entry(text(&got.json()["entity"])).or_default().push(got.json()["number"].as_u64().unwrap());
        Answer::Status(200)
    });
    let mut hookbox = Hookbox::start(&shop_to(&app, &format!("{ORDERED}\nidempotent = true")));
    for number in 0..30 {
        let bodies =
            (0..10).map(|entity| json!({ "id": format!("{entity}-{number}"), "entity": entity, "number": number }));
        hookbox.accept_all(bodies.map(|body| Request::post("/hooks/shop", body.to_string())));
        match number % 10 {
            3 => hookbox.restart(),
            7 => {
                hookbox.kill();
                hookbox.serve();
            }
            _ => {}
        }
    }
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered"; 300]);
    assert_eq!(taken.lock().len(), 10);
    for (entity, numbers) in taken.lock().iter_mut() {
        // A kill may repeat the event that was in flight.
        numbers.dedup();
        assert_eq!(*numbers, Vec::from_iter(0..30), "entity {entity}");
    }
}

#[test]
fn entities_and_events_without_one_go_in_parallel() {
    let app = App::scripted([Answer::Hang]);
    let hookbox = Hookbox::start(&shop_to(&app, ORDERED));
    post(&hookbox, &["a1", "a2", "b1", "b2"]);
    hookbox.events(["x", "y"]);
    app.wait_for(4);
    throughout(100, "the second of each entity waits", || sorted(app.keys()) == ["a1", "b1", "x", "y"]);
    app.release();
    app.wait_for(6);
}

#[test]
fn status_names_an_event_that_holds_others_up() {
    let app = failing("a-stuck", 500);
    let hookbox = Hookbox::start(&shop_to(&app, ORDERED));
    post(&hookbox, &["a-stuck", "a2", "b1"]);
    eventually("the other entity has gone", || hookbox.keys("--status delivered") == ["b1"]);
    let id = text(&hookbox.show("a-stuck")["id"]);
    eventually("status names it", || [&*id, "a-stuck"].iter().any(|name| hookbox.run("status").stdout.contains(name)));
    assert_eq!(sequence(&app, 'a'), ["a-stuck"]);

    hookbox.ok("discard a-stuck");
    assert_eq!(column(&hookbox.settled(), "status"), ["discarded", "delivered", "delivered"]);
}

#[test]
fn an_entity_that_is_always_rejected_is_dead_while_others_flow() {
    let app = App::answering(|got| Answer::Status(if got.key().starts_with('a') { 422 } else { 200 }));
    let hookbox = Hookbox::start(&shop_to(&app, ORDERED));
    post(&hookbox, &["a1", "b1", "a2", "b2"]);
    assert_eq!(column(&hookbox.settled(), "status"), ["dead", "delivered", "dead", "delivered"]);
    hookbox.run("status").exits(1).mentions(&["dead"]);
}

#[test]
fn an_unknown_outcome_lets_the_next_event_go() {
    let app = App::scripted([Answer::Hang, Answer::Status(200)]);
    let mut hookbox = Hookbox::start(&shop_to(&app, ORDERED));
    post(&hookbox, &["a1", "a2"]);
    app.wait_for(1);
    hookbox.kill();
    hookbox.serve();
    assert_eq!(hookbox.settled().iter().map(fate).collect::<Vec<_>>(), ["dead (unknown) after 1", "delivered after 1"]);
}

#[test]
fn a_replay_keeps_its_order_and_no_live_event_of_the_entity_overtakes_it() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, ORDERED));
    post(&hookbox, &["a1", "a2", "a3"]);
    hookbox.settled();
    hookbox.ok("pause app");
    hookbox.ok("replay a3 a1 a2");
    post(&hookbox, &["a4"]);
    hookbox.ok("resume app");
    hookbox.settled();
    assert_eq!(app.keys(), ["a1", "a2", "a3", "a1", "a2", "a3", "a4"]);
}

#[test]
fn a_replayed_event_does_not_run_beside_a_later_one_in_flight() {
    let app = App::scripted([Answer::Status(400), Answer::Hang]);
    let hookbox = Hookbox::start(&shop_to(&app, ORDERED));
    post(&hookbox, &["a1", "a2"]);
    app.wait_for(2);
    hookbox.ok("replay --dead");
    throughout(200, "one is in flight", || app.count() == 2);
    app.release();
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered"; 2]);
}

#[test]
fn turning_order_on_orders_the_backlog_and_turning_it_off_frees_it() {
    let app = failing("a1", 500);
    let unordered = ORDERED.replace("true", "false");
    let mut hookbox = Hookbox::start(&shop_to(&app, &unordered));
    hookbox.ok("pause app");
    post(&hookbox, &["a1", "a2", "a3"]);
    hookbox.configure(&shop_to(&app, ORDERED));
    hookbox.restart();
    hookbox.ok("resume app");
    app.wait_for(5);
    assert_eq!(sequence(&app, 'a'), ["a1"]);

    hookbox.reload(&shop_to(&app, &unordered));
    eventually("the others have gone", || hookbox.keys("--status delivered") == ["a2", "a3"]);
}
