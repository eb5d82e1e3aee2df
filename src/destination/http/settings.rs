//! The settings of an HTTP destination.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, HOST, TRANSFER_ENCODING};
use http::{HeaderName, HeaderValue, Method};
use secrecy::ExposeSecret;

use super::Application;
use crate::destination::{Common, Fault, Fields, Kind, Traits, Transport};
use crate::net::Dialer;
use crate::net::tls::Trust;
use crate::provider::StandardSigner;
use crate::setting::{OneOrMany, PublicUrl, Secret, Text, Url, Verb};
use crate::template::Template;

pub const KEYS: &[&str] =
    &["url", "unix_socket", "method", "headers", "secret", "sign_url", "ca", "remove_headers", "pass_headers"];

struct Settings {
    url: Secret,
    unix_socket: Option<PathBuf>,
    ca: Option<PathBuf>,
    method: Option<Method>,
    headers: BTreeMap<String, Secret>,
    remove_headers: Vec<HeaderName>,
    pass_headers: Vec<HeaderName>,
    secret: OneOrMany<Secret>,
    sign_url: Option<Template>,
}

/// The settings with their secrets read.
pub struct Target {
    pub url: Url,
    pub unix_socket: Option<PathBuf>,
    pub method: Option<Method>,
    pub headers: Vec<(HeaderName, HeaderText)>,
    pub remove_headers: Vec<HeaderName>,
    pub pass_headers: Vec<HeaderName>,
    /// Set if the destination has a secret of its own.
    pub signer: Option<StandardSigner>,
    pub sign_url: Option<Template>,
    is_url_in_the_file: bool,
}

pub enum HeaderText {
    Fixed(HeaderValue),
    Template(Template),
}

impl Target {
    pub fn is_on_this_machine(&self) -> bool {
        self.unix_socket.is_some() || self.url.site.is_this_machine()
    }

    /// A chat service's URL, for one, has its secret in the path.
    pub fn path_may_be_secret(&self) -> bool {
        !self.is_url_in_the_file || !self.is_on_this_machine()
    }

    /// Whether the destination's own settings give this header a value.
    pub fn sets(&self, name: &HeaderName) -> bool {
        self.headers.iter().any(|(own, _)| own == name) || (name == "authorization" && self.url.authorization.is_some())
    }
}

pub fn read(fields: &mut Fields) -> Result<Box<dyn Kind>, Fault> {
    let secret: Option<OneOrMany<Secret>> = fields.take("secret")?;
    Fault::unless(secret.as_ref().is_none_or(|list| !list.0.is_empty()), "secret", "the list of secrets is empty")?;
    let sign_url = fields.take::<PublicUrl>("sign_url")?.map(|url| url.text.parse()).transpose();
    Ok(Box::new(Settings {
        url: fields.take("url")?.expect("it chose this kind"),
        unix_socket: fields.take_path("unix_socket")?,
        ca: fields.take_path("ca")?,
        method: fields.take::<Verb>("method")?.map(|verb| verb.0),
        headers: fields.take("headers")?.unwrap_or_default(),
        remove_headers: header_names(fields, "remove_headers")?,
        pass_headers: header_names(fields, "pass_headers")?,
        secret: secret.unwrap_or_default(),
        sign_url: sign_url.map_err(Fault::at("sign_url"))?,
    }))
}

fn header_names(fields: &mut Fields, key: &'static str) -> Result<Vec<HeaderName>, Fault> {
    let names = fields.take::<OneOrMany<String>>(key)?.unwrap_or_default().0;
    let names: Vec<_> = names.iter().map(|name| header_name(name)).collect::<Result<_, _>>().map_err(Fault::at(key))?;
    Fault::unless(!names.contains(&HOST), key, "every request has a Host; to change it, set it in `headers`")?;
    Ok(names)
}

fn header_name(text: &str) -> Result<HeaderName, String> {
    let name = text.trim().parse().ok().filter(|_| !text.contains('*'));
    let name: HeaderName = name.ok_or_else(|| format!("{text:?} is not a header name; write each one in full"))?;
    if [CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING, EXPECT].contains(&name) {
        return Err(format!("hookbox sets {name} itself; remove it"));
    }
    Ok(name)
}

impl Kind for Settings {
    fn traits(&self) -> Traits {
        let (method, signs_itself) = (self.method.clone(), !self.secret.0.is_empty());
        Traits { takes_states: true, reads_items: false, signs_itself, method, ..Traits::default() }
    }

    fn secrets(&self) -> Vec<&Secret> {
        self.secret.0.iter().collect()
    }

    fn open(&self, common: Common, text: &Text) -> Result<Arc<dyn Transport>, Fault> {
        let url: Url = self.url.read(text).and_then(|url| url.expose_secret().parse()).map_err(Fault::at("url"))?;
        Fault::unless(self.ca.is_none() || url.site.https, "ca", "`ca` is for a URL that starts with https://")?;
        let trust = self.ca.as_deref().map_or(Ok(Trust::System), Trust::file).map_err(Fault::at("ca"))?;
        let headers = self.headers.iter().map(|(name, value)| header(name, value, text));
        let secrets = self.secret.read(text).map_err(Fault::at("secret"))?;
        let signer = (!secrets.is_empty()).then(|| StandardSigner::new(&secrets)).transpose();
        let dialer = Dialer::new(url.site.clone(), self.unix_socket.clone(), trust);
        let target = Target {
            url,
            unix_socket: self.unix_socket.clone(),
            method: self.method.clone(),
            headers: headers.collect::<Result<_, _>>().map_err(Fault::at("headers"))?,
            remove_headers: self.remove_headers.clone(),
            pass_headers: self.pass_headers.clone(),
            signer: signer.map_err(Fault::at("secret"))?,
            sign_url: self.sign_url.clone(),
            is_url_in_the_file: matches!(self.url, Secret::Inline(_)),
        };
        Ok(Arc::new(Application::new(target, dialer, common.timeout)))
    }
}

/// Only a value written in the file is a template: a secret kept elsewhere may hold braces.
fn header(name: &str, value: &Secret, text: &Text) -> Result<(HeaderName, HeaderText), String> {
    let (name, written) = (header_name(name)?, value.read(text)?);
    let written = written.expose_secret();
    let fixed = HeaderValue::from_str(written).map_err(|_| format!("the value of {name} must be one line of text"))?;
    let is_template = matches!(value, Secret::Inline(_)) && written.contains('{');
    Ok((name, if is_template { HeaderText::Template(written.parse()?) } else { HeaderText::Fixed(fixed) }))
}
