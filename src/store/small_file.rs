//! The few small files beside the database. Only the owner can read one, and a reader sees its old content or its new.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use tempfile::NamedTempFile;

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    Synced,
    /// For a write that a stranger can cause.
    Unsynced,
}

pub fn replace(path: &Path, content: &[u8], durability: Durability) -> anyhow::Result<()> {
    let folder = path.with_file_name("");
    let sync = |file: &File| if durability == Durability::Synced { file.sync_all() } else { Ok(()) };
    let write = || -> io::Result<()> {
        fs::create_dir_all(&folder)?;
        let mut partial = NamedTempFile::new_in(&folder)?;
        partial.write_all(content)?;
        sync(partial.as_file())?;
        partial.persist(path)?;
        sync(&File::open(&folder)?)
    };
    write().with_context(|| format!("hookbox cannot write to {}", folder.display()))
}
