//! Replay and discard, each after a page that shows what it would do; pause and resume.

use askama::Template;
use axum::Extension;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::response::{Redirect, Response};

use super::page::{Page, or_error, render};
use super::query::{Query, encode};
use super::{blocking, complete, text};
use crate::admin::ops::{Change, Changed, Pause, Verb};
use crate::admin::{Admin, Error, Operation};
use crate::model::Status;

#[derive(Template)]
#[template(config = "src/admin/web/askama.toml", path = "confirm.html")]
struct Confirm {
    change: Change,
    plan: Changed,
}

impl Page for Confirm {
    const SECTION: &str = "";

    fn title(&self) -> Option<String> {
        Some(self.verb().to_owned())
    }
}

impl Confirm {
    fn is_replay(&self) -> bool {
        self.change.verb == Verb::Replay
    }

    fn verb(&self) -> &'static str {
        if self.is_replay() { "Replay" } else { "Discard" }
    }

    /// With times made absolute, so that `1h` means on sending what it meant on counting.
    fn terms(&self) -> Vec<(&'static str, String)> {
        self.change.events.iter().map(|event| ("event", event.clone())).chain(self.change.filter.terms()).collect()
    }

    fn back(&self) -> String {
        origin(&self.change)
    }
}

/// The page that shows what a change is about, ready for one more parameter.
fn origin(Change { verb, events, filter, .. }: &Change) -> String {
    let is_of_dead = filter.statuses == [Status::Dead];
    match events.iter().map(|event| event.parse::<u64>()).collect::<Vec<_>>()[..] {
        [Ok(seq)] if *verb == Verb::Replay || !is_of_dead => format!("/events/{seq}?"),
        _ if is_of_dead => "/dead?".to_owned(),
        _ => format!("/events?{}&", encode(filter.terms())),
    }
}

pub async fn confirm(State(admin): State<Admin>, Extension(verb): Extension<Verb>, query: Query) -> Response {
    let rehearse = async {
        let change = query.change(verb, &admin, &[])?;
        let plan = complete(admin.clone(), change.rehearsal()).await?;
        Ok(Confirm { change, plan })
    };
    let page = rehearse.await;
    render(admin, query, |_, _| page).await
}

pub async fn apply(State(admin): State<Admin>, Extension(verb): Extension<Verb>, form: Bytes) -> Response {
    let apply = async {
        let form = Query::parse(&form);
        let change = form.change(verb, &admin, &[])?;
        if change.through.is_none() {
            return Err(Error::Usage("This form does not say what was counted. Go back, and count again.".into()));
        }
        let (back, done) = (origin(&change), if verb == Verb::Replay { "replayed" } else { "discarded" });
        let changed = complete(admin.clone(), change).await?;
        let in_flight = if changed.in_flight > 0 { format!("&in_flight={}", changed.in_flight) } else { String::new() };
        Ok(Redirect::to(&format!("{back}{done}={}{in_flight}", changed.deliveries)))
    };
    or_error(admin.clone(), apply.await).await
}

pub async fn pause(
    State(admin): State<Admin>,
    Extension(paused): Extension<bool>,
    Path(name): Path<String>,
) -> Response {
    let on = admin.clone();
    let result = blocking(move || Pause { destination: name, paused }.run(&on)).await;
    or_error(admin, result.map(|_| Redirect::to("/"))).await
}
