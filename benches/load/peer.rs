//! Another project's server, started by a launcher script.

use std::path::PathBuf;
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};

use crate::process::Process;
use crate::server::Server;

#[derive(Clone)]
pub struct Peer {
    pub name: String,
    launcher: PathBuf,
}

impl FromStr for Peer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, launcher) = text.split_once('=').context("expected NAME=LAUNCHER, such as qhook=./qhook.sh")?;
        ensure!(!["", "hookbox"].contains(&name), "give the peer a name of its own");
        ensure!(
            only_loopback_exists()?,
            "a peer may listen on every address, as qhook does, so it runs only in a network namespace with nothing \
             but loopback: unshare -n sh -c 'ip link set lo up && cargo bench -- --peer {text}'"
        );
        Ok(Self { name: name.into(), launcher: std::fs::canonicalize(launcher)? })
    }
}

impl Peer {
    pub async fn start(&self) -> Result<Server> {
        let mut server = Server::prepare(if self.name == "qhook" { "/webhooks/bench" } else { "/hooks/bench" }).await?;
        let Server { endpoint, upstream, folder, .. } = &server;
        let mut command = Command::new(&self.launcher);
        command.args(["run", &endpoint.address.port().to_string(), &upstream.url()]).arg(folder.path());
        let is_listening = async || endpoint.connect().await.is_ok();
        server.process = Some(Process::start(&mut command, &folder.path().join("launcher.log"), is_listening).await?);
        Ok(server)
    }
}

fn only_loopback_exists() -> Result<bool> {
    let interfaces = std::fs::read_to_string("/proc/self/net/dev")?;
    Ok(interfaces.lines().filter_map(|line| line.split_once(':')).all(|(name, _)| name.trim() == "lo"))
}
