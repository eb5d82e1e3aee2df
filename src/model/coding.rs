//! Undoing a `Content-Encoding`.

use std::io::{self, Read};

use bytes::Bytes;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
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
        // The first pass only measures, so that a bomb costs no memory and the second pass allocates once.
        let past_limit = (limit as u64).saturating_add(1);
        let measure = |decoder: Box<dyn Read + '_>| io::copy(&mut decoder.take(past_limit), &mut io::sink());
        let (Some(Ok(size)), Some(mut decoder)) = (self.decoder().map(measure), self.decoder()) else {
            return Ok(self.body.clone());
        };
        if size > limit as u64 {
            return Err(InflateError::TooLarge(limit));
        }
        let mut plain = Vec::new();
        plain.try_reserve_exact(size as usize).map_err(|_| InflateError::OutOfMemory)?;
        decoder.read_to_end(&mut plain).map_err(|_| InflateError::OutOfMemory)?;
        Ok(plain.into())
    }

    fn decoder(&self) -> Option<Box<dyn Read + '_>> {
        decoder(&self.headers, &self.body)
    }
}

/// Reads `body` inflated, if `headers` name an encoding that hookbox can undo.
pub fn decoder<'a>(headers: &HeaderMap, body: &'a [u8]) -> Option<Box<dyn Read + 'a>> {
    match &headers.get(CONTENT_ENCODING)?.as_bytes().trim_ascii().to_ascii_lowercase()[..] {
        b"gzip" | b"x-gzip" => Some(Box::new(MultiGzDecoder::new(body))),
        // The standard says zlib, and some senders leave its two-byte header out.
        b"deflate" if has_zlib_header(body) => Some(Box::new(ZlibDecoder::new(body))),
        b"deflate" => Some(Box::new(DeflateDecoder::new(body))),
        _ => None,
    }
}

fn has_zlib_header(body: &[u8]) -> bool {
    body.first_chunk()
        .is_some_and(|&[method, flags]| method & 0x0f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0)
}
