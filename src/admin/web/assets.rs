//! The style sheet, the script and the icon, compiled in.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use xxhash_rust::xxh3::xxh3_64;

const FILES: [(&str, &str, &str); 3] = [
    ("panel.css", "text/css; charset=utf-8", include_str!("assets/panel.css")),
    ("panel.js", "text/javascript; charset=utf-8", include_str!("assets/panel.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// Goes into each asset's URL, so that a browser can keep it until hookbox is upgraded.
pub fn version() -> u64 {
    static VERSION: LazyLock<u64> = LazyLock::new(|| xxh3_64(FILES.map(|(_, _, text)| text).concat().as_bytes()));
    *VERSION
}

pub async fn serve(Path(name): Path<String>) -> Response {
    let Some((_, kind, text)) = FILES.into_iter().find(|(have, ..)| *have == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "private, max-age=31536000, immutable")], text)
        .into_response()
}
