//! A confirmation acts on what it counted, once.

use crate::support::*;

/// Five events are dead, and 24 that arrived before the count die only after it.
fn count_then_lose_more(verb: &str) -> (Hookbox, App, String) {
    let app = App::answering(|got| Answer::Status(if got.key().starts_with("dead") { 422 } else { 500 }));
    let hookbox = Hookbox::start(&(admin() + &shop_to(&app, "retry = { first = '1h' }")));
    hookbox.events((0..5).map(|number| format!("dead-{number}")).chain((0..24).map(|number| number.to_string())));
    app.wait_for(29);
    eventually("five are dead", || hookbox.list("--dead").len() == 5);
    let count = hookbox.api("POST", &format!("/api/{verb}?status=dead&dry_run=true")).json();
    assert_eq!(count["deliveries"], 5);
    app.answer_all(422);
    eventually("all are dead", || {
        hookbox.run("replay --status pending").status.success() && hookbox.list("--dead").len() == 29
    });
    (hookbox, app, format!("/api/{verb}?status=dead&through={}", count["through"]))
}

#[test]
fn a_replay_leaves_out_what_died_after_the_count_and_cannot_be_confirmed_twice() {
    let (mut hookbox, app, confirmation) = count_then_lose_more("replay");
    let sent = app.count();
    assert_eq!(hookbox.api("POST", &confirmation).json()["deliveries"], 5);
    hookbox.settled();
    assert_eq!(hookbox.api("POST", &confirmation).json()["deliveries"], 0);
    hookbox.restart();
    assert_eq!(hookbox.api("POST", &confirmation).json()["deliveries"], 0);
    hookbox.settled();
    assert_eq!(app.count(), sent + 5);
}

#[test]
fn a_discard_leaves_out_what_died_after_the_count() {
    let (hookbox, _app, confirmation) = count_then_lose_more("discard");
    assert_eq!(hookbox.api("POST", &confirmation).json()["deliveries"], 5);
    assert_eq!(hookbox.list("--dead").len(), 24);
}

#[test]
fn a_count_from_before_a_restore_is_refused() {
    let (mut hookbox, _app, confirmation) = count_then_lose_more("replay");
    hookbox.ok("backup copy.db");
    hookbox.stop();
    hookbox.ok("restore copy.db");
    hookbox.serve();
    assert_mentions(&text(&hookbox.api("POST", &confirmation).json()["error"]), &["count again"]);
}
