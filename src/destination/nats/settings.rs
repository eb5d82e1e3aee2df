//! The settings of a NATS destination. A server's URL may hold a password, so no error repeats it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_nats::ServerAddr;
use nkeys::{KeyPair, KeyPairType};
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};

use super::Cluster;
use crate::destination::{Common, Fault, Fields, Kind, Retry, Traits, Transport};
use crate::net::tls::read_certificates;
use crate::setting::{OneOrMany, Secret, Text};
use crate::template::Template;

pub struct Settings {
    servers: OneOrMany<Secret>,
    subject: Template,
    credentials: Option<Secret>,
    ca: Option<PathBuf>,
}

pub struct Target {
    pub servers: Vec<Server>,
    pub subject: Template,
    pub user: Option<User>,
    pub ca: Option<PathBuf>,
}

pub struct Server {
    /// Without the name and password.
    pub address: ServerAddr,
    /// A token, if there is no password.
    pub name: Option<SecretString>,
    pub password: Option<SecretString>,
}

pub struct User {
    pub key: KeyPair,
    pub jwt: Option<String>,
}

/// Checks the text around the parts. What goes into them is escaped when it is sent.
fn subject(text: Option<String>) -> Result<Template, String> {
    let template: Template = text.ok_or("add a subject to publish to, as in subject = \"hooks.{source}\"")?.parse()?;
    for outline in template.outlines("x", "x") {
        if outline.contains(|c: char| c.is_whitespace() || c.is_control() || "*>".contains(c)) {
            return Err("a subject to publish to holds no space, `*` or `>`; write it like \"hooks.{source}\"".into());
        }
        if outline.split('.').any(str::is_empty) {
            return Err("the subject would have an empty token; write it like \"hooks.{source}[.{type}]\"".into());
        }
    }
    Ok(template)
}

pub fn read(fields: &mut Fields) -> Result<Box<dyn Kind>, Fault> {
    Ok(Box::new(Settings {
        servers: fields.take("nats")?.unwrap_or_default(),
        subject: subject(fields.take("subject")?).map_err(Fault::at("subject"))?,
        credentials: fields.take("credentials")?,
        ca: fields.take_path("ca")?,
    }))
}

impl Kind for Settings {
    /// A publish in flight costs no connection. One with no answer is repeated while the stream still knows its ID,
    /// which may be for only two minutes.
    fn traits(&self) -> Traits {
        let (first, max) = (Duration::from_millis(250), Duration::from_secs(15));
        let retry = Retry { attempts: 1000, first, max, also: Vec::new() };
        let timeout = Duration::from_secs(5);
        Traits { concurrency: 64, timeout, retry, is_idempotent: true, body_copies: 1, ..Traits::default() }
    }

    fn secrets(&self) -> Vec<&Secret> {
        let is_plain = |url: &Secret| matches!(url, Secret::Inline(url) if !url.expose_secret().contains('@'));
        self.servers.0.iter().filter(move |url| !is_plain(url)).chain(&self.credentials).collect()
    }

    fn open(&self, common: Common, text: &Text) -> Result<Arc<dyn Transport>, Fault> {
        let user = self.credentials.as_ref().map(|secret| user(secret.read(text)?.expose_secret()));
        self.ca.as_deref().map(read_certificates).transpose().map_err(Fault::at("ca"))?;
        let target = Target {
            servers: self.read_servers(text).map_err(Fault::at("nats"))?,
            subject: self.subject.clone(),
            user: user.transpose().map_err(Fault::at("credentials"))?,
            ca: self.ca.clone(),
        };
        Ok(Arc::new(Cluster::new(target, common)))
    }
}

impl Settings {
    fn read_servers(&self, text: &Text) -> Result<Vec<Server>, String> {
        let lists = self.servers.read(text)?;
        let urls = lists.iter().flat_map(|list| list.expose_secret().split([',', '\n'])).map(str::trim);
        let servers: Option<Vec<_>> = urls.filter(|url| !url.is_empty()).map(server).collect();
        servers.filter(|servers| !servers.is_empty()).ok_or_else(|| {
            "write each server like nats://127.0.0.1:4222 or tls://user:password@host:4222, with any punctuation in \
             the password percent-encoded"
                .into()
        })
    }
}

fn server(text: &str) -> Option<Server> {
    let given: ServerAddr = text.parse().ok()?;
    let mut url = given.clone().into_inner();
    // Anything after the port is most likely the rest of a password, and the host its start.
    let is_bare = matches!(url.path(), "" | "/") && url.query().is_none() && url.fragment().is_none();
    if !is_bare || given.is_websocket() {
        return None;
    }
    url.set_username("").and(url.set_password(None)).ok()?;
    let decoded = |text| SecretString::from(&*percent_decode_str(text).decode_utf8_lossy());
    let (name, password) = (given.username().map(decoded), given.password().map(decoded));
    Some(Server { address: ServerAddr::from_url(url).ok()?, name, password })
}

/// A `.creds` file has a JWT and a seed, each on a line among banners. A seed file has only the seed.
fn user(text: &str) -> Result<User, String> {
    let mut keys = text.split_whitespace().filter_map(|word| KeyPair::from_seed(word).ok());
    let key = keys.find(|key| key.key_pair_type() == KeyPairType::User).ok_or(
        "this holds no user's seed (SU...); give a .creds or nkey file, as in credentials = { file = \"user.creds\" }",
    )?;
    Ok(User { key, jwt: text.split_whitespace().find(|word| word.starts_with("eyJ")).map(str::to_owned) })
}
