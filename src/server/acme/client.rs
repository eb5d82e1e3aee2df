//! HTTPS to the ACME server, a connection a request. No request goes before the last `Retry-After` allows.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST, RETRY_AFTER};
use http::{HeaderMap, Method, Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use instant_acme::{BodyWrapper, BytesResponse, HttpClient};
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use crate::model::{clipped, rough};
use crate::setting::Site;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_ANSWER: usize = 1 << 20;
/// An order is given up rather than kept waiting for longer, so that `status` shows why nothing happens.
const LONGEST_PAUSE: Duration = Duration::from_mins(2);
/// Let's Encrypt's longest limit runs for a week.
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(7 * 24);

type Outgoing = Request<BodyWrapper<Bytes>>;

#[derive(Clone)]
pub struct Client {
    tls: TlsConnector,
    not_before: Arc<Mutex<Instant>>,
}

impl Client {
    pub fn new(tls: Arc<ClientConfig>) -> Self {
        Self { tls: tls.into(), not_before: Arc::new(Instant::now().into()) }
    }

    /// What is left of the pause that the server has asked for.
    pub fn time_to_wait(&self) -> Duration {
        self.not_before.lock().saturating_duration_since(Instant::now())
    }

    async fn send(&self, request: Outgoing) -> anyhow::Result<BytesResponse> {
        let pause = self.time_to_wait();
        ensure!(pause <= LONGEST_PAUSE, "the server asks for a pause of {}", rough(pause));
        sleep(pause).await;
        let is_post = request.method() == Method::POST;
        let answer = timeout(REQUEST_TIMEOUT, self.exchange(request)).await.context("no answer came in time")??;
        let (parts, body) = answer.into_parts();
        if let Some(pause) = retry_after(&parts.headers) {
            *self.not_before.lock() = Instant::now() + pause.min(LONGEST_RETRY_AFTER);
        }
        // instant-acme explains a POST's problem document. Of any other failure it would say only that it is not JSON.
        let is_json =
            parts.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.to_str().is_ok_and(|it| it.contains("json")));
        if !(parts.status.is_success() || is_post && is_json) {
            bail!("it answered {}: {}", parts.status, clipped(String::from_utf8_lossy(&body).trim(), 1000));
        }
        Ok(BytesResponse { parts, body: Box::new(body) })
    }

    async fn exchange(&self, mut request: Outgoing) -> anyhow::Result<Response<Bytes>> {
        let site = Site { https: true, authority: request.uri().authority().context("it names no host")?.clone() };
        *request.uri_mut() = request.uri().path_and_query().map_or("/", |target| target.as_str()).parse()?;
        request.headers_mut().insert(HOST, site.authority.as_str().parse()?);
        let stream = TcpStream::connect((site.host(), site.port())).await?;
        let stream = self.tls.connect(site.host().to_owned().try_into()?, stream).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        // It ends when `sender` and the answer are dropped.
        tokio::spawn(connection);
        let (parts, body) = sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, LARGEST_ANSWER).collect().await.map_err(anyhow::Error::from_boxed)?;
        Ok(Response::from_parts(parts, body.to_bytes()))
    }
}

impl HttpClient for Client {
    fn request(
        &self,
        request: Outgoing,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, instant_acme::Error>> + Send>> {
        let (client, url) = (self.clone(), request.uri().to_string());
        Box::pin(async move {
            client.send(request).await.map_err(|error| instant_acme::Error::Other(format!("{url}: {error:#}").into()))
        })
    }
}

/// The header holds seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
    }
}
