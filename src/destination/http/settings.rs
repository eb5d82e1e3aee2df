//! The settings of an HTTP destination.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use http::header::{CONNECTION, CONTENT_LENGTH, EXPECT, HOST, TRANSFER_ENCODING};
use http::{HeaderName, HeaderValue, Method};
use jiff::Timestamp;
use secrecy::ExposeSecret;

use super::{Application, Link};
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
    secret: OneOrMany<Secret>,
    sign_url: Option<Template>,
    requests: Requests,
}

/// The settings that do not depend on the URL.
pub struct Requests {
    ca: Option<PathBuf>,
    pub method: Option<Method>,
    headers: BTreeMap<String, Secret>,
    remove_headers: Vec<HeaderName>,
    pass_headers: Vec<HeaderName>,
}

/// [`Requests`] with their secrets read.
pub struct Shape {
    pub method: Option<Method>,
    pub headers: Vec<(HeaderName, HeaderText)>,
    pub remove_headers: Vec<HeaderName>,
    pub pass_headers: Vec<HeaderName>,
}

/// The settings with their secrets read.
pub struct Target {
    pub url: Url,
    pub unix_socket: Option<PathBuf>,
    pub shape: Arc<Shape>,
    /// Set if the destination has a secret of its own.
    pub signer: Option<StandardSigner>,
    /// Signs with a partner's old secret too, until this time.
    pub rotation: Option<Box<(StandardSigner, Timestamp)>>,
    pub sign_url: Option<Template>,
    pub is_partners: bool,
    is_url_in_the_file: bool,
}

pub enum HeaderText {
    Fixed(HeaderValue),
    Template(Template),
}

impl Target {
    pub fn of_partner(
        url: Url,
        shape: Arc<Shape>,
        signer: StandardSigner,
        rotation: Option<(StandardSigner, Timestamp)>,
    ) -> Self {
        let (signer, rotation) = (Some(signer), rotation.map(Box::new));
        Self {
            url,
            unix_socket: None,
            shape,
            signer,
            rotation,
            sign_url: None,
            is_partners: true,
            is_url_in_the_file: false,
        }
    }

    pub fn signer_at(&self, now: Timestamp) -> Option<&StandardSigner> {
        self.rotation.as_deref().filter(|(_, until)| now < *until).map(|(both, _)| both).or(self.signer.as_ref())
    }

    pub fn is_on_this_machine(&self) -> bool {
        !self.is_partners && (self.unix_socket.is_some() || self.url.site.is_this_machine())
    }

    /// A chat service's URL, for one, has its secret in the path.
    pub fn path_may_be_secret(&self) -> bool {
        !self.is_url_in_the_file || !self.is_on_this_machine()
    }

    /// Whether the destination's own settings give this header a value.
    pub fn sets(&self, name: &HeaderName) -> bool {
        self.shape.headers.iter().any(|(own, _)| own == name)
            || (name == "authorization" && self.url.authorization.is_some())
    }
}

pub fn read(fields: &mut Fields) -> Result<Box<dyn Kind>, Fault> {
    let secret: Option<OneOrMany<Secret>> = fields.take("secret")?;
    Fault::unless(secret.as_ref().is_none_or(|list| !list.0.is_empty()), "secret", "the list of secrets is empty")?;
    let sign_url = fields.take::<PublicUrl>("sign_url")?.map(|url| url.text.parse()).transpose();
    Ok(Box::new(Settings {
        url: fields.take("url")?.expect("it chose this kind"),
        unix_socket: fields.take_path("unix_socket")?,
        secret: secret.unwrap_or_default(),
        sign_url: sign_url.map_err(Fault::at("sign_url"))?,
        requests: Requests::read(fields)?,
    }))
}

impl Requests {
    pub fn read(fields: &mut Fields) -> Result<Self, Fault> {
        Ok(Self {
            ca: fields.take_path("ca")?,
            method: fields.take::<Verb>("method")?.map(|verb| verb.0),
            headers: fields.take("headers")?.unwrap_or_default(),
            remove_headers: header_names(fields, "remove_headers")?,
            pass_headers: header_names(fields, "pass_headers")?,
        })
    }

    pub fn trust(&self) -> Result<Trust, Fault> {
        self.ca.as_deref().map_or(Ok(Trust::System), Trust::file).map_err(Fault::at("ca"))
    }

    pub fn shape(&self, text: &Text) -> Result<Arc<Shape>, Fault> {
        let headers = self.headers.iter().map(|(name, value)| header(name, value, text));
        Ok(Arc::new(Shape {
            method: self.method.clone(),
            headers: headers.collect::<Result<_, _>>().map_err(Fault::at("headers"))?,
            remove_headers: self.remove_headers.clone(),
            pass_headers: self.pass_headers.clone(),
        }))
    }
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
        let (method, signs_itself) = (self.requests.method.clone(), !self.secret.0.is_empty());
        Traits { takes_states: true, reads_items: false, signs_itself, method, ..Traits::default() }
    }

    fn secrets(&self) -> Vec<&Secret> {
        self.secret.0.iter().collect()
    }

    fn open(&self, common: Common, text: &Text) -> Result<Arc<dyn Transport>, Fault> {
        let url: Url = self.url.read(text).and_then(|url| url.expose_secret().parse()).map_err(Fault::at("url"))?;
        Fault::unless(
            self.requests.ca.is_none() || url.site.https,
            "ca",
            "`ca` is for a URL that starts with https://",
        )?;
        let secrets = self.secret.read(text).map_err(Fault::at("secret"))?;
        let signer = (!secrets.is_empty()).then(|| StandardSigner::new(&secrets)).transpose();
        let dialer = Dialer::new(url.site.clone(), self.unix_socket.clone(), self.requests.trust()?);
        let target = Target {
            url,
            unix_socket: self.unix_socket.clone(),
            shape: self.requests.shape(text)?,
            signer: signer.map_err(Fault::at("secret"))?,
            rotation: None,
            sign_url: self.sign_url.clone(),
            is_partners: false,
            is_url_in_the_file: matches!(self.url, Secret::Inline(_)),
        };
        Ok(Arc::new(Application { target, link: Link::new(dialer, common.timeout).into() }))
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
