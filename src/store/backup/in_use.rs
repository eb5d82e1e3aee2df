//! Whether another process has the database open. It would go on with the file that a restore replaces, and mix
//! that file's pages with the new one's WAL.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::{Context, bail};
use rustix::process::{Flock, FlockType, fcntl_getlk};

/// Not in the libc crate for every target. It is 10 on each that hookbox runs on.
const F_SETSIG: libc::c_int = 10;

/// This process must not have `database` open: that would count, and closing this descriptor would drop its locks.
pub(super) fn ensure_unused(database: &Path) -> anyhow::Result<()> {
    let file = match File::open(database) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened.with_context(|| format!("cannot open {}", database.display()))?,
    };
    // In WAL mode a connection keeps a shared lock from its first read until it closes.
    let user = match fcntl_getlk(&file, &Flock::from(FlockType::WriteLock))? {
        Some(lock) => lock.pid.and_then(|pid| describe(pid.as_raw_nonzero().get())),
        None if is_open_elsewhere(&file) => None,
        None => return Ok(()),
    };
    bail!(
        "{} has {} open; stop it, and run this again. Nothing has been changed",
        user.as_deref().unwrap_or("another process, such as Litestream,"),
        database.display()
    )
}

fn describe(pid: i32) -> Option<String> {
    let name = fs::read_to_string(format!("/proc/{pid}/comm")).ok()?;
    Some(format!("another process ({}, pid {pid})", name.trim()))
}

/// Finds a process that holds no lock: Linux grants a write lease only on a file that nobody else has open.
/// The lease ends when `file` is closed. False where the file system has no leases.
fn is_open_elsewhere(file: &File) -> bool {
    // SAFETY: the descriptor is open, and both commands take plain numbers.
    let result = unsafe {
        // Opening a leased file signals the holder. The default, SIGIO, would end this process.
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG);
        libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK)
    };
    result == -1 && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
}
