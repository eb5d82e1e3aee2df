//! Paddle lists each destination's notifications for 90 days. A notification's `payload` is its webhook's body.

use anyhow::{Context, ensure};
use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::query_of;
use super::{Api, Entry, Page, Query, Remedy, parse};
use crate::config::backfill::ApiKey;

const PATH: &str = "/notifications";

#[derive(Deserialize)]
struct List<T> {
    data: Vec<T>,
    meta: Meta,
}

#[derive(Deserialize)]
struct Meta {
    pagination: Pagination,
}

#[derive(Deserialize)]
struct Pagination {
    has_more: bool,
    next: Option<String>,
}

#[derive(Deserialize)]
struct Notification {
    status: String,
    payload: Box<RawValue>,
}

#[derive(Deserialize)]
struct Event {
    event_id: String,
    occurred_at: Timestamp,
}

pub fn default_api(key: &ApiKey) -> &'static str {
    match key {
        ApiKey::Token(token) if token.expose_secret().starts_with("pdl_sdbx_") => "https://sandbox-api.paddle.com",
        _ => "https://api.paddle.com",
    }
}

pub async fn list(api: &Api<'_>, destination: Option<&str>, query: Query<'_>) -> anyhow::Result<Page> {
    let query = match (query.next, destination) {
        (Some(next), _) => next.to_owned(),
        (None, Some(destination)) => first_page(destination, query.since),
        (None, None) => match find_destination(api, query.webhook_facts).await? {
            Some(destination) => first_page(&destination, query.since),
            None => return Ok(Page { entries: Vec::new(), next: None }),
        },
    };
    let List::<Box<RawValue>> { data, meta: Meta { pagination } } =
        parse("a page", api.get(PATH, &query).await?.body())?;
    let entry = |row: &RawValue| {
        let Notification { status, payload } = parse("a notification", row.get().as_bytes())?;
        // The event's time and not the notification's, which is later if someone has replayed it.
        let Event { event_id, occurred_at } = parse("a notification", payload.get().as_bytes())?;
        let remedy = Remedy::Admit(payload.get().to_owned());
        Ok(Entry { key: event_id, at: occurred_at, was_delivered: status == "delivered", remedy })
    };
    let next = pagination.has_more.then(|| query_of(&pagination.next.context("the API names no next page")?));
    Ok(Page { entries: data.iter().map(|row| entry(row)).collect(), next: next.transpose()? })
}

fn first_page(destination: &str, since: Timestamp) -> String {
    let pairs = [("per_page", "200"), ("notification_setting_id", destination), ("from", &format!("{since:.0}"))];
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

/// The destination that the source's latest webhook was for, or else the only one that has notifications.
/// `None` if the account has none.
async fn find_destination(api: &Api<'_>, notification: Option<&str>) -> anyhow::Result<Option<String>> {
    #[derive(Deserialize)]
    struct Row {
        id: String,
        notification_setting_id: String,
    }
    let rows = async |query: &str| anyhow::Ok(parse::<List<Row>>("a page", api.get(PATH, query).await?.body())?.data);
    if let Some(id) = notification {
        let search = form_urlencoded::Serializer::new(String::new()).append_pair("search", id).finish();
        if let Some(row) = rows(&search).await?.into_iter().find(|row| row.id == id) {
            return Ok(Some(row.notification_setting_id));
        }
    }
    let mut destinations: Vec<_> =
        rows("per_page=200").await?.into_iter().map(|row| row.notification_setting_id).collect();
    destinations.dedup();
    ensure!(
        destinations.len() <= 1,
        "the account has several notification destinations; name this source's in its backfill, as hook = \"ntfset_…\""
    );
    Ok(destinations.pop())
}

/// The webhook's notification.
pub fn facts(webhook: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Webhook {
        notification_id: String,
    }
    serde_json::from_slice(webhook).ok().map(|Webhook { notification_id }| notification_id)
}
