//! Restarts on a socket that outlives the server, as systemd's does.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use crate::support::*;

/// The shell moves the socket to descriptor 3, names itself as its heir and becomes the server.
fn serve_on(hookbox: &mut Hookbox, socket: &TcpListener) {
    let mut command = Command::new("sh");
    command.args(["-c", "LISTEN_FDS=1 LISTEN_PID=$$ exec \"$0\" serve 3<&0 </dev/null", BINARY]);
    command.current_dir(hookbox.path("")).env_clear();
    let stdin = Stdio::from(std::os::fd::OwnedFd::from(socket.try_clone().unwrap()));
    hookbox.serve_process(Process::spawn_with(&mut command, |command| _ = command.stdin(stdin)));
}

#[test]
fn ten_restarts_under_traffic_refuse_nothing_repeat_nothing_and_leave_nothing_unknown() {
    let app = App::start();
    let mut hookbox = Hookbox::new(&shop_to(&app, ""));
    let socket = TcpListener::bind(hookbox.addr()).unwrap();
    let traffic = Traffic::start(hookbox.addr());
    serve_on(&mut hookbox, &socket);
    for _ in 0..10 {
        traffic.wait_for_more();
        hookbox.stop();
        serve_on(&mut hookbox, &socket);
    }
    let acknowledged = sorted(traffic.stop());
    let events = hookbox.settled();
    assert!(events.iter().all(|event| fate(event) == "delivered after 1"));
    assert_eq!(sorted(app.keys()), acknowledged);
}

#[test]
fn a_slow_sender_at_a_stop_is_answered_and_keeps_nobody_waiting() {
    let mut hookbox = Hookbox::start(SHOP);
    let (mut slow, request) = (Connection::open(hookbox.addr()).unwrap(), shop_event("slow").to_bytes());
    let (start, rest) = request.split_at(request.len() - 1);
    slow.write(start).unwrap();
    hookbox.event("before");
    hookbox.server().signal(libc::SIGTERM);
    eventually("it is draining", || hookbox.accept(&shop_event("during")).headers.get("Connection") == Some("close"));
    hookbox.event("later still");
    slow.write(rest).unwrap();
    assert_eq!(slow.response().unwrap().status, 200);
    hookbox.wait_for_exit().exits(0);
}

#[test]
fn a_socket_that_differs_from_listen_is_used_and_named() {
    let (mut hookbox, socket) = (Hookbox::new(SHOP), TcpListener::bind("127.0.0.1:0").unwrap());
    let (configured, inherited) = (hookbox.addr(), socket.local_addr().unwrap());
    serve_on(&mut hookbox, &socket);
    assert_eq!(shop_event("a").send_to(inherited).unwrap().status, 200);
    hookbox.ok("status").mentions(&[&format!("{inherited}, is in use"), &format!("ListenStream={configured}")]);
}
