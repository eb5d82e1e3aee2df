//! hookbox's words, as types: request, item, event, delivery, attempt. Also time and text as people type and read them.

mod attempt;
mod coding;
mod count;
mod event;
mod filter;
mod id;
mod item;
mod partner;
mod record;
mod rename;
mod request;
mod text;
mod time;
mod token;

pub use attempt::{Answer, Attempt, Next, Outcome};
pub use coding::{InflateError, decoder};
pub use count::{Count, Tally};
pub use event::{Delivery, Event, Reason, State, Status};
pub use filter::{Filter, parse_word};
pub use id::{EventId, random};
pub use item::{Item, Place, Slot};
pub use partner::{Partner, destination_of, lane, split_lane};
pub use record::{LARGEST_BODY, Opened, Record, Unreadable};
pub use rename::{Rename, Role};
pub use request::{Origin, Received, Request};
pub use text::{clipped, counted, is_unprintable, nearest, printable, printable_lines, unknown_name};
pub use time::{Clock, elapsed, local, parse_duration, parse_moment, parse_time, rough};
pub use token::{has_bearer_among, new_token, token_digest};

/// The name of a source or destination. Every event carries some, so they are shared.
pub type Name = std::sync::Arc<str>;

/// The built-in source whose events are hookbox's own alerts.
pub const ALERT_SOURCE: &str = "hookbox";

/// Marks what `hookbox send` posts, which backfill must not take for a real webhook.
pub const SAMPLE_HEADER: &str = "hookbox-sample";

/// For property tests: every run tries the same cases, and none leaves a file behind.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
