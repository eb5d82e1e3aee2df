//! Just enough HTTP/1.1, with nothing tidied up on the way in or out.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::{LONGEST_WAIT, Value};

/// Header lines in their order on the wire.
#[derive(Clone, Debug, Default)]
pub struct Headers(pub Vec<(String, String)>);

impl Headers {
    pub fn all(&self, name: &str) -> Vec<&str> {
        self.0.iter().filter(|(have, _)| have.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str()).collect()
    }

    /// The value of a header that may appear at most once.
    #[track_caller]
    pub fn get(&self, name: &str) -> Option<&str> {
        let values = self.all(name);
        assert!(values.len() <= 1, "{name} is repeated: {values:?}");
        values.first().copied()
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and query.
    pub target: String,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: &str, target: &str, body: impl AsRef<[u8]>) -> Self {
        Self { method: method.into(), target: target.into(), headers: Headers::default(), body: body.as_ref().into() }
    }

    pub fn get(target: &str) -> Self {
        Self::new("GET", target, "")
    }

    pub fn post(target: &str, body: impl AsRef<[u8]>) -> Self {
        Self::new("POST", target, body)
    }

    /// Adds a header, even if there is one of that name.
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.0.push((name.into(), value.to_string()));
        self
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name} in {:?}", self.headers))
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        parse_json(&self.body)
    }

    /// The request on the wire. `Host` and `Content-Length` are added where the test has not framed it itself.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut headers = self.headers.clone();
        if headers.all("Host").is_empty() {
            headers.0.insert(0, ("Host".into(), "hookbox.test".into()));
        }
        write_message(&format!("{} {} HTTP/1.1", self.method, self.target), &headers, &self.body)
    }

    /// Sends it on a connection of its own.
    pub fn send_to(&self, addr: SocketAddr) -> io::Result<Response> {
        Connection::open(addr)?.send(self)
    }

    /// Reads up to the body.
    pub fn read_head(reader: &mut impl BufRead) -> io::Result<Self> {
        let ([method, target], headers) = read_head(reader)?;
        Ok(Self { method, target, headers, body: Vec::new() })
    }

    pub fn read_body(&mut self, reader: &mut impl BufRead) -> io::Result<()> {
        read_body(reader, &self.headers).map(|body| self.body = body)
    }

    pub fn expects_continue(&self) -> bool {
        self.headers.get("Expect") == Some("100-continue")
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, body: impl AsRef<[u8]>) -> Self {
        Self { status, headers: Headers::default(), body: body.as_ref().into() }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.0.push((name.into(), value.to_string()));
        self
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        parse_json(&self.body)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        write_message(&format!("HTTP/1.1 {} Scripted", self.status), &self.headers, &self.body)
    }
}

/// A client connection that is kept alive between requests.
pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn open(addr: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect_timeout(&addr, LONGEST_WAIT)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(LONGEST_WAIT))?;
        stream.set_write_timeout(Some(LONGEST_WAIT))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn send(&mut self, request: &Request) -> io::Result<Response> {
        // A server may refuse, and close, before the whole body is written. Its answer still counts.
        let written = self.write(&request.to_bytes());
        self.response().map_err(|unread| written.err().unwrap_or(unread))
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)
    }

    pub fn response(&mut self) -> io::Result<Response> {
        let ([_, status], headers) = read_head(&mut self.0)?;
        let body = read_body(&mut self.0, &headers)?;
        Ok(Response { status: status.parse().map_err(io::Error::other)?, headers, body })
    }

    pub fn stream(&self) -> &TcpStream {
        self.0.get_ref()
    }
}

#[track_caller]
fn parse_json(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap_or_else(|error| panic!("{error} in {}", body.escape_ascii()))
}

fn write_message(first_line: &str, headers: &Headers, body: &[u8]) -> Vec<u8> {
    let mut head = format!("{first_line}\r\n");
    for (name, value) in &headers.0 {
        head += &format!("{name}: {value}\r\n");
    }
    if headers.all("Content-Length").is_empty() && headers.all("Transfer-Encoding").is_empty() {
        head += &format!("Content-Length: {}\r\n", body.len());
    }
    [head.as_bytes(), b"\r\n", body].concat()
}

/// The first two words of the first line, and the headers.
fn read_head(reader: &mut impl BufRead) -> io::Result<([String; 2], Headers)> {
    let first_line = read_line(reader)?;
    let mut words = first_line.split(' ');
    let words = [(); 2].map(|()| words.next().unwrap_or_default().to_owned());
    let mut headers = Headers::default();
    while let Some((name, value)) = read_line(reader)?.split_once(':') {
        headers.0.push((name.into(), value.trim().into()));
    }
    Ok((words, headers))
}

fn read_body(reader: &mut impl BufRead, headers: &Headers) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    if headers.get("Transfer-Encoding").is_some() {
        loop {
            let size = usize::from_str_radix(&read_line(reader)?, 16).map_err(io::Error::other)?;
            read_more(reader, &mut body, size)?;
            read_line(reader)?;
            if size == 0 {
                break;
            }
        }
    } else if let Some(length) = headers.get("Content-Length") {
        read_more(reader, &mut body, length.parse().map_err(io::Error::other)?)?;
    }
    Ok(body)
}

fn read_more(reader: &mut impl Read, body: &mut Vec<u8>, size: usize) -> io::Result<()> {
    let start = body.len();
    body.append(&mut vec![0; size]);
    reader.read_exact(&mut body[start..])
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line)?;
    let line = line.strip_suffix(b"\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(String::from_utf8_lossy(line).into())
}
