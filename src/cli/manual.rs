use std::path::PathBuf;

use anyhow::Context as _;
use clap::CommandFactory;

use super::Cli;

#[derive(clap::Args)]
pub struct Args {
    folder: PathBuf,
}

pub fn run(Args { folder }: Args) -> anyhow::Result<()> {
    clap_mangen::generate_to(Cli::command(), &folder).with_context(|| format!("cannot write to {}", folder.display()))
}
