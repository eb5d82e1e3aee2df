//! The plain lists: dead letters, refusals, states and actions.

use std::collections::BTreeMap;

use askama::Template;
use axum::extract::State;
use axum::response::Response;
use jiff::Timestamp;

use super::page::{Page, render};
use super::query::{Query, encode};
use super::text;
use crate::activity::Refusal;
use crate::admin::ops::{self, DeadGroup};
use crate::admin::{Admin, Operation};
use crate::model::{self, Name, Reason};
use crate::store::actions::Action;
use crate::store::refused::{Counts, Summary};

const KEPT_SHOWN: usize = 20;

#[derive(Template)]
#[template(config = "src/admin/web/askama.toml", path = "dead.html")]
struct Dead {
    groups: Vec<DeadGroup>,
    now: Timestamp,
}

impl Page for Dead {
    const SECTION: &str = "/dead";
}

pub async fn dead(State(admin): State<Admin>, query: Query) -> Response {
    render(admin, query, |admin, _| Ok(Dead { groups: admin.dead_groups()?, now: admin.inbox.store.now() })).await
}

#[derive(Template)]
#[template(config = "src/admin/web/askama.toml", path = "refusals.html")]
struct Refusals {
    refusals: Vec<Refusal>,
    /// Of the requests that are kept, by source.
    counts: BTreeMap<Name, Counts>,
    latest: Vec<Summary>,
}

impl Page for Refusals {
    const SECTION: &str = "/refusals";
}

pub async fn refusals(State(admin): State<Admin>, query: Query) -> Response {
    render(admin, query, |Admin { inbox, .. }, _| {
        let refusals = inbox.activity.statistics().refusals.list();
        let mut counts = inbox.refused_counts()?;
        counts.retain(|_, it| it.kept + it.readmitted > 0);
        Ok(Refusals { refusals, counts, latest: inbox.latest_refused(KEPT_SHOWN)? })
    })
    .await
}

#[derive(Template)]
#[template(config = "src/admin/web/askama.toml", path = "states.html")]
struct States {
    source: Option<String>,
    states: Vec<model::State>,
    /// The query of the next page.
    next: Option<String>,
}

impl Page for States {
    const SECTION: &str = "/states";
}

pub async fn states(State(admin): State<Admin>, query: Query) -> Response {
    render(admin, query, |admin, query| {
        let source = query.get("source").map(str::to_owned);
        let (states, next) = ops::States { source: source.clone(), cursor: query.number("cursor")? }.run(admin)?;
        let next = next.map(|next| encode(query.terms().chain([("cursor", next.to_string().as_str())])));
        Ok(States { source, states, next })
    })
    .await
}

#[derive(Template)]
#[template(config = "src/admin/web/askama.toml", path = "actions.html")]
struct Actions {
    actions: Vec<Action>,
    next: Option<u64>,
}

impl Page for Actions {
    const SECTION: &str = "/actions";
}

pub async fn actions(State(admin): State<Admin>, query: Query) -> Response {
    render(admin, query, |admin, query| {
        admin.actions(query.number("cursor")?).map(|(actions, next)| Actions { actions, next })
    })
    .await
}
