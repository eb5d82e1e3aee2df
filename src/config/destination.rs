//! `[destinations.<name>]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde::Deserialize;

use super::script::Statement;
use super::{ConfigError, Period, Text, check_name};
use crate::model::Name;
use crate::route::Rule;
use crate::setting::PublicUrl;
use crate::setting::Secret;
use crate::setting::{Glob, OneOrMany, Rate, Verb};
use crate::template::Template;

const MOST_CONCURRENCY: usize = 1024;

pub struct Destination {
    pub name: Name,
    pub sources: Vec<Name>,
    pub kind: Kind,
    pub idempotent: bool,
    pub ordered: bool,
    pub concurrency: usize,
    /// The least time between two attempts.
    pub interval: Option<Duration>,
    pub timeout: Duration,
    pub wait_when_down: bool,
    pub behind_after: Duration,
    pub retry: Retry,
    pub(super) rule: Arc<Rule>,
}

/// Where events go, as written. [`Target`](super::Target) is the same with its files and secrets read.
pub enum Kind {
    Http(Box<Http>),
    Sqlite(Sqlite),
    #[cfg(feature = "nats")]
    Nats(super::nats::Nats),
}

pub struct Http {
    pub(super) url: Secret,
    pub(super) unix_socket: Option<PathBuf>,
    pub(super) method: Option<Method>,
    pub(super) headers: BTreeMap<String, Secret>,
    pub(super) secret: OneOrMany<Secret>,
    pub(super) sign_url: Option<Template>,
}

pub struct Sqlite {
    pub(super) database: PathBuf,
    pub(super) script: PathBuf,
    pub(super) emit: Option<Name>,
    pub(super) allow_no_change: bool,
}

pub struct SqliteTarget {
    pub database: PathBuf,
    pub statements: Vec<Statement>,
    pub allow_no_change: bool,
}

#[derive(Clone)]
pub struct Retry {
    pub attempts: u32,
    pub first: Duration,
    pub max: Duration,
    /// Statuses that are retried besides 5xx.
    pub also: Vec<u16>,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 30, first: Duration::from_secs(5), max: Duration::from_hours(4), also: Vec::new() }
    }
}

/// The defaults that differ by kind.
struct Defaults {
    concurrency: usize,
    timeout: Duration,
    retry: Retry,
}

impl Defaults {
    fn usual() -> Self {
        Self { concurrency: 8, timeout: Duration::from_mins(1), retry: Retry::default() }
    }

    /// A publish in flight costs no connection. One with no answer is repeated while the stream still knows its ID,
    /// which may be for only two minutes.
    fn nats() -> Self {
        let (first, max) = (Duration::from_millis(250), Duration::from_secs(15));
        let retry = Retry { attempts: 1000, first, max, also: Vec::new() };
        Self { concurrency: 64, timeout: Duration::from_secs(5), retry }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct DestinationFile {
    sources: OneOrMany<Name>,
    types: Option<OneOrMany<Glob>>,
    #[serde(rename = "match")]
    conditions: BTreeMap<String, OneOrMany<Glob>>,
    idempotent: bool,
    ordered: bool,
    concurrency: Option<usize>,
    rate: Option<Rate>,
    timeout: Option<Period>,
    wait_when_down: Option<bool>,
    behind_after: Option<Period>,
    retry: RetryFile,

    url: Option<Secret>,
    unix_socket: Option<PathBuf>,
    method: Option<Verb>,
    headers: Option<BTreeMap<String, Secret>>,
    secret: Option<OneOrMany<Secret>>,
    sign_url: Option<PublicUrl>,

    sqlite: Option<PathBuf>,
    script: Option<PathBuf>,
    emit: Option<Name>,
    allow_no_change: Option<bool>,

    nats: Option<OneOrMany<Secret>>,
    subject: Option<String>,
    credentials: Option<Secret>,
    ca: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RetryFile {
    attempts: Option<u32>,
    first: Option<Period>,
    max: Option<Period>,
    also: OneOrMany<u16>,
}

/// A setting and what is wrong with it.
pub(super) type Fault = (&'static str, String);

fn require(holds: bool, setting: &'static str, message: &str) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err((setting, message.to_owned())) }
}

impl DestinationFile {
    pub fn build(self, name: Name, text: &Text) -> Result<Destination, ConfigError> {
        check_name(text, &["destinations", &name], &name)?;
        self.validate(name.clone(), text)
            .map_err(|(setting, message)| text.error(&["destinations", &name, setting], message))
    }

    fn validate(mut self, name: Name, text: &Text) -> Result<Destination, Fault> {
        let advice = "list the sources whose events go here, as in sources = [\"stripe\"]";
        require(!self.sources.0.is_empty(), "sources", &format!("`sources` is missing or empty; {advice}"))?;
        let defaults = if self.nats.is_some() { Defaults::nats() } else { Defaults::usual() };
        let concurrency = self.concurrency.unwrap_or(defaults.concurrency);
        require((1..=MOST_CONCURRENCY).contains(&concurrency), "concurrency", "concurrency must be from 1 to 1024")?;
        let kind = self.take_kind(text)?;
        let is_http = matches!(kind, Kind::Http(_));
        Ok(Destination {
            rule: Arc::new(self.take_rule(name.clone())?),
            name,
            sources: self.sources.0,
            idempotent: self.idempotent || !is_http,
            ordered: self.ordered,
            concurrency,
            interval: self.rate.map(|rate| rate.0),
            timeout: self.timeout.map_or(defaults.timeout, |period| period.0),
            wait_when_down: self.wait_when_down.unwrap_or(true) || matches!(kind, Kind::Sqlite(_)),
            behind_after: self.behind_after.map_or(Duration::from_mins(5), |period| period.0),
            retry: self.retry.validate(defaults.retry)?,
            kind,
        })
    }

    fn take_rule(&mut self, name: Name) -> Result<Rule, Fault> {
        let patterns = |globs: OneOrMany<Glob>| globs.0.into_iter().map(|glob| glob.0).collect::<Vec<_>>();
        let types = self.types.take().map(patterns);
        let advice = "an empty list would take no event; leave `types` out to take them all";
        require(types.as_ref().is_none_or(|types| !types.is_empty()), "types", advice)?;
        let mut conditions = Vec::new();
        for (text, globs) in std::mem::take(&mut self.conditions) {
            let template: Template = text.parse().map_err(|message| ("match", message))?;
            require(
                !template.is_literal(),
                "match",
                &format!("{text:?} has no part in braces; write it like \"{{/livemode}}\""),
            )?;
            conditions.push((template, patterns(globs)));
        }
        Ok(Rule::new(name, &types.unwrap_or_default(), conditions))
    }

    fn take_kind(&mut self, text: &Text) -> Result<Kind, Fault> {
        // Each setting that belongs to one kind, with the setting that chooses that kind.
        let given = [
            ("url", "url", self.url.is_some()),
            ("sqlite", "sqlite", self.sqlite.is_some()),
            ("nats", "nats", self.nats.is_some()),
            ("unix_socket", "url", self.unix_socket.is_some()),
            ("method", "url", self.method.is_some()),
            ("headers", "url", self.headers.is_some()),
            ("secret", "url", self.secret.is_some()),
            ("sign_url", "url", self.sign_url.is_some()),
            ("script", "sqlite", self.script.is_some()),
            ("emit", "sqlite", self.emit.is_some()),
            ("allow_no_change", "sqlite", self.allow_no_change.is_some()),
            ("subject", "nats", self.subject.is_some()),
            ("credentials", "nats", self.credentials.is_some()),
            ("ca", "nats", self.ca.is_some()),
        ];
        let mut given = given.into_iter().filter(|(.., is_given)| *is_given);
        if let Some((chosen, kind, _)) = given.next()
            && let Some((stray, ..)) = given.find(|(_, other, _)| *other != kind)
        {
            return Err((stray, format!("`{stray}` cannot go with `{chosen}`; make two destinations, or remove one")));
        }
        if let Some(url) = self.url.take() {
            require(
                self.secret.as_ref().is_none_or(|list| !list.0.is_empty()),
                "secret",
                "the list of secrets is empty",
            )?;
            return Ok(Kind::Http(Box::new(Http {
                url,
                unix_socket: self.unix_socket.as_deref().map(|path| text.resolve(path)),
                method: self.method.take().map(|verb| verb.0),
                headers: self.headers.take().unwrap_or_default(),
                secret: self.secret.take().unwrap_or_default(),
                sign_url: self
                    .sign_url
                    .take()
                    .map(|url| url.text.parse())
                    .transpose()
                    .map_err(|why| ("sign_url", why))?,
            })));
        }
        if let Some(servers) = self.nats.take() {
            return self.take_nats(servers, text);
        }
        let database =
            self.sqlite.take().ok_or(("url", "say where events go, with `url`, `sqlite` or `nats`".to_owned()))?;
        let script =
            self.script.take().ok_or(("sqlite", "add script = \"FILE.sql\", to run for each event".to_owned()))?;
        let feeds_itself = self.emit.as_ref().is_some_and(|emit| self.sources.0.contains(emit));
        require(!feeds_itself, "emit", "a destination cannot take what it emits; remove that name from `sources`")?;
        Ok(Kind::Sqlite(Sqlite {
            database: text.resolve(&database),
            script: text.resolve(&script),
            emit: self.emit.take(),
            allow_no_change: self.allow_no_change.unwrap_or(false),
        }))
    }

    #[cfg(feature = "nats")]
    fn take_nats(&mut self, servers: OneOrMany<Secret>, text: &Text) -> Result<Kind, Fault> {
        Ok(Kind::Nats(super::nats::Nats {
            servers,
            subject: super::nats::subject(self.subject.take()).map_err(|message| ("subject", message))?,
            credentials: self.credentials.take(),
            ca: self.ca.as_deref().map(|path| text.resolve(path)),
        }))
    }

    #[cfg(not(feature = "nats"))]
    fn take_nats(&mut self, _: OneOrMany<Secret>, _: &Text) -> Result<Kind, Fault> {
        Err(("nats", "this hookbox was built without NATS; build it with `--features nats`".to_owned()))
    }
}

impl RetryFile {
    fn validate(self, default: Retry) -> Result<Retry, Fault> {
        let (first, max) = (self.first.map(|period| period.0), self.max.map(|period| period.0));
        let retry = Retry {
            attempts: self.attempts.unwrap_or(default.attempts),
            first: first.unwrap_or(default.first.min(max.unwrap_or(default.max))),
            max: max.unwrap_or(default.max.max(first.unwrap_or_default())),
            also: self.also.0,
        };
        require(retry.attempts > 0, "retry", "attempts counts the first try too, so it must be 1 or more")?;
        require(retry.first <= retry.max, "retry", "`first` is longer than `max`; shorten it, or raise `max`")?;
        let are_statuses = retry.also.iter().all(|status| (300..600).contains(status));
        require(are_statuses, "retry", "`also` lists HTTP statuses from 300 to 599, as in also = [408, 429]")?;
        Ok(retry)
    }
}

impl Destination {
    /// The source that this destination's returned rows become events of.
    pub fn emit(&self) -> Option<&Name> {
        if let Kind::Sqlite(sqlite) = &self.kind { sqlite.emit.as_ref() } else { None }
    }

    pub fn is_http(&self) -> bool {
        matches!(self.kind, Kind::Http(_))
    }

    /// Whether a request that arrived with `method` may be sent again when nobody knows if it took effect.
    pub fn may_repeat(&self, method: &Method) -> bool {
        let forced = if let Kind::Http(http) = &self.kind { http.method.as_ref() } else { None };
        self.idempotent || matches!(*forced.unwrap_or(method), Method::GET | Method::HEAD)
    }
}
