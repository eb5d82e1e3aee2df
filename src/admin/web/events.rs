//! The list of events, with its filters.

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use strum::VariantNames;

use super::page::{Page, render};
use super::query::{Query, encode};
use super::text;
use crate::admin::{Admin, Error, ops};
use crate::model::{Event, Filter, Reason, Status};

const PAGE: usize = 50;

#[derive(Template)]
#[template(config = "src/admin/web/askama.toml", path = "events.html")]
struct Events {
    query: Query,
    /// The filters as they were typed, ready for a link.
    filters: String,
    menus: [Menu; 4],
    /// What is wrong with the filters. They stay in the form, to be put right.
    mistake: Option<String>,
    events: Vec<Event>,
    next: Option<u64>,
}

struct Menu {
    name: &'static str,
    chosen: String,
    choices: Vec<String>,
}

impl Menu {
    fn new(name: &'static str, query: &Query, choices: impl IntoIterator<Item: ToString>) -> Self {
        let dead = query.get("dead").filter(|_| name == "status").map(|_| "dead");
        let chosen = [query.all(name), dead.into_iter().collect()].concat().join(",");
        let mut choices: Vec<_> = choices.into_iter().map(|choice| choice.to_string()).collect();
        // A URL can ask for several values, or for a name that has left the configuration.
        if !chosen.is_empty() && !choices.contains(&chosen) {
            choices.push(chosen.clone());
        }
        Self { name, chosen, choices }
    }
}

impl Page for Events {
    const SECTION: &str = "/events";

    fn status(&self) -> StatusCode {
        if self.mistake.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::OK }
    }
}

impl Events {
    /// Whether a search by text stopped before it had filled the page or read everything.
    fn is_unfinished(&self) -> bool {
        self.next.is_some() && self.events.len() < PAGE
    }

    fn is_first(&self) -> bool {
        self.query.get("cursor").is_none()
    }

    fn types(&self) -> Vec<&str> {
        Some(self.query.all("type")).filter(|types| !types.is_empty()).unwrap_or(vec![""])
    }
}

pub async fn show(State(admin): State<Admin>, mut query: Query) -> Response {
    // A form sends its empty fields too.
    query.0.retain(|(name, value)| !value.is_empty() || name == "dead");
    render(admin, query, |admin, query| {
        let found = query
            .allow(&[&Filter::NAMES, &["cursor", "replayed", "discarded"]])
            .and_then(|()| admin.browse(query.filter(admin)?, query.number("cursor")?, PAGE));
        let (ops::Page { events, next }, mistake) = match found {
            Err(Error::Usage(mistake)) => (ops::Page { events: Vec::new(), next: None }, Some(mistake)),
            found => (found?, None),
        };
        let config = admin.inbox.config();
        let menus = [
            Menu::new("source", query, config.sources.keys()),
            Menu::new("destination", query, config.destinations.keys()),
            Menu::new("status", query, Status::VARIANTS),
            Menu::new("reason", query, Reason::VARIANTS),
        ];
        Ok(Events { query: query.clone(), filters: encode(query.terms()), menus, mistake, events, next })
    })
    .await
}
