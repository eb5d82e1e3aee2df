//! A certificate authority for one test, and a client that trusts only what it is told to.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;

use rcgen::{BasicConstraints, Certificate, CertificateParams, DnType, IsCa, KeyPair};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::{PATIENCE, Request};

pub struct Authority {
    certificate: Certificate,
    key: KeyPair,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self { certificate: params.self_signed(&key).unwrap(), key }
    }

    pub fn pem(&self) -> String {
        self.certificate.pem()
    }

    /// A certificate for `localhost` that has this many days left, and its key.
    pub fn issue(&self, days: u64) -> [String; 2] {
        let (mut params, key) = (CertificateParams::new(["localhost".into()]).unwrap(), KeyPair::generate().unwrap());
        params.not_after = (std::time::SystemTime::now() + std::time::Duration::from_hours(days * 24)).into();
        [params.signed_by(&key, &self.certificate, &self.key).unwrap().pem(), key.serialize_pem()]
    }
}

#[derive(Debug)]
pub struct Secured {
    pub status: u16,
    pub certificate: Vec<u8>,
}

impl Request {
    /// Sends it over TLS, to a server that must have a certificate for `name` from the authority in `root`.
    pub fn send_securely(&self, addr: SocketAddr, name: &str, root: &str) -> io::Result<Secured> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(root.as_bytes()).unwrap()).unwrap();
        #[expect(deprecated, reason = "it picks ring, the only provider that is built")]
        let mut config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        let client = ClientConnection::new(Arc::new(config), name.to_owned().try_into().unwrap()).unwrap();
        let socket = TcpStream::connect(addr)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let mut stream = StreamOwned::new(client, socket);
        stream.write_all(&self.clone().with("Connection", "close").to_bytes())?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        let status = answer.split(' ').nth(1).and_then(|status| status.parse().ok());
        let certificate = stream.conn.peer_certificates().unwrap()[0].to_vec();
        Ok(Secured { status: status.ok_or(io::ErrorKind::UnexpectedEof)?, certificate })
    }
}
