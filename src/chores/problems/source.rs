//! What is wrong at a source.

use super::{Problem, about, problem};
use crate::activity::{Refusal, Rejecting, STRAYS};
use crate::chores::{Snapshot, SourceStatus};
use crate::model::{counted, elapsed, rough};

/// So many events, and none of them taken, are a mistake in a rule.
const UNROUTED_AFTER: u64 = 20;

pub(super) fn problems(it: &SourceStatus, snapshot: &Snapshot) -> impl Iterator<Item = Problem> {
    let texts = [
        ("source.rejecting", rejecting(it)),
        ("source.silent", silent(it, snapshot)),
        ("source.unrouted", unrouted(it)),
        ("source.withholding", withholding(it)),
        ("backfill.failing", backfill(it)),
    ];
    about(&it.name, texts)
}

pub(super) fn notes(SourceStatus { name, unparsed, .. }: &SourceStatus) -> impl Iterator<Item = Problem> {
    let unsplit = (*unparsed > 0).then(|| {
        let requests = counted(*unparsed, "request");
        format!(
            "{name} could not parse its last {requests}; each became one unsplit event, and `hookbox show` says why."
        )
    });
    about(name, [("source.unsplit", unsplit)])
}

fn backfill(SourceStatus { name, backfill_failure, .. }: &SourceStatus) -> Option<String> {
    let cause = backfill_failure.as_ref()?;
    Some(format!("{name} cannot fetch the events that it misses: {cause}. It tries again; `hookbox check` tries now."))
}

fn rejecting(SourceStatus { name, rejecting, .. }: &SourceStatus) -> Option<String> {
    let Rejecting { count, out_of, last } = rejecting.as_ref()?;
    let extent = match out_of {
        Some(all) => format!("{count} of its {all} requests in the last hour"),
        None => format!("its last {count} requests"),
    };
    let (cause, cure) = (last.cause.trim_end_matches('.'), cure(last, out_of.is_some()));
    Some(format!(
        "{name} has refused {extent}: {cause}.{cure} Watch the next ones with `hookbox tail --source {name}`."
    ))
}

/// Empty where the cause already ends in its own advice.
fn cure(refusal: &Refusal, is_among_good: bool) -> &'static str {
    match refusal.status {
        413 => " Raise max_body, and run `hookbox reload`.",
        403 if refusal.cause.ends_with("allow_ips") => {
            " Add that address to allow_ips, or to trusted_proxies if it is your proxy's, and run `hookbox reload`."
        }
        403 => " Enter the source's verify_token at the provider.",
        _ if refusal.cause.contains("clock skew") => "",
        _ if !refusal.is_signed => " Check its `provider`, and that the sender has the secret.",
        _ if is_among_good => " If one sender has another secret, list both in `secret`, and run `hookbox reload`.",
        _ => " Check its secret, and run `hookbox reload`.",
    }
}

fn unrouted(SourceStatus { name, only_unrouted, .. }: &SourceStatus) -> Option<String> {
    (*only_unrouted >= UNROUTED_AFTER).then(|| {
        format!(
            "{name} has had {only_unrouted} events, and no destination took any. `hookbox show EVENT` names the rule \
             in `types` or `match` that turned one away. Fix it, reload, and run \
             `hookbox replay --status unrouted --source {name}`."
        )
    })
}

fn withholding(SourceStatus { name, variants, latest_variant, .. }: &SourceStatus) -> Option<String> {
    (*variants > 0).then(|| {
        format!(
            "{name} is withholding {} with a known key and different bytes. `hookbox show {latest_variant}` names the \
             fields that differ. If they are new events, fix `key` and run \
             `hookbox replay --status duplicate --source {name}`; if not, \
             `hookbox discard --status duplicate --source {name}`. They are kept only for `retention`.",
            counted(*variants, "event")
        )
    })
}

pub(super) fn unknown_path(sources: &[SourceStatus]) -> Option<Problem> {
    let SourceStatus { name, path, strays, .. } = sources.iter().max_by_key(|source| source.strays.len())?;
    let (own, stray) = (path.as_ref()?, &strays.last()?.path);
    (sources.iter().map(|source| source.strays.len()).sum::<usize>() >= STRAYS).then(|| {
        let text = format!(
            "Webhooks that are signed like those of {name} get 404 at {stray}, a path that no source has. Give the \
             provider a URL that ends in {own}, or give a source that `path` and run `hookbox reload`. They were not \
             kept, so have the provider send them again."
        );
        problem("path.unknown", Some(name), text)
    })
}

fn silent(SourceStatus { name, expected_by, tally, .. }: &SourceStatus, snapshot: &Snapshot) -> Option<String> {
    expected_by.filter(|expected_by| *expected_by <= snapshot.at)?;
    let quiet_for = rough(elapsed(tally.last_seen_at.or(snapshot.started_at)?, snapshot.at));
    Some(format!(
        "{name} has been silent for {quiet_for}. Check that the provider still has the webhook switched on, \
         and test this end with `hookbox send {name}`."
    ))
}
