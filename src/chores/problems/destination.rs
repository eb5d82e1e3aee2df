//! What is wrong at a destination.

use jiff::Timestamp;

use super::{BEHIND, DEAD, DOWN, FAILING, ORPHANED, Problem, about};
use crate::chores::DestinationStatus;
use crate::model::{Reason, clipped, counted, elapsed, printable, rough};
use crate::store::failures::Retrying;

pub(super) fn problems(it: &DestinationStatus, now: Timestamp) -> impl Iterator<Item = Problem> {
    let texts = [
        (DOWN, down(it, now).filter(|_| !it.may_be_away)),
        (FAILING, failing(it, now)),
        (DEAD, dead(it).filter(|_| !it.are_dead_only_counted)),
        (BEHIND, behind(it, now)),
        (ORPHANED, orphaned(it)),
    ];
    about(&it.name, texts)
}

pub(super) fn notes(destination: &DestinationStatus, now: Timestamp) -> impl Iterator<Item = Problem> {
    let DestinationStatus { name, paused, holder, slowed_to, dropped_states: (dropped, cause), .. } = destination;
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
        format!("{name} did not take {values}; the last: {}. `hookbox state` has the current ones.", printable(cause))
    });
    let slowed = slowed_to.map(|rate| match destination.held_until.filter(|until| *until > now) {
        Some(until) => format!(
            "{name} asked for a slower pace, and gets nothing for another {}. Delivery then resumes by itself; a restart \
             ends the wait early.",
            rough(elapsed(now, until))
        ),
        None => format!("{name} asked for a slower pace, and gets {rate:.1} attempts a second. That rises again by itself."),
    });
    let unasked = (destination.lacks_consumer && destination.pending > 0 && !destination.is_behind(now)).then(|| {
        format!("{name} has {} waiting. {}", counted(destination.pending, "delivery"), start_a_consumer(name))
    });
    let away = unasked.or_else(|| down(destination, now).filter(|_| destination.may_be_away));
    about(
        name,
        [
            ("destination.away", away),
            ("destination.paused", paused),
            ("destination.slowed", slowed),
            ("entity.held", held),
            ("state.dropped", dropped),
        ],
    )
}

fn failing(DestinationStatus { name, failing, .. }: &DestinationStatus, now: Timestamp) -> Option<String> {
    let Retrying { count, since, causes, types } = failing.as_ref()?;
    let some = |texts: &[String], length| {
        let named: Vec<_> = texts.iter().take(5).map(|text| clipped(&printable(text), length)).collect();
        named.join(", ") + if texts.len() > named.len() { " and more" } else { "" }
    };
    let types = if types.is_empty() { String::new() } else { format!(", of type {}", some(types, 60)) };
    Some(format!(
        "{name} has been failing for {}: {}. It has {}{} waiting on a retry{types}. \
         See them with `hookbox list --status pending --destination {name}`.",
        rough(elapsed(*since, now)),
        some(causes, 200),
        if *count == Retrying::MOST_COUNTED { "at least " } else { "" },
        counted(*count, "delivery"),
    ))
}

fn down(destination: &DestinationStatus, now: Timestamp) -> Option<String> {
    let (name, cause) = (&destination.name, printable(destination.down_cause.as_ref()?));
    let (since, waiting) = (rough(elapsed(destination.down_since?, now)), counted(destination.pending, "delivery"));
    if destination.is_refusing {
        return Some(format!(
            "{name} has turned events away for {since}, so hookbox holds them back, with {waiting} waiting: {cause}. \
             Check its url, and what the application asks for. Delivery resumes by itself once one gets through."
        ));
    }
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
    let rate_limit = match destination.dies_of_429 {
        true => format!(" To have a 429 tried again, add `retry = {{ also = [429] }}` to [destinations.{name}]."),
        false => String::new(),
    };
    (*dead > 0).then(|| {
        format!(
            "{name} has {} ({}){latest}. See them with `hookbox list --dead --destination {name}`, \
             {cure} --dead --destination {name}`.{caution}{rate_limit}",
            counted(*dead, "dead letter"),
            reasons.join(", ")
        )
    })
}

fn behind(destination: &DestinationStatus, now: Timestamp) -> Option<String> {
    let DestinationStatus { name, pending, .. } = destination;
    let waited = rough(elapsed(destination.oldest_waiting_since.filter(|_| destination.is_behind(now))?, now));
    let advice = match destination.paused {
        true => format!("It is paused: run `hookbox resume {name}`."),
        false if destination.lacks_consumer => start_a_consumer(name) + " If it may be away for long, set `expire`.",
        false => format!("See them with `hookbox list --status pending --destination {name}`."),
    };
    Some(format!("{name} is behind, with {} waiting, the oldest for {waited}. {advice}", counted(*pending, "delivery")))
}

fn start_a_consumer(name: &str) -> String {
    format!("No consumer asks for them: start one, such as `hookbox listen https://HOST/pull/{name} --forward URL`.")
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
