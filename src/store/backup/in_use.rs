//! Whether another process has the database open. It would go on with the file that a restore replaces, and mix
//! that file's pages with the new one's WAL.

use std::fs::{self, DirEntry, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, bail};
use rustix::process::{Flock, FlockType, fcntl_getlk};

/// This process must not have `database` open: that would count, and closing this descriptor would drop its locks.
pub(super) fn ensure_unused(database: &Path) -> anyhow::Result<()> {
    let file = match File::open(database) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened.with_context(|| format!("cannot open {}", database.display()))?,
    };
    // In WAL mode a connection keeps a shared lock from its first read until it closes. The lock shows even if the
    // process is another user's, or in another container.
    let lock = fcntl_getlk(&file, &Flock::from(FlockType::WriteLock))?;
    drop(file);
    let reader = find_reader(&database.canonicalize()?);
    if lock.is_none() && reader.is_none() {
        return Ok(());
    }
    let user = reader.as_deref().unwrap_or("such as Litestream");
    bail!("another process ({user}) has {} open; stop it, and run this again. Nothing has changed", database.display())
}

/// The name and id of a process that has `file` open for reading, among those that this user may look into.
/// This finds a connection that holds no lock yet.
fn find_reader(file: &Path) -> Option<String> {
    // The mode of a descriptor's link says what it was opened for.
    let reads_file = |descriptor: DirEntry| {
        fs::read_link(descriptor.path()).is_ok_and(|target| target == file)
            && descriptor.metadata().is_ok_and(|link| link.mode() & 0o400 != 0)
    };
    let reader = fs::read_dir("/proc").ok()?.flatten().find(|process| {
        fs::read_dir(process.path().join("fd")).is_ok_and(|descriptors| descriptors.flatten().any(reads_file))
    })?;
    let name = fs::read_to_string(reader.path().join("comm")).ok()?;
    Some(format!("{}, pid {}", name.trim(), reader.file_name().display()))
}
