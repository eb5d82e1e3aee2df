//! A source's `backfill`.

use std::collections::BTreeMap;
use std::time::Duration;

use ring::signature::RsaKeyPair;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use wildmatch::WildMatch;

use super::{Config, Source};
use crate::model::Name;
use crate::setting::{ConfigError, Glob, OneOrMany, Period, PublicUrl, Secret, Text};

const EVERY: Duration = Duration::from_mins(15);

pub struct Backfill {
    pub listing: Listing,
    pub every: Duration,
    /// `None` for the provider's own.
    pub api: Option<PublicUrl>,
    /// A token, or with `app_id` a private key.
    secret: Secret,
    app_id: Option<String>,
}

/// What to ask which provider for.
pub enum Listing {
    Stripe {
        types: Vec<WildMatch>,
    },
    /// `hook` is a path with no slash at either end.
    GitHub {
        hook: String,
    },
    Paddle {
        destination: Option<String>,
    },
}

/// What opens a provider's API.
pub enum ApiKey {
    Token(SecretString),
    App { id: String, key: Box<RsaKeyPair> },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct BackfillFile {
    token: Option<Secret>,
    app_id: Option<Glob>,
    key: Option<Secret>,
    #[serde(default)]
    types: OneOrMany<Glob>,
    #[serde(alias = "notification_setting_id")]
    hook: Option<String>,
    every: Option<Period>,
    api: Option<PublicUrl>,
}

impl BackfillFile {
    pub(super) fn build(self, provider: &str) -> Result<Backfill, &'static str> {
        let hook = self.hook.map(|hook| hook.trim().trim_matches('/').to_owned());
        let types: Vec<_> = self.types.0.iter().map(|glob| WildMatch::new(glob.0.trim())).collect();
        let listing = match provider.to_lowercase().as_str() {
            "stripe" if types.is_empty() => Err(
                "Stripe lists every event of the account, so backfill needs the types that this endpoint subscribes \
                 to, as in types = [\"invoice.*\"]",
            ),
            "stripe" if hook.is_some() => Err("Stripe's backfill takes no `hook`; remove it"),
            "stripe" => Ok(Listing::Stripe { types }),
            "github" | "paddle" if !types.is_empty() => {
                Err("only Stripe's backfill takes `types`; remove it, and choose with a destination's `types`")
            }
            "github" => github_hook(hook, self.app_id.is_some()).map(|hook| Listing::GitHub { hook }),
            "paddle" if hook.as_ref().is_some_and(|id| !id.starts_with("ntfset_") || !is_plain(id)) => {
                Err("`hook` is the ID of Paddle's notification destination, which starts with ntfset_")
            }
            "paddle" => Ok(Listing::Paddle { destination: hook }),
            _ => Err("backfill works with the providers stripe, github and paddle; remove it from this source"),
        }?;
        let (secret, app_id) = match (self.token, self.app_id, self.key, &listing) {
            (Some(token), None, None, _) => (token, None),
            (None, Some(id), Some(key), Listing::GitHub { .. }) => (key, Some(id.0.trim().to_owned())),
            (.., Listing::GitHub { .. }) => {
                return Err("backfill needs either `token`, or an app's `app_id` and `key`");
            }
            _ => return Err("backfill needs the API's key as token = { file = \"PATH\" }, and no `app_id` or `key`"),
        };
        if self.api.as_ref().is_some_and(|api| !api.site.https && !api.site.is_this_machine()) {
            return Err("backfill's `api` must start with https://, or its token would travel in the clear");
        }
        Ok(Backfill { listing, every: self.every.map_or(EVERY, |every| every.0), api: self.api, secret, app_id })
    }
}

fn github_hook(hook: Option<String>, is_app: bool) -> Result<String, &'static str> {
    let hook = hook.unwrap_or_else(|| "app/hook".to_owned());
    let parts: Vec<_> = hook.split('/').collect();
    match parts[..] {
        ["app", "hook"] if is_app => Ok(hook),
        _ if is_app => Err("an app has one webhook, so `app_id` takes no `hook`; remove one of them"),
        ["repos", _, _, "hooks", id] | ["orgs", _, "hooks", id]
            if id.parse::<u64>().is_ok() && parts.iter().all(|part| is_plain(part)) =>
        {
            Ok(hook)
        }
        _ => Err(
            "backfill needs hook = \"repos/OWNER/NAME/hooks/ID\" or \"orgs/NAME/hooks/ID\"; `hookbox show` has the ID \
             in any event's X-GitHub-Hook-ID",
        ),
    }
}

/// Whether it can go into a URL as it is.
fn is_plain(part: &str) -> bool {
    !matches!(part, "" | "." | "..") && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

impl Config {
    pub fn backfill(&self, source: &str) -> Result<&Backfill, String> {
        let advice = || format!("source {source} has no `backfill`; Stripe, GitHub and Paddle sources can have one");
        self.endpoint(source)?.1.backfill.as_ref().ok_or_else(advice)
    }

    /// Reads the credential of one source's `backfill`.
    pub fn api_key(&self, source: &str) -> Result<ApiKey, ConfigError> {
        let key = self.backfill(source).map_err(ConfigError)?.read_key(&self.text);
        key.map_err(|message| self.text.error(&["sources", source, "backfill"], message))
    }

    pub(super) fn api_keys(&self) -> Result<BTreeMap<Name, ApiKey>, ConfigError> {
        let sources = self.sources.values().filter(|source| source.has_backfill());
        sources.map(|source| Ok((source.name.clone(), self.api_key(&source.name)?))).collect()
    }

    pub(super) fn api_secrets(&self) -> impl Iterator<Item = &Secret> {
        self.endpoints().filter_map(|(_, endpoint)| Some(&endpoint.backfill.as_ref()?.secret))
    }
}

impl Source {
    pub fn has_backfill(&self) -> bool {
        self.endpoint.as_ref().is_some_and(|endpoint| endpoint.backfill.is_some())
    }
}

impl Backfill {
    fn read_key(&self, text: &Text) -> Result<ApiKey, String> {
        let Some(id) = self.app_id.clone() else {
            let token = OneOrMany(vec![self.secret.clone()]).read(text)?.remove(0);
            return match token.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()) {
                true => Ok(ApiKey::Token(token)),
                false => Err("backfill's token holds a space or an unusual character; keep only the token".into()),
            };
        };
        let key = match PrivateKeyDer::from_pem_slice(self.secret.read(text)?.expose_secret().as_bytes()) {
            Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
            Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
            _ => None,
        };
        let key = key.ok_or("backfill's `key` is not an RSA private key; use the .pem file from the app's settings")?;
        Ok(ApiKey::App { id, key: key.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_leaves_this_machine_only_over_https() {
        let is_taken = |api: &str| {
            toml::from_str::<BackfillFile>(&format!("token = 't'\napi = '{api}'")).unwrap().build("paddle").is_ok()
        };
        assert_eq!(["https://api.test", "http://localhost:1", "http://api.test"].map(is_taken), [true, true, false]);
    }
}
