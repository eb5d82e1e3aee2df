//! `[tls]`: where the listener's certificate comes from. Also the cryptography that every TLS connection uses.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use rustls_acme::acme::LETS_ENCRYPT_PRODUCTION_DIRECTORY;
use serde::Deserialize;

use super::text::{Text, read_text};
use super::url::PublicUrl;
use super::values::OneOrMany;
use super::{Config, ConfigError};
use crate::model::{elapsed, rough};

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
            directory: self.directory.map_or(LETS_ENCRYPT_PRODUCTION_DIRECTORY.to_owned(), |url| url.text),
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

fn read_pem(path: &Path) -> Result<String, String> {
    let advice = "it must be a PEM file, readable by the user that runs hookbox";
    read_text(path).map_err(|error| format!("cannot read {}: {error}; {advice}", path.display()))
}

/// At least one.
fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read_pem(path)?.as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    chain.ok_or_else(|| format!("{} must hold whole certificates in PEM form", path.display()))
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

    /// Renewal usually comes with a third of the time left, so a sixth means that it has failed.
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

pub fn crypto() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring has no post-quantum exchange, but builds statically with only a C compiler")]
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn client() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions().expect("ring has them")
}

/// `None` trusts the system's authorities.
pub fn client_trusting(authorities: Option<Vec<CertificateDer<'static>>>) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs));
    client().with_root_certificates(roots).with_no_client_auth().into()
}
