//! Which destination gets an event, and at what URL.

use crate::support::*;

#[test]
fn sources_types_and_matches_choose_the_destinations() {
    let app = App::start();
    let rules = [
        ("invoices", "types = ['invoice.*', 'refund']"),
        ("live", "match = { '{/live}' = 'true' }"),
        ("nordic", "match = { '{/live}' = 'true', '{/country}' = ['se', 'n*'] }"),
    ];
    let destinations = rules.map(|(name, rule)| destination(name, "shop", &app.url("/"), rule)).concat();
    let elsewhere = SHOP.replace("shop", "till") + &destination("other", "till", &app.url("/"), "");
    let hookbox = Hookbox::start(&[SHOP, &destinations, &elsewhere].concat());
    let cases: [(Value, &[&str]); 6] = [
        (json!({ "id": 1, "type": "invoice.paid" }), &["invoices"]),
        (json!({ "id": 2, "type": "refund", "live": true, "country": "no" }), &["invoices", "live", "nordic"]),
        (json!({ "id": 3, "type": "refunded", "live": true, "country": "de" }), &["live"]),
        (json!({ "id": 4, "type": "an.invoice.paid", "live": false, "country": "se" }), &[]),
        (json!({ "id": 5, "live": true }), &["live"]),
        (json!({ "id": 6, "type": "*", "live": "*" }), &[]),
    ];
    for (body, _) in &cases {
        hookbox.post(body.clone());
    }
    let events = hookbox.settled();
    assert_eq!((events.len(), app.count()), (6, 6));
    for (event, (body, expected)) in events.iter().zip(cases) {
        assert_eq!(sorted(column(rows(&event["deliveries"]), "destination")), expected, "{body}");
        assert_eq!(event["status"], if expected.is_empty() { "unrouted" } else { "delivered" });
    }
}

#[test]
fn method_and_headers_are_the_destinations_to_set() {
    let app = App::start();
    let settings = "method = 'PATCH'\nheaders = { Authorization = { env = 'APP_TOKEN' }, Host = 'app.example.com' }";
    let mut hookbox = Hookbox::new(&shop_to(&app, settings));
    hookbox.serve_with(|command| _ = command.env("APP_TOKEN", "Bearer ours"));
    hookbox.accept(&shop_event("a").with("Authorization", "Bearer theirs"));
    let got = app.request(1);
    assert_eq!(
        [&got.method, got.header("Authorization"), got.header("Host")],
        ["PATCH", "Bearer ours", "app.example.com"]
    );
}

#[test]
fn a_url_is_filled_in_from_the_event() {
    let app = App::start();
    let url = app.url("/{source}/{type}[/{/absent}]/{subpath}?n={/absent|/n}");
    let hookbox = Hookbox::start(&(SHOP.to_owned() + &destination("app", "shop", &url, "")));
    hookbox.accept(&Request::post("/hooks/shop/eu", r#"{"id":"a","type":"order.paid","n":9007199254740993}"#));
    assert_eq!(app.request(1).target, "/shop/order.paid/eu?n=9007199254740993");
}

#[test]
fn a_senders_text_cannot_change_the_shape_of_a_url_or_a_header() {
    let app = App::start();
    let hookbox =
        Hookbox::start(&(SHOP.to_owned() + &destination("app", "shop", &app.url("/in/{/id}/end?q={/id}"), "")));
    let texts = ["../../admin", "a?b=c&d#e", "%2F", "a b+c", "x\r\nX-Injected: 1", "é\0\\", "{/id}"];
    for (index, sent) in texts.into_iter().enumerate() {
        hookbox.post(json!({ "id": sent, "type": sent }));
        let got = app.request(index + 1);
        let (segment, query) = got.target.strip_prefix("/in/").unwrap().split_once("/end?").unwrap();
        assert!(!segment.contains(['/', '?', '#', '\\']), "{}", got.target);
        assert_eq!(percent_encoding::percent_decode_str(segment).decode_utf8_lossy(), sent);
        assert_eq!(Vec::from_iter(form_urlencoded::parse(query.as_bytes())), [("q".into(), sent.into())]);
        assert_eq!(got.headers.get("X-Injected"), None);
    }
}

#[test]
fn a_senders_dots_cannot_climb_out_of_a_path() {
    let app = App::start();
    let hookbox =
        Hookbox::start(&(SHOP.to_owned() + &destination("app", "shop", &app.url("/in/{/id|subpath}/end"), "")));
    hookbox.event("..");
    for subpath in ["../../admin", "%2e%2e/admin"] {
        hookbox.send(&Request::post(&format!("/hooks/shop/{subpath}"), subpath));
    }
    hookbox.event("plain");
    hookbox.settled();
    // Servers resolve `%2E%2E` just as they do `..`, so encoding the dots is not enough.
    for got in app.wait_for(1) {
        assert!(!got.target.to_lowercase().replace("%2e", ".").contains("/../"), "{}", got.target);
    }
}

#[test]
fn a_match_reads_each_item_in_its_own_envelope_on_arrival_and_on_replay() {
    let app = App::start();
    let rules = [
        ("account", "'{../../metadata/phone_number_id}' = 'second'"),
        ("contact", "'{../../contacts/0/wa_id}' = '2'"),
        ("text", "'{/text/body}' = 'hello'"),
        ("neighbour", "'{../../statuses}' = '*'"),
    ];
    let to =
        |(name, rule)| destination(name, "whatsapp", &app.url(&format!("/{name}")), &format!("match = {{ {rule} }}"));
    let hookbox = Hookbox::start(&(source("whatsapp") + &rules.map(to).concat()));
    let change = |account: &str| {
        let message = |from: &str, text: &str| json!({ "id": format!("{account}{from}"), "from": from, "text": { "body": text } });
        json!({ "field": "messages", "value": {
            "metadata": { "phone_number_id": account },
            "contacts": [{ "wa_id": "1" }, { "wa_id": "2" }],
            "messages": [message("1", "hello"), message("2", "bye")],
            "statuses": [{ "id": account, "status": "read" }],
        } })
    };
    hookbox
        .accept(&sign::whatsapp(json!({ "entry": [{ "changes": [change("first"), change("second")] }] }).to_string()));
    let expected = [
        "/account message:second1",
        "/account message:second2",
        "/account status:second:read",
        "/contact message:first2",
        "/contact message:second2",
        "/neighbour status:first:read",
        "/neighbour status:second:read",
        "/text message:first1",
        "/text message:second1",
    ];
    let sent_after = |count: usize| {
        hookbox.settled();
        sorted(app.received()[count..].iter().map(|got| format!("{} {}", got.target, got.key())).collect())
    };
    assert_eq!(sent_after(0), expected);
    hookbox.ok("replay --since 1h");
    assert_eq!(sent_after(expected.len()), expected);
}

#[test]
fn each_name_in_a_listed_type_can_be_routed_and_searched_for() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, "types = ['open']"));
    for (key, kind) in [("both", "bounce,open"), ("other", "bounce,opened")] {
        hookbox.post(json!({ "id": key, "type": kind }));
    }
    hookbox.settled();
    assert_eq!([app.keys(), hookbox.keys("--type open")], [["both"], ["both"]]);
}
