//! Problems as events of the `hookbox` source. The first of a kind goes at once; more are folded into one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::json;

use super::problems::{BEHIND, DEAD, DOWN, FAILING, ORPHANED, RESUMED};
use super::{Problem, Snapshot, problems};
use crate::activity::FIRST_ORDER;
use crate::inbox::{Inbox, OwnEvent, Routed};

const UP: &str = "destination.up";
const FOLD: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Alerts {
    /// The kinds and subjects that have been raised and still hold.
    raised: BTreeSet<(String, Option<String>)>,
    /// Each destination's dead letters that have been raised.
    deaths: BTreeMap<String, u64>,
    kinds: BTreeMap<String, Folded>,
    /// Logged, and waiting for the database to take them.
    unstored: Vec<Alert>,
}

#[derive(Default)]
struct Folded {
    last_sent: Option<Instant>,
    count: u64,
    /// The latest text for each subject, and whether it still holds.
    texts: BTreeMap<Option<String>, (String, bool)>,
}

#[derive(Clone, Debug, PartialEq)]
struct Alert {
    kind: String,
    text: String,
    count: u64,
    subjects: Vec<String>,
}

impl Alerts {
    pub fn observe(&mut self, snapshot: &Snapshot) {
        let current = problems(snapshot);
        let by_kind: BTreeMap<_, _> = current.iter().map(|it| ((it.kind.clone(), it.subject.clone()), it)).collect();
        let holding = |kind: &str, subject: &Option<String>| by_kind.get(&(kind.to_owned(), subject.clone()));
        let by_name: BTreeMap<_, _> = snapshot.destinations.iter().map(|it| (&*it.name, it)).collect();
        let destination = |subject: &Option<String>| by_name.get(subject.as_deref()?).copied();

        let cleared: Vec<_> = self.raised.extract_if(.., |(kind, subject)| holding(kind, subject).is_none()).collect();
        for (_, subject) in cleared.into_iter().filter(|(kind, _)| kind == DOWN) {
            if let Some(name) = destination(&subject).filter(|it| it.configured).map(|it| &it.name) {
                let text = format!("{name} is back up. Watch it catch up with `hookbox status`.");
                self.fold(&Problem { kind: UP.to_owned(), subject, text }, 1);
            }
        }
        for problem in &current {
            let mut is_new = || self.raised.insert((problem.kind.clone(), problem.subject.clone()));
            let count = match (problem.kind.as_str(), destination(&problem.subject)) {
                (DEAD, Some(it)) => it.deaths - self.deaths.insert(it.name.to_string(), it.deaths).unwrap_or(0),
                (DOWN, Some(it)) => u64::from(it.is_down_for_long && it.pending_events > 0 && is_new()),
                (FAILING | BEHIND, Some(it)) => u64::from(it.pending_events > 0 && is_new()),
                // Orphans come of the operator's own edit. A stalled or failing writer could not store an alert.
                (ORPHANED | "server.stalled" | "store.failing", _) => 0,
                // A first certificate takes a moment. The alert is for an order that fails.
                ("tls.certificate", _) if problem.text.ends_with(FIRST_ORDER) => 0,
                _ => u64::from(is_new()),
            };
            if count > 0 {
                self.fold(problem, count);
            }
        }
        for (kind, folded) in self.kinds.iter_mut().filter(|(kind, _)| ![UP, RESUMED].contains(&kind.as_str())) {
            for (subject, (text, holds)) in &mut folded.texts {
                *holds = holding(kind, subject).inspect(|problem| text.clone_from(&problem.text)).is_some();
            }
        }
    }

    pub fn fold(&mut self, problem: &Problem, count: u64) {
        let folded = self.kinds.entry(problem.kind.clone()).or_default();
        folded.count += count;
        folded.texts.insert(problem.subject.clone(), (problem.text.clone(), true));
    }

    fn take_due(&mut self, now: Instant) -> Vec<Alert> {
        let is_due = |folded: &Folded| folded.count > 0 && folded.last_sent.is_none_or(|sent| now - sent >= FOLD);
        let alert = |(kind, folded): (&String, &mut Folded)| {
            let was_held = folded.last_sent.is_some_and(|sent| now - sent < 2 * FOLD);
            let Folded { count, texts, .. } =
                std::mem::replace(folded, Folded { last_sent: Some(now), ..Folded::default() });
            let lead = was_held.then(|| format!("{count} more {kind} since the last alert."));
            let lines = texts.iter().map(|(subject, (text, holds))| match subject {
                _ if *holds => text.clone(),
                Some(subject) => format!("{subject} has had {kind}, which has cleared since. Nothing needs doing."),
                None => format!("{kind} has cleared since. Nothing needs doing."),
            });
            let text = lead.into_iter().chain(lines).collect::<Vec<_>>().join("\n");
            Alert { kind: kind.clone(), text, count, subjects: texts.into_keys().flatten().collect() }
        };
        self.kinds.iter_mut().filter(|(_, folded)| is_due(folded)).map(alert).collect()
    }

    pub fn send_due(&mut self, inbox: &Inbox, now: Instant) {
        for alert in self.take_due(now) {
            tracing::warn!("{}: {}", alert.kind, alert.text.replace('\n', " "));
            self.unstored.retain(|earlier| earlier.kind != alert.kind);
            self.unstored.push(alert);
        }
        self.unstored.retain(|alert| !store(inbox, alert));
    }

    /// Sends what is being folded too, since a stop would forget it.
    pub fn send_all(&mut self, inbox: &Inbox) {
        self.send_due(inbox, Instant::now() + FOLD);
    }
}

/// Returns whether the alert is dealt with: stored, or wanted by no destination.
fn store(inbox: &Inbox, alert: &Alert) -> bool {
    let (routed, activity) = (route(inbox, alert), inbox.activity.clone());
    !routed.has_destinations() || inbox.store.write(move |tx| routed.admit(tx, activity)).wait().is_ok()
}

/// For `hookbox send hookbox`.
pub fn test_alert(inbox: &Inbox) -> Routed {
    let text = "This is a test alert. Nothing needs doing.".to_owned();
    route(inbox, &Alert { kind: "hookbox.test".into(), text, count: 1, subjects: Vec::new() })
}

fn route(inbox: &Inbox, Alert { kind, text, count, subjects }: &Alert) -> Routed {
    // A chat service would take a sender's <!channel> or <link|label> for markup.
    let text = format!("hookbox: {}", text.replace('<', "‹").replace('>', "›"));
    let json = json!({ "type": kind, "text": text, "count": count, "subjects": subjects, "at": inbox.store.now() });
    let event = OwnEvent {
        key: None,
        kind: kind.clone(),
        caller: String::new(),
        entity: None,
        occurred_at: None,
        parent: None,
        json: json.to_string(),
    };
    let config = inbox.config();
    Routed::own(&config, config.alerts(), event)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chores::DestinationStatus;
    use crate::model::Reason;

    fn with_dead(dead: u64) -> Snapshot {
        let dead_by_reason = [(Reason::Rejected, dead)].into();
        let app = DestinationStatus {
            name: "app".into(),
            configured: true,
            dead,
            dead_by_reason,
            deaths: dead,
            ..Default::default()
        };
        Snapshot { running: true, destinations: vec![app], ..Snapshot::default() }
    }

    #[test]
    fn more_of_a_kind_wait_five_minutes_and_go_as_one_with_their_count() {
        let (mut alerts, start) = (Alerts::default(), Instant::now());
        let mut counts_at = |seconds, dead| {
            alerts.observe(&with_dead(dead));
            alerts.take_due(start + Duration::from_secs(seconds)).iter().map(|alert| alert.count).collect::<Vec<_>>()
        };
        assert_eq!(counts_at(0, 1), [1]);
        assert!(counts_at(10, 20).is_empty());
        assert!(counts_at(299, 50).is_empty());
        assert_eq!(counts_at(300, 50), [49]);
        assert!(counts_at(900, 50).is_empty());
        assert_eq!(counts_at(901, 51), [1]);
    }

    #[test]
    fn what_has_cleared_while_it_was_folded_asks_for_nothing() {
        let mut alerts = Alerts::default();
        alerts.observe(&with_dead(1));
        alerts.observe(&with_dead(0));
        let text = &alerts.take_due(Instant::now())[0].text;
        assert!(text.contains("cleared") && !text.contains("replay"), "{text}");
    }
}
