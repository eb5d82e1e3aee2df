//! Copying the database out, and putting a copy back.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags};
use tempfile::TempDir;

use super::arrivals::{Numbering, last_seq};
use super::open::{self, Contents};
use super::{Checkpoints, DataDir, Lock, Store};
use crate::model::Clock;

fn open_existing(path: &Path) -> anyhow::Result<Connection> {
    fs::metadata(path)?;
    // SQLite can only clean up after reading a WAL database if it may write.
    let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    db.busy_timeout(open::BUSY_TIMEOUT)?;
    ensure!(open::identify(&db)? == Contents::Hookbox, "it is empty, not a hookbox database");
    Ok(db)
}

/// Writes one snapshot of `db` into the empty file `target`.
fn copy(db: &Connection, target: &Path) -> anyhow::Result<()> {
    let name = target.to_str().context("the path is not UTF-8")?;
    db.execute("VACUUM INTO ?", [name]).map_err(|error| anyhow!(open::explain(&error)))?;
    Ok(File::open(target)?.sync_all()?)
}

/// Copies the database, which may be in use, into the empty file `target`.
pub fn write(database: &Path, target: &Path) -> anyhow::Result<()> {
    let db = open_existing(database).with_context(|| format!("cannot read {}", database.display()))?;
    copy(&db, target)
}

/// A checked copy of a backup, beside the live database and not yet in its place. Dropping it changes nothing.
pub struct Staged {
    pub store: Store,
    folder: TempDir,
}

impl Staged {
    pub fn new(backup: &Path, live: &DataDir, _alone: &Lock, clock: Clock) -> anyhow::Result<Self> {
        let source = open_sound(backup).with_context(|| format!("cannot restore {}", backup.display()))?;
        let folder = tempfile::Builder::new().prefix("restoring-").tempdir_in(live.path())?;
        let dir = DataDir::new(folder.path())?;
        dir.open_private(&dir.database())?;
        copy(&source, &dir.database())?;
        let store = Store::open(&dir, Checkpoints::Inline, clock)?;
        // Events that came after the backup keep their seqs to themselves, if the database can still name them.
        let used = open_existing(&live.database()).ok().and_then(|db| last_seq(&db).ok()).unwrap_or(0);
        let carry_on = store.write(move |tx| {
            tx.numbering = Numbering((used > last_seq(tx)?).then_some(used..=used));
            Ok(())
        });
        carry_on.wait()?;
        Ok(Self { store, folder })
    }

    /// Puts the copy in place. Returns where the database that it replaced is kept, if there was one.
    pub fn install(self, live: &DataDir, now: Timestamp) -> anyhow::Result<Option<PathBuf>> {
        let staged = self.store.dir().database();
        drop(self.store);
        let name = format!("hookbox.db.replaced-{}", now.strftime("%Y%m%dT%H%M%S%.3fZ"));
        let kept = live.database().exists().then(|| live.path().join(&name));
        if let Some(kept) = &kept {
            // A link and a rename, so that there is a database at every moment.
            fs::hard_link(live.database(), kept)?;
        }
        if live.wal().exists() {
            fs::rename(live.wal(), live.path().join(format!("{name}-wal")))?;
        }
        let _ = fs::remove_file(live.path().join("hookbox.db-shm"));
        fs::rename(staged, live.database())?;
        live.open_private(&live.database())?;
        File::open(live.path())?.sync_all()?;
        self.folder.close()?;
        Ok(kept)
    }
}

fn open_sound(backup: &Path) -> anyhow::Result<Connection> {
    let db = open_existing(backup)
        .map_err(|error| anyhow!("{}", error.to_string().split(';').next().unwrap_or_default()))?;
    match db.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0)) {
        Ok(verdict) if verdict == "ok" => Ok(db),
        Ok(fault) => bail!("it is damaged ({fault}); try an earlier backup"),
        Err(error) => bail!("it is damaged ({error}); try an earlier backup"),
    }
}
