//! Asking before sending, with each way in which a server takes the question.

use std::io::{BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use crate::support::*;

fn assert_each_delivered_once(hookbox: &Hookbox, count: usize) {
    assert_eq!(Vec::from_iter(hookbox.settled().iter().map(fate)), vec!["delivered after 1"; count]);
}

#[test]
fn only_a_write_that_cannot_be_repeated_asks() {
    let app = App::start();
    let hookbox =
        Hookbox::start(&(shop_to(&app, "") + &destination("safe", "shop", &app.url("/safe"), "idempotent = true")));
    hookbox.event("a");
    assert!(app.wait_for(2).iter().all(|got| got.expects_continue() == (got.target == "/in")));
}

#[test]
fn a_connection_lost_before_the_100_costs_no_attempt_twice_at_most() {
    let (app, resets) = (App::start(), Arc::new(AtomicUsize::new(0)));
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    let left = resets.clone();
    app.on_expect(move |_| match left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
        Ok(_) => Expectation::Reset,
        Err(_) => Expectation::Continue,
    });
    // Until the application has answered after a `100`, it may be one that acts on headers alone.
    let cases = [(1, "dead (unknown)"), (0, "delivered"), (2, "delivered"), (3, "dead (unknown)")];
    for (key, (count, wanted)) in cases.into_iter().enumerate() {
        resets.store(count, SeqCst);
        // Far enough apart that the question is worth asking.
        moment();
        hookbox.event(key);
        assert_eq!(fate(&hookbox.settled()[key]), format!("{wanted} after 1"), "case {key}");
    }
    assert_eq!(app.keys(), ["1", "2"]);
}

#[test]
fn a_server_that_never_sends_100_or_answers_417_is_soon_not_asked() {
    for reply in [Expectation::Ignore, Expectation::Answer(417)] {
        let (app, asked) = (App::start(), Arc::new(AtomicUsize::new(0)));
        let count = asked.clone();
        app.on_expect(move |_| {
            count.fetch_add(1, SeqCst);
            reply
        });
        let hookbox = Hookbox::start(&shop_to(&app, ""));
        backlog(&hookbox, 0..100);
        assert_each_delivered_once(&hookbox, 100);
        assert_eq!((app.count(), asked.load(SeqCst)), (100, 1));
    }
}

#[test]
fn a_handler_that_never_reads_the_body_runs_once() {
    let (app, runs) = (App::start(), Arc::new(AtomicUsize::new(0)));
    let count = runs.clone();
    app.on_expect(move |_| {
        count.fetch_add(1, SeqCst);
        Expectation::Answer(200)
    });
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    backlog(&hookbox, 0..30);
    assert_each_delivered_once(&hookbox, 30);
    assert_eq!(runs.load(SeqCst) + app.count(), 30);
}

/// A server with one thread. Returns its URL, and how many of the requests that it has handled did not ask.
fn one_thread(handler_time: Duration, keeps_alive: bool) -> (String, Arc<AtomicUsize>) {
    let (listener, unasked) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (url, count) = (format!("http://{}/", listener.local_addr().unwrap()), unasked.clone());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            while let Ok(mut request) = Request::read_head(&mut reader) {
                match request.expects_continue() {
                    true => _ = (&stream).write_all(b"HTTP/1.1 100 Continue\r\n\r\n"),
                    false => _ = count.fetch_add(1, SeqCst),
                }
                let _ = request.read_body(&mut reader);
                thread::sleep(handler_time);
                let connection = if keeps_alive { "keep-alive" } else { "close" };
                let _ = (&stream).write_all(&Response::new(200, "").with("Connection", connection).to_bytes());
            }
        }
    });
    (url, unasked)
}

#[test]
fn one_slow_worker_is_not_taken_for_a_server_that_never_sends_100() {
    let (url, unasked) = one_thread(Duration::from_secs(2), false);
    let hookbox = Hookbox::start(&(SHOP.to_owned() + &destination("app", "shop", &url, "")));
    backlog(&hookbox, 0..6);
    assert_each_delivered_once(&hookbox, 6);
    assert_eq!(unasked.load(SeqCst), 0);
}

#[test]
fn a_server_with_one_thread_and_keep_alive_starves_no_connection() {
    let (url, _) = one_thread(Duration::from_millis(10), true);
    let hookbox = Hookbox::start(&(SHOP.to_owned() + &destination("app", "shop", &url, "timeout = '3s'")));
    backlog(&hookbox, 0..500);
    assert_each_delivered_once(&hookbox, 500);
}
