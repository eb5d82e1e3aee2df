//! The public listener: from a connection to a verified request in the inbox, and the answer.

mod answer;
mod body;
mod connections;
pub mod listener;
mod origin;

use std::sync::Arc;
use std::time::Instant;

use http::header::CONTENT_ENCODING;
use http::{Method, StatusCode};
use hyper::body::{Body, Incoming};
use tokio::sync::{Semaphore, watch};

use self::answer::Answer;
pub use self::answer::{health, receipt, refusal};
use self::body::Budget;
pub use self::connections::Peer;
use crate::activity;
use crate::config::{Config, Endpoint, Settings, Source};
use crate::inbox::{Inbox, Routed};
use crate::model::{Origin, Received, Request, clipped, printable};
use crate::provider::{Arrival, Refusal, Reply, Verdict};

/// A larger body is verified and split on another thread, where it keeps no other request waiting.
const INLINE_BODY: usize = 128 * 1024;

pub struct Ingest {
    inbox: Arc<Inbox>,
    settings: watch::Receiver<Arc<Settings>>,
    budget: Budget,
    /// One gzipped body is inflated at a time, since each may grow to `max_body`.
    inflating: Semaphore,
}

enum Verified {
    Handshake(Reply),
    Store(Box<Routed>, Option<Reply>),
}

impl Ingest {
    pub fn new(inbox: Arc<Inbox>, settings: watch::Receiver<Arc<Settings>>) -> Self {
        Self { budget: Budget::new(inbox.store.dir().clone()), inbox, settings, inflating: Semaphore::new(1) }
    }

    pub async fn handle(self: Arc<Self>, request: http::Request<Incoming>, peer: Arc<Peer>) -> Answer {
        if request.uri().path() == "/healthz" && matches!(*request.method(), Method::GET | Method::HEAD) {
            return health(self.inbox.is_healthy());
        }
        let settings = self.settings.borrow().clone();
        let (head, mut body) = request.into_parts();
        let (client, origin) = origin::of(&head, &peer, &settings.config.trusted_proxies);
        let found = find_source(&settings.config, head.uri.path());
        let result = match found {
            None => Err(refused(StatusCode::NOT_FOUND, format!("no source has the path {}", head.uri.path()))),
            Some((_, endpoint, _)) if endpoint.allow_ips.as_ref().is_some_and(|allowed| !allowed.contains(client)) => {
                Err(refused(StatusCode::FORBIDDEN, format!("{client} is not in allow_ips")))
            }
            Some((source, _, subpath)) => {
                let request = Request {
                    method: head.method,
                    path: head.uri.path().to_owned(),
                    subpath: subpath.to_owned(),
                    query: head.uri.query().unwrap_or_default().to_owned(),
                    headers: head.headers,
                    body: Default::default(),
                };
                self.receive(&settings, source, request, origin, &mut body, &peer).await
            }
        };
        result.unwrap_or_else(|Refusal { status, cause }| {
            body::discard(body);
            self.inbox.activity.refused(activity::Refusal {
                at: self.inbox.store.now(),
                source: found.map(|(source, ..)| source.name.clone()),
                client: client.to_string(),
                status: status.as_u16(),
                cause: clipped(&printable(cause), 400),
                count: 1,
            });
            answer::reply(refusal(status, found.map(|(_, endpoint, _)| &endpoint.provider)))
        })
    }

    async fn receive(
        &self,
        settings: &Arc<Settings>,
        source: &Arc<Source>,
        mut request: Request,
        origin: Origin,
        body: &mut Incoming,
        peer: &Peer,
    ) -> Result<Answer, Refusal> {
        let stated = body.size_hint().lower().try_into().unwrap_or(usize::MAX);
        screen(endpoint_of(source), &request.method, stated, settings.config.max_body)?;
        request.body = self.budget.read(body, &settings.config).await?;
        let started = Instant::now();
        let is_encoded = request.headers.contains_key(CONTENT_ENCODING);
        let is_heavy = is_encoded || request.body.len() > INLINE_BODY;
        let verify = {
            let (settings, source, now) = (settings.clone(), source.clone(), self.inbox.store.now());
            move || verify(&settings, &source, Received { request, origin }, now)
        };
        let verified = if is_heavy {
            let _turn = if is_encoded { self.inflating.acquire().await.ok() } else { None };
            tokio::task::spawn_blocking(verify).await.map_err(unavailable)??
        } else {
            verify()?
        };
        match verified {
            Verified::Handshake(reply) => {
                self.inbox.activity.shook_hands(&source.name);
                Ok(answer::reply(reply))
            }
            Verified::Store(routed, reply) => {
                peer.prove();
                let stored = self.inbox.receive(*routed, &settings.config, ()).await.map_err(unavailable)?;
                self.inbox.activity.acknowledgement_seconds.observe(started.elapsed().as_secs_f64());
                Ok(answer::reply(reply.unwrap_or_else(|| receipt(stored))))
            }
        }
    }
}

/// What can be refused without reading the body.
pub fn screen(endpoint: &Endpoint, method: &Method, length: usize, max_body: usize) -> Result<(), Refusal> {
    if !endpoint.provider.methods().contains(method) {
        return Err(refused(StatusCode::METHOD_NOT_ALLOWED, format!("the provider never uses {method}")));
    }
    body::check_size(length, max_body)
}

fn endpoint_of(source: &Source) -> &Endpoint {
    source.endpoint.as_ref().expect("it was found by its path")
}

fn refused(status: StatusCode, cause: impl ToString) -> Refusal {
    Refusal { status, cause: cause.to_string() }
}

fn unavailable(cause: impl ToString) -> Refusal {
    refused(StatusCode::SERVICE_UNAVAILABLE, cause)
}

/// The source with the longest path that `path` lies under, and the rest of `path`.
fn find_source<'a>(config: &'a Config, path: &'a str) -> Option<(&'a Arc<Source>, &'a Endpoint, &'a str)> {
    let matches = config.endpoints().filter_map(|(source, endpoint)| Some((source, endpoint, endpoint.subpath(path)?)));
    matches.max_by_key(|(_, endpoint, _)| endpoint.path.len())
}

fn verify(
    settings: &Settings,
    source: &Source,
    mut received: Received,
    now: jiff::Timestamp,
) -> Result<Verified, Refusal> {
    let endpoint = endpoint_of(source);
    let url = endpoint.provider.needs_public_url().then(|| endpoint.public_url_of(&received.request)).flatten();
    let arrival = Arrival { source: &source.name, url: url.as_deref(), now, max_body: settings.config.max_body };
    match endpoint.provider.receive(&settings.credentials[&source.name], &received.request, &arrival) {
        Verdict::Refused(refusal) => Err(refusal),
        Verdict::Handshake(reply) => Ok(Verified::Handshake(reply)),
        Verdict::Accepted(mut accepted) => {
            endpoint.provider.strip_credentials(&mut received.request);
            let reply = accepted.reply.take();
            Ok(Verified::Store(Routed::new(&settings.config, source, received, accepted).into(), reply))
        }
    }
}
