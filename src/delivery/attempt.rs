//! One attempt, from its mark to its outcome. This is the only part of a delivery that runs off the writer's thread.

use std::sync::{Arc, Weak};
use std::time::Instant;

use tokio::sync::{Notify, OnceCell};

use super::conclusion::Conclusion;
use super::mailbox::{Mailbox, Message, Report};
use super::scheduler::{Cost, Signal, Subject};
use crate::config::Settings;
use crate::destination::{Outgoing, Transport};
use crate::inbox::{Inbox, SharedOpened};
use crate::model::{Clock, Name, Opened, Outcome, Record, Unreadable};
use crate::store::queue::Entry;
use crate::store::requests::Packed;

/// More memory than this is worth a transaction of its own when it is freed, since another attempt may be waiting for it.
const LARGE_COST: usize = 128 << 10;

/// An attempt that the scheduler has begun.
pub struct Job {
    pub lane: Name,
    pub subject: Subject,
    /// `None` for a volatile state.
    pub entry: Option<Entry>,
    pub record: Record,
    /// `None` for a large one, which is opened once for all the items and destinations that need it.
    pub request: Option<Packed>,
    pub cost: Cost,
    /// It is a retry that goes before its time, as a probe.
    pub is_early: bool,
}

/// A large request, which the first attempt that needs it opens.
pub type SharedRequest = Arc<OnceCell<SharedOpened>>;

/// What every attempt uses.
pub struct Shared {
    /// Weak, since the inbox owns the writer, and that owns this.
    pub inbox: Weak<Inbox>,
    pub clock: Clock,
    pub mailbox: Mailbox,
    /// Notified when a commit has stored an undecided event.
    pub has_undecided: Arc<Notify>,
}

/// Tells the scheduler when an attempt has let go of its memory.
struct Held(Cost, Arc<Shared>);

impl Drop for Held {
    fn drop(&mut self) {
        let Self(cost, shared) = self;
        let is_large = cost.shared.is_some() || cost.own > LARGE_COST;
        if is_large {
            shared.mailbox.send(Message::Released(*cost));
        } else {
            shared.mailbox.send_without_waking(Message::Released(*cost));
        }
    }
}

pub async fn run(
    mut job: Job,
    large: Option<SharedRequest>,
    transport: Arc<dyn Transport>,
    settings: Arc<Settings>,
    shared: Arc<Shared>,
) {
    let (started_at, started) = (shared.clock.now(), Instant::now());
    let request = job.request.take();
    let (mut may_repeat, mut signal) = (false, Signal::Nothing);
    let outcome = match open(&job, request, large, &settings, &shared).await {
        Ok(outgoing) => {
            may_repeat = outgoing.may_repeat;
            let outcome = transport.send(outgoing).await;
            signal = Signal::of(&outcome);
            outcome
        }
        Err(outcome) => outcome,
    };
    let Job { lane, subject, entry, record, is_early, .. } = job;
    let kind = record.kind.clone();
    let conclusion = match entry {
        Some(entry) => {
            let timing = (started_at, started.elapsed());
            Conclusion::of_attempt(entry, record, outcome, &settings.config, may_repeat, is_early, timing)
        }
        None => Conclusion::of_state(record, outcome),
    };
    shared.mailbox.send(Message::Ended(Report { lane, transport, subject, kind, signal, conclusion }.into()));
}

/// The event as it is to go out. `request` has been taken from `job`.
pub async fn open<'a>(
    job: &'a Job,
    request: Option<Packed>,
    large: Option<SharedRequest>,
    settings: &'a Settings,
    shared: &Arc<Shared>,
) -> Result<Outgoing<'a>, Outcome> {
    let Job { lane, entry, record, cost, .. } = job;
    let memory = Box::new(Held(*cost, shared.clone()));
    let destination = settings.config.destination_of(lane).expect("it was claimed under these settings");
    let opened = match request {
        Some(request) => Arc::new(request.open(record)?),
        None => open_large(record, &large.unwrap_or_default(), shared).await?,
    };
    let outgoing = Outgoing {
        event: record,
        sender: settings.config.sender(&record.source, settings.credentials.get(&record.source)),
        attempt: entry.as_ref().map_or(1, |entry| entry.attempts + 1),
        replay: entry.as_ref().map_or(0, |entry| entry.replay),
        queued_at: entry.as_ref().map_or(record.received_at, |entry| entry.queued_at),
        now: shared.clock.now(),
        may_repeat: destination.may_repeat(&opened.received.request.method),
        opened,
        memory,
        new_body: None,
    };
    outgoing.reshaped(destination.body.as_ref())
}

async fn open_large(record: &Record, large: &SharedRequest, shared: &Shared) -> Result<Arc<Opened>, Outcome> {
    let open = async || {
        let (inbox, record) = (shared.inbox.clone(), record.clone());
        let stopping = Unreadable::Unavailable("hookbox is stopping".into());
        let opened = tokio::task::spawn_blocking(move || inbox.upgrade().ok_or(stopping)?.open_shared(&record)).await;
        opened.map_err(|error| Unreadable::Unavailable(error.to_string()))?
    };
    let opened = large.get_or_try_init(open).await?.for_item(record);
    opened.ok_or_else(|| Outcome::Rejected("it was erased or overwritten before its attempt could read it".into()))
}
