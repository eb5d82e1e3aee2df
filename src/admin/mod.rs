//! What an operator can ask and do, written once. The command line, the panel and the API all call these operations,
//! inside the server if one runs and in their own process if not.

pub mod control;
mod metrics;
pub mod ops;
pub mod web;

use std::net::SocketAddr;
use std::sync::Arc;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

use crate::config::Settings;
use crate::inbox::Inbox;
use crate::model::Unreadable;
use crate::setting::ConfigError;
use crate::store::actions::Entry;
use crate::store::{self, Connection, WriteFailed};

#[derive(Clone)]
pub struct Admin {
    pub inbox: Arc<Inbox>,
    /// `None` if no server runs.
    pub server: Option<Running>,
    /// For the log of actions: `cli`, `panel` or `api`.
    pub via: &'static str,
    /// Set for the commands that a running server answers.
    pub controls: Option<Controls>,
}

#[derive(Clone)]
pub struct Controls {
    /// Those in use.
    pub settings: watch::Receiver<Arc<Settings>>,
    pub reloads: mpsc::UnboundedSender<ops::ReloadReply>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Running {
    pub started_at: Timestamp,
    pub listen: SocketAddr,
    pub tls: bool,
    pub admin: Option<SocketAddr>,
}

impl Running {
    pub fn scheme(&self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }
}

/// A request and how to answer it. Each call is short, and blocks; long work comes in pages.
pub trait Operation: Serialize + DeserializeOwned {
    const NAME: &str;
    /// Set if one call has work that cannot be paged, so that its caller waits for as long as it takes.
    const MAY_TAKE_LONG: bool = false;
    type Output: Serialize + DeserializeOwned;

    fn run(self, admin: &Admin) -> Result<Self::Output>;
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    /// The request itself is wrong.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Failed(String),
    /// The server went away before it answered.
    #[error("the server stopped before it answered; look at what was done with `hookbox list`, then run this again")]
    Interrupted,
}

impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        if error.is::<ConfigError>() { Self::Usage(error.to_string()) } else { Self::Failed(format!("{error:#}")) }
    }
}

impl From<Unreadable> for Error {
    fn from(error: Unreadable) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        store::read_failed(&error).into()
    }
}

impl From<WriteFailed> for Error {
    fn from(error: WriteFailed) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Admin {
    /// Runs `work` on one snapshot. Blocks.
    fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.inbox.store.read(|db| Ok(work(db)))?
    }

    fn log_entry(&self, id: Option<u64>, action: &'static str, detail: String) -> Entry {
        Entry { id, via: self.via, action, detail }
    }
}
