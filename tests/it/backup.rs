//! `backup` and `restore`.

use std::collections::HashSet;
use std::fs;

use crate::support::*;

#[test]
fn every_answer_has_its_row_during_a_replay_a_prune_and_a_backup() {
    let app = App::start();
    let mut hookbox = Hookbox::start(&shop_to(&app, ""));
    hookbox.events((0..500).map(|number| format!("pruned-{number}")));
    hookbox.settled();
    let cutoff = moment();
    let kept: Vec<String> = (0..500).map(|number| format!("kept-{number}")).collect();
    hookbox.events(&kept);

    let traffic = Traffic::start(hookbox.addr());
    for line in [format!("replay --since {cutoff}"), format!("prune --before {cutoff}"), "backup copy.db".into()] {
        traffic.wait_for_more();
        assert!(!hookbox.ok(&line).all().contains("locked"));
    }
    let acknowledged = [kept.clone(), traffic.stop()].concat();
    assert_eq!(sorted(column(&hookbox.settled(), "key")), sorted(acknowledged));
    assert!(!hookbox.log().contains("locked"));

    hookbox.stop();
    hookbox.ok("restore copy.db");
    let restored: HashSet<String> = hookbox.keys("").into_iter().collect();
    assert!(kept.iter().all(|key| restored.contains(key)));
}

#[test]
fn restore_keeps_what_it_replaces_and_doubts_writes_that_may_have_gone_out() {
    let (app, safe) = (App::away(), App::away());
    let mut hookbox =
        Hookbox::start(&(shop_to(&app, "") + &destination("safe", "shop", &safe.url("/"), "idempotent = true")));
    hookbox.event("backed-up");
    hookbox.ok("backup copy.db");
    hookbox.event("came-later");
    hookbox.run("restore copy.db").exits(1).mentions(&["running"]);
    // A kill leaves a WAL, which belongs with the replaced database and not with the restored one.
    hookbox.kill();

    let (files, backup) = (data_files(&hookbox), fs::read(hookbox.path("copy.db")).unwrap());
    hookbox.ok("restore copy.db");
    assert!(fs::read(hookbox.path("copy.db")).unwrap() == backup);
    let set_aside = data_files(&hookbox).into_iter().filter(|path| !files.contains(path));
    assert!(set_aside.flat_map(fs::read).any(|bytes| memchr::memmem::find(&bytes, b"came-later").is_some()));

    app.come_back();
    safe.come_back();
    hookbox.serve();
    assert_eq!(column(&hookbox.settled(), "key"), ["backed-up"]);
    assert_eq!((hookbox.keys("--reason unknown").len(), app.count(), safe.count()), (1, 0, 1));
    assert_eq!(hookbox.event("backed-up")["new"], 0);
}

#[test]
fn restoring_anything_but_a_sound_hookbox_database_changes_nothing() {
    let mut hookbox = Hookbox::start(SHOP);
    hookbox.events(0..300);
    hookbox.stop();
    hookbox.ok("backup copy.db");
    let mut bytes = fs::read(hookbox.path("copy.db")).unwrap();
    let half = bytes.len() / 2;
    hookbox.write("cut.db", &bytes[..half]);
    hookbox.write("newer.db", &bytes);
    bytes[half..].fill(0xaa);
    hookbox.write("damaged.db", bytes);
    hookbox.write("empty.db", "");
    hookbox.write("text.db", "not a database\n".repeat(100));
    for (name, sql) in
        [("foreign.db", "CREATE TABLE t (x); PRAGMA user_version = 1"), ("newer.db", "PRAGMA user_version = 9999")]
    {
        rusqlite::Connection::open(hookbox.path(name)).unwrap().execute_batch(sql).unwrap();
    }

    let before = fs::read(hookbox.database()).unwrap();
    for name in ["cut.db", "damaged.db", "empty.db", "text.db", "foreign.db", "newer.db", "absent.db"] {
        hookbox.run(&format!("restore {name}")).exits(1).mentions(&[name]);
        assert!(fs::read(hookbox.database()).unwrap() == before, "{name}");
    }
    assert_eq!(hookbox.list("").len(), 300);
}

#[test]
fn a_backup_restores_onto_a_new_machine_and_cannot_overwrite_the_database() {
    let (old, mut new) = (Hookbox::start(SHOP), Hookbox::new(SHOP));
    old.event("a");
    assert!(!old.run("backup hookbox-data/hookbox.db").status.success());
    old.ok(&format!("backup {}", new.path("copy.db").display()));
    new.ok("restore copy.db");
    new.serve();
    assert_eq!(new.list(""), old.list(""));
}

#[test]
fn restore_refuses_while_another_process_has_the_database_open() {
    let mut hookbox = Hookbox::start(SHOP);
    hookbox.ok("backup copy.db");
    hookbox.event("came-later");
    hookbox.stop();
    let other = rusqlite::Connection::open(hookbox.database()).unwrap();
    hookbox.run("restore copy.db").exits(1).mentions(&["another process", "open"]);
    assert!(other.table_exists(None, "events").unwrap());
    hookbox.run("restore copy.db").exits(1).mentions(&[&format!("pid {}", std::process::id())]);
    drop(other);
    assert_eq!(hookbox.keys(""), ["came-later"]);
    hookbox.ok("restore copy.db");
    assert!(hookbox.keys("").is_empty());
}

#[test]
fn an_interrupted_backup_or_restore_leaves_no_partial_copy() {
    let mut hookbox = Hookbox::start(SHOP);
    hookbox.event("kept");
    hookbox.stop();
    let filler = "CREATE TABLE filler AS SELECT zeroblob(50000000)";
    rusqlite::Connection::open(hookbox.database()).unwrap().execute_batch(filler).unwrap();
    hookbox.ok("backup copy.db");
    let names = || {
        let entries = ["", "hookbox-data"].into_iter().flat_map(|folder| hookbox.path(folder).read_dir().unwrap());
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        sorted(names.filter(|name| !name.starts_with("hookbox.db")).collect())
    };
    let before = names();
    for (line, next) in
        [("backup --yes copy.db", "backup --yes copy.db"), ("restore copy.db", "restore --dry-run copy.db")]
    {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGKILL] {
            // A command that finishes before the signal lands is run again.
            eventually("it is interrupted while it copies", || {
                let mut process = hookbox.spawn(line);
                while process.is_running() && names() == before {
                    std::thread::yield_now();
                }
                if process.is_running() {
                    // SAFETY: the call takes no pointer, and the child has not been reaped, so the id is still its own.
                    unsafe { libc::kill(process.pid(), signal) };
                }
                !process.finish().status.success() && (signal != libc::SIGKILL || names() != before)
            });
            if signal == libc::SIGKILL {
                hookbox.ok(next);
            }
            assert_eq!(names(), before, "{line}, signal {signal}");
        }
    }
    assert_eq!(hookbox.keys(""), ["kept"]);
}

fn data_files(hookbox: &Hookbox) -> Vec<std::path::PathBuf> {
    hookbox.path("hookbox-data").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}
