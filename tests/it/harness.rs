//! The scripted application must really do what other tests ask of it, or they would pass for no reason.

use std::io::ErrorKind;
use std::time::Duration;

use crate::support::*;

#[test]
fn the_application_follows_its_script() {
    let app = App::scripted([Answer::Status(500), Answer::Reset, Answer::Raw(""), Answer::Hang]);
    let request = Request::post("/in?a=b", b"\xff").with("X-Tag", "a").with("X-Tag", "b");
    let outcome = || request.send_to(app.addr()).map(|response| response.status).map_err(|error| error.kind());
    assert_eq!(outcome(), Ok(500));
    assert_eq!(outcome(), Err(ErrorKind::ConnectionReset));
    assert_eq!(outcome(), Err(ErrorKind::UnexpectedEof));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(outcome);
        let got = app.request(4);
        assert_eq!((&*got.target, &*got.body, got.headers.all("x-tag")), ("/in?a=b", &b"\xff"[..], vec!["a", "b"]));
        throughout(50, "the answer is held", || !waiting.is_finished());
        app.release();
        assert_eq!(waiting.join().unwrap(), Ok(200));
    });
}

#[test]
fn the_application_goes_away_comes_back_and_closes_idle_connections() {
    let (app, request) = (App::away(), Request::get("/"));
    for _ in 0..3 {
        assert_eq!(request.send_to(app.addr()).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        app.come_back();
        let mut connection = Connection::open(app.addr()).unwrap();
        assert_eq!(connection.send(&request).unwrap().status, 200);
        app.go_away();
        assert!(connection.send(&request).is_err());
    }
    app.close_idle_after(Duration::from_millis(20));
    app.come_back();
    assert_eq!(Connection::open(app.addr()).unwrap().response().unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn the_application_listens_on_ipv6_and_on_a_unix_socket() {
    let app = App::start_on(std::net::Ipv6Addr::LOCALHOST.into());
    assert_eq!(Request::get("/").send_to(app.addr()).unwrap().status, 200);

    let dir = tempfile::tempdir().unwrap();
    let app = App::start_unix(&dir.path().join("app.sock"));
    let mut stream = std::os::unix::net::UnixStream::connect(dir.path().join("app.sock")).unwrap();
    std::io::Write::write_all(&mut stream, &Request::get("/local").to_bytes()).unwrap();
    assert_eq!(app.request(1).target, "/local");
}
