//! One HTTP/1.1 connection. Owning it, rather than using a pooled client, tells us whether a request was ever written.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use http::header::{LOCATION, RETRY_AFTER};
use http::response::Parts;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use crate::config::HttpTarget;
use crate::model::{Attempt, Outcome, Request, clipped, elapsed, rough};
use crate::net::tls;
use crate::setting::Site;

/// The status settles an attempt. The body is only for the record, and to free the connection.
const BODY_PATIENCE: Duration = Duration::from_secs(1);
const LONGEST_BODY: usize = 256 * 1024;

static TLS: LazyLock<TlsConnector> = LazyLock::new(|| tls::client_trusting(None).into());

pub type Outgoing = http::Request<Full<Bytes>>;

pub struct Connection {
    sender: SendRequest<Full<Bytes>>,
    /// Drives the socket. `None` once the connection is in no state to be used again.
    driver: Option<AbortOnDropHandle<hyper::Result<()>>>,
}

pub fn prepare(Request { method, path, query, headers, body, .. }: Request) -> Result<Outgoing, String> {
    let mut request = http::Request::new(Full::new(body));
    let target = if query.is_empty() { path } else { format!("{path}?{query}") };
    *request.uri_mut() = target.try_into().map_err(|error| format!("the URL for this event is not valid: {error}"))?;
    *request.method_mut() = method;
    *request.headers_mut() = headers;
    Ok(request)
}

/// One request on a connection of its own.
pub async fn post(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request,
    timeout: Duration,
    now: Timestamp,
) -> Outcome {
    let exchange = async {
        let mut connection = Connection::handshake(stream).await.map_err(|error| error.to_string())?;
        let sent = connection.send(prepare(request)?, timeout, now).await;
        sent.map_err(|_| "the connection closed".to_owned())
    };
    exchange.await.unwrap_or_else(Outcome::NotSent)
}

impl Connection {
    /// The error does not repeat the URL, which may hold a secret.
    pub async fn open(target: &HttpTarget) -> Result<Self, String> {
        let site = &target.url.site;
        let open = async {
            match &target.unix_socket {
                Some(path) => Self::secure(UnixStream::connect(path).await?, site).await,
                None => Self::secure(connect_tcp(site).await?, site).await,
            }
        };
        open.await.map_err(|error| format!("cannot connect: {error}"))
    }

    async fn secure(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, site: &Site) -> io::Result<Self> {
        if !site.https {
            return Self::handshake(stream).await;
        }
        let name = site.host().to_owned().try_into().map_err(io::Error::other)?;
        Self::handshake(TLS.connect(name, stream).await?).await
    }

    async fn handshake(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> io::Result<Self> {
        let handshake = Builder::new().title_case_headers(true).handshake(TokioIo::new(stream));
        let (sender, driver) = handshake.await.map_err(io::Error::other)?;
        Ok(Self { sender, driver: Some(AbortOnDropHandle::new(tokio::spawn(driver))) })
    }

    pub fn is_closed(&self) -> bool {
        self.driver.is_none() || self.sender.is_closed()
    }

    /// Gives the request back if none of it was written.
    pub async fn send(
        &mut self,
        request: Outgoing,
        timeout: Duration,
        now: Timestamp,
    ) -> Result<Outcome, Box<Outgoing>> {
        let deadline = Instant::now() + timeout;
        // Put back only after a whole exchange, so that every other way out closes the socket.
        let driver = self.driver.take();
        // An application that answered without reading its last request leaves the connection stuck.
        let ready = timeout_at(deadline.min(Instant::now() + BODY_PATIENCE), self.sender.ready()).await;
        if driver.is_none() || !matches!(ready, Ok(Ok(()))) {
            return Err(request.into());
        }
        let (head, body) = match timeout_at(deadline, self.sender.try_send_request(request)).await {
            Ok(Ok(response)) => response.into_parts(),
            Ok(Err(mut error)) => match error.take_message() {
                Some(unsent) => return Err(unsent.into()),
                None => {
                    return Ok(Outcome::NoAnswer(format!("no answer: {:#}", anyhow::Error::new(error.into_error()))));
                }
            },
            Err(_) => return Ok(Outcome::NoAnswer(format!("timeout: no answer in {}", rough(timeout)))),
        };
        let mut start = Vec::new();
        if timeout_at(deadline.min(Instant::now() + BODY_PATIENCE), drain(body, &mut start)).await == Ok(true) {
            self.driver = driver;
        }
        Ok(answered(&head, &start, now))
    }
}

async fn connect_tcp(site: &Site) -> io::Result<TcpStream> {
    let stream = if site.is_localhost() {
        // Both families, whatever /etc/hosts says or lacks.
        let loopback: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        TcpStream::connect(&loopback.map(|ip| SocketAddr::new(ip, site.port()))[..]).await?
    } else {
        TcpStream::connect((site.host(), site.port())).await?
    };
    // Now and then the kernel picks the very port that nothing listens on, and connects the socket to itself.
    if stream.local_addr()? == stream.peer_addr()? {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Keeps the start of a body, and returns whether it was read to its end.
async fn drain(mut body: Incoming, start: &mut Vec<u8>) -> bool {
    let mut length = 0;
    while let Some(frame) = body.frame().await {
        let Ok(frame) = frame else { return false };
        let data = frame.into_data().unwrap_or_default();
        start.extend_from_slice(&data[..data.len().min(Attempt::ANSWER_BYTES - start.len())]);
        length += data.len();
        if length > LONGEST_BODY {
            return false;
        }
    }
    true
}

/// Redirects and error pages repeat the path that was asked for, and some URLs keep their secret there.
pub fn without_path(mut outcome: Outcome, secret: Option<String>) -> Outcome {
    if let (Outcome::Answered { body, location, .. }, Some(path)) = (&mut outcome, secret.filter(|path| path != "/")) {
        for text in location.iter_mut().chain([body]) {
            *text = text.replace(path.trim_end_matches('/'), "/…");
        }
    }
    outcome
}

fn answered(head: &Parts, body: &[u8], now: Timestamp) -> Outcome {
    let header = |name| head.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let retry_after = header(RETRY_AFTER).and_then(|text| {
        let date = || jiff::fmt::rfc2822::parse(&text).ok().map(|date| elapsed(now, date.timestamp()));
        text.parse().ok().map(Duration::from_secs).or_else(date)
    });
    let location = header(LOCATION).filter(|_| head.status.is_redirection());
    // A redirect repeats the query, where a token may be.
    let location = location.map(|location| clipped(location.split('?').next().unwrap_or_default(), 300));
    Outcome::Answered { status: head.status, body: String::from_utf8_lossy(body).into_owned(), location, retry_after }
}
