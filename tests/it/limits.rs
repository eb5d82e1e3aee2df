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

/// Starts the server with a limit on its private memory, past which an allocation fails.
fn serve_within(hookbox: &mut Hookbox, mib: u64) {
    let limit = move || Ok(setrlimit(Resource::Data, Rlimit { current: Some(mib << 20), maximum: Some(mib << 20) })?);
    // SAFETY: between fork and exec the closure makes one system call and allocates nothing.
    hookbox.serve_with(|command| _ = unsafe { command.pre_exec(limit) });
}

fn batch(name: &str, items: usize, padding: usize) -> String {
    let items = Vec::from_iter((0..items).map(|item| format!(r#"{{"id":"{name}-{item}"}}"#)));
    format!(r#"{{"note":"{}","items":[{}]}}"#, "x".repeat(padding), items.join(","))
}

/// Counts the requests that hold exactly their own item, and refuses any other.
fn checking_app(padding: impl Fn(&str) -> usize + Send + Sync + 'static) -> App {
    let app = App::answering(move |got| {
        let expected = format!(r#"{{"note":"{}","items":[{{"id":"{}"}}]}}"#, "x".repeat(padding(got.key())), got.key());
        Answer::Status(if got.body == expected.as_bytes() { 200 } else { 422 })
    });
    app.keep_no_record();
    app
}

fn batches_to(app: &App, settings: &str) -> String {
    format!("{SHOP}split = '/items/*'\n{}", destination("app", "shop", &app.url("/"), settings))
}

#[test]
fn gzipped_batches_go_out_whole_when_memory_is_short() {
    let app = checking_app(|_| 28_000_000);
    let mut hookbox = Hookbox::new(&batches_to(&app, ""));
    serve_within(&mut hookbox, 160);
    hookbox.ok("pause app");
    for name in 0..8 {
        let body = gzip(batch(&name.to_string(), 2, 28_000_000));
        hookbox.accept(&Request::post("/hooks/shop", body).with("Content-Encoding", "gzip"));
    }
    hookbox.ok("resume app");
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered"; 16]);
}

#[test]
fn any_mix_of_the_largest_inputs_fits_256_mib() {
    let padding =
        |key: &str| if key.starts_with("huge") { 30_000_000 } else { usize::from(key.starts_with("big")) << 20 };
    let app = checking_app(padding);
    let mut hookbox = Hookbox::new(
        &(batches_to(&app, "concurrency = 32\ntypes = ['']") + &SHOP.replace("shop", "wide") + "split = '/*'"),
    );
    serve_within(&mut hookbox, 256);
    let request = move |name: String, items| Request::post("/hooks/shop", batch(&name, items, padding(&name)));
    let zipped = |request: Request| Request { body: gzip(&request.body), ..request }.with("Content-Encoding", "gzip");
    let wide = Request::post("/hooks/wide", format!("[{}0]", "0,".repeat(9_999)));
    let requests = (0..3).flat_map(|n| [request(format!("huge{n}"), 2), zipped(request(format!("huge-zipped{n}"), 2))]);
    let requests = requests.chain((0..60).map(|n| request(format!("big{n}"), 1))).chain(vec![wide; 30]);
    let addr = hookbox.addr();
    thread::scope(|scope| {
        for request in Vec::from_iter(requests) {
            // A sender that is told to come back does.
            scope.spawn(move || eventually("it is stored", || request.send_to(addr).unwrap().status == 200));
        }
    });
    eventually("all are delivered", || hookbox.list("--status delivered").len() == 72);
    assert!(hookbox.peak_memory_mib() < 256);
}

#[test]
fn deliveries_leave_descriptors_for_webhooks() {
    // Each success lets one more start, so these open the window wide before the rest hang.
    let app = App::answering(|got| if got.key().starts_with("quick") { Answer::Status(200) } else { Answer::Hang });
    let mut hookbox = Hookbox::new(&shop_to(&app, "concurrency = 1024"));
    let limit = || Ok(setrlimit(Resource::Nofile, Rlimit { current: Some(200), maximum: Some(200) })?);
    // SAFETY: between fork and exec the closure makes one system call and allocates nothing.
    hookbox.serve_with(|command| _ = unsafe { command.pre_exec(limit) });
    hookbox.events((0..250).map(|number| format!("quick-{number}")));
    hookbox.settled();
    backlog(&hookbox, 0..250);
    app.wait_for(250 + 10);
    throughout(1_000, "deliveries leave half", || app.count() < 250 + 100);
    let mut senders = Vec::from_iter((0..20).map(|_| Connection::open(hookbox.addr()).unwrap()));
    for (number, sender) in senders.iter_mut().enumerate() {
        assert_eq!(sender.send(&shop_event(format!("quick-later-{number}"))).unwrap().status, 200);
    }
    app.release();
    assert!(hookbox.settled().iter().all(|event| fate(event) == "delivered after 1"));
}
