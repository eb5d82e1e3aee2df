//! One connection to one server, which is never reopened.
//!
//! Left alone, the client would reconnect and then send what it had queued, perhaps long after hookbox had tried
//! those events again and gone on to later ones. So it may sign in only once, and its queue ends with its socket.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::context::GetStreamByNameErrorKind;
use async_nats::jetstream::publish::PublishAck;
use async_nats::jetstream::response::Response;
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{
    Auth, AuthError, Client, ConnectErrorKind, ConnectOptions, Event, HeaderMap, RequestErrorKind, ServerError,
};
use bytes::Bytes;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::broadcast;

use super::message;
use super::settings::{Server, Target};
use crate::destination::Outgoing;
use crate::model::{Outcome, clipped, rough};

/// For signing in, and for a question about streams.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Session {
    pub(super) target: Arc<Target>,
    pub(super) jetstream: jetstream::Context,
    client: Client,
    /// The server reports a forbidden publish to the connection, and leaves the publish itself unanswered.
    complaints: broadcast::Sender<String>,
    /// Set when a publish goes unanswered: another server may do better.
    is_suspect: AtomicBool,
    /// The subject of the last message that a stream took.
    good_subject: Mutex<Option<String>>,
}

impl Session {
    pub(super) async fn open(target: Arc<Target>, server: usize) -> Result<Self, String> {
        let (complaints, _) = broadcast::channel(64);
        let (signer, listener, has_signed_in) = (target.clone(), complaints.clone(), AtomicBool::new(false));
        let mut options = ConnectOptions::with_auth_callback(move |nonce| {
            std::future::ready(match has_signed_in.swap(true, Ordering::Relaxed) {
                false => sign_in(&signer, &signer.servers[server], &nonce),
                true => Err(AuthError::new("the server ended the connection")),
            })
        })
        .event_callback(move |event| {
            if let Event::ServerError(ServerError::Other(complaint)) = event {
                let _ = listener.send(complaint);
            }
            std::future::ready(())
        })
        .name("hookbox")
        .max_reconnects(1)
        .ignore_discovered_servers()
        .connection_timeout(REQUEST_TIMEOUT)
        .request_timeout(None);
        if let Some(ca) = &target.ca {
            options = options.add_root_certificates(ca.clone());
        }
        let client = options.connect(&target.servers[server].address).await.map_err(|error| match error.kind() {
            ConnectErrorKind::AuthorizationViolation => {
                "the server refused to sign hookbox in; check `credentials`, or the password or token in `nats`".into()
            }
            _ => error.to_string(),
        })?;
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(REQUEST_TIMEOUT);
        Ok(Self {
            target,
            jetstream,
            client,
            complaints,
            is_suspect: AtomicBool::new(false),
            good_subject: Mutex::default(),
        })
    }

    pub fn is_open(&self) -> bool {
        self.client.connection_state() == State::Connected && !self.is_suspect.load(Ordering::Relaxed)
    }

    pub(super) fn jetstream_is_off(&self) -> bool {
        let server = self.client.server_info();
        // In a cluster, another server may have it.
        !server.jetstream && server.cluster.is_none()
    }

    pub async fn publish(&self, outgoing: Outgoing<'_>, timeout: Duration) -> Outcome {
        let message =
            message::subject(&outgoing, &self.target.subject).and_then(|it| Ok((it, message::contents(outgoing)?)));
        let (subject, (headers, body)) = match message {
            Ok(message) => message,
            Err(outcome) => return outcome,
        };
        let outcome = self.request(&subject, headers, body, timeout).await;
        let mut good_subject = self.good_subject.lock();
        match outcome {
            Outcome::Taken { .. } => *good_subject = Some(subject),
            // While another subject works, the trouble is with this one and not with the destination.
            Outcome::Unavailable(cause) if good_subject.as_ref().is_some_and(|good| *good != subject) => {
                return Outcome::Deferred(cause);
            }
            Outcome::Unavailable(_) => *good_subject = None,
            _ => {}
        }
        outcome
    }

    async fn request(&self, subject: &str, headers: HeaderMap, body: Bytes, timeout: Duration) -> Outcome {
        let (size, complaints) = (body.len(), self.complaints.subscribe());
        let answer = tokio::select! {
            answer = self.client.request_with_headers(subject.to_owned(), headers, body) => answer,
            () = forbidden(complaints, subject) => {
                return Outcome::Unavailable(format!("this NATS user may not publish to {subject}; add it to its permissions"));
            }
            () = tokio::time::sleep(timeout) => return self.unanswered(subject, timeout).await,
        };
        match answer.map_err(|error| error.kind()) {
            Ok(answer) => acknowledged(&answer.payload, size),
            Err(RequestErrorKind::NoResponders) => no_stream(subject),
            // The client stops these itself. The server would hang up on one.
            Err(RequestErrorKind::MaxPayloadExceeded) => {
                too_large(size, &format!("the server's max_payload of {} bytes", self.client.max_payload()))
            }
            Err(_) => Outcome::NoAnswer("no answer: the connection was lost".into()),
        }
    }

    async fn unanswered(&self, subject: &str, timeout: Duration) -> Outcome {
        self.is_suspect.store(true, Ordering::Relaxed);
        // While anyone subscribes to the subject, the server does not say that it has no stream.
        match self.jetstream.stream_by_subject(subject).await {
            Err(error) if error.kind() == GetStreamByNameErrorKind::NotFound => no_stream(subject),
            _ => Outcome::NoAnswer(format!("timeout: no acknowledgement in {}", rough(timeout))),
        }
    }
}

fn sign_in(target: &Target, server: &Server, nonce: &[u8]) -> Result<Auth, AuthError> {
    let exposed = |secret: &Option<SecretString>| secret.as_ref().map(|secret| secret.expose_secret().to_owned());
    let mut auth = Auth::new();
    match exposed(&server.password) {
        Some(password) => (auth.username, auth.password) = (exposed(&server.name), Some(password)),
        None => auth.token = exposed(&server.name),
    }
    if let Some(user) = &target.user {
        auth.signature = Some(user.key.sign(nonce).map_err(AuthError::new)?);
        auth.nkey = user.jwt.is_none().then(|| user.key.public_key());
        auth.jwt = user.jwt.clone();
    }
    Ok(auth)
}

/// Returns only if the server forbids publishing to `subject`.
async fn forbidden(mut complaints: broadcast::Receiver<String>, subject: &str) {
    let is_ours = |complaint: String| complaint.contains(&format!("Violation for Publish to \"{subject}\""));
    // The session holds a sender, so the only error is having missed some.
    while !complaints.recv().await.is_ok_and(is_ours) {}
}

fn acknowledged(answer: &[u8], size: usize) -> Outcome {
    // The same message from another machine, whose copy may yet fail to be stored.
    let undecided = || Outcome::NoAnswer("the stream is still storing another copy of this message".into());
    match serde_json::from_slice::<Response<PublishAck>>(answer) {
        Ok(Response::Ok(PublishAck { sequence: 0, .. })) => undecided(),
        Ok(Response::Ok(_)) => Outcome::Taken { rows: Vec::new(), is_old: false },
        Ok(Response::Err { error }) => match error.error_code() {
            ErrorCode::STREAM_DUPLICATE_MESSAGE_CONFLICT => undecided(),
            ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM => too_large(size, "the stream's max_msg_size"),
            ErrorCode::STREAM_HEADER_EXCEEDS_MAXIMUM => Outcome::Rejected("its headers are too large for NATS".into()),
            // Full, sealed, out of disk: the stream's trouble and not this event's.
            _ => Outcome::Unavailable(format!("the stream takes no messages: {}", clipped(&error.to_string(), 200))),
        },
        Err(_) => Outcome::NoAnswer("a subscriber answered in the stream's place; use a subject of its own".into()),
    }
}

fn no_stream(subject: &str) -> Outcome {
    Outcome::Unavailable(format!("no stream takes the subject {subject}, or its stream has no leader"))
}

fn too_large(size: usize, limit: &str) -> Outcome {
    Outcome::Rejected(format!(
        "too large: {size} bytes and their headers exceed {limit}; raise that size limit, then replay"
    ))
}
