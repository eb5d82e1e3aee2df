//! `refused` and `readmit`.

use std::io::Write;

use bytesize::ByteSize;
use serde_json::json;

use super::Context;
use super::output::{ACCENT, FAINT, paint, progress};
use crate::admin::ops::{Readmit, Refused, Server};
use crate::inbox::Readmission;
use crate::model::counted;
use crate::store::refused::Summary;

#[derive(clap::Args)]
pub struct Args {
    /// Only this source's
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
}

#[derive(clap::Args)]
pub struct ReadmitArgs {
    #[command(flatten)]
    which: Args,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Accepted as for replay: readmit never asks
    #[arg(long, short, hide = true)]
    yes: bool,
}

pub fn list(Args { source }: Args, context: &mut Context) -> anyhow::Result<()> {
    let (client, out) = (context.tolerant_client()?, &mut context.out);
    let (mut page, mut cursor) = client.call(Refused { source: source.clone(), cursor: None })?;
    if page.is_empty() && out.is_terminal {
        writeln!(anstream::stderr(), "{}", paint(FAINT, "No refused request is kept."))?;
    }
    loop {
        if out.is_json {
            page.iter().try_for_each(|kept| out.json(kept))?;
        } else {
            let row = |Summary { at, source, client, cause, bytes }: &Summary| {
                format!(
                    "{}\t{}\t{client}\t{}\t{cause}",
                    paint(FAINT, out.time(*at)),
                    paint(ACCENT, source),
                    ByteSize(*bytes)
                )
            };
            let rows: Vec<_> = page.iter().map(row).collect();
            out.table(rows)?;
        }
        if cursor.is_none() {
            return Ok(());
        }
        (page, cursor) = client.call(Refused { source: source.clone(), cursor })?;
    }
}

pub fn readmit(ReadmitArgs { which, dry_run, .. }: ReadmitArgs, context: &mut Context) -> anyhow::Result<()> {
    let (client, mut readmit) = (context.tolerant_client()?, Readmit::new(which.source, dry_run));
    let spinner = progress("Verifying", None);
    while !readmit.pass.is_done {
        readmit = client.call(readmit)?;
        spinner.set_position(readmit.pass.readmitted + readmit.pass.still_refused);
    }
    drop(spinner);
    let Readmission { readmitted, events, duplicates, too_old, still_refused, .. } = readmit.pass;
    let mut text = format!(
        "{} {}: {} and {}.",
        if dry_run { "Would readmit" } else { "Readmitted" },
        counted(readmitted, "request"),
        counted(events, "new event"),
        counted(duplicates, "duplicate"),
    );
    if still_refused > 0 {
        let advice = "if the secret has changed, run `hookbox reload`. Otherwise only the provider can send them again";
        text += &format!("\nStill refused: {}; {advice}.", counted(still_refused, "request"));
    }
    if too_old > 0 {
        text += &format!("\nLeft out {} older than dedupe_window, which may be repeats.", counted(too_old, "request"));
    }
    if events > 0 && !dry_run && client.call(Server)?.is_none() {
        text += "\nNo server is running; they go out when one starts.";
    }
    let report = json!({
        "readmitted": readmitted, "events": events, "duplicates": duplicates,
        "too_old": too_old, "still_refused": still_refused, "dry_run": dry_run,
    });
    Ok(context.out.report(&report, text)?)
}
