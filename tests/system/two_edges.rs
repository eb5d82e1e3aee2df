//! `examples/two-edges`: nginx, two hookboxes and a stream on three servers.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use tempfile::TempDir;

use crate::nats_server::{Bus, nats_server};
use crate::shell::{in_private_network, sh};
use crate::support::*;

const NGINX: u16 = 8180;
const EDGES: [u16; 2] = [8181, 8182];

fn example() -> TempDir {
    let (example, dir) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/two-edges"), TempDir::new().unwrap());
    for file in example.read_dir().unwrap().map(Result::unwrap).filter(|file| file.path().is_file()) {
        fs::copy(file.path(), dir.path().join(file.file_name())).unwrap();
    }
    dir
}

fn local(port: u16) -> SocketAddr {
    ([127, 0, 0, 1], port).into()
}

/// A program that is asked to stop, and so takes its children with it.
struct Parent(Option<Process>);

impl Drop for Parent {
    fn drop(&mut self) {
        if let Some(mut process) = self.0.take_if(|process| process.is_running()) {
            process.signal(libc::SIGTERM);
            process.finish();
        }
    }
}

fn serving(dir: &Path, line: &str, port: u16) -> Process {
    let process = sh(dir, &format!("PATH=$PATH:/usr/sbin exec {line}"));
    eventually(line, || Request::get("/healthz").send_to(local(port)).is_ok_and(|answer| answer.status == 200));
    process
}

/// Waits until the edge has delivered all that it took. It may take long, as long as the backlog shrinks.
fn drained(dir: &Path, edge: &str) {
    let counts = || {
        let status = sh(dir, &format!("hookbox status --json --config {edge}.toml")).finish().object();
        assert_eq!(status["destinations"][0]["dead"], 0, "{status}");
        status["destinations"][0]["pending"].as_u64().unwrap()
    };
    let mut pending = counts();
    while pending > 0 {
        pending = wait_for("the backlog shrinks", || Some(counts()).filter(|now| *now < pending));
    }
}

#[test]
fn the_example_runs_as_its_readme_says() {
    in_private_network(|| {
        let dir = example();
        let readme = fs::read_to_string(dir.path().join("README.md")).unwrap();
        let mut scripts = readme.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
        let run = Parent(Some(serving(dir.path(), scripts.next().unwrap(), NGINX)));
        for script in scripts {
            sh(dir.path(), script).finish().exits(0).mentions(&["accepted"]);
            drained(dir.path(), "edge-b");
        }
        assert_eq!(Bus::connect("127.0.0.1:4222").keys(), ["order-1", "order-2"]);
        drop(run);
        assert!([NGINX, EDGES[1], 4222, 4223].iter().all(|port| Connection::open(local(*port)).is_err()));
    });
}

/// Takes the next event until there are `total`, and like a provider repeats each until it gets 200.
/// Every third goes to both edges, and the rest through nginx.
fn provide(next: &AtomicUsize, total: usize) {
    let mut connections = std::collections::HashMap::new();
    for number in std::iter::repeat_with(|| next.fetch_add(1, SeqCst)).take_while(|number| *number < total) {
        let request = Request::post("/hooks/shop", json!({ "id": number }).to_string());
        let request = request.with("Authorization", "Bearer example-token");
        for port in if number % 3 == 0 { &EDGES[..] } else { &[NGINX] } {
            wait_for("an event is accepted", || {
                let mut connection = connections.remove(port).or_else(|| Connection::open(local(*port)).ok())?;
                connection.send(&request).ok().filter(|answer| answer.status == 200)?;
                Some(connections.insert(*port, connection))
            });
        }
    }
}

/// `TWO_EDGES_EVENTS` sets the size.
#[test]
fn every_event_is_in_the_stream_once_though_an_edge_and_the_leader_are_killed() {
    in_private_network(|| {
        let total = std::env::var("TWO_EDGES_EVENTS").map_or(10_000, |text| text.parse().unwrap());
        let example = example();
        let dir = example.path();
        let node = |number: usize| nats_server(dir, &format!("nats-{number}.conf"));
        let mut nodes = [1, 2, 3].map(node);
        let bus = Bus::connect("127.0.0.1:4221");
        let stream: Value = serde_json::from_slice(&fs::read(dir.join("stream.json")).unwrap()).unwrap();
        eventually("the stream is made", || {
            let made = bus.runtime.block_on(bus.jetstream.request::<_, _, Value>("STREAM.CREATE.hooks", &stream));
            made.is_ok_and(|answer| answer["error"].is_null())
        });
        let edge_a = || serving(dir, "hookbox serve --config edge-a.toml", EDGES[0]);
        let (mut edge, _other) = (edge_a(), serving(dir, "hookbox serve --config edge-b.toml", EDGES[1]));
        let _nginx = Parent(Some(serving(dir, "nginx -p \"$PWD\" -c nginx.conf -e stderr", NGINX)));

        let sent = AtomicUsize::new(0);
        let reach = |goal: usize| {
            while let before = sent.load(SeqCst)
                && before < goal
            {
                eventually("more is sent", || sent.load(SeqCst) > before);
            }
        };
        thread::scope(|scope| {
            (0..24).for_each(|_| drop(scope.spawn(|| provide(&sent, total))));
            reach(total / 4);
            edge.signal(libc::SIGKILL);
            eventually("the edge has ended", || !edge.is_running());
            edge = edge_a();

            let leader = || bus.stream().cached_info().cluster.clone()?.leader?.strip_prefix("nats-")?.parse().ok();
            let first: usize = wait_for("the stream has a leader", leader);
            reach(total / 2);
            nodes[first - 1].signal(libc::SIGKILL);
            eventually("another server leads", || leader().is_some_and(|leader| leader != first));
            nodes[first - 1] = node(first);
        });
        drained(dir, "edge-a");
        drained(dir, "edge-b");

        let mut copies = vec![0; total];
        bus.keys().iter().for_each(|key| copies[key.parse::<usize>().unwrap()] += 1);
        let wrong: Vec<_> = copies.iter().enumerate().filter(|(_, copies)| **copies != 1).collect();
        assert!(wrong.is_empty(), "{} events are not there once; (event, copies): {wrong:?}", wrong.len());
    });
}
