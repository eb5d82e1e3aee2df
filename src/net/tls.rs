//! The cryptography that every TLS connection uses, and whom a client trusts.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};

use crate::setting::read_text;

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

/// At least one.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read_pem(path)?.as_bytes()).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    chain.ok_or_else(|| format!("{} must hold whole certificates in PEM form", path.display()))
}
