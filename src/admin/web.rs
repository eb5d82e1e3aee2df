//! The admin listener's routes.

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::task::spawn_blocking;

use super::{Admin, metrics};
use crate::ingest;

pub fn router(admin: Admin) -> Router {
    Router::new().route("/healthz", get(health)).route("/metrics", get(scrape)).with_state(admin)
}

async fn health(State(admin): State<Admin>) -> impl IntoResponse {
    ingest::health(admin.inbox.is_healthy())
}

async fn scrape(State(admin): State<Admin>) -> Response {
    match spawn_blocking(move || metrics::render(&admin)).await {
        Ok(Ok(text)) => ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response(),
        _ => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}
