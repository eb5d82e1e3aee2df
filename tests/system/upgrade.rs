//! An upgrade that is cut short, or has no room.

use std::fs;
use std::process::Command;

use crate::rig::disk::{Disk, Mount};
use crate::support::format_1::{self, assert_includes, contents, expected};
use crate::support::*;

fn install(hookbox: &Hookbox) {
    hookbox.path("hookbox-data").read_dir().unwrap().flatten().for_each(|file| _ = fs::remove_file(file.path()));
    fs::copy(format_1::database(), hookbox.database()).unwrap();
    for path in [hookbox.database(), hookbox.path("hookbox-data")] {
        fs::File::open(path).unwrap().sync_all().unwrap();
    }
}

#[test]
fn a_kill_or_a_power_cut_at_any_write_or_sync_leaves_a_database_that_opens_whole() {
    let hookbox = format_1::prepare(&App::away());
    let disk = Disk::new(&hookbox.path("hookbox-data"), 64);
    for (calls, step) in [("fsync,fdatasync", 1), ("pwrite64", 23)] {
        let mut cuts = 0;
        loop {
            install(&hookbox);
            let fault = format!("--inject={calls}:signal=KILL:when={}", 1 + cuts / 2 * step);
            let mut command = Command::new("strace");
            command.args(["-fqq", "--output=/dev/null", &fault, BINARY, "list"]).current_dir(hookbox.path(""));
            if Process::spawn(&mut command).finish().status.success() {
                break;
            }
            if cuts % 2 == 1 {
                disk.cut_power();
            }
            assert_includes(&contents(&hookbox), &expected());
            cuts += 1;
        }
        assert!(cuts >= 4, "only {cuts} runs were cut short at {calls}");
    }
}

#[test]
fn without_room_it_says_so_and_changes_nothing() {
    let hookbox = format_1::prepare(&App::away());
    let disk = Mount::tmpfs(&hookbox.path("hookbox-data"), 8);
    install(&hookbox);
    let filler = fs::File::options().write(true).open(disk.fill()).unwrap();
    filler.set_len(filler.metadata().unwrap().len() - (512 << 10)).unwrap();
    hookbox.run("check").exits(1).mentions(&["upgrades the database", "free some space"]);
    hookbox.run("serve").exits(1).mentions(&["upgrading it needs", "has not been changed"]);
    filler.set_len(0).unwrap();
    assert_includes(&contents(&hookbox), &expected());
}
