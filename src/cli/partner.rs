//! `partner`.

use anyhow::Context as _;

use super::consent::{Consent, confirm};
use super::output::{BAD, FAINT, GOOD, WARY, heading, paint};
use super::{Context, examples, usage};
use crate::admin::ops::{ChangePartner, ListPartners, PartnerChange, PartnerHealth, PartnerRow, PartnerSettings};
use crate::model::{counted, printable};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Sign a partner up, and print its token and secret this once
    #[command(after_help = examples(&["partner add acme --url https://acme.example.com/webhooks"]))]
    Add(Settings),
    /// Change a partner's URL or types, also for what is waiting
    #[command(after_help = examples(&["partner set acme --type 'payment.*'"]))]
    Set(Settings),
    /// Make a new token and secret. The old ones stay good for 24 hours
    #[command(after_help = examples(&["partner rotate acme", "partner rotate acme --token --now"]))]
    Rotate {
        name: String,
        /// Only the token that it posts with
        #[arg(long)]
        token: bool,
        /// Only the secret that signs its callbacks
        #[arg(long)]
        secret: bool,
        /// End the old one at once
        #[arg(long)]
        now: bool,
    },
    /// Discard what waits for a partner, and retire its name for good
    Remove {
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// List partners with their health, backlog and dead letters
    List,
}

#[derive(clap::Args)]
pub struct Settings {
    name: String,
    /// Where it is called back
    #[arg(long)]
    url: Option<String>,
    /// A type that it is called back for; repeat it for more [default: all]
    #[arg(long = "type", value_name = "GLOB")]
    types: Vec<String>,
}

pub fn run(command: Command, context: &mut Context) -> anyhow::Result<()> {
    let settings = |url, types: Vec<String>| PartnerSettings { url, types: (!types.is_empty()).then_some(types) };
    let (done, name, change) = match command {
        Command::List => return list(context),
        Command::Add(Settings { name, url, types }) => ("Added", name, PartnerChange::Add(settings(url, types))),
        Command::Set(Settings { url: None, types, .. }) if types.is_empty() => {
            return Err(usage("say what to change, with --url or --type"));
        }
        Command::Set(Settings { name, url, types }) => ("Changed", name, PartnerChange::Set(settings(url, types))),
        Command::Rotate { name, token, secret, now } => ("Rotated", name, PartnerChange::Rotate { token, secret, now }),
        Command::Remove { name, consent } => {
            if consent.dry_run || consent.must_ask() {
                let (row, removal) = removal(&name, context)?;
                if consent.dry_run {
                    return Ok(context.out.report(&row, format!("Would remove {removal}."))?);
                }
                confirm(&format!("Remove {removal}?"))?;
            }
            ("Removed", name, PartnerChange::Remove)
        }
    };
    let changed = context.client()?.call(ChangePartner { name, change })?;
    let mut text = format!("{done} {}.", changed.name);
    if changed.discarded > 0 {
        text += &format!(" Discarded {} that waited for it.", counted(changed.discarded, "delivery"));
    }
    let made = [("token ", &changed.token), ("secret", &changed.secret)];
    let made: String =
        made.iter().filter_map(|(what, value)| Some(format!("\n  {what}  {}", value.as_ref()?))).collect();
    if !made.is_empty() {
        text += &format!(" Pass this on now, since it cannot be shown again:\n{made}");
    }
    Ok(context.out.report(&changed, text)?)
}

/// The partner as it stands, and what removing it would do.
fn removal(name: &str, context: &mut Context) -> anyhow::Result<(PartnerRow, String)> {
    let row = all(context)?.into_iter().find(|row| row.name.eq_ignore_ascii_case(name));
    let row = row.with_context(|| format!("there is no partner {}; see `hookbox partner list`", printable(name)))?;
    let text = format!("{} for good, and discard {}", row.name, counted(row.pending, "pending delivery"));
    Ok((row, text))
}

fn all(context: &mut Context) -> anyhow::Result<Vec<PartnerRow>> {
    let client = context.client()?;
    let (mut rows, mut cursor) = client.call(ListPartners { cursor: None })?;
    while cursor.is_some() {
        let page;
        (page, cursor) = client.call(ListPartners { cursor })?;
        rows.extend(page);
    }
    Ok(rows)
}

fn list(context: &mut Context) -> anyhow::Result<()> {
    let (rows, out) = (all(context)?, &mut context.out);
    if out.is_json {
        return Ok(rows.iter().try_for_each(|row| out.json(row))?);
    }
    let heading = match rows.is_empty() {
        true => "No partners. Sign one up with `hookbox partner add NAME --url URL`.".to_owned(),
        false => heading(&["PARTNER", "HEALTH", "PENDING", "DEAD", "URL"]),
    };
    Ok(out.table([heading].into_iter().chain(rows.iter().map(line)))?)
}

fn line(PartnerRow { name, url, types, health, pending, dead, cause }: &PartnerRow) -> String {
    let style = match health {
        PartnerHealth::Ok => GOOD,
        PartnerHealth::NoUrl => WARY,
        PartnerHealth::Failing | PartnerHealth::Stopped => BAD,
    };
    let asides = types.iter().chain(cause).map(|text| format!("  {}", paint(FAINT, printable(text))));
    let (url, asides) = (url.as_deref().unwrap_or("-"), asides.collect::<String>());
    format!("{name}\t{}\t{pending}\t{dead}\t{url}{asides}", paint(style, health))
}
