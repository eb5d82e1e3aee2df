//! What `hookbox check` says of the streams behind a subject.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_nats::jetstream::context::GetStreamByNameErrorKind;
use async_nats::jetstream::stream::{Config, Info, RetentionPolicy};

use super::{Session, message};
use crate::model::{Name, printable, rough};
use crate::template::Template;

/// As long as Stripe, among others, goes on retrying.
const PROVIDERS_RETRY_FOR: Duration = Duration::from_hours(72);

impl Session {
    /// Returns warnings, or an error if events would have nowhere to go.
    pub async fn check(&self, sources: &[Name]) -> Result<Vec<String>, String> {
        let (mut streams, mut missing, mut warnings) = (BTreeMap::new(), Vec::new(), Vec::new());
        for pattern in patterns(&self.target.subject, sources) {
            match self.stream_for(&pattern).await {
                Ok(Some(Info { config: stream, state, .. })) => {
                    check_retention(&stream, state.consumer_count, &mut warnings)?;
                    if !stream.subjects.iter().any(|subject| covers(subject, &pattern)) {
                        warnings.push(format!(
                            "stream {} takes only some of {pattern}; an event whose subject no stream takes will wait",
                            stream.name
                        ));
                    }
                    streams.insert(stream.name.clone(), stream);
                }
                Ok(None) => missing.push(pattern),
                Err(_) if self.jetstream_is_off() => {
                    return Err("JetStream is off on this server; start it with `nats-server --jetstream`".into());
                }
                Err(error) => {
                    let advice = "the cluster may have no leader, or this user no access to $JS.API.STREAM.>";
                    return Ok(vec![format!("cannot ask which stream takes {pattern} ({error}); {advice}")]);
                }
            }
        }
        if !missing.is_empty() {
            return Err(no_stream(&missing.join(",")));
        }
        Ok(warnings.into_iter().chain(streams.values().filter_map(short_window)).map(printable).collect())
    }

    async fn stream_for(&self, pattern: &str) -> Result<Option<Info>, async_nats::Error> {
        match self.jetstream.stream_by_subject(pattern).await {
            Ok(name) => Ok(Some(self.jetstream.get_stream(name).await?.cached_info().clone())),
            Err(error) if error.kind() == GetStreamByNameErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

/// A stream that drops messages once they are read forgets their IDs when its server restarts, since it rebuilds its
/// duplicate window from the messages that it still has.
fn check_retention(stream: &Config, consumers: usize, warnings: &mut Vec<String>) -> Result<(), String> {
    let name = printable(&stream.name);
    let cure = "use a stream with limits retention (`--retention=limits`)";
    let repeats = "after its server restarts it no longer knows the messages that were read, and stores a repeat again";
    match stream.retention {
        RetentionPolicy::Limits => {}
        RetentionPolicy::WorkQueue => return Err(format!("stream {name} is a work queue: {repeats}; {cure}")),
        RetentionPolicy::Interest if consumers == 0 => {
            return Err(format!(
                "stream {name} has interest retention and no consumer, so it acknowledges each message and keeps none; {cure}"
            ));
        }
        RetentionPolicy::Interest => warnings.push(format!("stream {name} has interest retention: {repeats}; {cure}")),
    }
    Ok(())
}

/// The subjects that these sources' events may get, with `*` for a token that depends on the event.
fn patterns(subject: &Template, sources: &[Name]) -> BTreeSet<String> {
    let outlines = sources.iter().flat_map(|source| subject.outlines(&message::escape(source), "*"));
    let widen = |outline: String| {
        outline.split('.').map(|token| if token.contains('*') { "*" } else { token }).collect::<Vec<_>>().join(".")
    };
    outlines.map(widen).collect()
}

/// Whether a stream's `subject` takes everything that `pattern` stands for.
fn covers(subject: &str, pattern: &str) -> bool {
    let mut wanted = pattern.split('.');
    for token in subject.split('.') {
        match wanted.next() {
            Some(_) if token == ">" => return true,
            Some(wanted) if token == "*" || token == wanted => {}
            _ => return false,
        }
    }
    wanted.next().is_none()
}

fn no_stream(subjects: &str) -> String {
    let hours = PROVIDERS_RETRY_FOR.as_secs() / 3600;
    format!(
        "no stream takes {subjects}; run `nats stream add hooks --subjects='{subjects}' --dupe-window={hours}h \
         --defaults`, or add to the subjects of a stream that you have"
    )
}

fn short_window(Config { name, duplicate_window, max_age, .. }: &Config) -> Option<String> {
    let hours = PROVIDERS_RETRY_FOR.as_secs() / 3600;
    // The server allows no window longer than it keeps messages.
    let is_short_lived = !max_age.is_zero() && *max_age < PROVIDERS_RETRY_FOR;
    let age = if is_short_lived { format!(" --max-age={hours}h") } else { String::new() };
    (*duplicate_window < PROVIDERS_RETRY_FOR).then(|| {
        format!(
            "the duplicate window of stream {name} is {}, and providers retry for days: a later retry that reaches \
             another hookbox is stored twice; run `nats stream edit {name} --dupe-window={hours}h{age}`",
            rough(*duplicate_window)
        )
    })
}
