//! Why a pending delivery has not gone yet, in the words that `show`, the API and the panel all use.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::activity::{Cause, Health};
use crate::admin::{Admin, Result};
use crate::config::Destination;
use crate::model::{Delivery, Event, Name, Status, elapsed, printable, rough};
use crate::store::waiting::{self, Standing};
use crate::store::{Connection, partners, queue};

#[derive(Clone, Serialize, Deserialize)]
pub struct Waiting {
    pub destination: Name,
    pub reason: WaitReason,
    /// One sentence, safe to print, with commands between backticks.
    pub text: String,
    /// The event of its entity that has to go first.
    pub behind: Option<u64>,
}

/// A delivery has the first of these that holds.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitReason {
    InFlight,
    /// Its source or destination has left the configuration.
    Removed,
    Paused,
    /// No server runs.
    Stopped,
    /// Its partner cannot be called.
    Partner,
    Down,
    Held,
    /// Its destination's `delay` is not over.
    Delay,
    Behind,
    Retry,
    /// No consumer has asked for it.
    Consumer,
    Slowed,
    Queued,
}

/// All that decides it.
struct Circumstances<'a> {
    event: &'a Event,
    delivery: &'a Delivery,
    standing: Standing,
    settings: Option<&'a Destination>,
    /// `source` or `destination`, with the name that the configuration lacks.
    removed: Option<(&'static str, &'a Name)>,
    is_paused: bool,
    is_partner_unreachable: bool,
    /// `None` if no server runs.
    health: Option<Health>,
    now: Timestamp,
}

impl Admin {
    /// An entry for each of the event's pending deliveries.
    pub(super) fn waiting(&self, db: &Connection, event: &Event) -> Result<Vec<Waiting>> {
        let (config, mut all) = (self.inbox.config(), Vec::new());
        for delivery in event.deliveries.iter().filter(|delivery| delivery.status == Status::Pending) {
            let destination = &delivery.destination;
            let standing = waiting::standing(db, event.seq, &delivery.lane())?;
            let (Some(mut standing), settings) = (standing, config.destinations.get(destination)) else { continue };
            standing.behind.take_if(|_| settings.is_none_or(|it| !it.ordered));
            let partner = delivery.partner.as_ref().map(|name| partners::get(db, name)).transpose()?;
            let removed = [
                (!config.destinations.contains_key(destination)).then_some(("destination", destination)),
                (!config.sources.contains_key(&event.source)).then_some(("source", &event.source)),
            ];
            let health = || self.inbox.activity.statistics().destinations.get(destination).cloned().unwrap_or_default();
            let circumstances = Circumstances {
                event,
                delivery,
                standing,
                settings: settings.map(|it| &**it),
                removed: removed.into_iter().flatten().next(),
                is_paused: queue::paused(db)?.contains(destination),
                is_partner_unreachable: partner.flatten().is_some_and(|partner| !partner.can_be_called()),
                health: self.server.map(|_| health()),
                now: self.inbox.store.now(),
            };
            let ((reason, text), behind) = (circumstances.explain(), circumstances.standing.behind);
            all.push(Waiting { destination: destination.clone(), reason, text, behind });
        }
        Ok(all)
    }
}

impl Circumstances<'_> {
    fn explain(&self) -> (WaitReason, String) {
        let (Delivery { destination, partner, .. }, source) = (self.delivery, &self.event.source);
        if self.standing.is_in_flight && self.health.is_some() {
            return (WaitReason::InFlight, "It is in flight: an attempt has begun, and has no answer yet.".into());
        }
        if let Some((what, name)) = self.removed {
            let cure = format!("Put it back, give its new name `was = \"{name}\"`, or discard the delivery.");
            return (WaitReason::Removed, format!("The {what} {name} has left the configuration. {cure}"));
        }
        if self.is_paused {
            return (
                WaitReason::Paused,
                format!("{destination} is paused; `hookbox resume {destination}` lets it go."),
            );
        }
        let Some(health) = &self.health else {
            return (WaitReason::Stopped, "No server is running; it goes when one starts.".into());
        };
        if let Some(partner) = partner.as_ref().filter(|_| self.is_partner_unreachable) {
            let cure = format!("`hookbox partner set {partner} --url URL` lets it go");
            return (WaitReason::Partner, format!("{partner} has no URL, or has answered 410; {cure}."));
        }
        match health.down.as_ref().map(|down| &down.cause) {
            Some(Cause::Unreachable(cause) | Cause::Failing(cause)) => {
                (WaitReason::Down, format!("{destination} is down: {}. It goes when that is over.", printable(cause)))
            }
            Some(Cause::Refusing(cause)) if self.standing.is_parked => {
                let text =
                    format!("It is held, as {destination} turns away the events of {source}: {}.", printable(cause));
                (WaitReason::Held, text)
            }
            _ => self.place_in_queue(health),
        }
    }

    fn place_in_queue(&self, health: &Health) -> (WaitReason, String) {
        let Delivery { destination, retry_at, cause, .. } = self.delivery;
        let delayed = self.standing.delayed_since.zip(self.settings.and_then(|it| it.delay));
        if let Some(due_at) = delayed.map(|(since, delay)| since + delay).filter(|due_at| *due_at > self.now) {
            let wait = rough(elapsed(self.now, due_at));
            return (WaitReason::Delay, format!("It waits out the delay of {destination}, and is due in {wait}."));
        }
        if let Some(earlier) = self.standing.behind {
            return (WaitReason::Behind, format!("It is behind event {earlier} of the same entity, which goes first."));
        }
        if let Some(due_at) = retry_at.filter(|due_at| *due_at > self.now) {
            let wait = rough(elapsed(self.now, due_at));
            let text = match cause {
                Some(cause) => format!("The next retry is in {wait}, after: {}.", printable(cause)),
                None => format!("It is due in {wait}."),
            };
            return (WaitReason::Retry, text);
        }
        if self.settings.is_some_and(Destination::is_pulled) {
            return (WaitReason::Consumer, "It waits for a consumer, such as `hookbox listen`, to ask for it.".into());
        }
        if let Some(until) = health.held_until.filter(|until| *until > self.now) {
            let wait = rough(elapsed(self.now, until));
            return (WaitReason::Slowed, format!("{destination} has asked for a pause, which ends in {wait}."));
        }
        match health.slowed_to {
            Some(rate) => (WaitReason::Slowed, format!("{destination} has slowed delivery to {rate:.1} a second.")),
            None if self.standing.is_replay => {
                (WaitReason::Queued, "It waits its turn among the replays, which new events overtake.".into())
            }
            None => (WaitReason::Queued, "It is due, and waits its turn in the queue.".into()),
        }
    }
}
