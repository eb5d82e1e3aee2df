//! Fetching a provider's public keys, when a request needs one that the source lacks.
//!
//! Such a request is not verified yet, so anybody can cause a fetch. The preset decides where it may go, and this
//! module how often. A source has one fetch under way at most, and the requests that need its answer wait for it.

mod allowance;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, StatusCode, Uri};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::timeout;
use tracing::warn;

use self::allowance::Allowance;
use crate::config::Endpoint;
use crate::model::{Name, Request};
use crate::net::client::{Limits, send_once};
use crate::provider::{KeyRequest, Keyring, Refusal};
use crate::store::small_file::{self, Durability};

/// A sender is waiting meanwhile, and some give up after ten seconds.
const LIMITS: Limits = Limits { timeout: Duration::from_secs(4), answer_bytes: 64 * 1024 };

/// Each source's allowance of fetches, whose lock is held during one. A reload does not reset them.
#[derive(Default)]
pub(super) struct Fetcher(parking_lot::Mutex<BTreeMap<Name, Arc<Mutex<Allowance>>>>);

/// The request that a fetch is made for.
pub(super) struct Asker<'a> {
    pub source: &'a Name,
    pub endpoint: &'a Endpoint,
    pub client: &'a str,
}

impl Fetcher {
    /// Passes once the keyring has the key, or a new answer from the provider that lacks it.
    pub async fn key(
        &self,
        asker: &Asker<'_>,
        keyring: &Keyring,
        wanted: &KeyRequest,
        now: Timestamp,
    ) -> Result<(), String> {
        match self.refresh(asker, keyring, wanted, now).await {
            Ok(()) => Ok(()),
            Err(error) if keyring.fall_back(wanted, now) => {
                warn!(source = %asker.source, "the provider's key could not be renewed, and stays in use: {error:#}");
                Ok(())
            }
            Err(error) => Err(cannot_fetch(wanted, &error)),
        }
    }

    async fn refresh(
        &self,
        asker: &Asker<'_>,
        keyring: &Keyring,
        wanted: &KeyRequest,
        now: Timestamp,
    ) -> anyhow::Result<()> {
        let mut allowance = self.turn(asker.source).await?;
        if keyring.has(wanted, now) {
            return Ok(());
        }
        allowance.take(asker.client, Instant::now())?;
        fetch(asker.endpoint, keyring, wanted, now).await?;
        let (path, saved) = (asker.endpoint.key_cache.clone(), keyring.save());
        let save = move || small_file::replace(&path, &saved, Durability::Unsynced);
        if let Err(error) = tokio::task::spawn_blocking(save).await? {
            warn!(source = %asker.source, "the provider's key will have to be fetched again after a restart: {error:#}");
        }
        Ok(())
    }

    /// Gets a URL that a verified handshake names. It holds a token, so no message repeats it.
    pub async fn visit(&self, asker: &Asker<'_>, url: &str) -> Result<(), String> {
        let visit = async {
            self.turn(asker.source).await?.take(asker.client, Instant::now())?;
            get(asker.endpoint, url, None).await
        };
        visit.await.map(drop).map_err(|error| format!("the subscription could not be confirmed: {error:#}"))
    }

    async fn turn(&self, source: &Name) -> anyhow::Result<OwnedMutexGuard<Allowance>> {
        let allowance = self.0.lock().entry(source.clone()).or_default().clone();
        timeout(LIMITS.timeout, allowance.lock_owned())
            .await
            .map_err(|_| anyhow!("an earlier fetch is still under way"))
    }
}

/// One fetch into the keyring, which is neither counted nor saved.
pub async fn fetch(endpoint: &Endpoint, keyring: &Keyring, wanted: &KeyRequest, now: Timestamp) -> anyhow::Result<()> {
    let answer = get(endpoint, &wanted.url, wanted.body.as_ref()).await?;
    keyring.add(wanted, &answer, now).map_err(anyhow::Error::msg)
}

/// [`fetch`] for a kept request, from a thread that may block. If it fails, the request stays kept.
pub fn fetch_to_readmit(endpoint: &Endpoint, keyring: &Keyring, wanted: &KeyRequest, now: Timestamp) {
    let fetched = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(fetch(endpoint, keyring, wanted, now))
    };
    if let Err(error) = fetched() {
        warn!(
            "a refused request is not readmitted: {}; try again with `hookbox readmit`",
            cannot_fetch(wanted, &error)
        );
    }
}

pub fn cannot_fetch(wanted: &KeyRequest, error: &anyhow::Error) -> String {
    format!("its key could not be fetched from {}: {error:#}", wanted.url)
}

/// For a key that a new answer from the provider lacks.
pub fn unknown(wanted: &KeyRequest) -> Refusal {
    Refusal { status: StatusCode::UNAUTHORIZED, cause: format!("it names a key that is not at {}", wanted.url) }
}

/// With `json`, a POST. A redirect is not followed.
async fn get(endpoint: &Endpoint, url: &str, json: Option<&SecretString>) -> anyhow::Result<Bytes> {
    let url: Uri = url.parse().context("the URL is not valid")?;
    let mut request = Request::default();
    if let Some(json) = json {
        (request.method, request.body) = (Method::POST, json.expose_secret().to_owned().into());
        request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    let trust = endpoint.key_trust().map_err(anyhow::Error::msg)?;
    let answer = send_once(&url, request, trust, LIMITS).await?;
    let advice = if json.is_some() { "; check the source's credentials and environment" } else { "" };
    ensure!(answer.status().is_success(), "the answer was {}{advice}", answer.status());
    Ok(answer.into_body())
}
