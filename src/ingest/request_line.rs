//! Mends a request line on its way to hyper, which refuses a URL with a raw `"`, `<` or space and has no option to
//! allow one. Such a URL is percent-encoded, as its sender should have done.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::Uri;
use percent_encoding::{AsciiSet, percent_encode};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Bytes outside ASCII are encoded too. Control characters stay, and are refused.
const UNSAFE: &AsciiSet = &AsciiSet::EMPTY.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
const TLS_HANDSHAKE: [u8; 2] = [0x16, 0x03];

/// How far a connection has come with its next request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Idle,
    InHead,
    /// What should have been a head began as TLS does.
    InTls,
    /// The handler has the request, so whatever is read is a body, and is never touched.
    Handling,
}

#[derive(Default)]
pub(super) struct Progress(AtomicU8);

impl Progress {
    pub fn set(&self, stage: Stage) {
        self.0.store(stage as u8, Ordering::Relaxed);
    }

    pub fn is(&self, stage: Stage) -> bool {
        self.0.load(Ordering::Relaxed) == stage as u8
    }
}

pub(super) struct Mending<S> {
    stream: S,
    progress: Arc<Progress>,
    /// Mended bytes that hyper has not read yet.
    unread: Bytes,
}

impl<S> Mending<S> {
    pub fn new(stream: S, progress: Arc<Progress>) -> Self {
        Self { stream, progress, unread: Bytes::new() }
    }
}

/// `bytes` with its URL encoded, if it starts with a whole request line that needs that.
fn mend(bytes: &[u8]) -> Option<Vec<u8>> {
    let line = &bytes[..memchr::memchr(b'\n', bytes)?];
    let (start, end) = (memchr::memchr(b' ', line)? + 1, memchr::memrchr(b' ', line)?);
    let target = line.get(start..end)?.trim_ascii();
    let is_request_line = line[..start - 1].iter().all(u8::is_ascii_uppercase) && line[end..].starts_with(b" HTTP/1.");
    let encoded = percent_encode(target, UNSAFE);
    let is_unchanged = encoded.clone().next().is_some_and(|first| first.as_bytes() == target);
    if !is_request_line || is_unchanged || Uri::try_from(target).is_ok() {
        return None;
    }
    Some([&bytes[..start], encoded.to_string().as_bytes(), &bytes[end..]].concat())
}

impl<S: AsyncRead + Unpin> AsyncRead for Mending<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            let start = buffer.filled().len();
            ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
            let read = &buffer.filled()[start..];
            // Some senders follow a body with a line break, which starts no request.
            if !self.progress.is(Stage::Idle) || read.trim_ascii_start().is_empty() {
                return Poll::Ready(Ok(()));
            }
            self.progress.set(if read.starts_with(&TLS_HANDSHAKE) { Stage::InTls } else { Stage::InHead });
            let Some(mended) = mend(read) else { return Poll::Ready(Ok(())) };
            self.unread = mended.into();
            buffer.set_filled(start);
        }
        let length = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread[..length]);
        self.unread.advance(length);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Mending<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        all: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, all)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
