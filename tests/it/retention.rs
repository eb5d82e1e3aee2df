//! Old events go, their keys stay longer, and the space is used again.

use crate::support::*;

fn database_bytes(hookbox: &Hookbox) -> u64 {
    let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    rusqlite::Connection::open(hookbox.database()).unwrap().query_row(size, [], |row| row.get(0)).unwrap()
}

const ROUND_BYTES: u64 = 4 << 20;

fn post_a_round(hookbox: &Hookbox, round: u32) {
    let filler: String = std::iter::repeat_with(fastrand::alphanumeric).take(ROUND_BYTES as usize / 64).collect();
    let bodies = (0..64).map(|number| format!(r#"{{"id":"{round}-{number}","filler":"{filler}"}}"#));
    hookbox.accept_all(bodies.map(|body| Request::post("/hooks/shop", body)));
}

#[test]
fn the_database_stops_growing_and_a_pruned_event_is_still_a_duplicate() {
    let app = App::start();
    let hookbox = Hookbox::start(&format!("retention = '200ms'\n{}", shop_to(&app, "")));
    hookbox.event("first");
    for round in 0..3 {
        eventually("all is pruned", || hookbox.list("").is_empty());
        post_a_round(&hookbox, round);
        assert!(database_bytes(&hookbox) < ROUND_BYTES * 3 / 2, "in round {round}");
    }
    assert_eq!(hookbox.event("first")["status"], "duplicate");
    hookbox.settled();
    assert_eq!(app.count(), 1 + 3 * 64);
}

#[test]
fn pending_and_dead_events_and_their_keys_outlast_any_retention() {
    let app = App::answering(|got| Answer::Status(got.key().parse().unwrap()));
    let kept = SHOP.replace("shop", "archive") + "retention = 'forever'";
    let settings = "retry = { first = '1h' }";
    let hookbox =
        Hookbox::start(&format!("retention = '200ms'\ndedupe_window = '200ms'\n{kept}\n{}", shop_to(&app, settings)));
    hookbox.accept(&Request::post("/hooks/archive", r#"{"id":"archived"}"#));
    for key in [400, 500, 200] {
        hookbox.event(key);
    }
    let last_seq = hookbox.list("").last().unwrap()["seq"].as_u64();
    eventually("the delivered one is pruned", || hookbox.keys("") == ["archived", "400", "500"]);
    assert_eq!([400, 500].map(|key| hookbox.event(key)["new"].clone()), [0, 0]);
    eventually("its key is forgotten", || hookbox.event(200)["new"] == 1);
    assert!(hookbox.list("").last().unwrap()["seq"].as_u64() > last_seq, "a seq is never used again");
}

#[test]
fn pruning_part_of_a_batch_keeps_the_body_that_the_rest_needs() {
    let app = App::answering(|got| Answer::Status(if got.key() == "message:m2" { 400 } else { 200 }));
    let hookbox = Hookbox::start(&provider_to("whatsapp", &app, "concurrency = 1"));
    hookbox.accept(&sign::whatsapp(r#"{"entry":[{"changes":[{"value":{"messages":[{"id":"m1"},{"id":"m2"}]}}]}]}"#));
    hookbox.settled();
    hookbox.ok(&format!("prune --before {}", moment()));
    assert_eq!(hookbox.keys(""), ["message:m2"]);
    hookbox.ok("replay --dead");
    assert_eq!(app.request(3).body, app.request(2).body);
}

#[test]
fn prune_returns_the_space_with_the_server_running_or_stopped() {
    for running in [true, false] {
        let mut hookbox = Hookbox::start(SHOP);
        post_a_round(&hookbox, 0);
        if !running {
            hookbox.stop();
        }
        hookbox.ok("prune");
        assert_eq!(hookbox.list("").len(), 64, "nothing is past its retention");
        hookbox.ok(&format!("prune --before {}", moment()));
        assert!(hookbox.list("").is_empty());
        assert!(hookbox.database().metadata().unwrap().len().max(database_bytes(&hookbox)) < ROUND_BYTES / 4);
    }
}

#[test]
fn a_source_that_is_renamed_keeps_the_retention_that_it_had() {
    let config =
        |name: &str| format!("retention = '200ms'\n{}retention = 'forever'\n{SHOP}", SHOP.replace("shop", name));
    let mut hookbox = Hookbox::start(&config("archive"));
    hookbox.accept(&Request::post("/hooks/archive", r#"{"id":"archived"}"#));
    hookbox.reload(&config("vault"));
    eventually("it has reloaded", || hookbox.log().contains("reloaded"));
    for round in ["reloaded", "restarted"] {
        hookbox.event(round);
        eventually("the others are pruned", || !hookbox.keys("").contains(&round.into()));
        hookbox.ok("prune");
        assert_eq!(hookbox.keys(""), ["archived"]);
        hookbox.restart();
    }
}

#[test]
fn a_start_with_the_clock_a_year_ahead_prunes_nothing() {
    let mut hookbox = Hookbox::start(&format!("{}retention = '200ms'\n{SHOP}", SHOP.replace("shop", "brief")));
    hookbox.event("kept");
    hookbox.stop();
    // Every time that the database knows moves back a year, which is all that a clock ahead looks like.
    let db = rusqlite::Connection::open(hookbox.database()).unwrap();
    let times = "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c
                 WHERE t.type = 'table' AND (c.name GLOB '*_at' AND c.name <> 'item_at'
                                             OR c.name IN ('earliest', 'latest', 'trusted_time'))";
    let times: Vec<(String, String)> =
        db.prepare(times).unwrap().query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect();
    for (table, column) in times {
        db.execute(&format!("UPDATE {table} SET {column} = {column} - 365 * 86400000 WHERE {column} > 0"), []).unwrap();
    }
    drop(db);
    hookbox.serve();
    hookbox.ok("prune");
    throughout(1_000, "the event is there", || hookbox.keys("") == ["kept"]);
    assert_eq!(hookbox.event("kept")["status"], "duplicate");
}
