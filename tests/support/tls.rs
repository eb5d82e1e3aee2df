//! A certificate authority for one test, and a client that trusts only what it is told to.

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned};

use super::{LONGEST_WAIT, Request};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

fn authority_params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

impl Authority {
    pub fn new(name: &str) -> Self {
        Self(CertifiedIssuer::self_signed(authority_params(name), KeyPair::generate().unwrap()).unwrap())
    }

    pub fn intermediate(&self, name: &str) -> Self {
        Self(CertifiedIssuer::signed_by(authority_params(name), KeyPair::generate().unwrap(), &self.0).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for `localhost` that has this many days left, and its key.
    pub fn issue(&self, days: u64) -> [String; 2] {
        let (mut params, key) = (CertificateParams::new(["localhost".into()]).unwrap(), KeyPair::generate().unwrap());
        params.not_after = (std::time::SystemTime::now() + std::time::Duration::from_hours(days * 24)).into();
        [params.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem()]
    }
}

#[derive(Debug)]
pub struct Secured {
    pub status: u16,
    pub certificate: Vec<u8>,
    /// As it was on the wire.
    pub answer: String,
}

impl Request {
    /// Sends it over TLS, to a server that must have a certificate for `name` from the authority in `root`.
    pub fn send_securely(&self, addr: SocketAddr, name: &str, root: &str) -> io::Result<Secured> {
        self.send_offering(&["h2", "http/1.1"], addr, name, root)
    }

    /// As `send_securely`, to a server that would choose HTTP/2 if it were offered.
    pub fn send_as_http1(&self, addr: SocketAddr, name: &str, root: &str) -> io::Result<Secured> {
        self.send_offering(&["http/1.1"], addr, name, root)
    }

    fn send_offering(&self, protocols: &[&str], addr: SocketAddr, name: &str, root: &str) -> io::Result<Secured> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(root.as_bytes()).unwrap()).unwrap();
        #[expect(deprecated, reason = "it picks ring, the only provider that is built")]
        let mut config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.as_bytes().to_vec()).collect();
        let client = ClientConnection::new(Arc::new(config), name.to_owned().try_into().unwrap()).unwrap();
        let socket = TcpStream::connect(addr)?;
        socket.set_read_timeout(Some(LONGEST_WAIT))?;
        let mut stream = StreamOwned::new(client, socket);
        stream.write_all(&self.clone().with("Connection", "close").to_bytes())?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        let status = answer.split(' ').nth(1).and_then(|status| status.parse().ok());
        let certificate = stream.conn.peer_certificates().unwrap()[0].to_vec();
        Ok(Secured { status: status.ok_or(io::ErrorKind::UnexpectedEof)?, certificate, answer })
    }
}

impl Authority {
    /// Takes one request a connection, as `localhost`, and writes what `answer` makes of it, for as long as the tests run.
    pub fn serve(&self, listener: TcpListener, answer: impl Fn(Request) -> String + Send + 'static) {
        let [cert, key] = self.issue(1);
        let chain = vec![CertificateDer::from_pem_slice(cert.as_bytes()).unwrap()];
        #[expect(deprecated, reason = "it picks ring, the only provider that is built")]
        let config = ServerConfig::builder().with_no_client_auth();
        let config =
            Arc::new(config.with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap()).unwrap());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
                let mut reader = BufReader::new(&mut stream);
                let Ok(mut request) = Request::read_head(&mut reader) else { continue };
                if request.expects_continue() {
                    let _ = reader.get_mut().write_all(b"HTTP/1.1 100 Continue\r\n\r\n");
                }
                if request.read_body(&mut reader).is_ok() {
                    let _ = stream.write_all(answer(request).as_bytes());
                    stream.conn.send_close_notify();
                    let _ = stream.flush();
                }
            }
        });
    }
}
