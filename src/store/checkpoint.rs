//! Moves the WAL into the database without holding up acknowledgements.
//!
//! SQLite's own checkpoints run inside a commit and stall it for as long as thousands of scattered pages take to
//! sync. Here a second thread copies and syncs nearly all of them. The writer copies the last few between two
//! commits, because the WAL only starts over if nothing is added while a checkpoint ends.

use std::fs::File;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use rusqlite::hooks::Wal;
use rusqlite::{Connection, ErrorCode, Result};

use super::{DataDir, open};

/// The WAL's length, in 4 KiB frames, at which a checkpoint starts.
const START_AT: i64 = 6_000;
/// If this many more are added while it runs, the writer waits for it.
const MOST_AHEAD: i64 = 8_000;
/// Few enough for the writer to copy itself.
const REMAINDER: i64 = 400;
const MOST_ROUNDS: usize = 4;

/// Who moves the WAL into the database.
#[derive(Clone, Copy, PartialEq)]
pub enum Checkpoints {
    /// A server's own thread.
    Background,
    /// SQLite, as it does by default: right for a command.
    Inline,
    /// Another program, such as Litestream.
    External,
}

pub(super) struct Checkpointer {
    background: Option<Background>,
    /// Closing any descriptor of the database drops the process's locks on it, so this one is kept to the end.
    _database: Option<Arc<File>>,
}

struct Background {
    /// The WAL's length after the last commit.
    frames: Arc<AtomicI64>,
    start: mpsc::Sender<()>,
    /// Whether the thread copied all that it saw. A long reader prevents that.
    caught_up: mpsc::Receiver<bool>,
    thread: JoinHandle<()>,
    /// The WAL's length when the running checkpoint started.
    running_from: Option<i64>,
    next_at: i64,
}

impl Checkpointer {
    pub fn start(db: &mut Connection, dir: &DataDir, checkpoints: Checkpoints) -> anyhow::Result<Self> {
        let frames = Arc::new(AtomicI64::new(0));
        if checkpoints != Checkpoints::Inline {
            let frames = frames.clone();
            // Replaces SQLite's own checkpoints.
            db.wal_hook(Some(move |_: &mut Wal, length: i32| {
                frames.store(length.into(), Ordering::Relaxed);
                Ok(())
            }))?;
        }
        // A server that was killed may have written a commit and not synced it. Its keys must not earn a repeat
        // its 200 while a power cut could still take them.
        match checkpoints {
            Checkpoints::Background => drop(checkpoint(db, "PASSIVE")),
            Checkpoints::External => File::open(dir.wal())?.sync_data()?,
            Checkpoints::Inline => {}
        }
        if checkpoints != Checkpoints::Background {
            return Ok(Self { background: None, _database: None });
        }
        let file = Arc::new(File::open(dir.database())?);
        let own = Connection::open(dir.database())?;
        own.busy_timeout(open::BUSY_TIMEOUT)?;
        let (start, requests) = mpsc::channel();
        let (report, caught_up) = mpsc::channel();
        let database = file.clone();
        let thread = thread::Builder::new().name("checkpoint".into()).spawn(move || {
            for () in requests {
                let _ = report.send(catch_up(&own, &database));
            }
        })?;
        let background = Background { frames, start, caught_up, thread, running_from: None, next_at: START_AT };
        Ok(Self { background: Some(background), _database: Some(file) })
    }

    pub fn after_commit(&mut self, db: &Connection) {
        let Some(background) = &mut self.background else { return };
        let frames = background.frames.load(Ordering::Relaxed);
        let Some(from) = background.running_from else {
            if frames < START_AT {
                background.next_at = START_AT;
            } else if frames >= background.next_at {
                background.running_from = background.start.send(()).ok().map(|()| frames);
            }
            return;
        };
        let report = match frames - from {
            ..MOST_AHEAD => background.caught_up.try_recv().ok(),
            _ => background.caught_up.recv().ok(),
        };
        if let Some(caught_up) = report {
            background.running_from = None;
            background.next_at = frames + REMAINDER;
            // After a quiet spell the WAL has started over already.
            if caught_up && frames >= from {
                let _ = checkpoint(db, "PASSIVE");
            }
        }
    }

    /// On a full disk, a WAL that starts over has room where a growing one has none.
    pub fn after_failure(&mut self, db: &Connection) {
        if self.background.is_some() {
            let _ = checkpoint(db, "PASSIVE");
        }
    }

    pub fn stop(&mut self) {
        if let Some(Background { start, thread, .. }) = self.background.take() {
            drop(start);
            let _ = thread.join();
        }
    }
}

fn catch_up(db: &Connection, database: &File) -> bool {
    let mut copied_before = 0;
    for _ in 0..MOST_ROUNDS {
        let Ok((frames, copied)) = checkpoint(db, "PASSIVE") else { return false };
        // SQLite syncs only when a checkpoint reaches the very end, which would leave it all to the writer.
        if let Err(error) = database.sync_data() {
            stop_on_failed_sync(&error);
        }
        if copied < frames || frames < 0 {
            return false;
        }
        if copied - copied_before < 2 * REMAINDER {
            break;
        }
        copied_before = copied;
    }
    true
}

/// Returns the WAL's length and how much of it is now in the database.
pub(super) fn checkpoint(db: &Connection, mode: &str) -> Result<(i64, i64)> {
    let result = db.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| Ok((row.get(1)?, row.get(2)?)));
    if let Err(error @ rusqlite::Error::SqliteFailure(code, _)) = &result {
        match (code.code, code.extended_code.get()) {
            (_, rusqlite::ffi::SQLITE_IOERR_FSYNC) => stop_on_failed_sync(error),
            (ErrorCode::DatabaseBusy | ErrorCode::DiskFull, _) => {}
            _ => tracing::warn!("cannot checkpoint: {}", open::explain(error)),
        }
    }
    result
}

/// After a failed sync the kernel calls the lost pages clean, so a later checkpoint would seem to succeed and
/// drop their only good copy. The next start copies the whole WAL again.
fn stop_on_failed_sync(error: &dyn std::error::Error) -> ! {
    tracing::error!("cannot sync the database: {error}; stopping. Check the disk and the kernel log (dmesg)");
    std::process::exit(1)
}
