//! The cryptography that every TLS connection uses, and whom a client trusts.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    WantsVerifier,
};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::Stream;
use crate::setting::read_text;

/// After a handshake fails, the system's authorities are read again, but at most this often.
const REREAD_AFTER: Duration = Duration::from_secs(1);

/// The system's authorities and when they were read. All clients share them, since they take half a megabyte.
static SYSTEM: Mutex<Option<(Arc<ClientConfig>, Instant)>> = Mutex::new(None);

/// Which servers a client believes.
#[derive(Clone)]
pub enum Trust {
    System,
    Only(Arc<ClientConfig>),
}

impl Trust {
    /// Trusts the authorities in a PEM file, and any server that presents one of its certificates as its own.
    pub fn file(path: &Path) -> Result<Self, String> {
        Self::listed(path, Names::Checked)
    }

    /// As [`file`](Self::file), whichever host a certificate was issued for.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "it is for sslmode=verify-ca"))]
    pub fn file_for_any_name(path: &Path) -> Result<Self, String> {
        Self::listed(path, Names::Ignored)
    }

    fn listed(path: &Path, names: Names) -> Result<Self, String> {
        let certificates = read_certificates(path)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto()).build();
        let chains = chains.map_err(|error| format!("cannot use the certificates in {}: {error}", path.display()))?;
        Ok(Self::verified_by(Verifier::Listed { certificates, chains, names }))
    }

    /// For a connection that never leaves this machine, or whose operator asks for encryption alone.
    pub fn anyone() -> Self {
        Self::verified_by(Verifier::Anyone)
    }

    fn verified_by(verifier: Verifier) -> Self {
        Self::Only(
            client().dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth().into(),
        )
    }

    pub async fn connect<S: Stream>(&self, host: &str, stream: S) -> io::Result<TlsStream<S>> {
        let config = match self {
            Self::System => SYSTEM.lock().get_or_insert_with(|| (client_trusting(None), Instant::now())).0.clone(),
            Self::Only(config) => config.clone(),
        };
        let name = host.to_owned().try_into().map_err(io::Error::other)?;
        TlsConnector::from(config).connect(name, stream).await.map_err(|error| {
            if !matches!(error.get_ref().and_then(|inner| inner.downcast_ref()), Some(Error::InvalidCertificate(_))) {
                return error;
            }
            // The operator may be about to install its authority.
            SYSTEM.lock().take_if(|(_, read_at)| read_at.elapsed() > REREAD_AFTER);
            let advice = match self {
                Self::System => "to trust a private or self-signed certificate, name its file in `ca`",
                Self::Only(_) => "put its certificate, or its authority's, into the file that `ca` names, and reload",
            };
            io::Error::other(format!("{error}; {advice}"))
        })
    }
}

#[derive(Debug)]
enum Verifier {
    Anyone,
    /// A self-signed certificate usually calls itself an authority, which no chain may end in. So it is matched whole.
    Listed {
        certificates: Vec<CertificateDer<'static>>,
        chains: Arc<WebPkiServerVerifier>,
        names: Names,
    },
}

#[derive(Debug, PartialEq)]
enum Names {
    Checked,
    Ignored,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self {
            Self::Listed { certificates, chains, names } if !certificates.contains(certificate) => {
                match chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
                    // The name is checked last, once the chain has passed.
                    Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. }))
                        if *names == Names::Ignored =>
                    {
                        Ok(ServerCertVerified::assertion())
                    }
                    verdict => verdict,
                }
            }
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &crypto().signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &crypto().signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        crypto().signature_verification_algorithms.supported_schemes()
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

pub fn read_pem(path: &Path) -> Result<String, String> {
    let advice = "it must be a PEM file, readable by the user that runs hookbox";
    read_text(path).map_err(|error| format!("cannot read {}: {error}; {advice}", path.display()))
}

/// The certificates in a PEM file. It is an error if there is none.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read_pem(path)?.as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    chain.ok_or_else(|| {
        format!("{} holds no certificate, or a broken one; it needs whole certificates in PEM form", path.display())
    })
}
