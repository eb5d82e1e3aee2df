//! Posting to this machine's own hookbox.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::admin::Running;
use crate::delivery;
use crate::model::{Outcome, Request};
use crate::net::tls;

pub fn address(server: &Running) -> SocketAddr {
    let mut address = server.listen;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}

pub async fn post(server: &Running, request: Request, patience: Duration, now: Timestamp) -> io::Result<Outcome> {
    let address = address(server);
    let stream = TcpStream::connect(address).await?;
    if !server.tls {
        return Ok(delivery::post(stream, request, patience, now).await);
    }
    let verifier = Arc::new(AnyCertificate(tls::crypto().signature_verification_algorithms));
    let config = tls::client().dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    let handshake = TlsConnector::from(Arc::new(config)).connect(address.ip().into(), stream);
    Ok(delivery::post(tokio::time::timeout(patience, handshake).await??, request, patience, now).await)
}

/// The server itself named the address, over its control socket, and the connection never leaves this machine. Its
/// certificate is for a public name, and may come from an authority that only the senders trust.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
