use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::admin::{Admin, Error, Operation, Result};

/// Where the server says what a reload did, or why it was refused.
pub type ReloadReply = oneshot::Sender<std::result::Result<Reloaded, String>>;

/// Has the running server read its configuration again, and waits for that.
#[derive(Serialize, Deserialize)]
pub struct Reload;

#[derive(Serialize, Deserialize)]
pub struct Reloaded {
    pub config: PathBuf,
    /// What of it is not in effect, and what to do.
    pub unapplied: Option<String>,
    /// Events made of refused requests that now pass.
    pub readmitted: u64,
}

impl Operation for Reload {
    const NAME: &str = "reload";
    type Output = Reloaded;

    fn run(self, admin: &Admin) -> Result<Reloaded> {
        let start = admin.inbox.config().start_command();
        let stopped = || Error::Failed(format!("the server is not running; start it with {start}"));
        let (reply, result) = oneshot::channel();
        admin.controls.as_ref().ok_or_else(stopped)?.reloads.send(reply).map_err(|_| stopped())?;
        result.blocking_recv().map_err(|_| stopped())?.map_err(Error::Failed)
    }
}

/// The file that the configuration in use was read from.
#[derive(Serialize, Deserialize)]
pub struct ConfigFile;

impl Operation for ConfigFile {
    const NAME: &str = "config_file";
    type Output = PathBuf;

    fn run(self, admin: &Admin) -> Result<PathBuf> {
        Ok(admin.inbox.config().path().to_owned())
    }
}
