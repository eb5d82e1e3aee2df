//! The configuration with its secrets and scripts read.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderName, HeaderValue, Method};
use secrecy::ExposeSecret;

use super::destination::{Http, Sqlite};
use super::tls::Tls;
use super::{Config, ConfigError, Destination, Kind, SqliteTarget, Text, script};
use crate::model::Name;
use crate::provider::{Credentials, StandardSigner};
use crate::setting::Secret;
use crate::setting::Url;
use crate::setting::read_text;
use crate::template::Template;

/// All that a server runs on. A reload replaces it whole.
pub struct Settings {
    pub config: Arc<Config>,
    /// For each source that has an endpoint.
    pub credentials: BTreeMap<Name, Credentials>,
    /// For each destination.
    pub targets: BTreeMap<Name, Target>,
}

pub enum Target {
    Http(Arc<HttpTarget>),
    Sqlite(Arc<SqliteTarget>),
    #[cfg(feature = "nats")]
    Nats(Arc<super::NatsTarget>),
}

pub struct HttpTarget {
    pub url: Url,
    pub unix_socket: Option<PathBuf>,
    pub method: Option<Method>,
    pub headers: Vec<(HeaderName, HeaderText)>,
    /// Set if the destination has a secret of its own.
    pub signer: Option<StandardSigner>,
    pub sign_url: Option<Template>,
    /// The URL is kept out of the file, or is another machine's.
    pub path_may_be_secret: bool,
}

pub enum HeaderText {
    Fixed(HeaderValue),
    Template(Template),
}

impl HttpTarget {
    pub fn is_on_this_machine(&self) -> bool {
        self.unix_socket.is_some() || self.url.site.is_this_machine()
    }
}

impl Settings {
    pub fn unlock(config: Arc<Config>) -> Result<Self, ConfigError> {
        let credentials =
            config.endpoints().map(|(source, _)| Ok((source.name.clone(), config.credentials(&source.name)?)));
        let targets =
            config.destinations.iter().map(|(name, destination)| Ok((name.clone(), config.target(destination)?)));
        Ok(Self {
            credentials: credentials.collect::<Result<_, _>>()?,
            targets: targets.collect::<Result<_, _>>()?,
            config,
        })
    }
}

impl Config {
    /// Reads one source's secrets.
    pub fn credentials(&self, source: &str) -> Result<Credentials, ConfigError> {
        self.endpoint(source).map_err(ConfigError)?.1.credentials(source, &self.text)
    }

    /// Reads one destination's secrets or script.
    pub fn target(&self, destination: &Destination) -> Result<Target, ConfigError> {
        let target = match &destination.kind {
            Kind::Http(http) => http.unlock(&self.text).map(|target| Target::Http(target.into())),
            Kind::Sqlite(sqlite) => sqlite.unlock().map(|target| Target::Sqlite(target.into())),
            #[cfg(feature = "nats")]
            Kind::Nats(nats) => nats.unlock(&self.text).map(|target| Target::Nats(target.into())),
        };
        target.map_err(|(setting, message)| self.text.error(&["destinations", &destination.name, setting], message))
    }

    /// The files that hold secrets, this one included if any is written in it.
    pub fn secret_files(&self) -> Vec<PathBuf> {
        let of_sources =
            self.endpoints().flat_map(|(_, endpoint)| endpoint.secret.0.iter().chain(&endpoint.verify_token.0));
        let of_destinations = self.destinations.values().flat_map(|destination| match &destination.kind {
            Kind::Http(http) => http.secret.0.iter().collect(),
            Kind::Sqlite(_) => Vec::new(),
            #[cfg(feature = "nats")]
            Kind::Nats(nats) => nats.secrets().collect(),
        });
        let file = |secret: &Secret| match secret {
            Secret::Inline(_) => Some(self.path().to_owned()),
            Secret::File(path) => Some(self.text.resolve(path)),
            Secret::Env(_) => None,
        };
        let mut files: std::collections::BTreeSet<_> = of_sources.chain(of_destinations).filter_map(file).collect();
        if let Some(Tls::Files(pair)) = &self.tls {
            files.insert(pair.key.clone());
        }
        files.into_iter().collect()
    }
}

impl Http {
    fn unlock(&self, text: &Text) -> Result<HttpTarget, (&'static str, String)> {
        let url =
            self.url.read(text).and_then(|url| url.expose_secret().parse()).map_err(|message| ("url", message))?;
        let headers = self.headers.iter().map(|(name, value)| header(name, value, text));
        let signer = self
            .secret
            .read(text)
            .and_then(|secrets| (!secrets.is_empty()).then(|| StandardSigner::new(&secrets)).transpose());
        let mut target = HttpTarget {
            url,
            unix_socket: self.unix_socket.clone(),
            method: self.method.clone(),
            headers: headers.collect::<Result<_, _>>().map_err(|message| ("headers", message))?,
            signer: signer.map_err(|message| ("secret", message))?,
            sign_url: self.sign_url.clone(),
            path_may_be_secret: false,
        };
        target.path_may_be_secret = !matches!(self.url, Secret::Inline(_)) || !target.is_on_this_machine();
        Ok(target)
    }
}

/// Only a value written in the file is a template: a secret kept elsewhere may hold braces.
fn header(name: &str, value: &Secret, text: &Text) -> Result<(HeaderName, HeaderText), String> {
    let name: HeaderName = name.parse().map_err(|_| format!("{name:?} is not a header name"))?;
    if [CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING].contains(&name) {
        return Err(format!("hookbox sets {name} itself; remove it"));
    }
    let written = value.read(text)?;
    let written = written.expose_secret();
    let fixed = HeaderValue::from_str(written).map_err(|_| format!("the value of {name} must be one line of text"))?;
    let is_template = matches!(value, Secret::Inline(_)) && written.contains('{');
    Ok((name, if is_template { HeaderText::Template(written.parse()?) } else { HeaderText::Fixed(fixed) }))
}

impl Sqlite {
    fn unlock(&self) -> Result<SqliteTarget, (&'static str, String)> {
        let statements =
            read_text(&self.script).map_err(|error| error.to_string()).and_then(|text| script::split(&text));
        let statements = statements.map_err(|message| ("script", format!("{}: {message}", self.script.display())))?;
        Ok(SqliteTarget { database: self.database.clone(), statements, allow_no_change: self.allow_no_change })
    }
}
