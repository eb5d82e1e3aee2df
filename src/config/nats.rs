//! The settings of a NATS destination. A server's URL may hold a password, so no error repeats it.

use std::path::PathBuf;

use async_nats::ServerAddr;
use nkeys::{KeyPair, KeyPairType};
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};

use super::destination::Fault;
use crate::setting::OneOrMany;
use crate::setting::Secret;
use crate::setting::{Text, read_text};
use crate::template::Template;

pub struct Nats {
    pub(super) servers: OneOrMany<Secret>,
    pub(super) subject: Template,
    pub(super) credentials: Option<Secret>,
    pub(super) ca: Option<PathBuf>,
}

pub struct NatsTarget {
    pub servers: Vec<NatsServer>,
    pub subject: Template,
    pub user: Option<NatsUser>,
    pub ca: Option<PathBuf>,
}

pub struct NatsServer {
    /// Without the name and password.
    pub address: ServerAddr,
    /// A token, if there is no password.
    pub name: Option<SecretString>,
    pub password: Option<SecretString>,
}

pub struct NatsUser {
    pub key: KeyPair,
    pub jwt: Option<String>,
}

/// Checks the text around the parts. What goes into them is escaped when it is sent.
pub(super) fn subject(text: Option<String>) -> Result<Template, String> {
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

impl Nats {
    pub(super) fn unlock(&self, text: &Text) -> Result<NatsTarget, Fault> {
        let user = self.credentials.as_ref().map(|secret| user(secret.read(text)?.expose_secret()));
        if let Some(ca) = &self.ca {
            let pem = read_text(ca).map_err(|error| ("ca", format!("cannot read {}: {error}", ca.display())))?;
            if !pem.contains("-----BEGIN CERTIFICATE-----") {
                return Err(("ca", format!("{} holds no certificate; it must be in PEM form", ca.display())));
            }
        }
        Ok(NatsTarget {
            servers: self.read_servers(text).map_err(|message| ("nats", message))?,
            subject: self.subject.clone(),
            user: user.transpose().map_err(|message| ("credentials", message))?,
            ca: self.ca.clone(),
        })
    }

    fn read_servers(&self, text: &Text) -> Result<Vec<NatsServer>, String> {
        let lists = self.servers.read(text)?;
        let urls = lists.iter().flat_map(|list| list.expose_secret().split([',', '\n'])).map(str::trim);
        let servers: Option<Vec<_>> = urls.filter(|url| !url.is_empty()).map(server).collect();
        servers.filter(|servers| !servers.is_empty()).ok_or_else(|| {
            "write each server like nats://127.0.0.1:4222 or tls://user:password@host:4222, with any punctuation in \
             the password percent-encoded"
                .into()
        })
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let is_plain = |url: &Secret| matches!(url, Secret::Inline(url) if !url.expose_secret().contains('@'));
        self.servers.0.iter().filter(move |url| !is_plain(url)).chain(&self.credentials)
    }
}

fn server(text: &str) -> Option<NatsServer> {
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
    Some(NatsServer { address: ServerAddr::from_url(url).ok()?, name, password })
}

/// A `.creds` file has a JWT and a seed, each on a line among banners. A seed file has only the seed.
fn user(text: &str) -> Result<NatsUser, String> {
    let mut keys = text.split_whitespace().filter_map(|word| KeyPair::from_seed(word).ok());
    let key = keys.find(|key| key.key_pair_type() == KeyPairType::User).ok_or(
        "this holds no user's seed (SU...); give a .creds or nkey file, as in credentials = { file = \"user.creds\" }",
    )?;
    Ok(NatsUser { key, jwt: text.split_whitespace().find(|word| word.starts_with("eyJ")).map(str::to_owned) })
}
