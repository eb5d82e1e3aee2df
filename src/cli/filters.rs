//! The filters, which are the same on every command that takes any.

use std::str::FromStr;

use strum::VariantNames;

use super::{Context, usage};
use crate::model::{Filter, Reason, Status, unknown_name};

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Arrived at or after: 1h30m, "2 hours ago", yesterday, 2027-01-02, "2027-01-02 14:00" or RFC 3339
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Arrived before
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// From this source. Repeat a filter to take any of several values
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    source: Vec<String>,
    /// For this destination; --status and --reason then look at its delivery alone
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    destination: Vec<String>,
    /// Of this type; * and ? are wildcards
    #[arg(long = "type", value_name = "GLOB")]
    kind: Vec<String>,
    /// dead, pending, delivered, discarded, unrouted or duplicate
    #[arg(long, value_delimiter = ',', value_parser = |text: &str| word::<Status>("status", text))]
    status: Vec<Status>,
    /// Short for --status dead
    #[arg(long)]
    dead: bool,
    /// Why it is dead: rejected, unknown or exhausted
    #[arg(long, value_delimiter = ',', value_parser = |text: &str| word::<Reason>("reason", text))]
    reason: Vec<Reason>,
    /// With this exact text in its body, key or type
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    grep: Option<String>,
}

fn word<T: FromStr + VariantNames>(what: &str, text: &str) -> Result<T, String> {
    text.trim().parse().map_err(|_| unknown_name(what, text, T::VARIANTS.iter().copied()))
}

impl Filters {
    pub fn read(self, context: &Context) -> anyhow::Result<Filter> {
        let (since, until) =
            (context.time("--since", self.since.as_deref())?, context.time("--until", self.until.as_deref())?);
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err(usage("--since is later than --until, so no event could match; swap them"));
        }
        Ok(Filter {
            since,
            until,
            sources: self.source,
            destinations: self.destination,
            types: self.kind,
            statuses: self.status.into_iter().chain(self.dead.then_some(Status::Dead)).collect(),
            reasons: self.reason,
            grep: self.grep,
        })
    }
}
