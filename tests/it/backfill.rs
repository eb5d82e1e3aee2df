//! Events that never came, fetched from a provider's API. Every API here is a mock on loopback.

mod bad_answers;
mod bounds;
mod command;
mod providers;

use std::time::Duration;

use crate::support::api::{Api, GITHUB_HOOK, Row};
use crate::support::*;

struct Scene {
    provider: &'static str,
    hookbox: Hookbox,
    api: Api,
    app: App,
}

impl Scene {
    /// Not yet running. `top` goes at the top of the configuration.
    fn new(provider: &'static str, every: &str, top: &str) -> Self {
        let scene = Self { provider, hookbox: Hookbox::new(""), api: Api::start(), app: App::start() };
        scene.hookbox.configure(&scene.config(every, top));
        scene.api.account().webhook = Some(scene.hookbox.addr());
        scene
    }

    /// Sweeping often, with its first webhook delivered.
    fn start(provider: &'static str) -> Self {
        Self::new(provider, "100ms", "").begin()
    }

    fn begin(mut self) -> Self {
        self.hookbox.serve();
        self.deliver(Row::new("first"));
        self.hookbox.settled();
        self
    }

    fn config(&self, every: &str, top: &str) -> String {
        let own = match self.provider {
            "stripe" => ", types = ['invoice.*']".to_owned(),
            "github" => format!(", hook = '{GITHUB_HOOK}'"),
            _ => String::new(),
        };
        self.config_with(top, &format!("every = '{every}'{own}"))
    }

    fn config_with(&self, top: &str, backfill: &str) -> String {
        let destination = destination("app", self.provider, &self.app.url("/in"), "concurrency = 1");
        format!("{top}\n{}{}{destination}", source(self.provider), self.api.setting(backfill))
    }

    /// An event whose webhook gets through.
    fn deliver(&self, row: Row) {
        let row = self.api.add(Row { was_delivered: true, ..row });
        self.hookbox.accept(&row.webhook(self.provider));
    }

    /// Events whose webhooks never come, made at one moment.
    fn miss(&self, prefix: &str, count: usize) -> Vec<String> {
        let keys: Vec<_> = (0..count).map(|number| format!("{prefix}{number}")).collect();
        self.api.account().rows.extend(keys.iter().map(Row::new));
        keys
    }

    /// What the application has had since the first webhook, once a whole sweep has found nothing more.
    #[track_caller]
    fn outcome(&self) -> Vec<String> {
        self.api.wait_for_sweep();
        self.hookbox.settled();
        self.app.keys().into_iter().filter(|key| key != "first").collect()
    }

    fn is_failing(&self) -> bool {
        column(rows(&self.hookbox.status()["problems"]), "kind").contains(&"backfill.failing".to_owned())
    }
}

fn aged(key: &str, seconds: u64) -> Row {
    Row { at: jiff::Timestamp::now() - Duration::from_secs(seconds), ..Row::new(key) }
}

/// Stripe dates an event to the second.
fn wait_for_next_second() {
    let now = sign::now();
    eventually("a new second has begun", || sign::now() > now);
}

#[test]
fn what_was_missed_while_down_is_delivered_once_and_in_order_at_the_next_start() {
    for provider in ["stripe", "github", "paddle"] {
        let mut scene = Scene::start(provider);
        scene.hookbox.kill();
        let missed = scene.miss("missed", 230);
        scene.hookbox.serve();
        scene.app.wait_for(231);
        assert_eq!(scene.outcome(), missed, "{provider}");
    }
}

#[test]
fn a_fetched_event_is_signed_and_marked_and_its_late_webhook_is_a_plain_duplicate() {
    let scene = Scene::start("stripe");
    let row = scene.api.add(Row::new("evt_late"));
    let request = scene.app.request(2);
    assert!(sign::stripe_accepts(sign::SECRET, &request));
    assert_eq!(request.json(), row.stripe());
    assert_eq!(scene.hookbox.show("evt_late")["fetched"], true);
    scene.hookbox.ok("show evt_late").mentions(&["fetched"]);
    assert!(!scene.hookbox.ok("show first").all().contains("fetched"));

    let is_duplicate = || scene.hookbox.accept(&row.webhook("stripe")).json()["status"] == "duplicate";
    assert!(is_duplicate());
    assert_eq!(column(&scene.hookbox.settled(), "status"), ["delivered"; 2]);
    scene.hookbox.ok("replay evt_late");
    assert!(sign::stripe_accepts(sign::SECRET, &scene.app.request(3)));

    scene.hookbox.settled();
    scene.hookbox.ok("prune --before now");
    assert!(is_duplicate());
    assert_eq!(scene.outcome(), ["evt_late"; 2]);
    assert!(scene.hookbox.list("").is_empty());
}

#[test]
fn fetched_events_wait_for_a_paused_destination_and_outlast_a_kill_in_mid_sweep() {
    let mut scene = Scene::start("stripe");
    scene.hookbox.ok("pause app");
    scene.api.tamper(|request, answer| match request.target.contains("starting_after") {
        true => Answer::Hang,
        false => Answer::Full(answer),
    });
    let missed = scene.miss("missed", 150);
    let is_on_page_2 = || scene.api.server.received().iter().any(|it| it.target.contains("starting_after"));
    eventually("the sweep is at its second page", is_on_page_2);
    scene.hookbox.kill();
    scene.api.mend();
    scene.hookbox.serve();
    eventually("all are stored", || scene.hookbox.list("--status pending").len() == 150);
    assert_eq!(scene.app.count(), 1);
    scene.hookbox.ok("resume app");
    assert_eq!(scene.outcome(), missed);
}

#[test]
fn a_reload_switches_it_on_and_off_and_a_stop_does_not_wait_for_the_api() {
    let scene = Scene::new("stripe", "100ms", "");
    let (without, with) = (provider_to("stripe", &scene.app, ""), scene.config("100ms", ""));
    scene.hookbox.configure(&without);
    let mut scene = scene.begin();
    let missed = scene.miss("missed", 1);
    scene.hookbox.reload(&with);
    assert_eq!(scene.outcome(), missed);

    scene.api.tamper(|_, _| Answer::Status(401));
    scene.hookbox.wait_for_problem("backfill.failing");
    scene.hookbox.reload(&without);
    eventually("the problem has gone with its setting", || !scene.is_failing());
    eventually("it has reloaded", || scene.hookbox.log().matches("reloaded").count() == 2);
    let requests = scene.api.server.count();
    throughout(400, "the API is left alone", || scene.api.server.count() <= requests + 1);

    scene.api.tamper(|_, _| Answer::Hang);
    let requests = scene.api.server.count();
    scene.hookbox.reload(&with);
    scene.api.server.wait_for(requests + 1);
    scene.hookbox.stop();
    assert!(!scene.hookbox.log().contains("none came within"));
}

#[test]
fn fetching_does_not_hide_that_a_source_is_rejecting() {
    let scene = Scene::start("stripe");
    for _ in 0..3 {
        assert_eq!(scene.hookbox.send(&sign::stripe_with("whsec_another", sign::now(), "{}")).status, 401);
    }
    let missed = scene.miss("missed", 1);
    assert_eq!(scene.outcome(), missed);
    scene.hookbox.wait_for_problem("source.rejecting");
}
