//! Plays the provider: many connections, each with one request in flight.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep_until, timeout};
use tokio_rustls::TlsConnector;

use crate::events::{Events, Id, Request};
use crate::http::Connection;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub path: String,
    pub tls: Option<TlsConnector>,
}

impl Endpoint {
    pub fn plain(address: SocketAddr, path: &str) -> Self {
        Self { address, path: path.into(), tls: None }
    }

    pub async fn connect(&self) -> io::Result<Connection> {
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        Ok(match &self.tls {
            Some(tls) => Connection::new(tls.connect(self.address.ip().into(), stream).await?),
            None => Connection::new(stream),
        })
    }

    /// The status of a GET, and the cookie that it sets.
    pub async fn get(&self, path: &str, cookie: &str) -> Result<(u16, Option<String>)> {
        let request = format!("GET {path} HTTP/1.1\r\nHost: {}\r\nCookie: {cookie}\r\n\r\n", self.address);
        let exchange = async {
            let mut connection = self.connect().await?;
            connection.write(request.as_bytes()).await?;
            let response = connection.read().await?;
            let cookie = response.header("set-cookie").and_then(|header| header.split(';').next());
            Ok((response.status(), cookie.map(str::to_owned)))
        };
        timeout(ANSWER_TIMEOUT, exchange).await?
    }
}

#[derive(Clone, Copy)]
enum Limit {
    Time(Duration),
    Requests(usize),
}

#[derive(Clone)]
pub struct Load {
    limit: Limit,
    connections: usize,
    keep_alive: bool,
    per_second: Option<f64>,
    expected: Range<u16>,
}

impl Load {
    pub fn lasting(time: Duration) -> Self {
        Self { limit: Limit::Time(time), connections: 64, keep_alive: true, per_second: None, expected: 200..300 }
    }

    pub fn of(requests: usize) -> Self {
        Self { limit: Limit::Requests(requests), ..Self::lasting(Duration::ZERO) }
    }

    pub fn connections(self, connections: usize) -> Self {
        Self { connections, ..self }
    }

    pub fn without_keep_alive(self) -> Self {
        Self { keep_alive: false, ..self }
    }

    /// An open loop: requests go on a schedule. One that a slow answer holds back is timed from when it was due.
    pub fn paced(self, per_second: f64) -> Self {
        Self { per_second: Some(per_second), ..self }
    }

    /// Counts this status in place of 2xx.
    pub fn expecting(self, status: u16) -> Self {
        Self { expected: status..status + 1, ..self }
    }
}

/// What the server answered to a load.
pub struct Sent {
    pub started: Instant,
    pub ended: Instant,
    /// Each acknowledged event, and when it was sent.
    pub events: Vec<(Id, Instant)>,
    /// One for each acknowledged request.
    pub latencies: Vec<Duration>,
    /// Every other status or error, with its count.
    pub others: BTreeMap<String, usize>,
}

struct Sender {
    endpoint: Endpoint,
    load: Load,
    events: RefCell<Events>,
    sent: RefCell<Sent>,
}

pub async fn send(endpoint: &Endpoint, load: Load, events: Events) -> Result<Sent> {
    let mut connections = Vec::new();
    for _ in 0..load.connections {
        connections.push(if load.keep_alive { Some(endpoint.connect().await.context("connecting")?) } else { None });
    }
    let started = Instant::now();
    let sent = Sent { started, ended: started, events: Vec::new(), latencies: Vec::new(), others: BTreeMap::new() };
    let sender = Rc::new(Sender { endpoint: endpoint.clone(), load, events: events.into(), sent: sent.into() });

    let mut tasks = JoinSet::new();
    for (index, connection) in connections.into_iter().enumerate() {
        tasks.spawn_local(Rc::clone(&sender).drive(index, connection));
    }
    while let Some(result) = tasks.join_next().await {
        result??;
    }
    let sent = Rc::into_inner(sender).expect("every connection has ended").sent.into_inner();
    ensure!(!sent.latencies.is_empty(), "no request got the expected answer: {:?}", sent.others);
    Ok(sent)
}

impl Sender {
    /// Sends every nth request of the load, starting with number `first`.
    async fn drive(self: Rc<Self>, first: usize, mut kept: Option<Connection>) -> Result<()> {
        let Self { endpoint, load, .. } = &*self;
        let started = self.sent.borrow().started;
        let close = if load.keep_alive { "" } else { "Connection: close\r\n" };
        let common_headers = format!("Host: {}\r\n{close}", endpoint.address);
        let mut request = Request { path: endpoint.path.clone(), common_headers, ..Request::default() };

        for number in (first..).step_by(load.connections) {
            let due = load.per_second.map(|rate| started + Duration::from_secs_f64(number as f64 / rate));
            match load.limit {
                Limit::Requests(count) if number >= count => break,
                Limit::Time(time) if due.unwrap_or_else(Instant::now) >= started + time => break,
                _ => {}
            }
            let overdue_since = due.filter(|due| *due < Instant::now());
            if let (Some(due), None) = (due, overdue_since) {
                sleep_until(due.into()).await;
            }
            request.bytes.clear();
            request.ids.clear();
            self.events.borrow_mut()(&mut request);

            let sent_at = overdue_since.unwrap_or_else(Instant::now);
            timeout(ANSWER_TIMEOUT, self.exchange(&mut kept, &request, sent_at)).await.context("no answer")??;
        }
        Ok(())
    }

    async fn exchange(&self, kept: &mut Option<Connection>, request: &Request, sent_at: Instant) -> Result<()> {
        let mut connection = match kept.take() {
            Some(connection) => connection,
            None => self.endpoint.connect().await.context("connecting")?,
        };
        let answer = async {
            connection.write(&request.bytes).await?;
            let response = connection.read().await?;
            io::Result::Ok((response.status(), response.header("connection") == Some("close")))
        };
        match answer.await {
            Ok((status, closing)) => {
                self.record(request, sent_at, Ok(status));
                if closing || !self.load.keep_alive { connection.closed().await } else { *kept = Some(connection) }
            }
            Err(error) => self.record(request, sent_at, Err(error)),
        }
        Ok(())
    }

    fn record(&self, request: &Request, sent_at: Instant, answer: io::Result<u16>) {
        let (mut sent, now) = (self.sent.borrow_mut(), Instant::now());
        sent.ended = now;
        match answer {
            Ok(status) if self.load.expected.contains(&status) => {
                sent.latencies.push(now - sent_at);
                sent.events.extend(request.ids.iter().map(|id| (*id, sent_at)));
            }
            Ok(status) => *sent.others.entry(format!("status {status}")).or_default() += 1,
            Err(error) => *sent.others.entry(error.kind().to_string()).or_default() += 1,
        }
    }
}
