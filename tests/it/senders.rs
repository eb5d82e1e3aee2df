//! Senders that bend HTTP, or try a URL before they use it.

use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, ZlibEncoder};

use crate::support::*;

const BASIC: &str = "[sources.basic]\nprovider = 'basic'\nsecret = 'shop:hush'\n";

#[track_caller]
fn wait_for_refusal(hookbox: &Hookbox, words: &str) -> Value {
    wait_for(&format!("a refusal says {words:?}"), || {
        rows(&hookbox.status()["refusals"]).iter().find(|refusal| text(&refusal["cause"]).contains(words)).cloned()
    })
}

#[track_caller]
fn assert_no_refusal(hookbox: &Hookbox) {
    let status = hookbox.status();
    assert_eq!((&status["refusals"], &status["problems"]), (&json!([]), &json!([])));
}

fn with_headers(request: Request, count: usize) -> Request {
    (0..count).fold(request, |request, number| request.with(&format!("X-{number}"), number))
}

#[test]
fn a_url_with_raw_punctuation_is_accepted_on_any_request_of_a_connection() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    let mut connection = Connection::open(hookbox.addr()).unwrap();
    let queries = [("a={\"b\":1}", "a={%22b%22:1}"), ("a=`b`", "a=`b`"), ("a=<b c>&d=%20", "a=%3Cb%20c%3E&d=%20")];
    for (index, (sent, passed_on)) in queries.into_iter().enumerate() {
        assert_eq!(connection.send(&Request::post(&format!("/hooks/shop?{sent}"), sent)).unwrap().status, 200);
        assert_eq!(app.request(index + 1).target, format!("/in?{passed_on}"));
    }
    connection.write(b"POST /hooks/shop?name=Jos\xe9 HTTP/1.1\r\nContent-Length: 0\r\n\r\n").unwrap();
    assert_eq!(app.request(4).target, "/in?name=Jos%E9");
}

#[test]
fn a_body_that_looks_like_such_a_request_is_left_alone() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    let request = Request::post("/hooks/shop", "POST /a?b=\"c\" HTTP/1.1\r\n\r\n").with("Expect", "100-continue");
    let (mut connection, bytes) = (Connection::open(hookbox.addr()).unwrap(), request.to_bytes());
    for (part, status) in [(&bytes[..bytes.len() - request.body.len()], 100), (&request.body, 200)] {
        connection.write(part).unwrap();
        assert_eq!(connection.response().unwrap().status, status);
    }
    assert_eq!(app.request(1).body, request.body);
}

#[test]
fn a_request_with_many_headers_is_delivered_with_them() {
    let app = App::start();
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.accept(&with_headers(shop_event("a"), 110));
    assert_eq!(app.request(1).header("X-109"), "109");
    hookbox.ok("replay a");
    assert_eq!(app.request(2).header("X-109"), "109");
}

#[test]
fn what_cannot_be_parsed_as_http_is_listed_as_a_refusal() {
    let hookbox = Hookbox::start(SHOP);
    for (bytes, status, words) in [
        (shop_event("a").with("Bad Name", "x").to_bytes(), 400, "header"),
        (shop_event("a").with("Content-Length", "many").to_bytes(), 400, "content-length"),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(), 400, "HTTP2"),
        (with_headers(shop_event("a"), 600).to_bytes(), 431, "over 200 headers"),
    ] {
        let mut connection = Connection::open(hookbox.addr()).unwrap();
        connection.write(&bytes).unwrap();
        let refusal = wait_for_refusal(&hookbox, words);
        assert_eq!((&refusal["status"], &refusal["client"]), (&json!(status), &json!("127.0.0.1")));
    }
    assert!(shop_event("a").send_securely(hookbox.addr(), "localhost", &Authority::new("any").pem()).is_err());
    wait_for_refusal(&hookbox, "TLS handshake on a plain HTTP port");
    hookbox.ok("status").mentions(&["TLS handshake"]);
}

#[test]
fn a_sender_that_is_dropped_at_the_connection_cap_is_listed() {
    let mut hookbox = Hookbox::new(SHOP);
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", "ulimit -n 128; exec \"$0\" serve"]).arg(&hookbox.binary).current_dir(hookbox.path(""));
    hookbox.serve_as(limited.env_remove("HOOKBOX_CONFIG"));
    let _crowd: Vec<_> = (0..50).map(|_| Connection::open(hookbox.addr()).unwrap()).collect();
    wait_for_refusal(&hookbox, "dropped to make room");
}

#[test]
fn doubled_slashes_find_the_source() {
    let hookbox = Hookbox::start(&(SHOP.to_owned() + "[sources.rest]\nprovider = 'none'\npath = '/'"));
    for path in ["//hooks/shop", "/hooks//shop", "///hooks/shop//below"] {
        hookbox.accept(&Request::post(path, json!({ "id": path }).to_string()));
    }
    assert_eq!(column(&hookbox.list(""), "source"), ["shop"; 3]);
}

#[test]
fn a_head_gets_200_at_every_source_and_is_neither_an_event_nor_a_refusal() {
    let hookbox = Hookbox::start(&[SHOP, BASIC, &source("stripe"), &source("whatsapp"), &source("token")].concat());
    let head = |name: &str| hookbox.send(&Request::new("HEAD", &format!("/hooks/{name}"), "")).status;
    for name in ["shop", "basic", "stripe", "whatsapp", "token"].repeat(3) {
        assert_eq!(head(name), 200, "{name}");
    }
    assert!(hookbox.list("").is_empty());
    assert_no_refusal(&hookbox);

    // Nor does it say that a wrong secret has been put right.
    for _ in 0..3 {
        hookbox.send(&sign::stripe_with(sign::OTHER_SECRET, sign::now(), "{}"));
        head("stripe");
    }
    hookbox.wait_for_problem("source.rejecting");
}

#[test]
fn a_basic_sender_that_answers_its_challenge_is_no_refusal_and_one_that_never_does_is() {
    let hookbox = Hookbox::start(&(BASIC.to_owned() + &BASIC.replace("sources.basic", "sources.forgotten")));
    let request = Request::post("/hooks/basic", "{}");
    for _ in 0..5 {
        let challenge = hookbox.send(&request);
        assert!(challenge.status == 401 && challenge.headers.get("WWW-Authenticate").is_some());
    }
    assert_no_refusal(&hookbox);
    for _ in 0..5 {
        hookbox.accept(&request.clone().with("Authorization", format!("Basic {}", sign::base64("shop:hush"))));
    }
    for _ in 0..3 {
        hookbox.send(&Request::post("/hooks/forgotten", "{}"));
    }
    assert_eq!(hookbox.wait_for_problem("source.rejecting")["subject"], "forgotten");
    assert_eq!(column(rows(&hookbox.status()["refusals"]), "source"), ["forgotten"]);
}

#[test]
fn a_deflate_body_is_split_and_routed() {
    let app = App::start();
    let hookbox =
        Hookbox::start(&(format!("{SHOP}split = '/*'") + &destination("app", "shop", &app.url("/"), "types = 'paid'")));
    let batch = |id| json!([{ "id": id, "type": "paid" }, { "id": "other", "type": "seen" }]).to_string();
    let (mut zlib, mut bare) =
        (ZlibEncoder::new(vec![], Compression::fast()), DeflateEncoder::new(vec![], Compression::fast()));
    zlib.write_all(batch("zlib").as_bytes()).unwrap();
    bare.write_all(batch("bare").as_bytes()).unwrap();
    for (index, (id, body)) in [("zlib", zlib.finish()), ("bare", bare.finish())].into_iter().enumerate() {
        hookbox.accept(&Request::post("/hooks/shop", body.unwrap()).with("Content-Encoding", "deflate"));
        assert_eq!(hookbox.keys("--type paid").last().unwrap(), id);
        let delivered = app.request(index + 1);
        assert_eq!(
            (delivered.json(), delivered.headers.get("Content-Encoding")),
            (json!([{ "id": id, "type": "paid" }]), None)
        );
    }
}
