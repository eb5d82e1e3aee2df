//! When a server last ran, even if it was killed: the time of the file `alive`, which costs no commit to change.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::DataDir;

/// A time during which no server ran. The file holds the latest one.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Outage {
    pub from: Timestamp,
    pub to: Timestamp,
}

pub struct Alive {
    file: File,
    /// `None` for the first server in this folder.
    pub last_seen: Option<Timestamp>,
    pub last_outage: Option<Outage>,
}

impl Alive {
    pub fn open(dir: &DataDir) -> anyhow::Result<Self> {
        let path = dir.path().join("alive");
        let last_seen = path.metadata().and_then(|it| it.modified()).ok().and_then(|time| time.try_into().ok());
        let (mut file, mut json) = (dir.open_private(&path)?, Vec::new());
        file.read_to_end(&mut json)?;
        Ok(Self { file, last_seen, last_outage: serde_json::from_slice(&json).ok() })
    }

    pub fn beat(&self, now: Timestamp) -> io::Result<()> {
        self.file.set_modified(now.try_into().map_err(io::Error::other)?)
    }

    pub fn note(&self, outage: Outage) -> io::Result<()> {
        self.file.set_len(0)?;
        self.file.write_all_at(&serde_json::to_vec(&outage)?, 0)
    }
}
