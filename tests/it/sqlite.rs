//! Delivering into the user's own database, exactly once.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use rusqlite::Connection;

use crate::support::*;

const SCHEMA: &str =
    "CREATE TABLE notes (note TEXT); CREATE TABLE wallets (name TEXT, balance INTEGER CHECK (balance < 100));
    INSERT INTO wallets VALUES ('ana', 0);";
const NOTE: &str = "INSERT INTO notes VALUES (:key);";

fn prepare(script: &str, settings: &str) -> (Hookbox, Connection) {
    let hookbox = Hookbox::new(&format!(
        "{SHOP}[destinations.wallet]\nsources = ['shop']\nsqlite = 'wallet.db'\nscript = 'apply.sql'\n{settings}"
    ));
    hookbox.write("apply.sql", script);
    let database = Connection::open(hookbox.path("wallet.db")).unwrap();
    database.execute_batch(SCHEMA).unwrap();
    (hookbox, database)
}

fn start(script: &str, settings: &str) -> (Hookbox, Connection) {
    let (mut hookbox, database) = prepare(script, settings);
    hookbox.serve();
    (hookbox, database)
}

fn notes(database: &Connection) -> Vec<String> {
    let mut query = database.prepare("SELECT note FROM notes ORDER BY rowid").unwrap();
    query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn the_event_is_bound_as_values_and_never_as_sql() {
    let script = "\u{feff}-- a comment; with a semicolon\r\nINSERT INTO notes VALUES (:id), (:key), (:source), (:type), (:body), (:received_at), ('a;b');\r\n-- the end";
    let (hookbox, database) = start(script, "");
    let key = "'); DROP TABLE notes; --";
    let body = json!({ "id": key, "type": "paid" });
    hookbox.post(body.clone());
    let event = hookbox.settled().remove(0);
    assert_eq!(
        notes(&database),
        [&text(&event["id"]), key, "shop", "paid", &body.to_string(), &text(&event["received_at"]), "a;b"]
    );
}

#[test]
fn an_event_takes_effect_once_through_replays_and_the_loss_of_the_inbox() {
    let (mut hookbox, database) = start(NOTE, "");
    hookbox.event("a");
    hookbox.settled();
    hookbox.ok("replay a");
    assert_eq!(hookbox.settled()[0]["status"], "delivered");
    hookbox.stop();
    fs::remove_dir_all(hookbox.path("hookbox-data")).unwrap();
    hookbox.serve();
    assert_eq!(hookbox.event("a")["new"], 1);
    assert_eq!(hookbox.settled()[0]["status"], "delivered");
    assert_eq!(notes(&database), ["a"]);
    assert_eq!(database.query_row("SELECT count(*) FROM hookbox_applied", [], |row| row.get(0)), Ok(1));
}

#[test]
fn a_failed_or_idle_statement_undoes_its_own_event_and_no_other() {
    let script = format!("{NOTE} UPDATE wallets SET balance = balance + (:body ->> 'n') WHERE name = :body ->> 'to';");
    let (hookbox, database) = start(&script, "");
    hookbox.ok("pause wallet");
    for (key, to, amount) in [("first", "ana", 1), ("excess", "ana", 500), ("stray", "ben", 1), ("last", "ana", 1)] {
        hookbox.post(json!({ "id": key, "to": to, "n": amount }));
    }
    hookbox.ok("resume wallet");
    let (good, bad) = ("delivered after 1", "dead (rejected) after 1");
    assert_eq!(hookbox.settled().iter().map(fate).collect::<Vec<_>>(), [good, bad, bad, good]);
    assert_eq!(sorted(notes(&database)), ["first", "last"]);
    hookbox.ok("show excess").mentions(&["CHECK constraint failed"]);
    hookbox.ok("show stray").mentions(&["no row"]);

    database.execute("INSERT INTO wallets VALUES ('ben', 0)", []).unwrap();
    hookbox.ok("replay --dead");
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered", "dead", "delivered", "delivered"]);
    assert_eq!(sorted(notes(&database)), ["first", "last", "stray"]);
}

#[test]
fn a_conflict_that_rolls_the_transaction_back_loses_no_other_event() {
    let script = format!("{NOTE} UPDATE OR ROLLBACK wallets SET balance = iif(:key = 'bad', 500, 0);");
    let (hookbox, database) = start(&script, "");
    hookbox.ok("pause wallet");
    for key in ["first", "bad", "last"] {
        hookbox.event(key);
    }
    hookbox.ok("resume wallet");
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered", "dead", "delivered"]);
    assert_eq!(sorted(notes(&database)), ["first", "last"]);
}

#[test]
fn allow_no_change_lets_an_idle_statement_pass() {
    let (hookbox, database) =
        start(&format!("DELETE FROM wallets WHERE name = 'nobody'; {NOTE}"), "allow_no_change = true");
    hookbox.event("a");
    hookbox.settled();
    assert_eq!(notes(&database), ["a"]);
}

#[test]
fn a_busy_database_is_waited_for_at_no_cost() {
    let (hookbox, database) = start(NOTE, "retry = { attempts = 1 }\ntimeout = '100ms'");
    database.execute_batch("BEGIN EXCLUSIVE").unwrap();
    hookbox.event("a");
    throughout(500, "it waits", || hookbox.list("")[0]["status"] == "pending");
    database.execute_batch("COMMIT").unwrap();
    assert_eq!(fate(&hookbox.settled()[0]), "delivered after 1");
}

#[test]
fn each_returned_row_is_emitted_once() {
    let app = App::start();
    let script = format!("{NOTE} SELECT :key AS parent, 1 AS n, NULL AS memo UNION ALL SELECT :key, 2.5, 'é\"';");
    let (hookbox, _database) =
        start(&script, &format!("emit = 'noted'{}", destination("app", "noted", &app.url("/"), "concurrency = 1")));
    hookbox.post(json!({ "id": "a", "type": "paid" }));
    let got = app.wait_for(2);
    assert_eq!(
        [got[0].json(), got[1].json()],
        [json!({ "parent": "a", "n": 1, "memo": null }), json!({ "parent": "a", "n": 2.5, "memo": "é\"" })]
    );
    assert_eq!(
        ["Hookbox-Source", "Hookbox-Type", "Content-Type"].map(|name| got[0].header(name)),
        ["noted", "paid", sign::JSON]
    );

    hookbox.settled();
    hookbox.ok("replay a");
    let (events, parent) = (hookbox.settled(), hookbox.show("a"));
    assert_eq!(app.keys(), [1, 2].map(|row| format!("{}:{row}", text(&parent["id"]))));
    assert_eq!(parent["children"], json!([events[1]["seq"], events[2]["seq"]]));
    assert_eq!(hookbox.show(&text(&events[2]["id"]))["parent"], parent["seq"]);
    assert_eq!(hookbox.send(&Request::post("/hooks/noted", "{}")).status, 404);
}

#[test]
fn a_script_that_controls_the_transaction_is_refused_at_load() {
    for script in ["BEGIN; {}", "{} commit;", "{} /* done */ END;", "{} ROLLBACK;", "SAVEPOINT s; {} RELEASE s;"] {
        let (hookbox, _database) = prepare(&script.replace("{}", NOTE), "");
        hookbox.run("serve").exits(2).mentions(&["apply.sql", "transaction"]);
    }
    let (hookbox, database) = start("INSERT INTO notes SELECT CASE WHEN 1 THEN 'begin; commit;' END; -- ROLLBACK;", "");
    hookbox.event("a");
    hookbox.settled();
    assert_eq!(notes(&database), ["begin; commit;"]);
}

#[test]
fn a_database_that_is_replaced_gets_the_next_event() {
    let (hookbox, first) = start(NOTE, "");
    first.pragma_update(None, "journal_mode", "WAL").unwrap();
    drop(first);
    hookbox.event("a");
    hookbox.settled();
    Connection::open(hookbox.path("new.db")).unwrap().execute_batch(SCHEMA).unwrap();
    eventually("hookbox has let go of it", || !hookbox.path("wallet.db-wal").exists());
    fs::rename(hookbox.path("new.db"), hookbox.path("wallet.db")).unwrap();
    hookbox.event("b");
    hookbox.settled();
    assert_eq!(notes(&Connection::open(hookbox.path("wallet.db")).unwrap()), ["b"]);
}

#[test]
fn a_database_that_is_replaced_during_a_pause_is_not_damaged_by_the_old_wal() {
    let (hookbox, first) = start(NOTE, "");
    first.pragma_update(None, "journal_mode", "WAL").unwrap();
    drop(first);
    hookbox.events(0..200);
    hookbox.settled();
    let new = Connection::open(hookbox.path("new.db")).unwrap();
    new.execute_batch(&format!("PRAGMA journal_mode = WAL; CREATE TABLE other (a); {SCHEMA}")).unwrap();
    drop(new);

    hookbox.ok("pause wallet");
    fs::rename(hookbox.path("new.db"), hookbox.path("wallet.db")).unwrap();
    hookbox.event("after");
    hookbox.ok("resume wallet");
    hookbox.settled();
    let database = Connection::open(hookbox.path("wallet.db")).unwrap();
    assert_eq!(database.query_row("PRAGMA integrity_check", [], |row| row.get(0)), Ok("ok".to_owned()));
    assert_eq!(notes(&database), ["after"]);
}

#[test]
fn a_read_only_database_is_waited_for_until_it_is_made_writable() {
    const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
    let (mut hookbox, database) = prepare(NOTE, "retry = { attempts = 1 }");
    let file = hookbox.path("wallet.db");
    fs::set_permissions(&file, Permissions::from_mode(0o444)).unwrap();
    // Root would write to the file regardless. For any other user the call fails, and is not needed.
    // SAFETY: the closure makes one system call, which takes no pointer.
    hookbox.serve_with(|command| unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE);
            Ok(())
        });
    });
    hookbox.events(0..5);
    let problem = hookbox.wait_for_problem("destination.down");

    fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
    assert_eq!(hookbox.settled().iter().map(fate).collect::<Vec<_>>(), ["delivered after 1"; 5]);
    assert_eq!(notes(&database).len(), 5);
    assert_mentions(&text(&problem["text"]), &["wallet.db", "read-only"]);
}

#[test]
fn a_script_has_the_entity_and_a_forms_fields() {
    let (hookbox, database) = start("INSERT INTO notes VALUES (:entity || :form)", "concurrency = 1");
    hookbox.post(json!({ "id": "a=b", "entity": "ana" }));
    hookbox.accept(&Request::post("/hooks/shop", "To=%2B1+555&Body=%22caf%C3%A9%22&To=second&empty"));
    let multipart = "--b\r\nContent-Disposition: form-data; name=\"To\"\r\n\r\na+b\r\n--b--\r\n";
    hookbox.accept(&Request::post("/hooks/shop", multipart).with("Content-Type", "multipart/form-data; boundary=b"));
    hookbox.settled();
    assert_eq!(notes(&database), ["ana{}", r#"{"Body":"\"café\"","To":"+1 555","empty":""}"#, r#"{"To":"a+b"}"#]);
}
