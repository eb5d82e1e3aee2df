//! `[tls]`: where the listener's certificate comes from.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use instant_acme::LetsEncrypt;
use jiff::Timestamp;
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::CertifiedKey;
use serde::Deserialize;

use super::{Config, ConfigError};
use crate::model::{elapsed, printable, rough};
use crate::net::tls::{client_trusting, crypto, read_certificates, read_pem};
use crate::setting::OneOrMany;
use crate::setting::PublicUrl;
use crate::setting::Text;

pub const DOMAIN_ADVICE: &str = "with no scheme, port, wildcard or IP address, and with xn-- for letters outside ASCII";
const LONGEST_NOTICE: Duration = Duration::from_hours(14 * 24);

#[derive(Clone, PartialEq)]
pub enum Tls {
    Files(KeyFiles),
    Acme(Acme),
}

#[derive(Clone, PartialEq)]
pub struct KeyFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, PartialEq)]
pub struct Acme {
    /// Sorted and in lower case, so that the same names always find the same stored certificate.
    pub domains: Vec<String>,
    pub email: Option<String>,
    pub directory: String,
    ca: Option<PathBuf>,
}

impl Acme {
    /// The account's contact, as a URL.
    pub fn contact(&self) -> Option<String> {
        self.email.as_ref().map(|email| format!("mailto:{email}"))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TlsFile {
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
    acme: Option<AcmeFile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AcmeFile {
    domains: OneOrMany<String>,
    email: Option<String>,
    directory: Option<PublicUrl>,
    ca: Option<PathBuf>,
}

impl TlsFile {
    pub fn build(self, text: &Text) -> Result<Tls, ConfigError> {
        // Paths appear in messages, which a private key must not.
        for (setting, path) in [("cert", &self.cert), ("key", &self.key)] {
            if path.as_ref().is_some_and(|path| path.to_string_lossy().contains("-----BEGIN")) {
                return Err(text.error(&["tls", setting], "save this in a file, and write the path of that file here"));
            }
        }
        match (self.cert, self.key, self.acme) {
            (Some(cert), Some(key), None) => {
                Ok(Tls::Files(KeyFiles { cert: text.resolve(&cert), key: text.resolve(&key) }))
            }
            (None, None, Some(acme)) => acme.build(text).map(Tls::Acme),
            _ => Err(text.error(&["tls"], "[tls] takes either both `cert` and `key`, or `acme`")),
        }
    }
}

impl AcmeFile {
    fn build(self, text: &Text) -> Result<Acme, ConfigError> {
        let error = |setting, message: &str| text.error(&["tls", "acme", setting], message);
        let domains: Option<BTreeSet<_>> = self.domains.0.iter().map(|name| domain(name)).collect();
        let domains = domains.filter(|domains| !domains.is_empty());
        let domains = domains
            .ok_or_else(|| error("domains", &format!("write domains like [\"hooks.example.com\"], {DOMAIN_ADVICE}")))?;
        if self.email.as_ref().is_some_and(|email| !email.contains('@')) {
            return Err(error("email", "write email like \"ops@example.com\", or leave it out"));
        }
        if self.directory.as_ref().is_some_and(|url| !url.site.https) {
            return Err(error("directory", "an ACME directory's URL starts with https://"));
        }
        Ok(Acme {
            domains: domains.into_iter().collect(),
            email: self.email.map(|email| email.trim().to_owned()),
            directory: self.directory.map_or(LetsEncrypt::Production.url().to_owned(), |url| url.text),
            ca: self.ca.map(|ca| text.resolve(&ca)),
        })
    }
}

/// The name in its usual form, if ACME can certify it.
pub fn domain(text: &str) -> Option<String> {
    let name = text.trim().trim_end_matches('.').to_lowercase();
    matches!(name.as_str().try_into(), Ok(ServerName::DnsName(_))).then_some(name)
}

impl Config {
    /// Reads a certificate and its key, and checks that they belong together.
    pub fn certificate(&self, files: &KeyFiles) -> Result<(CertifiedKey, Validity), ConfigError> {
        let at = |setting| move |message| self.text.error(&["tls", setting], message);
        let (cert, key) = (files.cert.display(), files.key.display());
        let chain = read_certificates(&files.cert).map_err(at("cert"))?;
        let validity =
            Validity::of(&chain[0]).ok_or_else(|| at("cert")(format!("the certificate in {cert} is damaged")))?;
        let private = PrivateKeyDer::from_pem_slice(read_pem(&files.key).map_err(at("key"))?.as_bytes())
            .map_err(|_| at("key")(format!("{key} must hold a private key in PEM form, with no passphrase")))?;
        let pair = CertifiedKey::from_der(chain, private, &crypto()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => format!("{key} is not the key of the first certificate in {cert}"),
            error => format!("cannot use {cert} with {key}: {error}; use X.509 v3 with RSA 2048+, P-256 or P-384"),
        });
        Ok((pair.map_err(at("key"))?, validity))
    }

    /// How to reach the ACME server: trusting `ca` if there is one, and else the system's authorities.
    pub fn acme_client(&self, acme: &Acme) -> Result<Arc<ClientConfig>, ConfigError> {
        let roots = acme.ca.as_deref().map(read_certificates).transpose();
        Ok(client_trusting(roots.map_err(|message| self.text.error(&["tls", "acme", "ca"], message))?))
    }
}

/// The name of the first certificate's issuer, if neither `chain` nor the system's authorities have it. A browser
/// fetches a missing intermediate by itself, and a provider does not.
pub fn missing_issuer(chain: &[CertificateDer]) -> Option<String> {
    let (_, leaf) = x509_parser::parse_x509_certificate(chain.first()?).ok()?;
    let is_issuer = |certificate: &CertificateDer| {
        x509_parser::parse_x509_certificate(certificate).is_ok_and(|(_, it)| it.subject() == leaf.issuer())
    };
    let is_known = chain.iter().any(is_issuer) || rustls_native_certs::load_native_certs().certs.iter().any(is_issuer);
    (!is_known).then(|| printable(leaf.issuer().to_string()))
}

/// The time in which a certificate may be used.
#[derive(Clone, Copy)]
pub struct Validity {
    from: Timestamp,
    pub until: Timestamp,
}

impl Validity {
    pub fn of(certificate: &CertificateDer) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
        let times = [parsed.validity.not_before, parsed.validity.not_after];
        // "Never" is written as the last second of 9999, a little past what a timestamp holds.
        let [from, until] = times.map(|time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX));
        Some(Self { from, until })
    }

    pub fn length(self) -> Duration {
        elapsed(self.from, self.until)
    }

    /// Warns once a sixth of the certificate's life is left: renewal is usual at a third, so by then it has failed.
    pub fn warning(self, now: Timestamp) -> Option<String> {
        let left = elapsed(now, self.until);
        if now < self.from {
            Some(format!("is not valid until {}", self.from))
        } else if left.is_zero() {
            Some(format!("expired at {}", self.until))
        } else {
            (left < LONGEST_NOTICE.min(self.length() / 6)).then(|| format!("expires in {}", rough(left)))
        }
    }
}
