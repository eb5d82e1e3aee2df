//! Verifying a request, and the I/O that the provider asks for: fetching a key, visiting a URL, saving a secret.

use std::sync::Arc;

use http::StatusCode;
use http::header::CONTENT_ENCODING;
use jiff::Timestamp;
use secrecy::SecretString;

use super::keys::{self, Asker};
use super::{Ingest, endpoint_of, offered, refused, unavailable};
use crate::config::{Endpoint, Settings, Source};
use crate::inbox::{Inbox, Routed};
use crate::model::{Received, Request, printable};
use crate::provider::{Accepted, Arrival, KeyRequest, Refusal, Reply, Step, Verdict};
use crate::store::refused::Summary;

/// A larger body is verified and split on another thread, where it keeps no other request waiting.
const INLINE_BODY: usize = 128 * 1024;

pub(super) enum Verified {
    Handshake(Reply),
    Store(Box<Routed>, Option<Reply>),
}

/// A [`Step`], with an accepted request made ready for the inbox.
enum Examined {
    Verified(Verified),
    FetchKey(Box<KeyRequest>, Box<Received>),
    Visit(String, Reply),
    Offer(SecretString, Reply),
}

pub(super) struct TurnedAway {
    pub refusal: Refusal,
    pub is_signed: bool,
}

impl TurnedAway {
    /// Where no proof is asked for, any request may be the sender's.
    pub fn of(endpoint: &Endpoint, request: &Request, refusal: Refusal) -> Self {
        Self { refusal, is_signed: !endpoint.provider.needs_secret() || endpoint.provider.carries_proof(request) }
    }

    fn signed(refusal: Refusal) -> Self {
        Self { refusal, is_signed: true }
    }
}

impl From<Refusal> for TurnedAway {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, is_signed: false }
    }
}

impl Ingest {
    pub(super) async fn verify(
        &self,
        settings: &Arc<Settings>,
        source: &Arc<Source>,
        received: Received,
    ) -> Result<Verified, TurnedAway> {
        let (now, client) = (self.inbox.store.now(), received.origin.client.clone());
        let asker = Asker { source: &source.name, endpoint: endpoint_of(source), client: &client };
        let mut examined = self.examine(settings, source, received, now).await?;
        if let Examined::FetchKey(wanted, received) = examined {
            let fetched = self.fetcher.key(&asker, &settings.credentials[&source.name].keyring, &wanted, now);
            // Boxed, so that the future of every other request stays small.
            Box::pin(fetched).await.map_err(|cause| TurnedAway::signed(unavailable(cause)))?;
            examined = self.examine(settings, source, *received, now).await?;
        }
        let reply = match examined {
            Examined::Verified(verified) => return Ok(verified),
            Examined::FetchKey(wanted, _) => return Err(TurnedAway::signed(keys::unknown(&wanted))),
            Examined::Visit(url, reply) => {
                let visited = Box::pin(self.fetcher.visit(&asker, &url)).await;
                visited.map_err(|cause| TurnedAway::signed(unavailable(cause)))?;
                reply
            }
            Examined::Offer(secret, reply) => {
                let (config, source) = (settings.config.clone(), source.name.clone());
                let kept = tokio::task::spawn_blocking(move || offered::keep(&config, &source, &secret, client, now));
                kept.await.map_err(unavailable)?.map_err(|error| unavailable(format!("{error:#}")))?;
                reply
            }
        };
        Ok(Verified::Handshake(reply))
    }

    async fn examine(
        &self,
        settings: &Arc<Settings>,
        source: &Arc<Source>,
        received: Received,
        now: Timestamp,
    ) -> Result<Examined, TurnedAway> {
        let is_encoded = received.request.headers.contains_key(CONTENT_ENCODING);
        if !is_encoded && received.request.body.len() <= INLINE_BODY {
            return examine(&self.inbox, settings, source, received, now);
        }
        let _turn = if is_encoded { Some(self.inflating.acquire().await.map_err(unavailable)?) } else { None };
        let (inbox, settings, source) = (self.inbox.clone(), settings.clone(), source.clone());
        let examined = tokio::task::spawn_blocking(move || examine(&inbox, &settings, &source, received, now));
        examined.await.map_err(unavailable)?
    }
}

fn examine(
    inbox: &Inbox,
    settings: &Settings,
    source: &Source,
    mut received: Received,
    now: Timestamp,
) -> Result<Examined, TurnedAway> {
    let (endpoint, credentials) = (endpoint_of(source), &settings.credentials[&source.name]);
    let (provider, request) = (&endpoint.provider, &received.request);
    let url = provider.reads_public_url().then(|| endpoint.public_url_of(request)).flatten();
    let arrival = Arrival { source: &source.name, url: url.as_deref(), now, max_body: settings.config.max_body };
    let digests = if endpoint.has_partners { provider.token_digests(request) } else { Vec::new() };
    let step = match digests.iter().find_map(|digest| inbox.partner_tokens.partner_of(digest, now)) {
        Some(partner) => provider.examine_from(&partner, credentials, request, &arrival),
        None => provider.examine(credentials, request, &arrival),
    };
    let verdict = match step {
        Step::Done(verdict) => verdict,
        Step::FetchKey(wanted) => return Ok(Examined::FetchKey(wanted, received.into())),
        Step::Visit { url, reply } => return Ok(Examined::Visit(url, reply)),
        Step::Offer { secret, reply } => return Ok(Examined::Offer(secret, reply)),
    };
    match verdict {
        Verdict::Refused(refusal) => {
            let turned_away = TurnedAway::of(endpoint, request, refusal);
            let is_unproven = turned_away.is_signed && turned_away.refusal.status == StatusCode::UNAUTHORIZED;
            if is_unproven && settings.config.keeping(&source.name).is_some() {
                let (client, bytes) = (received.origin.client.clone(), request.body.len() as u64);
                let cause = printable(&turned_away.refusal.cause);
                let summary = Summary { at: now, source: source.name.clone(), client, cause, bytes };
                inbox.keep_refused(endpoint, received, url, summary);
            }
            Err(turned_away)
        }
        Verdict::Handshake(reply) => Ok(Examined::Verified(Verified::Handshake(reply))),
        Verdict::Accepted(Accepted { items, unsplit, .. })
            if endpoint.is_strict
                && let Some(parts) = items.iter().find_map(|item| item.missing_key.clone()) =>
        {
            let why = unsplit.unwrap_or_else(|| format!("it is made of {parts}, which is not all there"));
            Err(refused(StatusCode::BAD_REQUEST, format!("the event's key cannot be read: {why}")).into())
        }
        Verdict::Accepted(mut accepted) => {
            provider.strip_credentials(&mut received.request);
            let reply = accepted.reply.take();
            let routed = Routed::new(&settings.config, source, received, accepted);
            Ok(Examined::Verified(Verified::Store(routed.into(), reply)))
        }
    }
}
