//! The real binary, with a folder and a port of its own.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{
    Connection, Output, Port, Process, Request, Response, Value, column, eventually, rows, shop_event, wait_for,
};

pub const BINARY: &str = env!("CARGO_BIN_EXE_hookbox");

pub struct Hookbox {
    pub binary: PathBuf,
    /// Otherwise a panic in the server's log fails the test.
    pub expects_panic: bool,
    server: Option<Process>,
    /// What earlier runs of the server logged.
    old_log: String,
    port: Port,
    dir: TempDir,
}

impl Hookbox {
    /// Configured but not running.
    pub fn new(config: &str) -> Self {
        let hookbox = Self {
            binary: std::env::var_os("HOOKBOX_UNDER_TEST")
                .map_or(BINARY.into(), |path| std::path::absolute(path).unwrap()),
            expects_panic: false,
            server: None,
            old_log: String::new(),
            port: Port::reserve(),
            dir: TempDir::new().unwrap(),
        };
        hookbox.configure(config);
        hookbox
    }

    #[track_caller]
    pub fn start(config: &str) -> Self {
        let mut hookbox = Self::new(config);
        hookbox.serve();
        hookbox
    }

    /// Writes `hookbox.toml`: a `listen` line, then `config`.
    pub fn configure(&self, config: &str) {
        self.write("hookbox.toml", format!("listen = '{}'\n{config}\n", self.port.addr));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn database(&self) -> PathBuf {
        self.path("hookbox-data/hookbox.db")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    // The server

    #[track_caller]
    pub fn serve(&mut self) {
        self.serve_with(|_| ());
    }

    /// Starts the server and waits until it is ready. `adjust` may set its environment or limits.
    #[track_caller]
    pub fn serve_with(&mut self, adjust: impl FnOnce(&mut Command)) {
        let mut command = self.command(&["serve"]);
        adjust(&mut command);
        self.serve_as(&mut command);
    }

    /// As `serve`, through a wrapper that ends by becoming the server.
    #[track_caller]
    pub fn serve_as(&mut self, command: &mut Command) {
        self.serve_process(Process::spawn(command));
    }

    #[track_caller]
    pub fn serve_process(&mut self, server: Process) {
        assert!(self.server.is_none(), "the server is already running");
        let server = self.server.insert(server);
        eventually("the server is ready", || {
            assert!(server.is_running(), "the server ended before it was ready");
            announced(server, "listening on ").is_some()
        });
    }

    #[track_caller]
    pub fn server(&mut self) -> &mut Process {
        self.server.as_mut().expect("the server is not running")
    }

    /// Sends SIGTERM and expects a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        self.server().signal(libc::SIGTERM);
        self.wait_for_exit().exits(0);
    }

    #[track_caller]
    pub fn kill(&mut self) {
        self.server().signal(libc::SIGKILL);
        self.wait_for_exit();
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> Output {
        let output = self.server.take().expect("the server is not running").finish();
        self.old_log += &output.stderr;
        output
    }

    #[track_caller]
    pub fn restart(&mut self) {
        self.stop();
        self.serve();
    }

    /// Writes a new configuration and sends SIGHUP. The caller waits for the effect that it expects.
    #[track_caller]
    pub fn reload(&mut self, config: &str) {
        self.configure(config);
        self.server().signal(libc::SIGHUP);
    }

    /// Everything that the server has logged, over all its runs.
    pub fn log(&self) -> String {
        self.old_log.clone() + &self.server.as_ref().map(Process::stderr).unwrap_or_default()
    }

    /// The most memory that the server has held at once.
    pub fn peak_memory_mib(&mut self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.server().pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
    }

    // Requests

    /// The public listener; the same after a restart.
    pub fn addr(&self) -> SocketAddr {
        self.server.as_ref().and_then(|server| announced(server, "listening on ")).unwrap_or(self.port.addr)
    }

    #[track_caller]
    pub fn admin_addr(&self) -> SocketAddr {
        wait_for("the admin listener is ready", || announced(self.server.as_ref()?, "admin on "))
    }

    #[track_caller]
    pub fn send(&self, request: &Request) -> Response {
        request.send_to(self.addr()).unwrap_or_else(|error| panic!("no answer for {}: {error}", request.target))
    }

    /// Sends a request that must get 200.
    #[track_caller]
    pub fn accept(&self, request: &Request) -> Response {
        let response = self.send(request);
        assert_eq!(response.status, 200, "{} {} got {}", request.method, request.target, response.text());
        response
    }

    /// Posts to the source [`super::SHOP`], and returns the answer's JSON.
    #[track_caller]
    pub fn post(&self, body: Value) -> Value {
        self.accept(&Request::post("/hooks/shop", body.to_string())).json()
    }

    /// Posts an event with this key to the source [`super::SHOP`].
    #[track_caller]
    pub fn event(&self, key: impl ToString) -> Value {
        self.accept(&shop_event(key)).json()
    }

    /// Sends requests that must each get 200, over several connections and so in no particular order.
    pub fn accept_all(&self, requests: impl IntoIterator<Item = Request>) {
        let (addr, requests) = (self.addr(), Vec::from_iter(requests));
        std::thread::scope(|scope| {
            for share in requests.chunks(requests.len().div_ceil(8)) {
                scope.spawn(move || {
                    let mut connection = Connection::open(addr).unwrap();
                    for request in share {
                        assert_eq!(connection.send(request).unwrap().status, 200);
                    }
                });
            }
        });
    }

    /// As [`Hookbox::event`], for many at once.
    pub fn events(&self, keys: impl IntoIterator<Item = impl ToString>) {
        self.accept_all(keys.into_iter().map(shop_event));
    }

    // Commands

    /// A command to be run in the folder, untouched by the developer's own environment.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).current_dir(&self.dir).env_clear().env("TZ", "UTC").env("RUST_BACKTRACE", "1");
        command
    }

    /// Starts a command whose arguments hold no spaces.
    #[track_caller]
    pub fn spawn(&self, line: &str) -> Process {
        Process::spawn(&mut self.command(&line.split_whitespace().collect::<Vec<_>>()))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Output {
        self.spawn(line).finish()
    }

    #[track_caller]
    pub fn run_args(&self, args: &[&str]) -> Output {
        Process::spawn(&mut self.command(args)).finish()
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn ok(&self, line: &str) -> Output {
        self.run(line).exits(0)
    }

    #[track_caller]
    pub fn list(&self, filters: &str) -> Vec<Value> {
        self.ok(&format!("list --json {filters}")).json()
    }

    #[track_caller]
    pub fn keys(&self, filters: &str) -> Vec<String> {
        column(&self.list(filters), "key")
    }

    #[track_caller]
    pub fn show(&self, event: &str) -> Value {
        self.run_args(&["show", "--json", event]).exits(0).object()
    }

    /// The report, whatever the exit code.
    #[track_caller]
    pub fn status(&self) -> Value {
        self.run("status --json").object()
    }

    /// The problem of this kind in `status`, once there is one.
    #[track_caller]
    pub fn wait_for_problem(&self, kind: &str) -> Value {
        wait_for(&format!("status shows {kind}"), || {
            rows(&self.status()["problems"]).iter().find(|problem| problem["kind"] == kind).cloned()
        })
    }

    /// Every event, once no delivery is pending.
    #[track_caller]
    pub fn settled(&self) -> Vec<Value> {
        wait_for("no delivery is pending", || {
            let events = self.list("");
            let mut deliveries = events.iter().flat_map(|event| rows(&event["deliveries"]));
            deliveries.all(|delivery| delivery["status"] != "pending").then_some(events)
        })
    }
}

impl Drop for Hookbox {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let config = fs::read_to_string(self.path("hookbox.toml")).unwrap_or_default();
            eprintln!("--- hookbox.toml\n{config}--- log of earlier runs\n{}", self.old_log);
        } else if !self.expects_panic {
            assert!(!self.log().contains("panicked at"), "the server panicked:\n{}", self.log());
        }
    }
}

/// The address in a whole line such as `listening on http://127.0.0.1:8080`.
fn announced(server: &Process, words: &str) -> Option<SocketAddr> {
    let log = server.stderr();
    let url = log.split_once(words)?.1.split_once('\n')?.0;
    let addr = url.split_once("://")?.1;
    addr.split([' ', '/', ',', ';']).next()?.parse().ok()
}
