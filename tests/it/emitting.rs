//! Events that scripts emit, where they meet restore, replay and each other.

use crate::support::*;

fn script(name: &str, source: &str, emit: &str) -> String {
    format!("[destinations.{name}]\nsources = [{source}]\nsqlite = 'wallet.db'\nscript = 'note.sql'\nemit = '{emit}'\n")
}

fn prepare(config: &str) -> Hookbox {
    let hookbox = Hookbox::new(config);
    hookbox.write("note.sql", "INSERT INTO notes VALUES (:key); SELECT :key AS noted;");
    rusqlite::Connection::open(hookbox.path("wallet.db")).unwrap().execute_batch(format_1::WALLET_SCHEMA).unwrap();
    hookbox
}

fn calling_back(partner: &App) -> String {
    SHOP.to_owned() + &script("wallet", "'shop'", "noted") + &destination("partner", "noted", &partner.url("/"), "")
}

#[test]
fn a_callback_is_not_sent_again_after_a_restore_to_before_its_script_ran() {
    let partner = App::start();
    let mut hookbox = prepare(&calling_back(&partner));
    hookbox.serve();
    hookbox.ok("pause wallet");
    hookbox.event("payment");
    hookbox.ok("backup copy.db");
    hookbox.ok("resume wallet");
    partner.wait_for(1);
    hookbox.stop();

    hookbox.ok("restore copy.db");
    hookbox.serve();
    hookbox.ok("resume wallet");
    let fates = Vec::from_iter(hookbox.settled().iter().map(fate));
    assert_eq!((fates, partner.count()), (vec!["delivered after 1".into(), "dead (unknown) after 1".into()], 1));
}

#[test]
fn a_callback_is_not_sent_again_when_its_parent_is_replayed_after_its_key_has_gone() {
    let partner = App::start();
    let kept = calling_back(&partner).replacen("provider = 'none'", "provider = 'none'\nretention = 'forever'", 1);
    let mut hookbox = prepare(&format!("retention = '200ms'\ndedupe_window = '200ms'\n{kept}"));
    hookbox.serve();
    hookbox.event("payment");
    partner.wait_for(1);
    let db = rusqlite::Connection::open(hookbox.database()).unwrap();
    eventually("the callback's key is gone", || {
        db.query_one("SELECT count(*) FROM keys", [], |row| row.get::<_, u32>(0)).unwrap() == 1
    });
    hookbox.ok("replay payment");
    hookbox.settled();
    assert_eq!(partner.count(), 1);
}

#[test]
fn scripts_that_would_feed_each_other_for_ever_are_refused() {
    let circle = [script("a", "'shop', 'from_b'", "from_a"), script("b", "'from_a'", "from_b")];
    prepare(&(SHOP.to_owned() + &circle.concat())).run("check").exits(2).mentions(&["circle", "`from_a` to b"]);
    let chain = [script("a", "'shop'", "from_a"), script("b", "'from_a'", "from_b")];
    prepare(&(SHOP.to_owned() + &chain.concat())).ok("check");
}

#[test]
fn a_script_that_can_return_no_row_cannot_emit() {
    let hookbox = prepare(&(SHOP.to_owned() + &script("wallet", "'shop'", "noted")));
    hookbox.write("note.sql", "SELECT 1; insert into notes values (:key);");
    hookbox.run("check").exits(2).mentions(&["note.sql", "RETURNING"]);
    hookbox.write("note.sql", "insert into notes values (:key) returning *;");
    hookbox.ok("check");
}
