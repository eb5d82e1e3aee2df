//! What is stored costs what it holds, and one bad row costs only itself.

use crate::support::*;

fn query(hookbox: &Hookbox, sql: &str) -> u64 {
    rusqlite::Connection::open(hookbox.database()).unwrap().query_one(sql, [], |row| row.get(0)).unwrap()
}

fn database_bytes(hookbox: &Hookbox) -> u64 {
    query(hookbox, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
}

#[test]
fn a_body_and_an_answer_that_compress_take_little_disk_and_come_back_exact() {
    let page = "<p>Thank you for the webhook.</p>\n".repeat(60);
    let app = App::scripted([Answer::Full(Response::new(200, &page))]);
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    let body = |key: u32| {
        let urls = (0..200).map(|number| format!("https://api.example.com/repos/shop/issues/{number}"));
        json!({ "id": key, "urls": Vec::from_iter(urls) }).to_string()
    };
    let before = database_bytes(&hookbox);
    hookbox.accept_all((0..500).map(|key| Request::post("/hooks/shop", body(key))));
    hookbox.settled();
    assert!(database_bytes(&hookbox) - before < 500 * body(0).len() as u64 / 3);
    assert!(app.received().iter().all(|got| got.body == body(got.key().parse().unwrap()).as_bytes()));
    assert!(page.starts_with(&text(&hookbox.show("1")["attempts"][0]["answer"])));
}

#[test]
fn states_share_their_envelope() {
    let preset = "[providers.states]\nverify = { scheme = 'none' }\nsplit = '/items/*'\nitem = [{ slot = '{/id}' }]";
    let mut hookbox = Hookbox::start(&format!("{preset}\n[sources.shop]\nprovider = 'states'"));
    let items = Vec::from_iter((0..2_000).map(|id| json!({ "id": id })));
    hookbox.post(json!({ "note": "x".repeat(100_000), "items": items }));
    assert!(database_bytes(&hookbox) < 2 << 20);
    assert!(hookbox.peak_memory_mib() < 100);
}

#[test]
fn a_batch_to_many_destinations_is_queued_whole_even_across_a_kill() {
    let app = App::away();
    let apps = (0..12).map(|number| destination(&format!("app{number}"), "shop", &app.url("/"), ""));
    let mut hookbox = Hookbox::start(&format!("{SHOP}split = '/*'\n{}", apps.collect::<String>()));
    let batch = json!(Vec::from_iter((0..5_000).map(|id| json!({ "id": id }))));
    let mut sender = Connection::open(hookbox.addr()).unwrap();
    sender.write(&Request::post("/hooks/shop", batch.to_string()).to_bytes()).unwrap();
    eventually("the events are stored", || query(&hookbox, "SELECT count(*) FROM events") == 5_000);
    hookbox.kill();
    hookbox.serve();
    eventually("every delivery is queued", || query(&hookbox, "SELECT count(*) FROM deliveries") == 12 * 5_000);
}

#[test]
fn an_unreadable_row_becomes_a_dead_letter_and_holds_up_nothing() {
    for damage in [
        "UPDATE events SET id = x'00' WHERE seq = 1",
        "UPDATE requests SET method = '' WHERE id = 1",
        "DELETE FROM requests WHERE id = 1",
    ] {
        let app = App::away();
        let mut hookbox = Hookbox::start(&shop_to(&app, ""));
        hookbox.event("damaged");
        hookbox.stop();
        rusqlite::Connection::open(hookbox.database()).unwrap().execute_batch(damage).unwrap();
        app.come_back();
        hookbox.serve();
        hookbox.events(0..5);
        app.wait_for(5);
        hookbox.wait_for_problem("delivery.dead");
        assert_eq!(app.count(), 5, "{damage}");
    }
}

#[test]
fn a_delivery_that_is_discarded_in_flight_is_not_called_dead() {
    let app = App::scripted([Answer::Hang]);
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.event("a");
    app.wait_for(1);
    hookbox.ok("discard a");
    app.go_away();
    eventually("its attempt is recorded", || fate(&hookbox.show("a")) == "discarded after 1");
    assert!(!hookbox.log().contains("dead"));
}
