//! Opening connections, and telling a hookbox database from anything else.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, Result, TransactionBehavior};

use super::DataDir;

const SCHEMA: &str = include_str!("../../schema.sql");
const VERSION: i64 = 1;
/// "hkbx", in the file's header.
const APPLICATION_ID: i64 = 0x686b_6278;
/// Long enough for Litestream's turns with the write lock, and shorter than most providers' patience.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(PartialEq)]
pub(super) enum Contents {
    Empty,
    Hookbox,
}

pub(super) fn for_writing(dir: &DataDir) -> anyhow::Result<Connection> {
    let path = dir.database();
    // Closing a descriptor of a database in use would drop SQLite's locks on it, so only a missing one is touched.
    if !path.exists() {
        dir.open_private(&path)?;
    }
    connect_writer(dir).with_context(|| format!("cannot use {}", path.display()))
}

fn connect_writer(dir: &DataDir) -> anyhow::Result<Connection> {
    let mut db = Connection::open(dir.database())?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    // A database that is refused must stay as it was, and closing it would fold its WAL in.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let contents = identify(&db)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    prepare_writer(&mut db, contents).map_err(|error| anyhow!(explain(&error)))?;
    Ok(db)
}

/// Refuses a file that is damaged, another program's, or a newer hookbox's.
pub(super) fn identify(db: &Connection) -> anyhow::Result<Contents> {
    let header = db.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema WHERE name NOT GLOB '_litestream*')
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| <(i64, i64, i64)>::try_from(row),
    );
    match header.map_err(|error| anyhow!(explain(&error)))? {
        (APPLICATION_ID, VERSION, _) => Ok(Contents::Hookbox),
        (0, 0, 0) => Ok(Contents::Empty),
        (APPLICATION_ID | 0, version, _) if version > VERSION => bail!(
            "a newer hookbox wrote it (format version {version}; this one reads {VERSION}). \
             It has not been changed: upgrade hookbox"
        ),
        _ => bail!("it is not a hookbox database. It has not been changed"),
    }
}

fn prepare_writer(db: &mut Connection, contents: Contents) -> Result<()> {
    if contents == Contents::Empty {
        // Ignored once the database is in WAL mode.
        db.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    }
    db.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA journal_size_limit = 67108864;
         PRAGMA cache_size = -8192;
         PRAGMA temp_store = MEMORY;",
    )?;
    db.set_prepared_statement_cache_capacity(64);
    if contents == Contents::Empty {
        let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another command may have got here first.
        if !tx.table_exists(None, "events")? {
            tx.execute_batch(SCHEMA)?;
            tx.pragma_update(None, "application_id", APPLICATION_ID)?;
            tx.pragma_update(None, "user_version", VERSION)?;
        }
        tx.commit()?;
    }
    Ok(())
}

pub(super) fn prepare_reader(db: &mut Connection) -> Result<()> {
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(32);
    db.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY;")
}

/// SQLite's error, with the next step.
pub(super) fn explain(error: &rusqlite::Error) -> String {
    let advice = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => "free some space on its disk; hookbox carries on by itself",
        Some(ErrorCode::DatabaseBusy) => "another program holds the write lock of hookbox.db; stop that program",
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            "the database is damaged; stop hookbox and put a backup in its place with `hookbox restore FILE`"
        }
        Some(ErrorCode::SystemIoFailure) => "check the disk, its free space and the kernel log (dmesg)",
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            "check the owner and permissions of data_dir, and that its disk is writable"
        }
        _ => return error.to_string(),
    };
    format!("{error}; {advice}")
}
