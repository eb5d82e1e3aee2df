//! Drives the release binary over loopback, plays the application behind it, and checks the speed targets.
//!
//! The sender and the upstream share the machine with the server, so both run on one thread over raw sockets. Each row
//! shows their CPU time beside the server's. `cargo bench -- --help` explains the options.

mod events;
mod hookbox;
mod http;
mod measure;
mod options;
mod peer;
mod process;
mod report;
mod scenarios;
mod sender;
mod server;
mod upstream;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::LocalSet;

use crate::options::Options;
use crate::report::Report;
use crate::scenarios::Bench;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // `cargo test --all-targets` runs this too, unoptimised and without `--bench`.
    if cfg!(debug_assertions) && !std::env::args().any(|argument| argument == "--bench") {
        eprintln!("This is a benchmark: run it with `cargo bench`.");
        return ExitCode::SUCCESS;
    }
    LocalSet::new().run_until(run_until_interrupted(Options::parse())).await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// Dropping a scenario stops its servers and removes their data, so a signal only has to cancel it.
async fn run_until_interrupted(options: Options) -> Result<ExitCode> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        result = run(options) => result,
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    }
}

async fn run(options: Options) -> Result<ExitCode> {
    if options.list {
        scenarios::list();
        return Ok(ExitCode::SUCCESS);
    }
    let chosen = scenarios::choose(&options)?;
    let open_files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files })?;

    let mut bench = Bench::new(options, Report::begin());
    for scenario in chosen {
        bench.run(scenario).await;
    }
    Ok(bench.report.finish())
}
