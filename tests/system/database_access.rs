//! Reaching PostgreSQL and MariaDB: outages, rights, TLS and PgBouncer.

use crate::database_server::*;
use crate::support::*;

on_each_engine!(
    events_wait_at_no_cost_for_a_server_that_is_down_read_only_full_or_locked,
    a_user_who_may_not_create_tables_is_told_what_to_ask_for,
    tls_follows_the_urls_sslmode,
);

fn down_cause(hookbox: &Hookbox, words: &str) {
    eventually(&format!("status says {words}"), || {
        text(&hookbox.wait_for_problem("destination.down")["text"]).contains(words)
    });
}

fn events_wait_at_no_cost_for_a_server_that_is_down_read_only_full_or_locked(engine: Engine) {
    let mut database = Database::start(engine, NOTES);
    let mut hookbox = database.hookbox(NOTE, "timeout = '4s'");
    hookbox.serve();
    hookbox.event("first");
    hookbox.settled();

    database.crash();
    hookbox.events(0..10);
    down_cause(&hookbox, "cannot connect");
    database.serve(engine.pick("-c default_transaction_read_only=on", "--read-only"));
    down_cause(&hookbox, "read-only");
    hookbox.run("check").exits(1).mentions(&["read-only"]);
    database.restart("");
    hookbox.settled();

    let limit = |count: i32| {
        engine.pick(
            format!("ALTER USER app CONNECTION LIMIT {count}"),
            format!("ALTER USER app WITH MAX_USER_CONNECTIONS {count}"),
        )
    };
    database.administer(&limit(engine.pick(0, -1)));
    database.restart("");
    hookbox.events(10..100);
    down_cause(&hookbox, engine.pick("too many connections", "max_user_connections"));
    // Fewer than `concurrency`.
    database.administer(&limit(2));
    hookbox.settled();

    database.administer(&limit(50));
    let lock = database.session(engine.pick(
        "BEGIN; LOCK notes; SELECT 'held'; SELECT pg_sleep(6)",
        "LOCK TABLES notes WRITE; SELECT 'held'; DO sleep(6)",
    ));
    eventually("the table is locked", || lock.stdout().contains("held"));
    hookbox.event("last");
    assert_eq!(fates(&hookbox), ["delivered after 1"; 102]);
    assert_eq!(notes(&database), sorted(hookbox.keys("")));
    assert!(!hookbox.log().contains(PASSWORD));
}

fn a_user_who_may_not_create_tables_is_told_what_to_ask_for(engine: Engine) {
    let database = Database::start(engine, NOTES);
    let mut hookbox = database.hookbox(&format!("{NOTE} SELECT 1 AS one"), "");
    hookbox.configure(&database.config(&database.url_at("clerk", database.port.addr), ""));
    let mut said = hookbox.run("check").exits(1).mentions(&["clerk"]).all();

    let password = engine.pick("PASSWORD", "IDENTIFIED BY");
    database.administer(&format!("CREATE USER clerk {password} '{PASSWORD}'; GRANT INSERT ON notes TO clerk"));
    let advice = hookbox.run("check").exits(1).all();
    hookbox.serve();
    hookbox.events(0..5);
    down_cause(&hookbox, "cannot create hookbox_applied");

    database.sql(advice.split_once("owner run `").unwrap().1.split_once("`, and grant").unwrap().0);
    database.administer("GRANT SELECT, INSERT ON hookbox_applied TO clerk");
    hookbox.run("check").exits(1).mentions(&["SELECT, INSERT and UPDATE"]);
    database.administer("GRANT UPDATE ON hookbox_applied TO clerk");
    hookbox.ok("check");
    assert_eq!(fates(&hookbox), ["delivered after 1"; 5]);
    hookbox.write("apply.sql", "DELETE FROM wallets WHERE name = :key");
    hookbox.run("check").exits(1).mentions(&["line 1", "denied", "wallets"]);
    said += &(advice + &hookbox.log() + &hookbox.run("status").all() + &hookbox.ok("show 1").all());
    assert!(!said.contains(PASSWORD), "{said}");
}

fn tls_follows_the_urls_sslmode(engine: Engine) {
    let (mut database, authority) = (Database::start(engine, NOTES), Authority::new("ours"));
    let mut hookbox = database.hookbox(NOTE, "");
    hookbox.write("ours.pem", authority.pem());
    hookbox.write("other.pem", Authority::new("other").pem());
    let check = |database: &Database, host: &str, options: &str| {
        hookbox.configure(&database.config(&format!("{}?{options}", database.url().replace("127.0.0.1", host)), ""));
        hookbox.run("check")
    };
    check(&database, "localhost", "sslmode=require").exits(1).mentions(&["offers no TLS"]);
    let socket = database.path(engine.pick("", "socket"));
    check(&database, "", &format!("host={}", socket.display())).exits(0);

    let [certificate, key] = authority.issue(30);
    database.write("cert.pem", &certificate);
    database.write("key.pem", &key);
    database.write("hba.conf", "local all all trust\nhostssl all all all scram-sha-256");
    database.restart(engine.pick(
        "-l -c ssl_cert_file=$PWD/cert.pem -c ssl_key_file=$PWD/key.pem -c hba_file=$PWD/hba.conf",
        "--ssl-cert=$PWD/cert.pem --ssl-key=$PWD/key.pem --require-secure-transport",
    ));
    check(&database, "localhost", "sslmode=disable").exits(1);
    check(&database, "127.0.0.1", "").exits(0);
    check(&database, "127.0.0.1", "sslmode=require").exits(0);
    check(&database, "localhost", "sslmode=verify-full").exits(1).mentions(&["certificate", "`ca`"]);
    check(&database, "localhost", "sslmode=require&sslrootcert=other.pem").exits(1).mentions(&["certificate"]);
    check(&database, "127.0.0.1", "sslmode=verify-ca&sslrootcert=other.pem").exits(1).mentions(&["certificate"]);
    check(&database, "127.0.0.1", "sslmode=verify-full&sslrootcert=ours.pem").exits(1).mentions(&["name"]);
    check(&database, "127.0.0.1", "sslmode=verify-ca&sslrootcert=ours.pem").exits(engine.pick(0, 1));

    hookbox.configure(&database.config(&database.url().replace("127.0.0.1", "localhost"), "ca = 'ours.pem'"));
    hookbox.serve();
    hookbox.event("a");
    assert_eq!(fates(&hookbox), ["delivered after 1"]);
}

#[test]
fn pgbouncer_in_transaction_mode_serves_eight_events_at_a_time_over_two_connections() {
    let database = Database::start(Engine::Postgres, &format!("{NOTES} CREATE TYPE mood AS ENUM ('glad')"));
    let port = Port::reserve();
    database.write("users.txt", &format!("\"app\" \"{PASSWORD}\"\n"));
    let settings = format!(
        "[databases]\nshop = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n\
         unix_socket_dir =\nauth_type = md5\nauth_file = users.txt\npool_mode = transaction\ndefault_pool_size = 2\n\
         server_reset_query_always = 1\n",
        database.port.addr.port(),
        port.addr.port()
    );
    database.write("pgbouncer.ini", &settings);
    let pgbouncer = database.spawn("/usr/sbin/pgbouncer pgbouncer.ini");
    eventually("pgbouncer is ready", || pgbouncer.stderr().contains("process up"));

    let mut hookbox = database.hookbox(&format!("{NOTE} SELECT 'glad'::mood"), "");
    hookbox.configure(&database.config(&database.url_at("app", port.addr), ""));
    hookbox.ok("check");
    hookbox.serve();
    hookbox.events(0..200);
    assert_eq!(fates(&hookbox), ["delivered after 1"; 200]);
    hookbox.ok("replay --source shop --yes");
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered"; 200]);
    assert_eq!(notes(&database), sorted(hookbox.keys("")));
}
