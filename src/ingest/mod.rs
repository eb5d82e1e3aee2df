//! The public listener: from a connection to a verified request in the inbox, and the answer.

mod answer;
mod body;
mod challenges;
mod connections;
mod conversation;
pub mod keys;
pub mod listener;
pub mod offered;
mod origin;
mod request_line;
mod verify;

use std::sync::Arc;
use std::time::Instant;

use http::header::AUTHORIZATION;
use http::{Method, StatusCode};
use hyper::body::{Body, Incoming};
use tokio::sync::{Semaphore, watch};

use self::answer::Answer;
pub use self::answer::{health, receipt, refusal};
use self::body::Budget;
use self::challenges::Challenges;
pub use self::connections::Peer;
use self::keys::Fetcher;
use self::verify::{TurnedAway, Verified};
use crate::activity::{self, Stray};
use crate::config::{Config, Endpoint, Settings, Source};
use crate::inbox::{Inbox, NotStored};
use crate::model::{Name, Origin, Received, Request, clipped, printable};
use crate::provider::Refusal;

pub struct Ingest {
    inbox: Arc<Inbox>,
    settings: watch::Receiver<Arc<Settings>>,
    budget: Budget,
    challenges: Challenges,
    /// One gzipped body is inflated at a time, since each may grow to `max_body`.
    inflating: Semaphore,
    fetcher: Fetcher,
}

impl Ingest {
    pub fn new(inbox: Arc<Inbox>, settings: watch::Receiver<Arc<Settings>>) -> Self {
        let budget = Budget::new(inbox.store.dir().clone());
        Self {
            budget,
            challenges: Challenges::default(),
            fetcher: Fetcher::default(),
            inbox,
            settings,
            inflating: Semaphore::new(1),
        }
    }

    pub async fn handle(self: Arc<Self>, request: http::Request<Incoming>, peer: Arc<Peer>) -> Answer {
        let (head, mut body) = request.into_parts();
        let settings = self.settings.borrow().clone();
        let (address, origin) = origin::of(&head, &peer, &settings.config.trusted_proxies);
        if head.uri.path() == "/healthz" && matches!(head.method, Method::GET | Method::HEAD) {
            return health(self.inbox.is_healthy());
        }
        let (path, query) = (head.uri.path().to_owned(), head.uri.query().unwrap_or_default().to_owned());
        let mut request = Request { method: head.method, path, query, headers: head.headers, ..Request::default() };
        let client = origin.client.clone();
        let Some((source, subpath)) = settings.config.find_source(&request.path) else {
            body::discard(body);
            self.refuse_path(&settings.config, &request, client);
            return answer::reply(refusal(StatusCode::NOT_FOUND, None));
        };
        request.subpath = subpath;
        let endpoint = endpoint_of(source);
        let (takes_basic, has_credentials) =
            (endpoint.provider.is_basic(), request.headers.contains_key(AUTHORIZATION));
        if takes_basic && has_credentials {
            self.challenges.answer(&source.name, &client);
        }
        let is_allowed =
            endpoint.allow_ips.as_ref().is_none_or(|allowed| address.is_some_and(|it| allowed.contains(it)));
        let result = if !is_allowed {
            Err(TurnedAway::of(
                endpoint,
                &request,
                refused(StatusCode::FORBIDDEN, format!("{client} is not in allow_ips")),
            ))
        } else if endpoint.provider.is_probe(&request.method) {
            // It proves nothing, so it is not counted either way.
            Ok(Answer::default())
        } else {
            self.receive(&settings, source, request, origin, &mut body, &peer).await
        };
        result.unwrap_or_else(|turned_away| {
            body::discard(body);
            let status = turned_away.refusal.status;
            let record = self.describe(Some(source.name.clone()), client, turned_away);
            let reply = match status {
                StatusCode::BAD_REQUEST | StatusCode::CONFLICT if endpoint.is_strict => {
                    answer::mistake(status, &record.cause)
                }
                _ => refusal(status, Some(&endpoint.provider)),
            };
            if status == StatusCode::UNAUTHORIZED && takes_basic && !has_credentials {
                self.challenges.open(record, self.inbox.clone());
            } else {
                self.inbox.activity.refused(record);
            }
            answer::reply(reply)
        })
    }

    /// Records a request to a path that no source has, and which source it may have been meant for.
    fn refuse_path(&self, config: &Config, request: &Request, client: String) {
        let shared = |path: &str| path.bytes().zip(request.path.bytes()).take_while(|(a, b)| a == b).count();
        let alike = config.endpoints().filter(|(_, endpoint)| endpoint.provider.recognises(request));
        let meant = alike.max_by_key(|(_, endpoint)| shared(&endpoint.path));
        if let Some((source, _)) = meant {
            let stray = Stray { at: self.inbox.store.now(), path: clipped(&printable(&request.path), 200) };
            self.inbox.activity.strayed(&source.name, stray);
        }
        let refusal = refused(StatusCode::NOT_FOUND, format!("no source has the path {}", request.path));
        self.inbox.activity.refused(self.describe(None, client, TurnedAway { refusal, is_signed: meant.is_some() }));
    }

    /// Records a sender that was turned away before it had named a source.
    pub fn refuse_connection(&self, peer: &Peer, refusal: Refusal) {
        self.inbox.activity.refused(self.describe(None, peer.ip().to_string(), refusal.into()));
    }

    fn describe(&self, source: Option<Name>, client: String, turned_away: TurnedAway) -> activity::Refusal {
        let TurnedAway { refusal: Refusal { status, cause }, is_signed } = turned_away;
        let (at, cause) = (self.inbox.store.now(), clipped(&printable(cause), 400));
        activity::Refusal { at, source, client, status: status.as_u16(), cause, count: 1, is_signed }
    }

    async fn receive(
        &self,
        settings: &Arc<Settings>,
        source: &Arc<Source>,
        mut request: Request,
        origin: Origin,
        body: &mut Incoming,
        peer: &Peer,
    ) -> Result<Answer, TurnedAway> {
        let stated = body.size_hint().lower().try_into().unwrap_or(usize::MAX);
        let turn_away = |refusal| TurnedAway::of(endpoint_of(source), &request, refusal);
        screen(endpoint_of(source), &request.method, stated, settings.config.max_body).map_err(turn_away)?;
        request.body = self.budget.read(body, &settings.config).await.map_err(turn_away)?;
        let (started, received) = (Instant::now(), Received { request, origin });
        let most_items = endpoint_of(source).provider.most_items(&received.request);
        let mut room = self.budget.room_for_items(most_items).await?;
        match self.verify(settings, source, received).await? {
            Verified::Handshake(reply) => {
                self.inbox.activity.shook_hands(&source.name, self.inbox.store.now());
                Ok(answer::reply(reply))
            }
            Verified::Store(routed, reply) => {
                peer.prove();
                room.keep(routed.items());
                let stored = self.inbox.receive(*routed, &settings.config, room).await.map_err(|why| match why {
                    NotStored::TokenReused => refused(StatusCode::UNAUTHORIZED, why),
                    NotStored::KeyReused => refused(StatusCode::CONFLICT, why),
                    _ => unavailable(why),
                })?;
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
