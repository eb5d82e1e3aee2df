//! A database that is damaged, or that another program has locked.

use std::fs;
use std::os::unix::fs::FileExt;

use crate::support::*;

const PAGE: usize = 4096;

#[test]
fn another_program_with_the_write_lock_gets_503s_sent_and_no_write_repeated() {
    let app = App::scripted([Answer::Hang, Answer::Status(200)]);
    let hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.event("in flight");
    app.wait_for(1);
    let other = rusqlite::Connection::open(hookbox.database()).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    app.release();

    let refusal = hookbox.send(&shop_event("refused"));
    assert_eq!((refusal.status, refusal.headers.get("Retry-After").is_some()), (503, true));
    assert_mentions(&text(&hookbox.wait_for_problem("store.failing")["text"]), &["write lock"]);
    assert_eq!(hookbox.send(&Request::get("/healthz")).status, 503);

    drop(other);
    eventually("it is healthy again", || hookbox.send(&Request::get("/healthz")).status == 200);
    assert_eq!(hookbox.event("refused")["new"], 1);
    assert_eq!(Vec::from_iter(hookbox.settled().iter().map(fate)), ["delivered after 1"; 2]);
    assert_eq!(app.keys(), ["in flight", "refused"]);
}

/// A stopped hookbox with 200 delivered events, and a backup of them.
fn stopped_with_a_backup(app: &App) -> Hookbox {
    let mut hookbox = Hookbox::start(&shop_to(app, ""));
    hookbox.events(0..200);
    hookbox.settled();
    hookbox.stop();
    hookbox.ok("backup backup.db");
    hookbox
}

fn assert_restores(mut hookbox: Hookbox) {
    hookbox.ok("restore backup.db --yes");
    hookbox.serve();
    assert_eq!([&hookbox.event(7)["new"], &hookbox.event("new")["new"]], [0, 1]);
    assert_eq!(hookbox.settled().len(), 201);
}

#[test]
fn a_database_that_cannot_be_opened_is_left_as_it_is_and_a_backup_replaces_it() {
    let app = App::start();
    let hookbox = stopped_with_a_backup(&app);
    let sound = fs::read(hookbox.database()).unwrap();
    let wrong_header = [&[0x55; 100], &sound[100..]].concat();
    let wrong_schema = [&sound[..100], &[0x55; PAGE - 100], &sound[PAGE..]].concat();
    for damaged in [&sound[..sound.len() / 2], &wrong_header, &wrong_schema] {
        fs::write(hookbox.database(), damaged).unwrap();
        hookbox.run("serve").exits(1).mentions(&["damaged", "hookbox restore"]);
        assert!(fs::read(hookbox.database()).unwrap() == damaged, "the damaged file was changed");
    }
    assert_restores(hookbox);
}

#[test]
fn damage_deep_in_the_database_is_never_acknowledged_over_and_stays_in_status() {
    let app = App::start();
    let mut hookbox = stopped_with_a_backup(&app);
    let db = rusqlite::Connection::open(hookbox.database()).unwrap();
    let root: usize =
        db.query_one("SELECT rootpage FROM sqlite_schema WHERE name = 'keys'", [], |row| row.get(0)).unwrap();
    drop(db);
    let file = fs::File::options().write(true).open(hookbox.database()).unwrap();
    file.write_all_at(&[0x55; PAGE], ((root - 1) * PAGE) as u64).unwrap();

    hookbox.serve();
    assert_eq!(hookbox.send(&shop_event("new")).status, 503);
    // Writes that do not touch the damaged page go on succeeding, and must not make it look cured.
    throughout(1500, "it says what is wrong", || {
        hookbox.run("status").exits(1).mentions(&["damaged", "hookbox restore"]);
        hookbox.send(&Request::get("/healthz")).status == 503
    });
    hookbox.stop();
    assert_restores(hookbox);
}
