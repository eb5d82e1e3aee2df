//! Getting a certificate from an ACME server, and renewing it.
//!
//! rustls-acme speaks the protocol and picks the time to renew. It has no timeouts, and its delays run from a second
//! to most of a day, so after any failure its state is thrown away and the next try is timed here.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls_acme::caches::DirCache;
use rustls_acme::{AcmeConfig, AcmeState, CertCache, EventError, EventOk, OrderError};
use tokio::time::timeout;

use super::tls::Https;
use crate::config::tls::{Acme, Validity};
use crate::model::{clipped, elapsed, printable, rough};
use crate::setting::ConfigError;

/// For each domain of an order.
const ORDER_PATIENCE: Duration = Duration::from_mins(2);
const FIRST_DELAY: Duration = Duration::from_secs(1);
/// Let's Encrypt allows few failed challenges an hour.
const DELAY_AFTER_CHALLENGE: Duration = Duration::from_mins(2);
const LONGEST_DELAY: Duration = Duration::from_hours(1);

type State = AcmeState<io::Error>;

pub struct Renewer {
    https: Arc<Https>,
    acme: Acme,
    client: Arc<ClientConfig>,
    /// Of the certificate being served, if there is one.
    validity: Option<Validity>,
    delay: Duration,
}

impl Renewer {
    pub async fn start(https: Arc<Https>, acme: Acme) -> Result<(), ConfigError> {
        let client = https.inbox.config().acme_client(&acme)?;
        let mut renewer = Self { https, acme, client, validity: None, delay: FIRST_DELAY };
        let state = renewer.begin().await;
        if renewer.validity.is_none() {
            renewer.https.report(Some(format!("There is no certificate for {} yet; ordering one.", renewer.names())));
        }
        tokio::spawn(renewer.run(state));
        Ok(())
    }

    async fn run(mut self, mut state: State) {
        loop {
            let cause = clipped(&printable(self.follow(&mut state).await), 600);
            let (names, delay) = (self.names(), rough(self.delay));
            let task = match self.validity {
                Some(Validity { until, .. }) => format!("renew the certificate for {names}, which ends at {until}"),
                None => format!("get a certificate for {names}"),
            };
            self.https.report(Some(format!(
                "Cannot {task}: {cause}. Each name must lead to this machine, with hookbox on port 443. \
                 The next try is in {delay}, or on `systemctl reload hookbox`."
            )));
            let _ = timeout(self.delay, self.https.reloaded.notified()).await;
            self.delay = LONGEST_DELAY.min(self.delay * 2);
            state = self.begin().await;
        }
    }

    /// A fresh state, serving the stored certificate if there is one.
    async fn begin(&mut self) -> State {
        let mut state = AcmeConfig::new_with_client_config(&self.acme.domains, self.client.clone())
            .directory(&self.acme.directory)
            .contact(self.acme.email.iter().map(|email| format!("mailto:{email}")))
            .cache(self.cache())
            .state();
        self.validity = self.stored().await;
        if self.validity.is_some() {
            // The first step loads it.
            state.next().await;
        }
        self.https.present(state.resolver());
        state
    }

    /// Lets the state order and renew until something fails, and returns the cause.
    async fn follow(&mut self, state: &mut State) -> String {
        let mut patience = self.patience();
        loop {
            let Ok(Some(event)) = timeout(patience, state.next()).await else {
                return format!("{} did not answer in time", self.acme.directory);
            };
            match event {
                Ok(EventOk::CertCacheStore) => {
                    tracing::info!("got a certificate for {}", self.names());
                    self.https.report(None);
                    (self.validity, self.delay) = (self.stored().await, FIRST_DELAY);
                    patience = self.patience();
                }
                Ok(_) => {}
                Err(EventError::Order(OrderError::BadAuth(authorization))) => {
                    self.delay = self.delay.max(DELAY_AFTER_CHALLENGE);
                    let faults = authorization.challenges.into_iter().filter_map(|challenge| challenge.error?.detail);
                    return format!("the challenge failed: {}", faults.collect::<Vec<_>>().join("; "));
                }
                Err(EventError::Order(error)) => return format!("{}: {error}", self.acme.directory),
                Err(EventError::NewCertParse(error)) => return format!("the new certificate is damaged: {error}"),
                Err(EventError::CertCacheStore(error)) => {
                    // It is served from memory. Starting again would lose it.
                    patience = Duration::MAX;
                    let folder = self.folder();
                    self.https.report(Some(format!(
                        "Cannot keep the certificate in {}: {error}. Fix that, and restart hookbox.",
                        folder.display()
                    )));
                }
                // The state goes on to order what it could not load.
                Err(error) => tracing::warn!("in {}: {error}", self.folder().display()),
            }
        }
    }

    /// The time until an order is due, with a third of the certificate's life left, and then for that order.
    fn patience(&self) -> Duration {
        let now = self.https.inbox.store.now();
        let quiet = self.validity.map(|validity| elapsed(now, validity.until).saturating_sub(validity.length() / 3));
        quiet.unwrap_or_default() + ORDER_PATIENCE * self.acme.domains.len() as u32
    }

    async fn stored(&self) -> Option<Validity> {
        let pem = self.cache().load_cert(&self.acme.domains, &self.acme.directory).await.ok()??;
        Validity::of(&CertificateDer::from_pem_slice(&pem).ok()?)
    }

    fn cache(&self) -> DirCache<PathBuf> {
        DirCache::new(self.folder())
    }

    fn folder(&self) -> PathBuf {
        self.https.inbox.store.dir().path().join("acme")
    }

    fn names(&self) -> String {
        self.acme.domains.join(", ")
    }
}
