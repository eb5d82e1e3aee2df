//! The application gets the request as the provider sent it.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use crate::support::sign::{OTHER_SECRET, SECRET};
use crate::support::*;

#[test]
fn bodies_are_stored_and_forwarded_byte_for_byte() {
    let app = App::start();
    let hookbox = Hookbox::start(&provider_to("github", &app, ""));
    let cases: [(&str, &[u8]); 4] = [
        (sign::JSON, br#"{ "u": "a\/b", "n": 1.0 }"#),
        (sign::FORM, b"cmd=%2Fping&text=a+b&text=c"),
        ("application/octet-stream", b"n=\xe9\xff"),
        (sign::JSON, b"\xef\xbb\xbf{}\r\n"),
    ];
    for (index, (content_type, body)) in cases.into_iter().enumerate() {
        let request = sign::github(&format!("d{index}"), body).with("Content-Type", content_type);
        hookbox.accept(&request);
        let got = app.request(index + 1);
        assert_eq!((&*got.method, got.header("Content-Type"), &*got.body), ("POST", content_type, body));
        assert_eq!(got.header("X-Hub-Signature-256"), request.header("X-Hub-Signature-256"));
        assert_eq!(hookbox.ok(&format!("show d{index} --body")).bytes, body);
    }
}

#[test]
fn a_chunked_body_goes_out_with_its_true_length() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    let chunks = "6\r\n{\"id\":\r\n4\r\n\"a\"}\r\n0\r\n\r\n";
    hookbox.accept(&Request::post("/hooks/shop", chunks).with("Transfer-Encoding", "chunked"));
    let got = app.request(1);
    assert_eq!((got.key(), got.header("Content-Length"), got.headers.get("Transfer-Encoding")), ("a", "10", None));
    assert_eq!(got.body, br#"{"id":"a"}"#);
}

#[test]
fn end_to_end_headers_pass_in_order_and_the_rest_do_not() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    let passing = [("X-Tag", "a"), ("User-Agent", "Shop/1"), ("X-Tag", "b")];
    let stopped = [("Connection", "X-Hop"), ("X-Hop", "1"), ("Keep-Alive", "timeout=5"), ("Proxy-Authorization", "x")];
    let forged = [("Hookbox-Caller", "admin"), ("hookbox-replay", "9"), ("Hookbox-Novel", "1")];
    let request = [&passing[..], &stopped, &forged]
        .concat()
        .iter()
        .fold(shop_event("a"), |request, (name, value)| request.with(name, value));
    hookbox.accept(&request);
    let got = app.request(1);
    assert_eq!((got.headers.all("X-Tag"), got.header("User-Agent")), (vec!["a", "b"], "Shop/1"));
    for (name, value) in stopped.into_iter().chain(forged) {
        assert_ne!(got.headers.get(name), Some(value), "{name}");
    }
}

#[test]
fn hookbox_says_what_the_event_is_and_where_it_came_from() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    let request = Request::post("/hooks/shop", r#"{"id":"café","type":"order.paid"}"#);
    hookbox.accept(
        &request.with("Hookbox-Id", "forged").with("Idempotency-Key", "theirs").with("X-Forwarded-For", "192.0.2.9"),
    );
    let (got, id) = (app.request(1), text(&hookbox.list("")[0]["id"]));
    for (name, value) in [
        ("Hookbox-Id", &*id),
        ("Idempotency-Key", &id),
        ("Hookbox-Key", "caf%C3%A9"),
        ("Hookbox-Source", "shop"),
        ("Hookbox-Type", "order.paid"),
        ("Hookbox-Attempt", "1"),
        ("X-Forwarded-For", "127.0.0.1"),
        ("X-Forwarded-Host", "hookbox.test"),
        ("X-Forwarded-Proto", "http"),
        ("Host", &app.addr().to_string()),
    ] {
        assert_eq!(got.header(name), value, "{name}");
    }
    let received_at: jiff::Timestamp = got.header("Hookbox-Received-At").parse().unwrap();
    assert!((sign::now() - received_at.as_second()).abs() < 60);
}

#[test]
fn the_method_is_kept_and_the_query_follows_the_urls_own() {
    let app = App::start();
    let hookbox = Hookbox::start(&(SHOP.to_owned() + &destination("app", "shop", &app.url("/in?own=x%20y"), "")));
    hookbox.accept(&Request::new("PUT", "/hooks/shop?r=a%2Fb&k=1&k=2", "{}"));
    let got = app.request(1);
    assert_eq!([&got.method, &got.target], ["PUT", "/in?own=x%20y&r=a%2Fb&k=1&k=2"]);
}

#[test]
fn a_redirect_is_not_followed_and_its_location_is_shown() {
    let app = App::scripted([Answer::Full(Response::new(301, "").with("Location", "/in/moved/"))]);
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.event("a");
    assert_eq!((fate(&hookbox.settled()[0]), app.count()), ("dead (rejected) after 1".into(), 1));
    hookbox.ok("show a").mentions(&["301", "/in/moved/"]);
}

#[test]
fn localhost_reaches_an_application_on_either_loopback_address() {
    for app in [App::start_on(Ipv4Addr::LOCALHOST.into()), App::start_on(Ipv6Addr::LOCALHOST.into())] {
        let url = format!("http://localhost:{}/", app.addr().port());
        let hookbox = Hookbox::start(&(SHOP.to_owned() + &destination("app", "shop", &url, "")));
        hookbox.event("a");
        assert_eq!(app.request(1).key(), "a");
    }
}

#[test]
fn a_unix_socket_stands_in_for_the_urls_host() {
    let to_socket = destination("app", "shop", "http://app.invalid/in", "unix_socket = 'app.sock'");
    let hookbox = Hookbox::start(&(SHOP.to_owned() + &to_socket));
    hookbox.event("before the socket exists");
    let app = App::start_unix(&hookbox.path("app.sock"));
    let got = app.request(1);
    assert_eq!([&got.target, got.header("Host"), got.header("Hookbox-Attempt")], ["/in", "app.invalid", "1"]);
}

#[test]
fn proxy_variables_are_ignored() {
    let (app, proxy) = (App::start(), App::start());
    let mut hookbox = Hookbox::new(&shop_to(&app, ""));
    let variables = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"].map(|name| (name, proxy.url("")));
    hookbox.serve_with(|command| _ = command.envs(variables));
    hookbox.event("a");
    hookbox.settled();
    assert_eq!((app.count(), proxy.count()), (1, 0));
}

#[test]
fn an_application_that_closes_idle_connections_causes_no_unknown() {
    let (app, idle) = (App::start(), Duration::from_millis(250));
    app.close_idle_after(idle);
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    for number in 0..9 {
        hookbox.event(number);
        // The pause is the input: each event lands within a few milliseconds of the connection's closing.
        let next = app.request(number + 1).at + idle + Duration::from_millis(number as u64) - Duration::from_millis(6);
        std::thread::sleep(next.saturating_duration_since(std::time::Instant::now()));
    }
    assert_eq!(hookbox.settled().iter().map(fate).collect::<Vec<_>>(), ["delivered after 1"; 9]);
}

#[test]
fn an_application_that_closes_after_every_answer_causes_no_unknown() {
    let app = App::scripted([Answer::Raw("HTTP/1.0 200 OK\r\n\r\nthanks")]);
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.events(0..100);
    assert_eq!(hookbox.settled().iter().map(fate).collect::<Vec<_>>(), ["delivered after 1"; 100]);
    assert_eq!(app.count(), 100);
}

#[test]
fn an_application_that_closes_just_after_its_answer_without_saying_so_causes_no_unknown() {
    let app = App::scripted([Answer::Raw("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")]);
    app.linger(Duration::from_millis(10));
    let hookbox = Hookbox::start(&shop_to(&app, "concurrency = 1"));
    hookbox.ok("pause app");
    hookbox.events(0..30);
    hookbox.ok("resume app");
    assert_eq!(hookbox.settled().iter().map(fate).collect::<Vec<_>>(), ["delivered after 1"; 30]);
}

#[test]
fn an_answer_cannot_give_away_a_url_that_is_kept_secret() {
    let moved = Response::new(301, "Moved to /hush/").with("Location", "https://app.example.com/hush/");
    let app = App::scripted([Answer::Full(moved)]);
    let mut hookbox = Hookbox::new(&format!("{SHOP}[destinations.app]\nsources = ['shop']\nurl = {{ file = 'url' }}"));
    hookbox.write("url", app.url("/hush"));
    hookbox.serve();
    hookbox.event("a");
    hookbox.settled();
    let said =
        [hookbox.ok("show a").mentions(&["app.example.com"]).stdout, hookbox.run("status").stdout, hookbox.log()];
    assert!(!said.concat().contains("hush"), "{said:?}");
}

#[test]
fn a_late_delivery_is_signed_with_the_time_that_it_is_sent() {
    let app = App::start();
    let hookbox =
        Hookbox::start(&(source("stripe") + "tolerance = 'off'" + &destination("app", "stripe", &app.url("/"), "")));
    let old = sign::stripe_with(SECRET, sign::now() - 600, r#"{"id":"evt_1"}"#);
    assert!(!sign::stripe_accepts(SECRET, &old));
    hookbox.accept(&old);
    assert!(sign::stripe_accepts(SECRET, &app.request(1)));
}

#[test]
fn sign_url_overrides_the_url_that_is_signed() {
    let (app, url) = (App::start(), "https://hooks.example.com/sms");
    let to_app = destination("app", "twilio", &app.url("/"), "sign_url = 'https://app.example.com/twilio'");
    let hookbox = Hookbox::start(&format!("{}public_url = '{url}'{to_app}", source("twilio")));
    hookbox.accept(&sign::twilio(url, "MessageSid=SM1&SmsStatus=received"));
    let got = app.request(1);
    assert_eq!(got.header("X-Twilio-Signature"), sign::twilio_signature("https://app.example.com/twilio", &got.body));
}

#[test]
fn a_destination_with_a_secret_gets_standard_webhooks_and_none_of_the_providers_credentials() {
    let app = App::start();
    let settings = format!("secret = ['{OTHER_SECRET}', '{SECRET}']\nconcurrency = 1");
    let to_app =
        destination("app", "stripe", &app.url("/"), &settings).replace("['stripe']", "['stripe', 'token', 'standard']");
    let hookbox = Hookbox::start(&(["stripe", "token", "standard"].map(source).concat() + &to_app));
    hookbox.accept(&sign::stripe(r#"{"id":"evt_1"}"#));
    hookbox.accept(&Request::post("/hooks/token", "{}").with("Authorization", format!("Bearer {SECRET}")));
    hookbox.accept(&Request::post(&format!("/hooks/token?token={SECRET}"), "{}"));
    hookbox.accept(&sign::standard("msg_1", sign::now(), "{}"));
    for got in app.wait_for(4) {
        assert!(sign::standard_accepts(SECRET, &got) && sign::standard_accepts(OTHER_SECRET, &got));
        assert_eq!((got.header("webhook-id"), &*got.target), (got.header("Hookbox-Id"), "/"));
        assert_eq!([got.headers.get("Stripe-Signature"), got.headers.get("Authorization")], [None, None]);
    }
}

#[test]
fn a_url_may_begin_with_an_optional_piece() {
    let app = App::start();
    let hookbox = Hookbox::start(&(SHOP.to_owned() + &destination("app", "shop", &app.url("[/{/to}]"), "")));
    for event in [json!({ "id": "1", "to": "a" }), json!({ "id": "2" })] {
        hookbox.post(event);
        hookbox.settled();
    }
    assert_eq!(Vec::from_iter(app.wait_for(2).iter().map(|got| got.target.clone())), ["/a", "/"]);
}
