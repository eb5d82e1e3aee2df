//! Statements and their replies, in PostgreSQL's extended protocol.
//!
//! This stands on the protocol's codec, not on a client. A client prepares named statements to learn about types, which
//! a pooler does not keep, and asks for results in binary, where text serves for every type.

use std::borrow::Cow;
use std::io;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use futures_util::FutureExt;
use postgres_protocol::message::backend::{DataRowBody, ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend;
use postgres_protocol::{IsNull, Oid};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};

use crate::destination::script::{Failure, Rows};
use crate::net::Stream;

// The types' numbers, from `pg_type`.
const BOOL: Oid = 16;
const BYTEA: Oid = 17;
const TEXT: Oid = 25;
/// int8, int2, int4, json, float4, float8, numeric and jsonb.
const WRITTEN_AS_JSON: [Oid; 8] = [20, 21, 23, 114, 700, 701, 1700, 3802];

/// A pipeline is written in pieces of about this size, so that a large body is not held once for each statement.
const BUFFER: usize = 16 << 10;
/// Room for a marker that holds the most rows.
const LARGEST_MESSAGE: usize = Rows::MOST_BYTES + (1 << 20);

pub struct Command<'a> {
    pub sql: &'a str,
    /// All are bound as `text`.
    pub values: Vec<Cow<'a, str>>,
    pub mode: Mode,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Run it, and fill in the reply's `rows`.
    Rows,
    /// Run it, and fill in the reply's `texts`.
    Texts,
    /// Check it against the schema, and do not run it.
    Prepare,
    /// Run it with NULL in place of each value.
    Nulls,
}

#[derive(Default)]
pub struct Reply {
    /// How many rows it changed or returned.
    pub count: u64,
    pub rows: Rows,
    /// The columns of its last row.
    pub texts: Vec<Option<String>>,
}

#[derive(Default)]
pub struct Error {
    /// The SQLSTATE.
    pub code: String,
    pub message: String,
    /// The connection has ended.
    is_fatal: bool,
}

pub struct Wire {
    reader: Reader,
    writer: WriteHalf<Box<dyn Stream>>,
    /// False while replies are owed, and so for good once some have been left unread.
    is_ready: bool,
}

struct Reader {
    stream: ReadHalf<Box<dyn Stream>>,
    buffer: BytesMut,
}

impl<'a> Command<'a> {
    pub fn new<const N: usize>(sql: &'a str, values: [&'a str; N]) -> Self {
        Self { sql, values: values.map(Cow::from).into(), mode: Mode::Texts }
    }

    pub fn plain(sql: &'a str) -> Self {
        Self::new(sql, [])
    }

    fn encode(&self, out: &mut BytesMut) -> io::Result<()> {
        frontend::parse("", self.sql, self.values.iter().map(|_| TEXT), out)?;
        if self.mode == Mode::Prepare {
            return Ok(());
        }
        let write = |value: &Cow<str>, out: &mut BytesMut| {
            if self.mode == Mode::Nulls {
                return Ok(IsNull::Yes);
            }
            out.extend_from_slice(value.as_bytes());
            Ok(IsNull::No)
        };
        frontend::bind("", "", None, &self.values, write, None, out).map_err(|_| io::ErrorKind::InvalidInput)?;
        if self.mode == Mode::Rows {
            frontend::describe(b'P', "", out)?;
        }
        frontend::execute("", 0, out)
    }
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        let (stream, writer) = tokio::io::split(stream);
        Self { reader: Reader { stream, buffer: BytesMut::new() }, writer, is_ready: true }
    }

    pub async fn send(&mut self, encode: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> io::Result<()> {
        let mut out = BytesMut::new();
        encode(&mut out)?;
        self.writer.write_all(&out).await?;
        self.writer.flush().await
    }

    pub async fn receive(&mut self) -> Result<Message, Error> {
        self.reader.next().await
    }

    pub async fn run(&mut self, command: Command<'_>) -> Result<Reply, Failure> {
        match self.pipeline(vec![command]).await {
            (_, Some(error)) => Err(error.into()),
            (mut replies, None) => Ok(replies.pop().unwrap_or_default()),
        }
    }

    /// Runs all of `commands` in one round trip. The server skips those after one that fails, so the error belongs to
    /// the first that has no reply.
    pub async fn pipeline(&mut self, commands: Vec<Command<'_>>) -> (Vec<Reply>, Option<Error>) {
        let Self { reader, writer, is_ready } = self;
        let mut replies = Vec::new();
        if !std::mem::take(is_ready) {
            return (replies, Some(io::Error::from(io::ErrorKind::NotConnected).into()));
        }
        let write = async {
            let mut out = BytesMut::new();
            for command in &commands {
                command.encode(&mut out)?;
                if out.len() > BUFFER {
                    writer.write_all_buf(&mut out).await?;
                }
            }
            frontend::sync(&mut out);
            writer.write_all_buf(&mut out).await?;
            Ok(writer.flush().await?)
        };
        // Both at once: a server whose replies go unread stops reading too.
        let result = tokio::try_join!(write, reader.replies(&commands, &mut replies));
        *is_ready = result.is_ok();
        (replies, result.map_or_else(Some, |((), error)| error))
    }
}

impl Drop for Wire {
    /// The server logs a complaint about a client that leaves without a word.
    fn drop(&mut self) {
        if self.is_ready {
            let goodbye = self.send(|out| {
                frontend::terminate(out);
                Ok(())
            });
            let _ = goodbye.now_or_never();
        }
    }
}

impl Reader {
    /// Reads until the server is ready again, and returns the error of the command that failed, if one did.
    async fn replies(&mut self, commands: &[Command<'_>], replies: &mut Vec<Reply>) -> Result<Option<Error>, Error> {
        let (mut reply, mut columns, mut failed) = (Reply::default(), Vec::new(), None);
        loop {
            let mode = commands.get(replies.len()).map(|command| command.mode);
            match self.next().await? {
                Message::RowDescription(row) => {
                    columns = row.fields().map(|field| Ok((field.name().to_owned(), field.type_oid()))).collect()?;
                }
                Message::DataRow(row) if mode == Some(Mode::Rows) => {
                    let values = columns.iter().zip(texts(&row)?);
                    let values = values.map(|((name, kind), text)| (name, to_json(*kind, text.as_deref())));
                    reply.rows.push(values).map_err(Error::of_own)?;
                }
                Message::DataRow(row) => reply.texts = texts(&row)?,
                Message::CommandComplete(done) => {
                    // The tag is like `UPDATE 3`, or like `BEGIN`.
                    reply.count = done.tag()?.rsplit(' ').next().and_then(|last| last.parse().ok()).unwrap_or(0);
                    replies.push(std::mem::take(&mut reply));
                }
                Message::ErrorResponse(body) => match Error::of_server(&body) {
                    error if error.is_fatal => return Err(error),
                    error => failed = Some(error),
                },
                Message::ReadyForQuery(_) => return Ok(failed),
                _ => {}
            }
        }
    }

    async fn next(&mut self) -> Result<Message, Error> {
        loop {
            if Header::parse(&self.buffer)?.is_some_and(|header| header.len() as usize > LARGEST_MESSAGE) {
                return Err(Error::of_own(Rows::too_many()));
            }
            if let Some(message) = Message::parse(&mut self.buffer)? {
                return Ok(message);
            }
            self.buffer.reserve(BUFFER / 4);
            if self.stream.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::Error::other("the server closed it").into());
            }
        }
    }
}

fn texts(row: &DataRowBody) -> io::Result<Vec<Option<String>>> {
    row.ranges().map(|range| Ok(range.map(|range| String::from_utf8_lossy(&row.buffer()[range]).into()))).collect()
}

fn to_json(kind: Oid, text: Option<&str>) -> String {
    let value: Value = match (kind, text) {
        (_, None) => Value::Null,
        (_, Some(text)) if WRITTEN_AS_JSON.contains(&kind) => return Rows::literal(text),
        (BOOL, Some(text)) => (text == "t").into(),
        (BYTEA, Some(text)) => text.trim_start_matches("\\x").into(),
        (_, Some(text)) => text.into(),
    };
    value.to_string()
}

impl Error {
    pub fn of_server(body: &ErrorResponseBody) -> Self {
        let (mut error, mut fields) = (Self::default(), body.fields());
        while let Ok(Some(field)) = fields.next() {
            let value = String::from_utf8_lossy(field.value_bytes());
            match field.type_() {
                // PgBouncer sends only the severity that may be translated, `S`.
                b'S' | b'V' => error.is_fatal |= matches!(&*value, "FATAL" | "PANIC"),
                b'C' => error.code = value.into(),
                b'M' => error.message.insert_str(0, &value),
                b'D' | b'H' => error.message += &format!("; {value}"),
                _ => {}
            }
        }
        error
    }

    fn of_own(rejection: Failure) -> Self {
        Self { message: rejection.message(), ..Self::default() }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self { code: String::new(), message: format!("the connection was lost: {error}"), is_fatal: true }
    }
}

impl From<Error> for Failure {
    fn from(Error { code, message, is_fatal }: Error) -> Self {
        // A connection, a read-only server, resources, a lock, a shutdown, the operating system, and damaged data.
        let outages = ["08", "25006", "53", "55P03", "57P", "58", "XX001", "XX002"];
        match &*code {
            _ if is_fatal || outages.iter().any(|class| code.starts_with(class)) => Self::Outage(message),
            "40001" | "40P01" => Self::Conflict(message),
            _ => Self::Rejected(message),
        }
    }
}
