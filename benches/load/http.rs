//! Just enough HTTP/1.1 to find where a message ends.

use std::io::{ErrorKind, Result};
use std::sync::LazyLock;

use memchr::memmem::{self, Finder};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

static END_OF_HEAD: LazyLock<Finder> = LazyLock::new(|| Finder::new("\r\n\r\n"));

pub trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

/// Either end of a connection that carries one message at a time.
pub struct Connection {
    stream: Box<dyn Stream>,
    buffer: Vec<u8>,
}

pub struct Message<'a> {
    head: &'a [u8],
    /// Chunk sizes, if there are any, are left in.
    pub body: &'a [u8],
}

impl Connection {
    pub fn new(stream: impl Stream + 'static) -> Self {
        Self { stream: Box::new(stream), buffer: Vec::with_capacity(4096) }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }

    pub async fn read(&mut self) -> Result<Message<'_>> {
        self.buffer.clear();
        let body_start = loop {
            self.fill().await?;
            if let Some(position) = END_OF_HEAD.find(&self.buffer) {
                break position + 4;
            }
        };
        if self.message(body_start).header("expect").is_some() {
            self.write(b"HTTP/1.1 100 Continue\r\n\r\n").await?;
        }
        let message = self.message(body_start);
        if let Some(length) = message.header("content-length").and_then(|text| text.parse::<usize>().ok()) {
            while self.buffer.len() < body_start + length {
                self.fill().await?;
            }
        } else if message.header("transfer-encoding").is_some() {
            while memmem::rfind(&self.buffer[body_start - 2..], b"\r\n0\r\n\r\n").is_none() {
                self.fill().await?;
            }
        }
        Ok(self.message(body_start))
    }

    /// Lets the other end close first, which leaves this end's port free for the next connection.
    pub async fn closed(mut self) {
        while self.fill().await.is_ok() {}
    }

    fn message(&self, body_start: usize) -> Message<'_> {
        let (head, body) = self.buffer.split_at(body_start);
        Message { head, body }
    }

    async fn fill(&mut self) -> Result<()> {
        self.buffer.reserve(2048);
        match self.stream.read_buf(&mut self.buffer).await? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }
}

impl<'a> Message<'a> {
    /// A response's status, or 0 if it has none.
    pub fn status(&self) -> u16 {
        self.head.get(9..12).and_then(|digits| str::from_utf8(digits).ok()?.parse().ok()).unwrap_or(0)
    }

    pub fn header(&self, name: &str) -> Option<&'a str> {
        memchr::memchr_iter(b'\n', self.head).find_map(|newline| {
            let (found, rest) = self.head[newline + 1..].split_at_checked(name.len())?;
            let value = rest.strip_prefix(b":").filter(|_| found.eq_ignore_ascii_case(name.as_bytes()))?;
            str::from_utf8(value[..memchr::memchr(b'\r', value)?].trim_ascii()).ok()
        })
    }
}
