//! From a snapshot to what is wrong and what to run. `status`, the panel and the alerts share these words.

use std::time::Duration;

use bytesize::ByteSize;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::snapshot::{DestinationStatus, Snapshot, SourceStatus, is_low};
use crate::activity::RELOAD_TOPIC;
use crate::model::{Reason, clipped, counted, elapsed, printable, rough};

pub const DEAD: &str = "delivery.dead";
pub const DOWN: &str = "destination.down";
pub const BEHIND: &str = "destination.behind";
pub const REJECTING: &str = "source.rejecting";
pub const SILENT: &str = "source.silent";
pub const BACKFILL: &str = "backfill.failing";
pub const DISK_LOW: &str = "disk.low";

/// One forged request is the internet; this many with no good one between is a wrong secret.
const REJECTING_AFTER: u64 = 3;
/// A source that nobody has tried for this long is no longer rejecting.
const REJECTING_FOR: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub kind: String,
    /// The source or destination, if it is about one.
    pub subject: Option<String>,
    /// What happened and what to run.
    pub text: String,
}

fn problem(kind: &str, subject: Option<&str>, text: String) -> Problem {
    Problem { kind: kind.to_owned(), subject: subject.map(str::to_owned), text }
}

/// What needs an operator. `status` exits 1 while there is any.
pub fn problems(snapshot: &Snapshot) -> Vec<Problem> {
    let stopped = "The server is not running. Start it with `systemctl start hookbox` or `hookbox serve`.";
    let mut found = Vec::from_iter((!snapshot.running).then(|| problem("server.stopped", None, stopped.to_owned())));
    let troubles = snapshot.troubles.iter().filter(|(topic, _)| *topic != RELOAD_TOPIC);
    found.extend(troubles.map(|(topic, text)| problem(topic, None, text.clone())));
    found.extend(disk_low(snapshot).map(|text| problem(DISK_LOW, None, text)));
    for destination in &snapshot.destinations {
        let texts = [
            (DOWN, down(destination, snapshot.at)),
            (DEAD, dead(destination)),
            (BEHIND, behind(destination, snapshot.at)),
            ("delivery.orphaned", orphaned(destination)),
        ];
        found.extend(about(&destination.name, texts));
    }
    for source in &snapshot.sources {
        found.extend(about(
            &source.name,
            [(REJECTING, rejecting(source, snapshot)), (SILENT, silent(source, snapshot))],
        ));
        found.extend(about(&source.name, [(BACKFILL, backfill(source))]));
    }
    found
}

/// What is worth knowing, and wakes nobody.
pub fn notes(snapshot: &Snapshot) -> Vec<Problem> {
    let reload = snapshot.troubles.get(RELOAD_TOPIC);
    let mut found = Vec::from_iter(reload.map(|text| problem(RELOAD_TOPIC, None, text.clone())));
    for DestinationStatus { name, paused, holder, dropped_states: (dropped, cause), .. } in &snapshot.destinations {
        let paused = paused.then(|| format!("{name} is paused. Run `hookbox resume {name}` to go on."));
        let held = holder.as_ref().map(|holder| {
            let (seq, waiting) = (holder.seq, counted(holder.waiting, "event"));
            let [key, entity] = [&holder.key, &holder.entity].map(|text| clipped(&printable(text), 80));
            format!(
                "Event {seq} ({key}) holds up {waiting} of entity {entity} at {name}. \
                 See why with `hookbox show {seq}`, or skip it with `hookbox discard {seq} --destination {name}`."
            )
        });
        let dropped = (*dropped > 0).then(|| {
            let values = counted(*dropped, "volatile value");
            format!(
                "{name} did not take {values}; the last: {}. `hookbox state` has the current ones.",
                printable(cause)
            )
        });
        found.extend(about(name, [("destination.paused", paused), ("entity.held", held), ("state.dropped", dropped)]));
    }
    for SourceStatus { name, variants, tally, .. } in &snapshot.sources {
        let reused = (*variants > 0).then(|| {
            format!(
                "{name} has {} with a known key and different bytes, kept as duplicate and not delivered. If the key \
                 rule is wrong, fix it and run `hookbox replay --status duplicate --source {name}`.",
                counted(*variants, "event")
            )
        });
        let unsplit = (tally.unsplit > 0).then(|| {
            let requests = counted(tally.unsplit, "request");
            format!("{name} could not parse {requests}; each became one unsplit event, and `hookbox show` says why.")
        });
        found.extend(about(name, [("source.reused_keys", reused), ("source.unsplit", unsplit)]));
    }
    found
}

fn about<const N: usize>(name: &str, texts: [(&str, Option<String>); N]) -> impl Iterator<Item = Problem> {
    texts.into_iter().filter_map(|(kind, text)| Some(problem(kind, Some(name), text?)))
}

fn disk_low(Snapshot { disk, .. }: &Snapshot) -> Option<String> {
    let (free, min_free) = (ByteSize(disk.free_bytes), ByteSize(disk.min_free_bytes));
    let effect = if free < min_free { "so webhooks get 503" } else { "and below that webhooks get 503" };
    is_low(disk.free_bytes, disk.min_free_bytes).then(|| {
        format!("The disk has {free} free; min_free is {min_free}, {effect}. Free some space, or run `hookbox prune --before 7d`.")
    })
}

fn down(destination: &DestinationStatus, now: Timestamp) -> Option<String> {
    let (name, cause) = (&destination.name, printable(destination.down_cause.as_ref()?));
    let (since, waiting) = (rough(elapsed(destination.down_since?, now)), counted(destination.pending, "delivery"));
    Some(format!(
        "{name} has been down for {since}, with {waiting} waiting: {cause}. \
         Delivery resumes by itself once it is back; `hookbox check` tries it now."
    ))
}

fn dead(destination: &DestinationStatus) -> Option<String> {
    let DestinationStatus { name, dead, dead_by_reason, configured, last_failure, .. } = destination;
    let latest =
        last_failure.as_ref().map_or(String::new(), |failure| format!("; the latest: {}", clipped(failure, 200)));
    let reasons: Vec<_> = dead_by_reason.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    let cure = match configured {
        true => "fix the cause, then run `hookbox replay",
        false => "then put it back in the configuration, or run `hookbox discard",
    };
    let caution = match dead_by_reason.contains_key(&Reason::Unknown) {
        true => " An unknown one may have taken effect already: check the application first.",
        false => "",
    };
    (*dead > 0).then(|| {
        format!(
            "{name} has {} ({}){latest}. See them with `hookbox list --dead --destination {name}`, \
             {cure} --dead --destination {name}`.{caution}",
            counted(*dead, "dead letter"),
            reasons.join(", ")
        )
    })
}

fn behind(destination: &DestinationStatus, now: Timestamp) -> Option<String> {
    let DestinationStatus { name, pending, .. } = destination;
    destination.behind_at.filter(|behind_at| *behind_at <= now)?;
    let waited = rough(elapsed(destination.oldest_waiting_since?, now));
    let advice = match destination.paused {
        true => format!("It is paused: run `hookbox resume {name}`."),
        false => format!("See them with `hookbox list --status pending --destination {name}`."),
    };
    Some(format!("{name} is behind, with {} waiting, the oldest for {waited}. {advice}", counted(*pending, "delivery")))
}

fn orphaned(DestinationStatus { name, pending, orphans, configured, .. }: &DestinationStatus) -> Option<String> {
    let (count, what, gone) = match orphans.iter().next() {
        _ if !configured && *pending > 0 => (pending, "destination", name),
        Some((source, count)) => (count, "source", source),
        None => return None,
    };
    Some(format!(
        "The {what} {gone} is no longer in the configuration, and has {} pending. \
         Put it back, or run `hookbox discard --status pending --{what} {gone}`.",
        counted(*count, "delivery")
    ))
}

fn rejecting(SourceStatus { name, refused_in_a_row, .. }: &SourceStatus, snapshot: &Snapshot) -> Option<String> {
    let last =
        snapshot.refusals.iter().find(|refusal| refusal.source.as_ref() == Some(name) && refusal.is_rejection())?;
    (*refused_in_a_row >= REJECTING_AFTER && elapsed(last.at, snapshot.at) < REJECTING_FOR).then(|| {
        format!(
            "{name} has refused its last {refused_in_a_row} requests: {}. Check its secret, \
             and watch the next ones with `hookbox tail --source {name}`.",
            last.cause.trim_end_matches('.')
        )
    })
}

fn backfill(SourceStatus { name, backfill_failure, .. }: &SourceStatus) -> Option<String> {
    let cause = backfill_failure.as_ref()?;
    Some(format!("{name} cannot fetch the events that it misses: {cause}. It tries again; `hookbox check` tries now."))
}

fn silent(SourceStatus { name, expected_by, tally, .. }: &SourceStatus, snapshot: &Snapshot) -> Option<String> {
    expected_by.filter(|expected_by| *expected_by <= snapshot.at)?;
    let quiet_for = rough(elapsed(tally.last_seen_at.or(snapshot.started_at)?, snapshot.at));
    Some(format!(
        "{name} has been silent for {quiet_for}. Check that the provider still has the webhook switched on, \
         and test this end with `hookbox send {name}`."
    ))
}
