//! What a sender is answered, and what is stored by then.

use std::thread;

use crate::support::*;

#[test]
fn the_answer_counts_new_and_repeated_items() {
    let hookbox = Hookbox::start(SHOP);
    assert_eq!(hookbox.event("a"), json!({ "status": "accepted", "new": 1, "duplicate": 0 }));
    assert_eq!(hookbox.event("a"), json!({ "status": "duplicate", "new": 0, "duplicate": 1 }));
    assert_eq!(column(&hookbox.list(""), "status"), ["unrouted"]);
}

#[test]
fn each_path_and_method_gets_its_own_status() {
    let hookbox = Hookbox::start(&format!(
        "{SHOP}{}\n[sources.moved]\nprovider = 'none'\npath = '/old/webhook'",
        source("stripe")
    ));
    for (method, target, status) in [
        ("POST", "/hooks/shop", 200),
        ("POST", "/hooks/shop/", 200),
        ("POST", "/hooks/shop/messages-upsert", 200),
        ("POST", "/old/webhook", 200),
        ("POST", "/old/webhook/", 200),
        ("GET", "/healthz", 200),
        ("POST", "/hooks/shopping", 404),
        ("POST", "/old/webhooks", 404),
        ("POST", "/hooks/hookbox", 404),
        ("POST", "/hooks", 404),
        ("GET", "/", 404),
        ("GET", "/metrics", 404),
        ("GET", "/hooks/stripe", 405),
        ("DELETE", "/hooks/stripe", 405),
    ] {
        let body = if method == "POST" { json!({ "id": target }).to_string() } else { String::new() };
        assert_eq!(hookbox.send(&Request::new(method, target, body)).status, status, "{method} {target}");
    }
    assert_eq!(hookbox.list("").len(), 5);
}

#[test]
fn authentic_but_malformed_bodies_are_kept_and_forwarded() {
    let app = App::start();
    let hookbox = Hookbox::start(&provider_to("whatsapp", &app, ""));
    let too_deep = format!(r#"{{"entry":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let bodies = ["", "{", "null", "[]", "not json", r#"{"entry":7}"#, r#"{"entry":[{"changes":[{"#, &too_deep];
    for (index, body) in bodies.into_iter().enumerate() {
        assert_eq!(hookbox.accept(&sign::whatsapp(body)).json()["new"], 1, "{body:.40}");
        assert!(app.request(index + 1).body == body.as_bytes(), "{body:.40}");
    }
    let broken_gzip = sign::whatsapp("not gzip").with("Content-Encoding", "gzip");
    assert_eq!(hookbox.accept(&broken_gzip).json()["new"], 1);
}

#[test]
fn one_key_on_twenty_connections_is_one_delivery_and_no_answer_precedes_the_commit() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    let lock = write_lock(&hookbox);
    let answers: Vec<Value> = thread::scope(|scope| {
        let senders = [(); 20].map(|()| scope.spawn(|| hookbox.event("same")));
        throughout(300, "nobody is answered", || senders.iter().all(|sender| !sender.is_finished()));
        drop(lock);
        senders.map(|sender| sender.join().unwrap()).into()
    });
    assert_eq!(answers.iter().filter(|answer| answer["new"] == 1).count(), 1);
    assert_eq!(hookbox.settled().len(), 1);
    assert_eq!(app.keys(), ["same"]);
}

#[test]
fn a_failed_write_gets_503_and_leaves_no_key_behind() {
    let hookbox = Hookbox::start(SHOP);
    let lock = write_lock(&hookbox);
    let refused = hookbox.send(&shop_event("a"));
    assert_eq!(refused.status, 503);
    assert!(refused.headers.get("Retry-After").is_some());
    drop(lock);
    assert_eq!(hookbox.event("a")["new"], 1);
}

#[test]
fn below_min_free_senders_get_503_while_delivery_goes_on() {
    let app = App::away();
    let mut hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.event("before");
    hookbox.stop();
    hookbox.configure(&format!("min_free = '1000TiB'\n{}", shop_to(&app, "")));
    app.come_back();
    hookbox.serve();
    let refused = hookbox.send(&shop_event("during"));
    assert_eq!((refused.status, refused.headers.get("Retry-After").is_some()), (503, true));
    assert_eq!(app.request(1).key(), "before");
    hookbox.wait_for_problem("disk.low");

    hookbox.configure(&shop_to(&app, ""));
    hookbox.restart();
    assert_eq!(hookbox.event("during")["new"], 1);
}

#[test]
fn addresses_are_checked_and_only_a_trusted_proxy_is_believed() {
    let allowing = |range| format!("{SHOP}allow_ips = ['{range}']");
    let behind_proxy = format!("trusted_proxies = ['127.0.0.1']\n{}", allowing("192.0.2.0/24"));
    for (config, cases) in [
        (allowing("127.0.0.0/8"), &[("198.51.100.1", 200)][..]),
        (allowing("192.0.2.0/24"), &[("192.0.2.9", 403)]),
        // The proxy appends the address that it saw; what comes before it is the sender's own claim.
        (behind_proxy, &[("192.0.2.9", 200), ("198.51.100.1", 403), ("192.0.2.9, 198.51.100.1", 403), ("junk", 403)]),
    ] {
        let hookbox = Hookbox::start(&config);
        for &(claimed, status) in cases {
            assert_eq!(hookbox.send(&shop_event("a").with("X-Forwarded-For", claimed)).status, status, "{claimed}");
        }
    }
}

#[test]
fn a_hop_that_cannot_be_read_is_in_no_network() {
    let hookbox =
        Hookbox::start(&format!("trusted_proxies = '127.0.0.1'\n{SHOP}allow_ips = ['127.0.0.0/8', '192.0.2.9']"));
    for (hops, status) in [
        ("é, 198.51.100.1", 403),
        ("é, 127.0.0.1", 403),
        ("unknown", 403),
        ("", 403),
        ("é, 192.0.2.9", 200),
        ("192.0.2.9:4711, 127.0.0.1", 200),
    ] {
        assert_eq!(hookbox.send(&shop_event("a").with("X-Forwarded-For", hops)).status, status, "{hops}");
    }
}

#[test]
fn metas_handshake_is_echoed_as_bare_text_and_not_stored() {
    let hookbox = Hookbox::start(&(source("whatsapp") + "verify_token = 'open sesame'"));
    let ask = |token| {
        hookbox.send(&Request::get(&format!(
            "/hooks/whatsapp?hub.mode=subscribe&hub.verify_token={token}&hub.challenge=0042"
        )))
    };
    let answer = ask("open%20sesame");
    assert_eq!((answer.status, &*answer.text()), (200, "0042"));
    assert_eq!([ask("wrong").status, ask("").status], [403, 403]);
    assert!(hookbox.list("").is_empty());
}

#[test]
fn a_sender_that_waits_for_100_continue_is_told_to_go_on() {
    let hookbox = Hookbox::start(SHOP);
    let request = shop_event("a").with("Expect", "100-continue");
    let bytes = request.to_bytes();
    let mut connection = Connection::open(hookbox.addr()).unwrap();
    connection.write(&bytes[..bytes.len() - request.body.len()]).unwrap();
    assert_eq!(connection.response().unwrap().status, 100);
    connection.write(&request.body).unwrap();
    assert_eq!(connection.response().unwrap().status, 200);
}

#[test]
fn a_body_that_is_cut_short_is_not_stored() {
    let hookbox = Hookbox::start(SHOP);
    let mut connection = Connection::open(hookbox.addr()).unwrap();
    connection.write(&shop_event("cut").with("Content-Length", 500).to_bytes()).unwrap();
    connection.stream().shutdown(std::net::Shutdown::Write).unwrap();
    assert!(!connection.response().is_ok_and(|response| response.status == 200));
    assert!(hookbox.list("").is_empty());
}

/// Holds the database's write lock until it is dropped, as another program might.
fn write_lock(hookbox: &Hookbox) -> rusqlite::Connection {
    let connection = rusqlite::Connection::open(hookbox.database()).unwrap();
    connection.execute_batch("BEGIN IMMEDIATE").unwrap();
    connection
}

#[test]
fn equal_items_that_lack_their_key_are_two_events_and_their_retry_is_none() {
    let hookbox = Hookbox::start("[sources.shop]\nprovider = 'none'\nsplit = '/*'\nkey = '{/id}'");
    let request = Request::post("/hooks/shop", r#"[{"sku":"a"},{"sku":"a"}]"#);
    assert_eq!([(); 2].map(|()| text(&hookbox.accept(&request).json()["new"])), ["2", "0"]);
}
