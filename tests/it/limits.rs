//! Large bodies, slow senders and scarce resources.

use std::os::unix::process::CommandExt;
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};

use crate::support::*;

const MEMORY_LIMIT_MIB: u64 = 200;

#[test]
fn large_bodies_are_forwarded_whole() {
    let app = App::start();
    let mut hookbox = Hookbox::start(&provider_to("github", &app, ""));
    for (index, size) in [500_000, 25_000_000].into_iter().enumerate() {
        let body = format!(r#"{{"diff":"{}"}}"#, "0123456789".repeat(size / 10));
        hookbox.accept(&sign::github(&size.to_string(), &body));
        assert!(app.request(index + 1).body == body.as_bytes(), "{size} bytes");
    }
    assert!(hookbox.peak_memory_mib() < MEMORY_LIMIT_MIB);
}

#[test]
fn one_byte_past_max_body_gets_413_and_a_record() {
    let hookbox = Hookbox::start(&format!("max_body = '64KiB'\n{SHOP}"));
    let post = |body: String| Request::post("/hooks/shop", body);
    hookbox.accept(&post("x".repeat(65_536)));
    for request in [
        post("x".repeat(65_537)),
        post(format!("10001\r\n{}\r\n0\r\n\r\n", "x".repeat(65_537))).with("Transfer-Encoding", "chunked"),
        post(String::new()).with("Content-Length", 1_u64 << 40),
    ] {
        assert_eq!(hookbox.send(&request).status, 413);
    }
    let refusal = &hookbox.status()["refusals"][0];
    assert_eq!((&refusal["source"], &refusal["status"]), (&json!("shop"), &json!(413)));
    assert_mentions(&text(&refusal["cause"]), &["max_body"]);
    assert_eq!(hookbox.list("").len(), 1);
}

#[test]
fn gzip_may_not_expand_past_max_body() {
    let mut hookbox = Hookbox::start(&source("github"));
    let gibibyte = gzip(vec![b' '; 1 << 20]).repeat(1024);
    assert_eq!(hookbox.send(&sign::github("bomb", gibibyte).with("Content-Encoding", "gzip")).status, 413);
    assert!(hookbox.peak_memory_mib() < MEMORY_LIMIT_MIB);
}

#[test]
fn an_endless_header_is_refused() {
    let hookbox = Hookbox::start(SHOP);
    let answer = shop_event("a").with("X-Filler", "x".repeat(1 << 20)).send_to(hookbox.addr());
    assert!(answer.is_err() || answer.is_ok_and(|response| response.status == 431));
    assert_eq!(hookbox.event("a")["new"], 1);
}

#[test]
fn stalled_connections_and_forged_uploads_do_not_crowd_out_a_real_webhook() {
    let mut hookbox = Hookbox::start(&source("github"));
    let addr = hookbox.addr();
    let mut upload = sign::github("forged", "");
    upload.body = vec![b'x'; 20_000_000];
    let upload = upload.to_bytes();

    // Some say nothing, some stop in the headers, and some in the body.
    let _stalled: Vec<Connection> =
        (0..400).map(|number| partly_sent(addr, &upload[..[0, 40, 1000][number % 3]])).collect();
    let _uploads = thread::scope(|scope| {
        [(); 40]
            .map(|()| scope.spawn(|| partly_sent(addr, &upload[..upload.len() - 1])))
            .map(|sender| sender.join().unwrap())
    });
    for size in [100, 500_000] {
        let mut connection = Connection::open(addr).unwrap();
        // Less than the shortest time that a provider waits.
        connection.stream().set_read_timeout(Some(Duration::from_secs(2))).unwrap();
        assert_eq!(connection.send(&sign::github(&size.to_string(), "x".repeat(size))).unwrap().status, 200);
    }
    let peak = hookbox.peak_memory_mib();
    assert!(peak < MEMORY_LIMIT_MIB, "{peak} MiB");
}

/// A connection that has written these bytes, or as many as the server cared to take.
fn partly_sent(addr: std::net::SocketAddr, bytes: &[u8]) -> Connection {
    let mut connection = Connection::open(addr).unwrap();
    connection.stream().set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let _ = connection.write(bytes);
    connection
}

#[test]
fn running_out_of_descriptors_is_survived() {
    let app = App::start();
    let mut hookbox = Hookbox::new(&shop_to(&app, ""));
    let limit = || Ok(setrlimit(Resource::Nofile, Rlimit { current: Some(96), maximum: Some(96) })?);
    // SAFETY: between fork and exec the closure makes one system call and allocates nothing.
    hookbox.serve_with(|command| _ = unsafe { command.pre_exec(limit) });
    let crowd: Vec<Connection> =
        (0..150).map(|_| partly_sent(hookbox.addr(), b"POST /hooks/shop HTTP/1.1\r\n")).collect();
    throughout(300, "the server runs", || hookbox.server().is_running());
    drop(crowd);
    hookbox.event("a");
    assert_eq!(fate(&hookbox.settled()[0]), "delivered after 1");
    assert!(hookbox.log().lines().count() < 50, "the failed accepts flooded the log");
}
