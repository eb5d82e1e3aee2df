//! Logs go to the journal under systemd, and to standard error otherwise.

use std::collections::HashMap;
use std::io::{Write, stderr};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::callsite::Identifier;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

/// Each warning in the code may be logged this often in a window, so a flood costs a few lines.
const BURST: u32 = 10;
const WINDOW: Duration = Duration::from_mins(1);

pub fn start() {
    let journal = stderr_is_the_journal().then(|| tracing_journald::layer().ok()).flatten();
    let plain = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false).log_internal_errors(false);
    tracing_subscriber::registry()
        .with(journal.is_none().then_some(plain))
        .with(journal)
        // Libraries may log URLs and headers.
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO))
        .with(RateLimit::default())
        .init();
}

fn stderr_is_the_journal() -> bool {
    let stream = rustix::fs::fstat(stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    std::env::var("JOURNAL_STREAM").is_ok_and(|journal| stream == Ok(journal))
}

/// For each place that logs: when its window began, and its lines since.
#[derive(Default)]
struct RateLimit(Mutex<HashMap<Identifier, (Instant, u32)>>);

impl<S: Subscriber> Layer<S> for RateLimit {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        if *event.metadata().level() > Level::WARN {
            return true;
        }
        let mut windows = self.0.lock();
        let (since, lines) = windows.entry(event.metadata().callsite()).or_insert((Instant::now(), 0));
        if since.elapsed() > WINDOW {
            (*since, *lines) = (Instant::now(), 0);
        }
        *lines = lines.saturating_add(1);
        if *lines == BURST + 1 {
            let _ = writeln!(stderr(), "more lines like the last are left out for a minute; see `hookbox tail`");
        }
        *lines <= BURST
    }
}
