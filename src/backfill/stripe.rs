//! Stripe lists every event of the account for 30 days. A listed event is its webhook's body.

use anyhow::Context;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use wildmatch::WildMatch;

use super::{Api, Entry, Page, Query, Remedy, parse};
use crate::model::clipped;

#[derive(Deserialize)]
struct List {
    data: Vec<Box<RawValue>>,
    has_more: bool,
}

#[derive(Deserialize)]
struct Event {
    id: String,
    #[serde(with = "jiff::fmt::serde::timestamp::second::required")]
    created: Timestamp,
    #[serde(rename = "type")]
    kind: String,
}

/// What a fetched event must have in common with the source's webhooks.
#[derive(Serialize, Deserialize)]
struct Facts {
    api_version: Option<String>,
    livemode: Option<bool>,
}

pub async fn list(api: &Api<'_>, types: &[WildMatch], query: Query<'_>) -> anyhow::Result<Page> {
    let first = format!("limit=100&created%5Bgte%5D={}", query.since.as_second().max(0));
    let list: List = parse("a page", api.get("/v1/events", query.next.unwrap_or(&first)).await?.body())?;
    let entry = |row: &RawValue| {
        let Event { id, created, kind } = parse("an event", row.get().as_bytes())?;
        let is_subscribed = types.iter().any(|glob| glob.matches(&kind));
        let remedy = if is_subscribed { Remedy::Admit(row.get().to_owned()) } else { Remedy::None };
        // `pending_webhooks` counts all of the account's endpoints, so it says nothing of this one.
        Ok(Entry { key: id, at: created, was_delivered: false, remedy })
    };
    let entries: Vec<anyhow::Result<_>> = list.data.iter().map(|row| entry(row)).collect();
    if !list.has_more {
        return Ok(Page { entries, next: None });
    }
    let last = entries.iter().flatten().last().context("the API gave a page with no event, and says there are more")?;
    let after: String = form_urlencoded::byte_serialize(last.key.as_bytes()).collect();
    Ok(Page { entries, next: Some(format!("{first}&starting_after={after}")) })
}

pub fn facts(webhook: &[u8]) -> Option<String> {
    serde_json::to_string(&serde_json::from_slice::<Facts>(webhook).ok()?).ok()
}

/// The API gives an event in the version that it was created with, and a webhook comes in its endpoint's.
pub fn misfit(body: &str, webhook_facts: &str) -> Option<String> {
    let (fetched, webhooks): (Facts, Facts) =
        (serde_json::from_str(body).ok()?, serde_json::from_str(webhook_facts).ok()?);
    if let Some((ours, theirs)) = fetched.livemode.zip(webhooks.livemode).filter(|(ours, theirs)| ours != theirs) {
        return Some(format!(
            "it was fetched with livemode {ours}, and the source's webhooks have {theirs}; check backfill's token"
        ));
    }
    let (ours, theirs) = fetched.api_version.zip(webhooks.api_version).filter(|(ours, theirs)| ours != theirs)?;
    Some(format!(
        "it was fetched with api_version {}, and the source's webhooks have {}; resend it from Stripe, or replay it if \
         the handler reads both",
        clipped(&ours, 40),
        clipped(&theirs, 40)
    ))
}
