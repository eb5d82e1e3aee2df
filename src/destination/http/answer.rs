//! What is kept of an application's answer.

use std::io::Read;
use std::time::Duration;

use http::Method;
use http::header::LOCATION;
use jiff::Timestamp;
use tokio::time::timeout;

use crate::model::{Answer, Attempt, clipped, decoder};
use crate::net::client::retry_after;
use crate::net::http::{Connection, Head};

/// The status settles an attempt. The body is read only for the record, and to free the connection.
const BODY_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_BODY: usize = 256 << 10;
/// Enough to inflate to more than is kept.
const START_BYTES: usize = 4 * Attempt::ANSWER_BYTES;

/// Reads the rest of the answer to a `method` request. Also returns whether the connection can take another.
pub async fn read(connection: &mut Connection, head: &Head, method: &Method, now: Timestamp) -> (Answer, bool) {
    let (mut start, mut length) = (Vec::new(), 0);
    let reading = connection.read_body(head, method, |piece| {
        start.extend_from_slice(&piece[..piece.len().min(START_BYTES - start.len())]);
        length += piece.len();
        length <= LONGEST_BODY
    });
    let (is_whole, is_reusable) = match timeout(BODY_TIMEOUT, reading).await {
        Ok(Ok(is_reusable)) => (true, is_reusable),
        _ => (false, false),
    };

    let mut inflated = Vec::new();
    if let Some(decoder) = decoder(&head.headers, &start) {
        // Only the start of the stream is here, so it is expected to break off.
        let _ = decoder.take(START_BYTES as u64).read_to_end(&mut inflated);
    }
    let text = if inflated.is_empty() { &start } else { &inflated };
    let is_cut = text.len() > Attempt::ANSWER_BYTES || (!is_whole && !text.is_empty());
    let mut body = String::from_utf8_lossy(text).into_owned();
    body.truncate(body.floor_char_boundary(Attempt::ANSWER_BYTES));

    let retry_after = retry_after(&head.headers, now);
    let location = head.text(&LOCATION).filter(|_| head.status.is_redirection());
    // A redirect repeats the query, where a token may be.
    let location = location.map(|location| clipped(location.split('?').next().unwrap_or_default(), 300));
    (Answer { status: head.status, body, is_cut, location, retry_after }, is_reusable)
}

/// Redirects and error pages repeat the path that was asked for, and some URLs keep their secret there.
pub fn hide_path(answer: &mut Answer, path: &str) {
    let path = path.trim_end_matches('/');
    for text in answer.location.iter_mut().chain([&mut answer.body]).filter(|_| !path.is_empty()) {
        *text = text.replace(path, "/…");
    }
}
