//! A real NATS server, and a client that looks at its streams.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use async_nats::jetstream::consumer::pull::OrderedConfig;
use async_nats::jetstream::{self, stream};
use async_nats::{ConnectOptions, Message};
use futures_util::StreamExt;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::support::*;

pub struct NatsServer {
    process: Option<Process>,
    pub port: Port,
    dir: TempDir,
}

impl NatsServer {
    /// Configured but not running.
    pub fn new(settings: &str) -> Self {
        let server = Self { process: None, port: Port::reserve(), dir: TempDir::new().unwrap() };
        let config = format!("listen: {}\njetstream {{ store_dir: store }}\n{settings}", server.port.addr);
        fs::write(server.path("nats.conf"), config).unwrap();
        server
    }

    /// Running, with the stream `hooks` for `hooks.>`.
    pub fn with_stream(settings: &str) -> (Self, Bus) {
        let mut server = Self::new(settings);
        server.serve();
        let bus = Bus::connect(&server.url());
        bus.create(hooks());
        (server, bus)
    }

    pub fn serve(&mut self) {
        self.process = Some(nats_server(self.dir.path(), "nats.conf"));
    }

    pub fn signal(&mut self, signal: i32) {
        self.process.as_mut().unwrap().signal(signal);
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn url(&self) -> String {
        format!("nats://{}", self.port.addr)
    }
}

pub fn nats_server(dir: &std::path::Path, config: &str) -> Process {
    let mut server = Process::spawn(Command::new("/usr/sbin/nats-server").args(["--config", config]).current_dir(dir));
    eventually("nats-server is ready", || {
        assert!(server.is_running(), "nats-server ended");
        server.stderr().contains("Server is ready")
    });
    server
}

pub fn hooks() -> stream::Config {
    stream::Config { name: "hooks".into(), subjects: vec!["hooks.>".into()], ..Default::default() }
}

/// A destination called `bus`. `settings` may name the subject.
pub fn bus_destination(source: &str, url: &str, settings: &str) -> String {
    let subject = if settings.contains("subject") { "" } else { "subject = 'hooks.{source}'" };
    format!("\n[destinations.bus]\nsources = ['{source}']\nnats = '{url}'\n{subject}\n{settings}\n")
}

pub fn shop_to_bus(url: &str, settings: &str) -> String {
    SHOP.to_owned() + &bus_destination("shop", url, settings)
}

pub fn header<'a>(message: &'a Message, name: &str) -> Option<&'a str> {
    message.headers.as_ref()?.get(name).map(|value| value.as_str())
}

pub struct Bus {
    pub client: async_nats::Client,
    pub jetstream: jetstream::Context,
    pub runtime: Runtime,
}

impl Bus {
    pub fn connect(url: &str) -> Self {
        Self::connect_with(url, ConnectOptions::new())
    }

    pub fn connect_with(url: &str, options: ConnectOptions) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let client = runtime.block_on(options.connect(url)).unwrap();
        let mut jetstream = runtime.block_on(async { jetstream::new(client.clone()) });
        jetstream.set_timeout(std::time::Duration::from_secs(2));
        Self { client, jetstream, runtime }
    }

    /// Waits for a cluster to have a leader.
    pub fn create(&self, config: stream::Config) {
        wait_for("the stream is made", || self.runtime.block_on(self.jetstream.create_stream(config.clone())).ok());
    }

    pub fn update(&self, config: stream::Config) {
        self.runtime.block_on(self.jetstream.update_stream(config)).unwrap();
    }

    pub fn stream(&self) -> stream::Stream {
        wait_for("the stream answers", || self.runtime.block_on(self.jetstream.get_stream("hooks")).ok())
    }

    /// All that the stream `hooks` holds, in order.
    pub fn messages(&self) -> Vec<Message> {
        let stream = self.stream();
        let count = stream.cached_info().state.messages as usize;
        let consumer = wait_for("a consumer is made", || {
            self.runtime.block_on(stream.create_consumer(OrderedConfig::default())).ok()
        });
        self.runtime.block_on(async {
            let messages = consumer.messages().await.unwrap().take(count).map(|message| message.unwrap().message);
            tokio::time::timeout(4 * LONGEST_WAIT, messages.collect()).await.unwrap()
        })
    }

    pub fn headers(&self, name: &str) -> Vec<String> {
        self.messages().iter().map(|message| header(message, name).unwrap().to_owned()).collect()
    }

    pub fn keys(&self) -> Vec<String> {
        self.headers("Hookbox-Key")
    }
}
