//! The folder in which a backup or restore builds its copy, which may be as large as the database.
//!
//! It is removed when dropped, and at Ctrl-C or SIGTERM. One that a kill or a power cut left behind is no longer
//! locked, by which the next run tells it from that of a command still at work.

use std::fs::{self, File};
use std::path::Path;
use std::{io, process, thread};

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

pub(super) const FOR_BACKUP: &str = ".hookbox-backup-";
pub(in crate::store) const FOR_RESTORE: &str = ".hookbox-restore-";

/// Held while a copy is put in place or removed, so that a signal finds that either done or not begun.
static FINISHING: Mutex<()> = Mutex::new(());

pub struct Scratch {
    folder: TempDir,
    _locked: File,
}

impl Scratch {
    pub(super) fn new(parent: &Path, prefix: &str) -> io::Result<Self> {
        remove_abandoned(parent, prefix)?;
        let mut builder = tempfile::Builder::new();
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = builder.prefix(prefix).permissions(private).tempdir_in(parent)?;
        let locked = File::open(folder.path())?;
        locked.lock()?;
        remove_at_signal(folder.path())?;
        Ok(Self { folder, _locked: locked })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Runs `install`, which moves the copy out, and removes the folder. Ctrl-C waits for both.
    pub fn finish<T>(self, install: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
        let _finishing = FINISHING.lock();
        let installed = install()?;
        self.folder.close()?;
        Ok(installed)
    }
}

pub(in crate::store) fn remove_abandoned(parent: &Path, prefix: &str) -> io::Result<()> {
    for entry in fs::read_dir(parent)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            continue;
        }
        // What cannot be removed is another user's, and no reason to do without a backup.
        let (path, kind) = (entry.path(), entry.file_type()?);
        if kind.is_file() {
            let _ = fs::remove_file(path);
        } else if kind.is_dir() && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(path);
        }
    }
    Ok(())
}

fn remove_at_signal(folder: &Path) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut interrupt, mut terminate) = {
        let _entered = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    let folder = folder.to_owned();
    thread::spawn(move || {
        let number = runtime.block_on(async {
            tokio::select! {
                _ = interrupt.recv() => libc::SIGINT,
                _ = terminate.recv() => libc::SIGTERM,
            }
        });
        let _finishing = FINISHING.lock();
        let _ = fs::remove_dir_all(folder);
        // A shell stops its script only if the command died of the signal.
        // SAFETY: both calls take plain numbers.
        unsafe {
            libc::signal(number, libc::SIG_DFL);
            libc::raise(number);
        }
        // The first process of a container ignores a signal that it has no handler for.
        process::exit(128 + number);
    });
    Ok(())
}
