//! A server under test, with its own upstream and its own folder.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::Result;
use tempfile::TempDir;

use crate::process::{Process, Usage};
use crate::sender::Endpoint;
use crate::upstream::Upstream;

/// Fields drop in order, so the process has ended before its folder goes.
pub struct Server {
    /// Absent until it is started, and for a server that someone else started.
    pub process: Option<Process>,
    pub endpoint: Endpoint,
    pub upstream: Upstream,
    pub folder: TempDir,
}

impl Server {
    /// Everything but the process, for a server that will take webhooks at `path`.
    pub async fn prepare(path: &str) -> Result<Self> {
        let upstream = Upstream::listen((Ipv4Addr::LOCALHOST, 0).into()).await?;
        Ok(Self { process: None, endpoint: Endpoint::plain(free_address()?, path), upstream, folder: folder()? })
    }

    pub async fn already_running(endpoint: Endpoint, upstream: SocketAddr) -> Result<Self> {
        Ok(Self { process: None, endpoint, upstream: Upstream::listen(upstream).await?, folder: folder()? })
    }

    pub fn usage(&self) -> Option<Usage> {
        self.process.as_ref().map(Process::usage)
    }
}

pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

/// Under `target/`, because `/tmp` may be in memory, where a sync costs nothing.
pub fn folder() -> Result<TempDir> {
    std::fs::create_dir_all(env!("CARGO_TARGET_TMPDIR"))?;
    Ok(TempDir::with_prefix_in("load", env!("CARGO_TARGET_TMPDIR"))?)
}
