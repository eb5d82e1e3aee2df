//! One HTTP/1.1 connection, as a client.
//!
//! Whether a write may be sent again depends on exactly which bytes left, and on an answer that comes while the body is
//! still going out. A pooled client hides both, so this drives the socket itself and leaves the parsing to httparse.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes, BytesMut};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use httparse::{ParserConfig, Status};
use tokio::io::{AsyncReadExt, AsyncWrite};

use super::Stream;
use crate::model::Request;

const MOST_HEADERS: usize = 256;
const LONGEST_HEAD: usize = 256 << 10;

pub struct Connection {
    stream: Box<dyn Stream>,
    /// Read and not yet parsed.
    buffer: BytesMut,
    /// Given to [`queue`](Self::queue) and not yet written.
    unsent: [Bytes; 2],
    needs_flush: bool,
    has_written: bool,
    write_failed: bool,
}

/// An answer's status and headers.
pub struct Head {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// False if only the status could be read, so that nobody knows where the body ends.
    is_whole: bool,
    is_http_1_1: bool,
}

/// The request line and headers. `path` and `query` hold nothing that needs escaping.
pub fn encode_head(Request { method, path, query, headers, .. }: &Request, expects_continue: bool) -> Bytes {
    let mut head = Vec::with_capacity(1024);
    for part in [method.as_str(), " ", path, if query.is_empty() { "" } else { "?" }, query, " HTTP/1.1\r\n"] {
        head.extend_from_slice(part.as_bytes());
    }
    for (name, value) in headers {
        // Some old servers know a header only as it is usually spelled.
        let mut starts_word = true;
        head.extend(name.as_str().bytes().map(|byte| {
            if std::mem::replace(&mut starts_word, byte == b'-') { byte.to_ascii_uppercase() } else { byte }
        }));
        for part in [b": ", value.as_bytes(), b"\r\n"] {
            head.extend_from_slice(part);
        }
    }
    head.extend_from_slice(if expects_continue { b"Expect: 100-continue\r\n\r\n" } else { b"\r\n" });
    head.into()
}

impl Connection {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        let (buffer, unsent) = (BytesMut::new(), Default::default());
        Self { stream, buffer, unsent, needs_flush: false, has_written: false, write_failed: false }
    }

    /// Whether an idle connection can take a request: the other end has neither closed it nor spoken out of turn.
    pub fn is_open(&mut self) -> bool {
        self.buffer.is_empty() && self.poll_fill(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    /// Starts a request. Its bytes go out while [`next_head`](Self::next_head) waits.
    pub fn queue(&mut self, head: Bytes, body: Bytes) {
        (self.unsent, self.has_written) = ([head, body], false);
    }

    /// Adds the body to a request that was queued without it.
    pub fn queue_body(&mut self, body: Bytes) {
        self.unsent[1] = body;
    }

    /// Waits until the first byte of the request has left. Returns false if none can.
    pub async fn start_writing(&mut self) -> bool {
        poll_fn(|cx| match self.poll_write(cx) {
            Poll::Pending if !self.has_written => Poll::Pending,
            _ => Poll::Ready(self.has_written),
        })
        .await
    }

    pub fn unsent_bytes(&self) -> usize {
        self.unsent.iter().map(Bytes::len).sum()
    }

    pub fn has_written_all(&self) -> bool {
        !self.write_failed && !self.needs_flush && self.unsent_bytes() == 0
    }

    /// The next answer, which may be an interim one. Nothing is lost if the wait is given up and begun again.
    pub async fn next_head(&mut self) -> io::Result<Head> {
        poll_fn(|cx| {
            loop {
                if let Some(head) = self.parse_head(false)? {
                    return Poll::Ready(Ok(head));
                }
                // A server that stops reading may have answered first, so a failed write is no reason not to read.
                let _ = self.poll_write(cx);
                if let Err(error) = ready!(self.poll_fill(cx)) {
                    return Poll::Ready(self.parse_head(true)?.ok_or(error));
                }
            }
        })
        .await
    }

    /// Writes the rest of the request, or as much as the other end takes.
    pub async fn finish_writing(&mut self) {
        poll_fn(|cx| self.poll_write(cx)).await;
    }

    fn poll_write(&mut self, cx: &mut Context) -> Poll<()> {
        if !self.write_failed && ready!(self.try_poll_write(cx)).is_err() {
            (self.write_failed, self.unsent) = (true, Default::default());
        }
        Poll::Ready(())
    }

    fn try_poll_write(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        while self.unsent_bytes() > 0 {
            let parts = self.unsent.each_ref().map(|part| IoSlice::new(part));
            let mut written = ready!(Pin::new(&mut self.stream).poll_write_vectored(cx, &parts))?;
            if written == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            (self.has_written, self.needs_flush) = (true, true);
            for part in &mut self.unsent {
                let taken = written.min(part.len());
                // A part that is replaced rather than emptied gives its memory back.
                *part = if taken == part.len() { Bytes::new() } else { part.slice(taken..) };
                written -= taken;
            }
        }
        if self.needs_flush {
            ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    fn poll_fill(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        self.buffer.reserve(2048);
        Poll::Ready(match ready!(pin!(self.stream.read_buf(&mut self.buffer)).poll(cx))? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "connection closed")),
            _ => Ok(()),
        })
    }

    /// A status counts even if the headers after it are malformed, or break off because `is_over`.
    fn parse_head(&mut self, is_over: bool) -> io::Result<Option<Head>> {
        if self.buffer.is_empty() {
            return Ok(None);
        }
        let (mut lines, mut parsed) =
            ([const { MaybeUninit::uninit() }; MOST_HEADERS], httparse::Response::new(&mut []));
        let result = ParserConfig::default()
            .allow_spaces_after_header_name_in_responses(true)
            .allow_multiple_spaces_in_response_status_delimiters(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .parse_response_with_uninit_headers(&mut parsed, &self.buffer, &mut lines);
        let length = match result {
            Ok(Status::Complete(length)) => Some(length),
            Ok(Status::Partial) if !is_over && self.buffer.len() < LONGEST_HEAD => return Ok(None),
            _ => None,
        };
        let status = parsed.code.and_then(|code| StatusCode::from_u16(code).ok());
        let status = status.filter(|status| length.is_some() || !status.is_informational());
        let status = status.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "what came back is not HTTP"))?;
        let mut headers = HeaderMap::new();
        for line in parsed.headers.iter() {
            if let (Ok(name), Ok(value)) = (HeaderName::try_from(line.name), HeaderValue::from_bytes(line.value)) {
                headers.append(name, value);
            }
        }
        let head = Head { status, headers, is_whole: length.is_some(), is_http_1_1: parsed.version == Some(1) };
        self.buffer.advance(length.unwrap_or(self.buffer.len()));
        Ok(Some(head))
    }

    /// Hands `take` the body of the answer to a `method` request, piece by piece, for as long as it returns true.
    /// Returns whether the connection can take another request.
    pub async fn read_body(
        &mut self,
        head: &Head,
        method: &Method,
        mut take: impl FnMut(&[u8]) -> bool,
    ) -> io::Result<bool> {
        let length = head.headers.get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.trim().parse().ok());
        let has_body = *method != Method::HEAD && !matches!(head.status.as_u16(), 204 | 304);
        match length {
            _ if !head.is_whole => return Ok(false),
            _ if !has_body => {}
            _ if head.lists(&TRANSFER_ENCODING, "chunked") => self.read_chunks(&mut take).await?,
            Some(length) => self.read_exactly(length, &mut take).await?,
            // The body ends with the connection.
            None => {
                return match self.read_exactly(u64::MAX, &mut take).await {
                    Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
                    _ => Ok(false),
                };
            }
        }
        let stays_open =
            !head.lists(&CONNECTION, "close") && (head.is_http_1_1 || head.lists(&CONNECTION, "keep-alive"));
        Ok(stays_open && self.has_written_all())
    }

    async fn read_exactly(&mut self, mut length: u64, take: &mut impl FnMut(&[u8]) -> bool) -> io::Result<()> {
        while length > 0 {
            if self.buffer.is_empty() {
                poll_fn(|cx| self.poll_fill(cx)).await?;
            }
            let size = length.min(self.buffer.len() as u64) as usize;
            if !take(&self.buffer[..size]) {
                return Err(io::Error::other("the body is too long"));
            }
            self.buffer.advance(size);
            length -= size as u64;
        }
        Ok(())
    }

    async fn read_chunks(&mut self, take: &mut impl FnMut(&[u8]) -> bool) -> io::Result<()> {
        loop {
            let line = self.read_line().await?;
            let Ok(Status::Complete((_, size))) = httparse::parse_chunk_size(&line) else {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "a chunk's size is malformed"));
            };
            self.read_exactly(size, take).await?;
            // The line break after a chunk, or the trailers after the last.
            while !self.read_line().await?.trim_ascii().is_empty() {}
            if size == 0 {
                return Ok(());
            }
        }
    }

    async fn read_line(&mut self) -> io::Result<BytesMut> {
        loop {
            match memchr::memchr(b'\n', &self.buffer) {
                Some(end) => return Ok(self.buffer.split_to(end + 1)),
                None if self.buffer.len() > LONGEST_HEAD => return Err(io::Error::other("a line is too long")),
                None => poll_fn(|cx| self.poll_fill(cx)).await?,
            }
        }
    }
}

impl Head {
    pub fn text(&self, name: &HeaderName) -> Option<std::borrow::Cow<'_, str>> {
        self.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
    }

    /// Whether a header that is a list holds `word`.
    fn lists(&self, name: &HeaderName, word: &str) -> bool {
        let mut entries =
            self.headers.get_all(name).iter().flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
        entries.any(|entry| entry.trim_ascii().eq_ignore_ascii_case(word.as_bytes()))
    }
}
