//! hookbox under the real Litestream, and `hookbox restore` on what Litestream brings back.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use rusqlite::Connection;

use crate::support::*;

fn litestream(hookbox: &Hookbox, line: &str) -> Process {
    Process::spawn(Command::new("litestream").args(line.split(' ')).current_dir(hookbox.path("")))
}

/// Litestream 0.5.10 can miss a commit that lands as it checkpoints, whichever program writes, and its replica is then
/// damaged. So only 0.5.17 and later are made to checkpoint often, and earlier ones not at all.
fn checkpoint_settings(hookbox: &Hookbox) -> &'static str {
    let version = litestream(hookbox, "version").finish().stdout;
    let version: Vec<u32> = version.split(['v', '.', '\n']).filter_map(|number| number.parse().ok()).collect();
    match version >= vec![0, 5, 17] {
        true => "min-checkpoint-page-count: 200",
        false => "min-checkpoint-page-count: 100000, checkpoint-interval: 0s",
    }
}

fn replicate(hookbox: &Hookbox, replica: &Path) -> Process {
    let database = hookbox.database();
    let settings = format!("monitor-interval: 200ms, {}", checkpoint_settings(hookbox));
    let replica = format!("{{ path: {replica:?}, sync-interval: 100ms }}");
    hookbox.write(
        "litestream.yml",
        format!("logging: {{ stderr: true }}\ndbs: [{{ path: {database:?}, {settings}, replica: {replica} }}]"),
    );
    litestream(hookbox, "replicate -config litestream.yml")
}

/// Waits until what Litestream restores from the replica has the event `key`.
fn wait_for_replica(hookbox: &Hookbox, replica: &Path, key: &str) {
    eventually(&format!("the replica has {key}"), || {
        let _ = fs::remove_file(hookbox.path("probe.db"));
        let restored = litestream(hookbox, &format!("restore -o probe.db file://{}", replica.display())).finish();
        eprint!("{}", restored.all());
        let has_key = |db: Connection| db.prepare("SELECT 1 FROM events WHERE key = ?").unwrap().exists([key]).unwrap();
        restored.status.success() && has_key(Connection::open(hookbox.path("probe.db")).unwrap())
    });
}

/// Loses a machine under load, and carries on with another that restores the replica to the file `restored`.
fn fail_over(top_level: &str, restored: &str) {
    let app = App::start();
    let config = format!("{top_level}\n{}", shop_to(&app, ""));
    let mut old = Hookbox::start(&config);
    let replica = old.path("replica");
    let mut replicator = replicate(&old, &replica);
    let traffic = Traffic::start(old.addr());
    // Enough commits, each of ten pages or more, for hookbox to checkpoint if it may.
    let large = |id| Request::post("/hooks/shop", json!({ "id": id, "pad": "x".repeat(5000) }).to_string());
    (0..500).for_each(|id| drop(old.accept(&large(id))));
    assert!(fs::metadata(old.path("replica")).is_ok(), "Litestream made no replica under load");
    old.ok("pause app");
    old.event("pending-in-the-copy");
    wait_for_replica(&old, &replica, "pending-in-the-copy");
    replicator.signal(libc::SIGKILL);
    old.ok("resume app");
    traffic.stop();
    old.settled();
    old.kill();
    assert!(!old.log().contains("lock"), "{}", old.log());

    let mut new = Hookbox::new(&config);
    fs::create_dir(new.path("hookbox-data")).unwrap();
    litestream(&new, &format!("restore -o {restored} file://{}", replica.display())).finish().exits(0);
    let verdict =
        Connection::open(new.path(restored)).unwrap().query_one("PRAGMA integrity_check", [], |row| row.get(0));
    assert_eq!(verdict, Ok("ok".to_owned()));
    new.ok(&format!("restore {restored}"));
    new.serve();
    let _replicator = replicate(&new, &replica);
    new.ok("resume app");
    assert_eq!((&new.event(0)["new"], &new.event("afterwards")["new"]), (&json!(0), &json!(1)));
    assert!(new.settled().len() > 500);
    assert!(new.keys("--reason unknown").contains(&"pending-in-the-copy".to_owned()));
    let keys = app.keys();
    assert_eq!(keys.iter().collect::<HashSet<_>>().len(), keys.len(), "a write was repeated");
    assert_eq!(keys.last().unwrap(), "afterwards");
    wait_for_replica(&new, &replica, "afterwards");
}

#[test]
fn a_replica_restored_to_a_file_resumes_without_repeating_a_write() {
    fail_over("checkpoint = false", "restored.db");
}

#[test]
fn a_replica_restored_straight_into_data_dir_does_too() {
    fail_over("checkpoint = false", "hookbox-data/hookbox.db");
}

#[test]
fn so_does_one_made_while_hookbox_checkpoints_as_well() {
    fail_over("", "restored.db");
}

#[test]
fn replication_carries_on_through_a_restart_a_prune_and_a_restore_on_the_same_machine() {
    let mut hookbox = Hookbox::start(&format!("checkpoint = false\n{SHOP}"));
    let replica = hookbox.path("replica");
    let mut replicator = replicate(&hookbox, &replica);
    hookbox.events(0..300);
    wait_for_replica(&hookbox, &replica, "299");
    hookbox.restart();
    hookbox.ok(&format!("prune --before {}", moment()));
    hookbox.event("kept");
    wait_for_replica(&hookbox, &replica, "kept");
    hookbox.ok("backup earlier.db");
    hookbox.event("undone");
    wait_for_replica(&hookbox, &replica, "undone");
    hookbox.stop();
    hookbox.run("restore earlier.db").exits(1).mentions(&["litestream", "open"]);
    replicator.signal(libc::SIGTERM);
    replicator.finish().exits(0);

    hookbox.ok("restore earlier.db");
    hookbox.serve();
    let _replicator = replicate(&hookbox, &replica);
    hookbox.event("afterwards");
    wait_for_replica(&hookbox, &replica, "afterwards");
    let copy = Hookbox::new(SHOP);
    copy.ok(&format!("restore {}", hookbox.path("probe.db").display()));
    assert_eq!(copy.keys(""), ["kept", "afterwards"]);
}
