//! Secrets that arrived in handshakes, kept in `data_dir` for the operator to read.
//!
//! Anybody can send such a handshake, so hookbox never verifies with one of these. None goes into the log or the panel.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use tracing::info;

use crate::config::Config;
use crate::model::{elapsed, printable, rough};
use crate::store::small_file::{self, Durability};

/// Offers for one source. Each client has at most one, so a stranger cannot push the provider's out by sending many.
const MOST_KEPT: usize = 8;
const KEPT_FOR: Duration = Duration::from_hours(24);
const LOG_EVERY: Duration = Duration::from_mins(1);

#[derive(Serialize, Deserialize)]
struct Offer {
    at: Timestamp,
    client: String,
    secret: String,
}

fn path(data_dir: &Path, source: &str) -> PathBuf {
    data_dir.join(format!("offered/{source}.json"))
}

/// The newest comes first. A file that a power cut has spoiled holds none, and the provider can be asked to send again.
fn read(config: &Config, source: &str, now: Timestamp) -> Vec<Offer> {
    let saved = config.read_source_file(source, |name| path(&config.data_dir, name)).unwrap_or_default();
    let offers: Vec<Offer> = serde_json::from_slice(&saved).unwrap_or_default();
    offers.into_iter().filter(|offer| elapsed(offer.at, now) < KEPT_FOR).collect()
}

/// Adds an offer to the source's file, in place of the client's last one. It blocks.
pub(super) fn keep(
    config: &Config,
    source: &str,
    secret: &SecretString,
    client: String,
    now: Timestamp,
) -> anyhow::Result<()> {
    static WRITING: Mutex<()> = Mutex::new(());
    let _turn = WRITING.lock();
    let mut offers = read(config, source, now);
    if offers.first().is_none_or(|latest| elapsed(latest.at, now) > LOG_EVERY) {
        info!(%source, "a handshake has brought a secret; `hookbox status` shows it");
    }
    offers.retain(|offer| offer.client != client);
    offers.insert(0, Offer { at: now, client, secret: secret.expose_secret().to_owned() });
    offers.truncate(MOST_KEPT);
    small_file::replace(&path(&config.data_dir, source), &serde_json::to_vec(&offers)?, Durability::Unsynced)
}

/// What the operator has to do about a secret that is still to come, each with its source. A text may hold the secret.
pub fn advice(config: &Config, now: Timestamp) -> Vec<(String, String)> {
    let mut advice = Vec::new();
    for (source, endpoint) in config.endpoints() {
        let provider = &endpoint.provider;
        if !provider.secret_comes_later() && !provider.offers_secret() {
            continue;
        }
        let (name, credentials) = (source.name.to_string(), config.credentials(&source.name).ok());
        let mut offers = read(config, &name, now);
        offers.retain(|offer| !credentials.as_ref().is_some_and(|it| it.has_secret(&offer.secret)));
        if offers.is_empty() && credentials.is_some_and(|it| provider.awaits_secret(&it)) {
            let hint = &provider.about().secret_hint;
            advice.push((
                name.clone(),
                format!("it answers handshakes, and refuses events until it has a secret. {hint}"),
            ));
        }
        for Offer { at, client, secret } in offers {
            let (ago, client, secret) = (rough(elapsed(at, now)), printable(client), printable(secret));
            let text = format!(
                "a handshake from {client} brought the secret {secret} {ago} ago. Anybody can send one, so enter it at \
                 the provider first; if that accepts it, make it the source's `secret` and reload"
            );
            advice.push((name.clone(), text));
        }
    }
    advice
}
