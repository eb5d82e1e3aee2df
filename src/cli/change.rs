//! `replay` and `discard`.

use super::consent::{Consent, confirm};
use super::filters::Filters;
use super::output::{WARY, paint, progress};
use super::{Context, Reported};
use crate::admin::control::Client;
use crate::admin::ops::{Change, Changed, Server, Status as StatusOp, Verb};
use crate::model::{Filter, Status, counted};

#[derive(clap::Args)]
pub struct Args {
    /// Seqs, ids or keys
    #[arg(value_name = "EVENT")]
    pub events: Vec<String>,
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub filters: Filters,
}

pub fn run(verb: Verb, args: Args, context: &mut Context) -> anyhow::Result<()> {
    let (filter, client) = (args.filters.read(context)?, context.tolerant_client()?);
    let complete = |change: Change, doing, length| {
        let bar = progress(doing, length);
        change.complete(|page| client.call(page), |so_far| bar.set_position(so_far.events))
    };
    let [asking, doing, done, would] = match verb {
        Verb::Replay => ["Replay", "Replaying", "Replayed", "Would replay"],
        Verb::Discard => ["Discard", "Discarding", "Discarded", "Would discard"],
    };
    // A wide filter is bound to take in events that no destination wants, so only with a narrow one is that a failure.
    let is_each_wanted =
        !args.events.is_empty() || filter.statuses.contains(&Status::Dead) || !filter.reasons.is_empty();
    let mut change = Change::new(verb, args.events, filter.clone());
    change.dry_run = args.consent.dry_run;
    let mut length = None;
    if args.consent.must_ask() {
        let plan = complete(change.rehearsal(), "Counting", None)?;
        if plan.deliveries > 0 {
            confirm(&format!("{}{asking} {}?", caution(verb, &plan), counts(&plan)))?;
        }
        // What arrived while the question stood was not in its counts.
        (change.through, length) = (Some(plan.through), Some(plan.events));
    }
    let changed = complete(change, if args.consent.dry_run { "Counting" } else { doing }, length)?;
    let mut text = match (changed.deliveries, args.consent.dry_run) {
        (0, _) if changed.in_flight + changed.unroutable > 0 => {
            format!("{}Nothing to {}.", ambiguities(&changed.also_keys), asking.to_lowercase())
        }
        (0, _) => {
            format!("Nothing to {}: 0 deliveries match.{}", asking.to_lowercase(), still_pending(&client, &filter)?)
        }
        (_, true) => format!("{}{would} {}.", caution(verb, &changed), counts(&changed)),
        (_, false) => format!("{}{done} {}.", ambiguities(&changed.also_keys), counts(&changed)),
    };
    if changed.in_flight > 0 {
        text += &format!("\nLeft alone {} already in flight.", counted(changed.in_flight, "delivery"));
    }
    if changed.unroutable > 0 {
        let events = counted(changed.unroutable, "event");
        text += &format!(
            "\nThe configuration no longer routes {events}, or never did, or the partner is removed. \
             Add a route, or discard what is dead."
        );
    }
    if verb == Verb::Replay && changed.deliveries > 0 && !args.consent.dry_run && client.call(Server)?.is_none() {
        text += "\nNo server is running; they go out when one starts.";
    }
    context.out.report(&changed, text)?;
    let has_failed = !changed.dry_run && changed.unroutable > 0 && (is_each_wanted || changed.deliveries == 0);
    if has_failed { Err(Reported.into()) } else { Ok(()) }
}

/// Whoever finds no dead letter may be after the deliveries that are still being retried.
fn still_pending(client: &Client, filter: &Filter) -> anyhow::Result<String> {
    let destinations = client.call(StatusOp)?.snapshot.destinations;
    let pending: u64 = destinations.iter().filter(|it| filter.takes_destination(&it.name)).map(|it| it.pending).sum();
    if pending == 0 || filter.statuses != [Status::Dead] {
        return Ok(String::new());
    }
    let pending = counted(pending, "pending delivery");
    Ok(format!("\nThat leaves out {pending}. For those that match, write `--status pending` in place of `--dead`."))
}

fn counts(changed: &Changed) -> String {
    let (is, are) = if changed.dry_run { ("is", "are") } else { ("was", "were") };
    let part = |(status, count): (&String, &u64)| format!("{count} {} {status}", if *count == 1 { is } else { are });
    let by_status: Vec<_> = changed.by_status.iter().map(part).collect();
    format!(
        "{} of {} ({})",
        counted(changed.deliveries, "delivery"),
        counted(changed.events, "event"),
        by_status.join(", ")
    )
}

fn caution(verb: Verb, changed: &Changed) -> String {
    let unknown = (verb == Verb::Replay && changed.unknown > 0)
        .then(|| format!("{} of these died unknown, and may have taken effect already.\n", changed.unknown));
    paint(WARY, unknown.unwrap_or_default() + &ambiguities(&changed.also_keys))
}

pub fn ambiguities(also_keys: &[String]) -> String {
    let line =
        |name| format!("{name} is taken for a seq. Another event has the key {name}; name that one by its id.\n");
    also_keys.iter().map(line).collect()
}
