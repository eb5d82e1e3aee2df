//! Reaching a PostgreSQL server, agreeing on TLS, and signing in.

use std::io;

use bytes::BytesMut;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use secrecy::ExposeSecret;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::wire::{Error, Wire};
use crate::destination::remote::{Address, CONNECT_TIMEOUT, Tls};
use crate::net::tls::Trust;
use crate::net::{Dialer, Stream};

/// What the script's reader and the emitted rows assume. PgBouncer keeps each of these for its client.
const SESSION: [(&str, &str); 4] = [
    ("application_name", "hookbox"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("standard_conforming_strings", "on"),
];

pub struct Connector {
    address: Address,
    dialer: Dialer,
    trust: Trust,
}

impl Connector {
    pub fn new(address: Address) -> Result<Self, String> {
        let trust = match (address.tls, &address.ca) {
            (Tls::Disable | Tls::Prefer | Tls::Require, _) => Trust::anyone(),
            (Tls::VerifyCa, Some(ca)) => Trust::file_for_any_name(ca)?,
            (_, Some(ca)) => Trust::file(ca)?,
            (_, None) => Trust::System,
        };
        let socket = address.socket.as_ref().map(|folder| folder.join(format!(".s.PGSQL.{}", address.site.port())));
        Ok(Self { dialer: Dialer::new(address.site.clone(), socket, Trust::System), address, trust })
    }

    pub async fn connect(&self) -> Result<Wire, String> {
        let stream = self.dialer.connect(CONNECT_TIMEOUT).await?;
        let stream = self.secure(stream).await.map_err(|error| self.address.refusal(&error.to_string()))?;
        let mut wire = Wire::new(stream);
        self.sign_in(&mut wire).await.map_err(|error| self.address.refusal(&error.to_string()))?;
        Ok(wire)
    }

    async fn secure(&self, mut stream: Box<dyn Stream>) -> io::Result<Box<dyn Stream>> {
        if self.address.tls == Tls::Disable {
            return Ok(stream);
        }
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        stream.write_all(&request).await?;
        match stream.read_u8().await? {
            b'S' => Ok(Box::new(self.trust.connect(self.address.site.host(), stream).await?)),
            b'N' if self.address.tls == Tls::Prefer => Ok(stream),
            b'N' => Err(io::Error::other(Tls::NOT_OFFERED)),
            _ => Err(io::Error::other("what answers there is not PostgreSQL, or cannot take a connection now")),
        }
    }

    async fn sign_in(&self, wire: &mut Wire) -> io::Result<()> {
        let Address { user, database, session, password, .. } = &self.address;
        let password = || {
            let password = password.as_ref().map(|password| password.expose_secret().as_bytes());
            password.ok_or_else(|| io::Error::other("the server asks for a password; add it to the URL"))
        };
        let mut settings = Vec::from(SESSION);
        settings.extend([("user", user.as_str()), ("database", database)]);
        settings.extend(session.iter().map(|(name, value)| (*name, value.as_str())));
        wire.send(|out| frontend::startup_message(settings, out)).await?;
        loop {
            match receive(wire).await? {
                Message::AuthenticationCleartextPassword => {
                    wire.send(|out| frontend::password_message(password()?, out)).await?;
                }
                Message::AuthenticationMd5Password(challenge) => {
                    let hash = md5_hash(user.as_bytes(), password()?, challenge.salt());
                    wire.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                Message::AuthenticationSasl(_) => scram(wire, password()?).await?,
                Message::AuthenticationOk
                | Message::ParameterStatus(_)
                | Message::BackendKeyData(_)
                | Message::NoticeResponse(_) => {}
                Message::ReadyForQuery(_) => return Ok(()),
                _ => return Err(unsupported()),
            }
        }
    }
}

async fn scram(wire: &mut Wire, password: &[u8]) -> io::Result<()> {
    let mut scram = ScramSha256::new(password, ChannelBinding::unsupported());
    wire.send(|out| frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out)).await?;
    let Message::AuthenticationSaslContinue(challenge) = receive(wire).await? else { return Err(unsupported()) };
    scram.update(challenge.data())?;
    wire.send(|out| frontend::sasl_response(scram.message(), out)).await?;
    let Message::AuthenticationSaslFinal(proof) = receive(wire).await? else { return Err(unsupported()) };
    scram.finish(proof.data())
}

async fn receive(wire: &mut Wire) -> io::Result<Message> {
    match wire.receive().await {
        Ok(Message::ErrorResponse(body)) => Err(io::Error::other(Error::of_server(&body).message)),
        other => other.map_err(|error| io::Error::other(error.message)),
    }
}

fn unsupported() -> io::Error {
    io::Error::other("the server asks for a way of signing in that hookbox lacks; use scram-sha-256 in pg_hba.conf")
}
