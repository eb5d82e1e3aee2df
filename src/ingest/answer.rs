//! What senders are told. A refusal says only its status: the cause would help a forger.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body_util::Full;

use crate::inbox::Receipt;
use crate::provider::Reply;

pub type Answer = Response<Full<Bytes>>;

/// The success reply of every provider that has none of its own.
pub fn receipt(Receipt { status, new, duplicate }: Receipt) -> Reply {
    json(StatusCode::OK, format!(r#"{{"status":"{status}","new":{new},"duplicate":{duplicate}}}"#))
}

pub fn health(is_healthy: bool) -> Answer {
    match is_healthy {
        true => reply(json(StatusCode::OK, r#"{"status":"ok"}"#.to_owned())),
        false => reply(refusal(StatusCode::SERVICE_UNAVAILABLE)),
    }
}

pub fn refusal(status: StatusCode) -> Reply {
    let phrase = status.canonical_reason().unwrap_or_default().to_lowercase();
    let mut reply = json(status, format!(r#"{{"error":"{phrase}"}}"#));
    if status == StatusCode::SERVICE_UNAVAILABLE {
        reply.headers.insert(RETRY_AFTER, HeaderValue::from_static("5"));
    }
    reply
}

pub(super) fn reply(Reply { status, headers, body }: Reply) -> Answer {
    let mut answer = Response::new(Full::new(body));
    *answer.status_mut() = status;
    *answer.headers_mut() = headers;
    answer
}

fn json(status: StatusCode, body: String) -> Reply {
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    Reply { status, headers, body: body.into() }
}
