//! The sweeps that a server makes by itself: when, and from how far back.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::api::RateLimited;
use super::{Api, History, LocalRecords, Report, Sweep};
use crate::config::Settings;
use crate::inbox::Inbox;
use crate::model::{Name, counted, elapsed};
use crate::store::sweeps::{self, Position};

/// Each sweep goes this far back into the last one's span, for events that were slow to be listed.
const OVERLAP: Duration = Duration::from_mins(10);
/// How long a webhook is given to come first, unless that is more than half of `every`.
const GRACE: Duration = Duration::from_secs(5);
/// The pause after a failure. It doubles, up to `every`.
const FIRST_RETRY: Duration = Duration::from_secs(5);
/// How often a source that has had no webhook is looked at, so that its first is noted before it can be pruned.
const WATCH: Duration = Duration::from_secs(1);

/// A thread, while any source has `backfill`. Dropping this ends it.
#[derive(Default)]
pub struct Schedule(Mutex<Option<(oneshot::Sender<()>, JoinHandle<()>)>>);

impl Schedule {
    /// Ends the sweeps under way, and starts one for each source of `settings`.
    pub fn restart(&self, inbox: &Arc<Inbox>, settings: &Arc<Settings>) {
        self.stop();
        let started = if settings.api_keys.is_empty() { Ok(()) } else { self.start(inbox, settings) };
        let trouble = started.err().map(|error| format!("Backfill cannot start: {error}. Restart hookbox."));
        inbox.activity.set_trouble("backfill.stopped", trouble);
    }

    fn start(&self, inbox: &Arc<Inbox>, settings: &Arc<Settings>) -> std::io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (inbox, settings, (stop, stopped)) = (inbox.clone(), settings.clone(), oneshot::channel());
        let thread = thread::Builder::new().name("backfill".into()).spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    _ = join_all(settings.api_keys.keys().map(|source| keep_sweeping(&inbox, &settings, source))) => {}
                    _ = stopped => {}
                }
            });
        })?;
        *self.0.lock() = Some((stop, thread));
        Ok(())
    }

    pub fn stop(&self) {
        if let Some((stop, thread)) = self.0.lock().take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl Drop for Schedule {
    fn drop(&mut self) {
        self.stop();
    }
}

async fn keep_sweeping(inbox: &Inbox, settings: &Settings, source: &Name) {
    let Ok(backfill) = settings.config.backfill(source) else { return };
    let api = Api::new(backfill, &settings.api_keys[source], inbox.store.clock());
    let records = LocalRecords { inbox, config: &settings.config, source, credentials: &settings.credentials[source] };
    let mut retry = FIRST_RETRY;
    loop {
        let started = Instant::now();
        let pause = match turn(&api, &records).await {
            Ok(Turn::NoWebhookYet) => WATCH,
            Ok(Turn::Swept) => {
                retry = FIRST_RETRY;
                backfill.every.saturating_sub(started.elapsed())
            }
            Err(error) => {
                tracing::warn!("backfill of {source} failed: {error:#}");
                let pause = retry;
                retry = backfill.every.min(retry * 2);
                pause
            }
        };
        sleep(pause.min(backfill.every)).await;
    }
}

enum Turn {
    NoWebhookYet,
    Swept,
}

async fn turn(api: &Api<'_>, records: &LocalRecords<'_>) -> anyhow::Result<Turn> {
    let LocalRecords { inbox, source, .. } = *records;
    let History { mut position, restored_at, keys_since } = History::read(inbox, source, &api.backfill.listing)?;
    let Some(first_webhook_at) = position.first_webhook_at else { return Ok(Turn::NoWebhookYet) };
    save(inbox, source, &position).await?;
    sleep(position.not_before.map_or(Duration::ZERO, |time| elapsed(inbox.store.now(), time))).await;

    // From the start of the first webhook's second, within which the list's order decides.
    let first = Timestamp::from_second(first_webhook_at.as_second())?;
    let floors = [position.swept_until.map(|time| time - OVERLAP), restored_at, keys_since];
    let since = floors.into_iter().flatten().fold(first, Timestamp::max);
    let sweep = Sweep {
        api,
        records,
        since,
        first_key: position.first_webhook_key.as_deref().filter(|_| since == first),
        webhook_facts: position.webhook_facts.as_deref(),
        grace: GRACE.min(api.backfill.every / 2),
        takes_delivered: false,
        dry_run: false,
        folder: inbox.store.dir().path(),
        progress: &|_| {},
    };
    let report = sweep.run().await;
    announce(source, &report);

    let now = inbox.store.now();
    // An event that is dated ahead must not hide those that come before its time.
    position.swept_until = position.swept_until.max(report.swept_until).map(|time| time.min(now));
    position.failure = report.failure.as_ref().map(|error| format!("{error:#}"));
    position.not_before = report.failure.as_ref().and_then(|error| Some(now + error.downcast_ref::<RateLimited>()?.0));
    save(inbox, source, &position).await?;
    report.failure.map_or(Ok(Turn::Swept), Err)
}

/// Writes nothing if nothing has changed.
async fn save(inbox: &Inbox, source: &str, position: &Position) -> anyhow::Result<()> {
    if inbox.store.read(|db| sweeps::position(db, source))? != *position {
        let (source, position) = (source.to_owned(), position.clone());
        inbox.store.write(move |tx| sweeps::save(tx, &source, &position)).await?;
    }
    Ok(())
}

fn announce(source: &str, Report { fetched, requested, requested_before, .. }: &Report) {
    if *fetched > 0 {
        tracing::info!("backfill fetched {} that {source} had missed", counted(*fetched, "event"));
    }
    if *requested > 0 {
        tracing::info!("backfill asked for {} that {source} had missed", counted(*requested, "event"));
    }
    if *requested_before > 0 {
        let events = counted(*requested_before, "event");
        tracing::warn!("{source} still lacks {events} that backfill asked for; redeliver from the webhook's settings");
    }
}
