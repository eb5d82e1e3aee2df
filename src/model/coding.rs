//! Undoing a request's `Content-Encoding`.

use std::io::{self, Read};

use bytes::Bytes;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::header::CONTENT_ENCODING;

use super::Request;

#[derive(Debug, thiserror::Error)]
pub enum InflateError {
    #[error("the compressed body expands to more than {0} bytes")]
    TooLarge(usize),
    #[error("there is not enough memory to expand the compressed body")]
    OutOfMemory,
}

impl Request {
    /// The body after inflating. One that is not what its `Content-Encoding` claims is taken as it is.
    pub fn inflated(&self, limit: usize) -> Result<Bytes, InflateError> {
        let Some(decoder) = self.decoder() else { return Ok(self.body.clone()) };
        let mut plain = Vec::new();
        match decoder.take((limit as u64).saturating_add(1)).read_to_end(&mut plain) {
            Ok(length) if length > limit => Err(InflateError::TooLarge(limit)),
            Ok(_) => Ok(plain.into()),
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory => Err(InflateError::OutOfMemory),
            Err(_) => Ok(self.body.clone()),
        }
    }

    fn decoder(&self) -> Option<Box<dyn Read + '_>> {
        let (coding, body) = (self.headers.get(CONTENT_ENCODING)?.as_bytes().trim_ascii(), &self.body[..]);
        match &coding.to_ascii_lowercase()[..] {
            b"gzip" | b"x-gzip" => Some(Box::new(MultiGzDecoder::new(body))),
            // The standard says zlib, and some senders leave its two-byte header out.
            b"deflate" if has_zlib_header(body) => Some(Box::new(ZlibDecoder::new(body))),
            b"deflate" => Some(Box::new(DeflateDecoder::new(body))),
            _ => None,
        }
    }
}

fn has_zlib_header(body: &[u8]) -> bool {
    body.first_chunk()
        .is_some_and(|&[method, flags]| method & 0x0f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0)
}
