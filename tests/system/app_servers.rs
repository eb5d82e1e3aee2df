//! Real application servers, restarted under a backlog, directly and behind nginx.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use crate::python;
use crate::shell::sh;
use crate::support::*;

const EVENTS: usize = 450;

const NODE: &str = "
    const server = http.createServer((request, response) => request.resume().on('end', () => setTimeout(() => {
        fs.appendFileSync(process.env.HANDLED, request.headers['hookbox-key'] + '\\n');
        response.end();
    }, 10)));
    server.listen(process.argv[1], '127.0.0.1');
    process.on('SIGTERM', () => server.close());";

fn gunicorn(addr: SocketAddr, options: &str) -> Command {
    let mut command = python::command("gunicorn");
    command.args(["--bind", &addr.to_string(), "--workers=2", "recording:wsgi"]).args(options.split_whitespace());
    command
}

fn uvicorn(addr: SocketAddr) -> Command {
    let mut command = python::command("uvicorn");
    command.args(["--port", &addr.port().to_string(), "--lifespan=off", "--no-access-log", "recording:asgi"]);
    command
}

fn node(addr: SocketAddr) -> Command {
    let mut command = Command::new("node");
    command.args(["-e", NODE, &addr.port().to_string()]);
    command
}

fn nginx(hookbox: &Hookbox, listen: SocketAddr, upstream: SocketAddr) -> Process {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .;"));
    let server = format!("server {{ listen {listen}; location / {{ proxy_pass http://{upstream}; }} }}");
    let http = format!("access_log off; {} {server}", temporary.concat());
    hookbox.write(
        "nginx.conf",
        format!("user root; daemon off; master_process off; pid pid; events {{}} http {{ {http} }}"),
    );
    sh(&hookbox.path(""), "exec nginx -e stderr -p \"$PWD\" -c nginx.conf")
}

/// Each of `signals` is one restart. After SIGTERM the server is started again, as a service manager would.
fn restart_under_a_backlog(command: impl Fn(SocketAddr) -> Command, signals: [i32; 2]) {
    for is_behind_nginx in [false, true] {
        let (own, front) = (Port::reserve(), Port::reserve());
        let url = format!("http://{}/", if is_behind_nginx { front.addr } else { own.addr });
        let hookbox = Hookbox::start(&(SHOP.to_owned() + &destination("app", "shop", &url, DEFAULT_RETRY)));
        let _nginx = is_behind_nginx.then(|| nginx(&hookbox, front.addr, own.addr));
        let start = || Process::spawn(command(own.addr).env("HANDLED", hookbox.path("handled")));
        let handled = || fs::read_to_string(hookbox.path("handled")).unwrap_or_default();
        let mut server = start();
        eventually("the application listens", || TcpStream::connect(own.addr).is_ok());
        backlog(&hookbox, 0..EVENTS);
        for (signal, share) in signals.into_iter().zip([8, 2]) {
            eventually("more are handled", || handled().lines().count() >= EVENTS / share);
            server.signal(signal);
            if signal == libc::SIGTERM {
                server.finish();
                server = start();
            }
        }
        let events = hookbox.settled();
        server.signal(libc::SIGTERM);
        server.finish();
        assert_eq!(Vec::from_iter(events.iter().filter(|it| it["status"] != "delivered")), [] as [&Value; 0]);
        assert_eq!(
            sorted(handled().lines().map(|key| key.parse::<usize>().unwrap()).collect()),
            Vec::from_iter(0..EVENTS)
        );
    }
}

#[test]
fn gunicorn_with_sync_workers_handles_each_event_once() {
    restart_under_a_backlog(|addr| gunicorn(addr, ""), [libc::SIGHUP, libc::SIGTERM]);
}

#[test]
fn gunicorn_with_threads_handles_each_event_once() {
    restart_under_a_backlog(|addr| gunicorn(addr, "--threads=2"), [libc::SIGHUP, libc::SIGTERM]);
}

#[test]
fn uvicorn_handles_each_event_once() {
    restart_under_a_backlog(uvicorn, [libc::SIGTERM; 2]);
}

#[test]
fn node_handles_each_event_once() {
    restart_under_a_backlog(node, [libc::SIGTERM; 2]);
}
