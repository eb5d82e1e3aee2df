//! `pause` and `resume`.

use std::time::Duration;

use serde_json::json;

use super::Context;
use super::output::progress;
use crate::admin::Error;
use crate::admin::ops::{IsBusy, Pause, Server};

const POLL_EVERY: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "DEST")]
    destination: String,
}

#[derive(clap::Args)]
pub struct PauseArgs {
    #[command(flatten)]
    which: Args,
    /// Return at once, while attempts may still be in flight
    #[arg(long)]
    no_wait: bool,
}

pub fn pause(
    PauseArgs { which: Args { destination }, no_wait }: PauseArgs,
    context: &mut Context,
) -> anyhow::Result<()> {
    let client = context.tolerant_client()?;
    let changed = client.call(Pause { destination: destination.clone(), paused: true })?;
    if !no_wait {
        let _spinner = progress("Waiting for the attempts in flight", None);
        loop {
            match client.call(IsBusy { destination: destination.clone() }) {
                Ok(false) => break,
                // The server may be restarting, and the pause outlasts that.
                Ok(true) | Err(Error::Interrupted) => std::thread::sleep(POLL_EVERY),
                Err(error) => return Err(error.into()),
            }
        }
    }
    let mut text = format!(
        "{} {} deliveries wait for `hookbox resume {destination}`.",
        if changed { format!("Paused {destination}.") } else { format!("{destination} was already paused.") },
        if no_wait { "Attempts in flight finish; its other" } else { "Nothing is in flight, and its" },
    );
    // From the wrong folder, this may have paused another database than the server's.
    if client.call(Server).is_ok_and(|server| server.is_none()) {
        text += &format!("\nNo server is running on {}.", client.config.data_dir.display());
    }
    Ok(context.out.report(&json!({ "destination": destination, "paused": true, "changed": changed }), text)?)
}

pub fn resume(Args { destination }: Args, context: &mut Context) -> anyhow::Result<()> {
    let changed = context.tolerant_client()?.call(Pause { destination: destination.clone(), paused: false })?;
    let text = if changed { format!("Resumed {destination}.") } else { format!("{destination} was not paused.") };
    Ok(context.out.report(&json!({ "destination": destination, "paused": false, "changed": changed }), text)?)
}
