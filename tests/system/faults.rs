//! Power cuts, a full disk and a failing one, each on a file system of the test's own.

use std::fs;
use std::process::Command;

use crate::rig::disk::{Disk, Mount};
use crate::rig::{self, Plan, assert_sound};
use crate::support::*;

const DATABASE: &str = "disk/data/hookbox.db";

/// Not yet running, and with no guard against a full disk.
fn with_data_on_disk(config: &str) -> Hookbox {
    Hookbox::new(&format!("data_dir = 'disk/data'\nmin_free = '0B'\n{config}"))
}

fn is_acknowledged(hookbox: &Hookbox, request: &Request) -> bool {
    let status = request.send_to(hookbox.addr()).map_or(503, |answer| answer.status);
    assert!([200, 503].contains(&status), "answered {status}");
    status == 200
}

/// Sends large events until one is refused. Returns the keys that were acknowledged, and the one that was not.
fn send_until_refused(hookbox: &Hookbox, prefix: &str) -> (Vec<String>, String) {
    let mut acknowledged = Vec::new();
    for key in (0..2_000).map(|number| format!("{prefix}-{number}")) {
        let body = json!({ "id": key, "padding": sign::base64(Vec::from_iter((0..15_000).map(|_| fastrand::u8(..)))) });
        if !is_acknowledged(hookbox, &Request::post("/hooks/shop", body.to_string())) {
            return (acknowledged, key);
        }
        acknowledged.push(key);
    }
    panic!("nothing was refused");
}

/// Each of `keys` is stored, and has either reached the application once or is a visible `unknown`.
#[track_caller]
fn assert_kept(hookbox: &mut Hookbox, app: &App, keys: &[String]) {
    let (events, delivered) = (hookbox.settled(), app.keys());
    for key in keys {
        let event = events.iter().find(|event| event["key"] == **key).unwrap_or_else(|| panic!("{key} is lost"));
        let times = delivered.iter().filter(|delivered| *delivered == key).count();
        assert!(times == 1 || (times == 0 && fate(event).contains("unknown")), "sent {times} times: {event}");
    }
    hookbox.stop();
    assert_sound(&hookbox.path(DATABASE));
}

/// Makes system calls on one file of the server fail, from when this returns until the result is dropped.
/// `fault` is in the form of strace's `--inject`.
fn inject(hookbox: &mut Hookbox, file: &str, fault: &str) -> Process {
    let mut command = Command::new("strace");
    command.args(["-f", "-p", &hookbox.server().pid().to_string(), "--inject", fault]);
    let strace = Process::spawn(command.arg("-P").arg(hookbox.path(file)));
    eventually("strace has attached", || strace.stderr().contains("attached"));
    strace
}

const SYNCS: &str = "fsync,fdatasync";

#[test]
fn chaos_with_power_cuts() {
    rig::run(&Plan::new(12_000, 15, 15), |_| ());
}

#[test]
fn a_disk_that_fills_to_the_last_byte_and_is_freed_loses_and_repeats_nothing() {
    let app = App::scripted([Answer::Hang, Answer::Status(200)]);
    let mut hookbox = with_data_on_disk(&shop_to(&app, ""));
    let disk = Mount::tmpfs(&hookbox.path("disk"), 16);
    hookbox.serve();
    hookbox.event("in flight");
    app.wait_for(1);

    let filler = disk.fill();
    let (mut keys, refused) = send_until_refused(&hookbox, "full");
    app.release();
    assert_mentions(&text(&hookbox.wait_for_problem("store.failing")["text"]), &["full", "free some space"]);
    assert_eq!(hookbox.send(&Request::get("/healthz")).status, 503);

    fs::remove_file(filler).unwrap();
    eventually("it is healthy again", || hookbox.send(&Request::get("/healthz")).status == 200);
    assert_eq!(hookbox.event(&refused)["new"], 1);
    assert!(hookbox.settled().iter().all(|event| fate(event) == "delivered after 1"));
    keys.extend(["in flight".into(), refused]);
    assert_kept(&mut hookbox, &app, &keys);
}

#[test]
fn a_server_killed_on_a_full_disk_comes_back_once_there_is_room() {
    let app = App::start();
    let mut hookbox = with_data_on_disk(&shop_to(&app, ""));
    let disk = Mount::tmpfs(&hookbox.path("disk"), 16);
    hookbox.serve();
    let mut keys = Vec::from_iter((0..50).map(|number| number.to_string()));
    hookbox.events(&keys);
    let filler = disk.fill();
    keys.extend(send_until_refused(&hookbox, "full").0);
    hookbox.kill();
    disk.fill();

    let mut on_full_disk = hookbox.spawn("serve");
    eventually("it listens or gives up", || !on_full_disk.is_running() || on_full_disk.stderr().contains("listening"));
    if on_full_disk.is_running() {
        keys.extend(send_until_refused(&hookbox, "still full").0);
    }
    assert_mentions(&on_full_disk.stderr(), &["space"]);
    drop(on_full_disk);

    fs::remove_file(filler).unwrap();
    hookbox.serve();
    assert_kept(&mut hookbox, &app, &keys);
}

#[test]
fn failing_writes_are_refused_and_it_carries_on_when_they_work_again() {
    let app = App::start();
    let mut hookbox = with_data_on_disk(&shop_to(&app, ""));
    hookbox.serve();
    hookbox.event("before");
    let fault = inject(&mut hookbox, "disk/data/hookbox.db-wal", "pwrite64:error=EIO");
    assert_eq!(hookbox.send(&shop_event("refused")).status, 503);
    assert_mentions(&text(&hookbox.wait_for_problem("store.failing")["text"]), &["I/O error", "dmesg"]);

    drop(fault);
    eventually("it is healthy again", || hookbox.send(&Request::get("/healthz")).status == 200);
    assert_eq!(hookbox.event("refused")["new"], 1);
    assert_kept(&mut hookbox, &app, &["before".into(), "refused".into()]);
}

#[test]
fn one_failed_sync_of_the_wal_costs_one_refusal() {
    let app = App::start();
    let mut hookbox = with_data_on_disk(&shop_to(&app, ""));
    hookbox.serve();
    let _fault = inject(&mut hookbox, "disk/data/hookbox.db-wal", &format!("{SYNCS}:error=EIO:when=1"));
    assert_eq!(hookbox.send(&shop_event("refused")).status, 503);
    assert_eq!(hookbox.event("refused")["new"], 1);
    assert_kept(&mut hookbox, &app, &["refused".into()]);
}

#[test]
fn a_wal_that_cannot_be_synced_acknowledges_nothing_and_ends_the_server() {
    let app = App::start();
    let mut hookbox = with_data_on_disk(&shop_to(&app, ""));
    hookbox.serve();
    hookbox.event("before");
    let _fault = inject(&mut hookbox, "disk/data/hookbox.db-wal", &format!("{SYNCS}:error=EIO"));
    assert!(!is_acknowledged(&hookbox, &shop_event("refused")));
    hookbox.wait_for_exit().exits(1).mentions(&["cannot sync", "dmesg"]);

    hookbox.serve();
    hookbox.event("refused");
    assert_kept(&mut hookbox, &app, &["before".into(), "refused".into()]);
}

#[test]
fn a_failed_sync_of_the_database_ends_the_server_before_the_wal_is_reused() {
    let app = App::start();
    let mut hookbox = with_data_on_disk(&shop_to(&app, ""));
    hookbox.serve();
    let _fault = inject(&mut hookbox, DATABASE, &format!("{SYNCS}:error=EIO"));
    let (keys, _) = send_until_refused(&hookbox, "until the checkpoint");
    hookbox.wait_for_exit().exits(1).mentions(&["cannot sync", "dmesg"]);
    hookbox.serve();
    assert_kept(&mut hookbox, &app, &keys);
}

/// Here the kernel really drops the pages, and then calls them clean.
#[test]
fn a_device_that_fails_for_a_while_and_then_loses_power_keeps_what_was_acknowledged() {
    let app = App::start();
    let mut hookbox = with_data_on_disk(&shop_to(&app, ""));
    let disk = Disk::new(&hookbox.path("disk"), 128);
    hookbox.serve();
    let mut keys = Vec::new();
    for round in 0..3 {
        let filler = disk.backing.fill();
        keys.extend(send_until_refused(&hookbox, &format!("failing {round}")).0);
        fs::remove_file(filler).unwrap();
        // Whether it has carried on or ended, what it acknowledges next must outlast the power cut.
        let later = (0..20).map(|number| format!("later {round}-{number}"));
        keys.extend(later.filter(|key| is_acknowledged(&hookbox, &shop_event(key))));
        if hookbox.server().is_running() {
            hookbox.server().signal(libc::SIGKILL);
        }
        hookbox.wait_for_exit().mentions(&["I/O error"]);
        disk.cut_power();
        hookbox.serve();
        keys.push(format!("after {round}"));
        hookbox.event(keys.last().unwrap());
    }
    assert_kept(&mut hookbox, &app, &keys);
}

/// A kill between a write and its sync leaves a commit that the next server can read and a power cut can still take.
const KILL_AT_SYNC: &str = "fsync,fdatasync:error=EIO:signal=KILL";

#[test]
fn a_repeat_is_not_acknowledged_on_the_strength_of_an_unsynced_commit() {
    let mut hookbox = with_data_on_disk(SHOP);
    let disk = Disk::new(&hookbox.path("disk"), 128);
    hookbox.serve();
    hookbox.event("before");
    eventually("its tally is written", || {
        let db = rusqlite::Connection::open(hookbox.path(DATABASE)).unwrap();
        db.prepare("SELECT 1 FROM tallies").unwrap().exists([]).unwrap()
    });
    let _fault = inject(&mut hookbox, "disk/data/hookbox.db-wal", KILL_AT_SYNC);
    assert!(!is_acknowledged(&hookbox, &shop_event("unsynced")));
    hookbox.wait_for_exit();

    hookbox.serve();
    assert_eq!(hookbox.event("unsynced")["status"], "duplicate");
    hookbox.kill();
    disk.cut_power();
    assert_eq!(hookbox.keys(""), ["before", "unsynced"]);
}

#[test]
fn a_script_is_not_called_delivered_on_the_strength_of_an_unsynced_commit() {
    let wallet = "[destinations.wallet]\nsources = ['shop']\nsqlite = 'disk/wallet.db'\nscript = 'credit.sql'\n";
    let mut hookbox = with_data_on_disk(&format!("{SHOP}{wallet}"));
    let disk = Disk::new(&hookbox.path("disk"), 128);
    let ledger = hookbox.path("disk/wallet.db");
    let open_ledger = || rusqlite::Connection::open(&ledger).unwrap();
    open_ledger().execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE lines (key TEXT)").unwrap();
    hookbox.write("credit.sql", "INSERT INTO lines VALUES (:key)");
    hookbox.serve();
    hookbox.event("before");
    hookbox.settled();
    // Closing an idle connection syncs the ledger's log too, and that sync is not the one to be interrupted.
    eventually("hookbox lets go of the ledger", || !hookbox.path("disk/wallet.db-wal").exists());
    let _fault = inject(&mut hookbox, "disk/wallet.db-wal", KILL_AT_SYNC);
    is_acknowledged(&hookbox, &shop_event("unsynced"));
    hookbox.wait_for_exit();

    hookbox.serve();
    assert_eq!(fate(&hookbox.settled()[1]), "delivered after 2");
    hookbox.kill();
    disk.cut_power();
    assert_eq!(open_ledger().query_one("SELECT count(*) FROM lines", [], |row| row.get::<_, u32>(0)).unwrap(), 2);
}
