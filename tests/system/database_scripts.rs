//! What a script can and cannot do in PostgreSQL and MariaDB.

use crate::database_server::*;
use crate::support::*;

on_each_engine!(
    an_event_is_bound_as_text_and_its_rows_are_emitted_once,
    a_failed_idle_slow_or_wordy_statement_undoes_its_own_event_and_no_other,
    deadlocks_cost_no_attempt,
    check_prepares_the_script_and_changes_nothing,
    a_batch_is_applied_item_by_item_through_a_pause_a_reload_and_a_restore,
);

const GOOD: &str = "delivered after 1";
const BAD: &str = "dead (rejected) after 1";

fn an_event_is_bound_as_text_and_its_rows_are_emitted_once(engine: Engine) {
    let (database, app) = (Database::start(engine, NOTES), App::start());
    let script = format!(
        "\u{feff}-- it's :unknown;\r\n{NOTE}\r\nSELECT :id AS id, :entity AS entity, :caller AS caller, :body AS body, \
         :form AS form, ':key;' AS plain, 9007199254740993 AS big, 1.50 AS exact, NULL AS nothing, \
         DATE '2024-02-29' AS day, {} AS bytes; /* the end */",
        engine.pick(r"'\x00ff'::bytea", "x'00ff'")
    );
    let mut hookbox =
        database.hookbox(&script, &format!("emit = 'noted'{}", destination("app", "noted", &app.url("/"), "")));
    hookbox.serve();
    let key = r"\'); DROP TABLE notes; -- :id ? $1 é😀";
    let body = json!({ "id": key, "entity": "ana", "pad": "x".repeat(300_000) });
    hookbox.post(body.clone());
    let (got, id) = (app.request(1), text(&hookbox.settled()[0]["id"]));
    let expected = json!({
        "id": id, "entity": "ana", "caller": "", "body": body.to_string(), "form": "{}", "plain": ":key;",
        "big": 9_007_199_254_740_993_u64, "exact": 1.5, "nothing": null, "day": "2024-02-29", "bytes": "00ff",
    });
    assert_eq!(got.json(), expected);
    assert!(String::from_utf8_lossy(&got.body).contains(r#""exact":1.50,"#));

    hookbox.ok(&format!("replay {id}"));
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered"; 2]);
    assert_eq!((notes(&database), app.count()), (vec![key.to_owned()], 1));
}

fn a_failed_idle_slow_or_wordy_statement_undoes_its_own_event_and_no_other(engine: Engine) {
    let database = Database::start(engine, NOTES);
    let script = format!(
        "{NOTE}\nUPDATE wallets SET balance = CASE :key WHEN 'excess' THEN 500 ELSE 0 END WHERE name = :entity;\n{}",
        engine.pick(
            "SELECT pg_sleep(9) WHERE :key = 'slow'; SELECT generate_series(1, 10001) WHERE :key = 'wordy'",
            "SELECT sleep(9) FROM dual WHERE :key = 'slow'; SELECT seq FROM seq_1_to_10001 WHERE :key = 'wordy'",
        )
    );
    let mut hookbox = database.hookbox(&script, "timeout = '2s'\nconcurrency = 1");
    hookbox.serve();
    for key in ["first", "excess", "stray", "slow", "wordy", "last"] {
        hookbox.post(json!({ "id": key, "entity": if key == "stray" { "eve" } else { "ana" } }));
    }
    assert_eq!(fates(&hookbox), [GOOD, BAD, BAD, BAD, BAD, GOOD]);
    assert_eq!(notes(&database), ["first", "last"]);
    for (key, words) in [
        ("excess", ["line 2", "constraint"]),
        ("stray", ["line 2", "no row"]),
        ("slow", ["line 3", "timeout"]),
        ("wordy", ["line 3", "10000 rows"]),
    ] {
        hookbox.ok(&format!("show {key}")).mentions(&words);
    }
    database.sql("INSERT INTO wallets VALUES ('eve', 0)");
    hookbox.ok("replay stray");
    hookbox.settled();
    assert_eq!(notes(&database), ["first", "last", "stray"]);
}

fn deadlocks_cost_no_attempt(engine: Engine) {
    let database = Database::start(engine, NOTES);
    database.administer(engine.pick("ALTER USER app SET deadlock_timeout = '20ms'", "DO 0"));
    let script = format!(
        "UPDATE wallets SET balance = balance + 1 WHERE name = :entity; SELECT {}(0.05);
         UPDATE wallets SET balance = balance + 1 WHERE name = :type;",
        engine.pick("pg_sleep", "sleep")
    );
    let mut hookbox = database.hookbox(&script, "");
    hookbox.serve();
    hookbox.ok("pause wallet");
    for id in 0..12 {
        hookbox.post(json!({ "id": id, "entity": (["ana", "bob"][id % 2]), "type": (["bob", "ana"][id % 2]) }));
    }
    hookbox.ok("resume wallet");
    assert_eq!(fates(&hookbox), [GOOD; 12]);
    assert_eq!(database.sql("SELECT balance FROM wallets"), ["12", "12"]);
    hookbox.stop();
    let deadlocks = engine.pick(
        "SELECT sum(deadlocks) FROM pg_stat_database",
        "SELECT variable_value FROM information_schema.global_status WHERE variable_name = 'innodb_deadlocks'",
    );
    eventually("the server has counted a deadlock", || database.administer(deadlocks) != "0");
}

fn check_prepares_the_script_and_changes_nothing(engine: Engine) {
    let database = Database::start(engine, NOTES);
    let check = |script: &str| database.hookbox(&format!("{NOTE}\n{script}"), "").run("check");
    check("").exits(0);
    check("UPDATE wallets SET balanse = 1").exits(1).mentions(&["line 2", "balanse"]);
    check("SELECT :bdy").exits(2).mentions(&["line 2", "`:body`"]);
    let refused = engine.pick(
        ["ABORT", "PREPARE TRANSACTION 'a'", "SET search_path = a", "COPY notes FROM STDIN"],
        ["TRUNCATE notes", "CALL credit()", "SET @a = 1, autocommit = 1", "SELECT 1 INTO OUTFILE 'a'"],
    );
    for script in refused.into_iter().chain(["/**/ commit", "START TRANSACTION"]) {
        check(script).exits(2).mentions(&["apply.sql", "line 2", "transaction"]);
    }
    check(engine.pick("SET LOCAL work_mem = '8MB'", "SET @a = concat(:key, 1), @b = 2")).exits(0);
    assert!(notes(&database).is_empty());
    assert_eq!(
        database.sql("SELECT count(*) FROM information_schema.tables WHERE table_name = 'hookbox_applied'"),
        ["0"]
    );
}

fn a_batch_is_applied_item_by_item_through_a_pause_a_reload_and_a_restore(engine: Engine) {
    let database = Database::start(engine, NOTES);
    let item = engine.pick(":body::json #>> '{value,0,id}'", "json_value(:body, '$.value[0].id')");
    let config = database.config(&database.url(), "").replace(SHOP, &source("msgraph")).replace("'shop'", "'msgraph'");
    let mut hookbox = Hookbox::new(&config);
    hookbox.write("apply.sql", format!("INSERT INTO notes VALUES ({item})"));
    hookbox.serve();
    let post = |hookbox: &Hookbox, ids: [&str; 2]| {
        let items = ids.map(|id| json!({ "id": id, "resource": id, "clientState": sign::SECRET }));
        hookbox.accept(&Request::post("/hooks/msgraph", json!({ "value": items }).to_string()));
    };
    post(&hookbox, ["a", "b"]);
    hookbox.settled();
    hookbox.ok("pause wallet");
    eventually("a paused destination holds no connection", || database.connections() == 0);

    post(&hookbox, ["c", "d"]);
    hookbox.ok("backup copy.db");
    hookbox.write("apply.sql", format!("INSERT INTO notes VALUES (upper({item}))"));
    hookbox.reload(&config);
    eventually("it has reloaded", || hookbox.log().contains("reloaded"));
    hookbox.ok("resume wallet");
    hookbox.settled();

    hookbox.stop();
    hookbox.ok("restore copy.db");
    hookbox.serve();
    hookbox.ok("resume wallet");
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered"; 4]);
    assert_eq!(notes(&database), ["C", "D", "a", "b"]);
}

#[test]
fn serialization_failures_in_postgres_cost_no_attempt() {
    let database = Database::start(Engine::Postgres, NOTES);
    database.administer("ALTER USER app SET default_transaction_isolation = serializable");
    let mut hookbox =
        database.hookbox("SELECT pg_sleep(0.02); UPDATE wallets SET balance = balance + 1 WHERE name = 'ana'", "");
    hookbox.serve();
    hookbox.events(0..40);
    assert_eq!(fates(&hookbox), [GOOD; 40]);
    assert_eq!(database.sql("SELECT balance FROM wallets WHERE name = 'ana'"), ["40"]);
    assert!((2..=8).contains(&database.connections()), "`concurrency` bounds the connections");
}

#[test]
fn a_write_that_mariadb_cannot_roll_back_is_refused_wherever_it_hides() {
    let schema = "CREATE TABLE log (note text) ENGINE = MyISAM; CREATE VIEW recent AS SELECT * FROM log;
        CREATE TRIGGER logs AFTER UPDATE ON wallets FOR EACH ROW INSERT INTO log VALUES (NEW.name);";
    let database = Database::start(Engine::Mariadb, &format!("{NOTES}{schema}"));
    for script in
        ["INSERT shop.`log` VALUES (:key)", "INSERT INTO recent VALUES (:key)", "UPDATE wallets SET balance = 1"]
    {
        let mut hookbox = database.hookbox(script, "");
        hookbox.run("check").exits(1).mentions(&["MyISAM table log", "ENGINE = InnoDB"]);
        hookbox.serve();
        hookbox.event("a");
        assert_eq!(fates(&hookbox), [BAD]);
    }
    assert_eq!(database.sql("SELECT count(*) FROM log"), ["0"]);
    database.hookbox("INSERT INTO notes SELECT note FROM log", "").ok("check");
}

#[test]
fn a_body_that_the_server_cannot_take_is_dead_and_no_outage() {
    for engine in [Engine::Postgres, Engine::Mariadb] {
        let database = Database::start(engine, NOTES);
        database.administer(engine.pick("SELECT", "SET GLOBAL max_allowed_packet = 65536"));
        let mut hookbox = database.hookbox(&format!("{NOTE} SELECT length(:body)"), "");
        hookbox.serve();
        hookbox.accept(&Request::post("/hooks/shop", "\0".repeat(100_000)));
        hookbox.event("next");
        assert_eq!(fates(&hookbox), [BAD, GOOD]);
    }
}
