//! `pause` and `resume`.

use serde_json::json;

use super::Context;
use crate::admin::ops::Pause;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "DEST")]
    destination: String,
}

pub fn run(paused: bool, Args { destination }: Args, context: &mut Context) -> anyhow::Result<()> {
    let changed = context.client()?.call(Pause { destination: destination.clone(), paused })?;
    let text = match (paused, changed) {
        (true, true) => format!(
            "Paused {destination}. Attempts in flight finish; the rest wait for `hookbox resume {destination}`."
        ),
        (true, false) => format!("{destination} was already paused."),
        (false, true) => format!("Resumed {destination}."),
        (false, false) => format!("{destination} was not paused."),
    };
    Ok(context.out.report(&json!({ "destination": destination, "paused": paused, "changed": changed }), text)?)
}
