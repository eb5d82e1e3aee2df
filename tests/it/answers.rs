//! Answers as real servers give them.

use std::io::{BufReader, Write};
use std::net::TcpListener;

use crate::support::*;

#[test]
fn an_answer_that_comes_before_a_large_body_is_read_counts() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(20) {
            if Request::read_head(&mut BufReader::new(&stream)).is_ok() {
                let _ = stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n");
                // Long enough for the body to fill the buffers, so that closing resets the connection.
                std::thread::sleep(std::time::Duration::from_millis(100));
                let _ = stream.write_all(&Response::new(413, "too large").to_bytes());
            }
        }
    });
    let hookbox = Hookbox::start(&(SHOP.to_owned() + &destination("app", "shop", &url, "")));
    for key in 0..6 {
        hookbox.post(json!({ "id": key, "filler": "x".repeat(8_000_000) }));
        assert_eq!(fate(&hookbox.settled()[key]), "dead (rejected) after 1");
    }
}

#[test]
fn a_200_with_a_malformed_header_line_counts() {
    let app = App::scripted([
        Answer::Raw("HTTP/1.1 200 OK\r\nWarning from PHP\r\nContent-Length: 0\r\n\r\n"),
        Answer::Raw("HTTP/1.1 200 OK\nX Name : value\nContent-Length: two\n\n"),
    ]);
    let hookbox = Hookbox::start(&shop_to(&app, "concurrency = 1"));
    hookbox.events(0..2);
    assert_eq!(Vec::from_iter(hookbox.settled().iter().map(fate)), ["delivered after 1"; 2]);
}

#[test]
fn a_compressed_error_is_readable_and_a_cut_one_says_so() {
    let app = App::answering(|got| {
        let page = if got.key() == "short" { "no such order".into() } else { "a long story ".repeat(500) };
        Answer::Full(Response::new(422, gzip(page)).with("Content-Encoding", "gzip"))
    });
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    ["short", "long"].iter().for_each(|key| _ = hookbox.accept(&shop_event(key).with("Accept-Encoding", "br, gzip")));
    hookbox.settled();
    assert!(!hookbox.ok("show short").mentions(&["no such order"]).stdout.contains("(cut)"));
    hookbox.ok("show long").mentions(&["a long story a long story", "(cut)"]);
}

#[test]
fn a_524_is_no_answer_as_a_504_is() {
    let app = App::scripted([Answer::Status(524), Answer::Status(200)]);
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.event("a");
    assert_eq!(fate(&hookbox.settled()[0]), "dead (unknown) after 1");
}

#[test]
fn a_409_is_retried_only_after_an_attempt_that_may_still_be_running() {
    let app = App::answering(|got| match (got.key(), got.header("Hookbox-Attempt")) {
        ("running", "1") => Answer::Reset,
        ("running", "3") => Answer::Status(200),
        _ => Answer::Status(409),
    });
    let hookbox = Hookbox::start(&shop_to(&app, "idempotent = true"));
    ["running", "conflict"].iter().for_each(|key| _ = hookbox.event(key));
    assert_eq!(Vec::from_iter(hookbox.settled().iter().map(fate)), ["delivered after 3", "dead (rejected) after 1"]);
}

#[test]
fn also_takes_a_whole_class() {
    let app = App::scripted([Answer::Status(418), Answer::Status(400), Answer::Status(200)]);
    let hookbox = Hookbox::start(&shop_to(&app, "retry = { first = '20ms', also = ['4xx'] }"));
    hookbox.event("a");
    assert_eq!(fate(&hookbox.settled()[0]), "delivered after 3");
}

#[test]
fn a_private_authority_is_trusted_once_its_file_has_it() {
    let (authority, listener) = (Authority::new("private"), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://localhost:{}/", listener.local_addr().unwrap().port());
    authority.serve(listener, |_| "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n".into());
    let config = |settings| SHOP.to_owned() + &destination("app", "shop", &url, settings);

    for (settings, is_the_systems) in [("ca = 'roots.pem'", false), ("", true)] {
        let mut hookbox = Hookbox::new(&config(settings));
        let roots = hookbox.path("roots.pem");
        hookbox.write("roots.pem", Authority::new("another").pem());
        hookbox.serve_with(|command| _ = command.envs(is_the_systems.then_some(("SSL_CERT_FILE", &roots))));
        hookbox.event("a");
        assert_mentions(&text(&hookbox.wait_for_problem("destination.down")["text"]), &["certificate", "localhost"]);
        hookbox.write("roots.pem", authority.pem());
        if !is_the_systems {
            hookbox.reload(&config(settings));
        }
        assert_eq!(fate(&hookbox.settled()[0]), "delivered after 1");
    }
}
