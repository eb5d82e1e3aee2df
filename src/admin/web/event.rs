//! One event: what arrived, and what became of it.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::Response;

use super::body::{Body, SHOWN_BYTES};
use super::page::{Page, or_error, render};
use super::query::Query;
use super::{attachment, text};
use crate::admin::ops::{Detail, Show};
use crate::admin::{Admin, Operation};
use crate::model::{Attempt, Status};

/// Of each delivery. An event can be replayed without end.
const MOST_ATTEMPTS: usize = 100;

#[derive(Template)]
#[template(config = "src/admin/web/askama.toml", path = "event.html")]
struct OneEvent {
    detail: Detail,
    body: Body,
    is_cut: bool,
}

impl Page for OneEvent {
    const SECTION: &str = "/events";

    fn title(&self) -> Option<String> {
        Some(format!("Event {}", self.detail.event.seq))
    }
}

impl OneEvent {
    /// Newest first.
    fn attempts(&self, destination: &str) -> Vec<&Attempt> {
        self.detail.attempts.iter().rev().filter(|attempt| *attempt.destination == *destination).collect()
    }

    fn is_pending(&self) -> bool {
        self.detail.event.deliveries.iter().any(|delivery| delivery.status == Status::Pending)
    }

    fn relatives(&self) -> Vec<(&'static str, &[u64])> {
        let relatives = &self.detail.relatives;
        let all = [
            ("Parent", relatives.parent.as_slice()),
            ("Children", &relatives.children),
            ("Same request", &relatives.siblings),
            ("Reuses key of", relatives.variant_of.as_slice()),
            ("Key reused by", &relatives.variants),
        ];
        all.into_iter().filter(|(_, seqs)| !seqs.is_empty()).collect()
    }
}

pub async fn show(State(admin): State<Admin>, Path(event): Path<String>, query: Query) -> Response {
    render(admin, query, |admin, _| {
        let detail = Show { event, body_limit: SHOWN_BYTES }.run(admin)?;
        let (body, is_cut) = Body::of(&detail);
        Ok(OneEvent { detail, body, is_cut })
    })
    .await
}

pub async fn download(State(admin): State<Admin>, Path(event): Path<String>, query: Query) -> Response {
    or_error(admin.clone(), attachment(admin, event, query).await).await
}
