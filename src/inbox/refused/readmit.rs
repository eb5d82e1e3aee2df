//! Verifying kept requests again, and making events of those that now pass.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Head;
use crate::config::{Endpoint, Settings};
use crate::inbox::{DeadLetter, Inbox, NotStored, Routed};
use crate::model::{EventId, Name, Received, elapsed};
use crate::provider::{Arrival, KeyRequest, Keyring, Step, Verdict};
use crate::store::refused::{self, Row};
use crate::store::{self, arrivals, keys, numbering, queue};

/// What one step looks at, at most.
const PAGE: usize = 200;
const PAGE_BYTES: usize = 4 << 20;
const PAGE_TIME: Duration = Duration::from_millis(100);
/// For each source in one pass, since any kept request may be a forger's.
const MOST_FETCHES: usize = 8;

/// Puts a provider's key into the keyring, if it can be had. Blocks.
type FetchKey = fn(&Endpoint, &Keyring, &KeyRequest, Timestamp);

/// A pass over the kept requests, and what it has found so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Readmission {
    pub source: Option<String>,
    /// Also takes items with no key, which may repeat a retry that got in.
    pub takes_keyless: bool,
    pub dry_run: bool,
    /// Requests that passed and were taken, and the new and known items in them.
    pub readmitted: u64,
    pub events: u64,
    pub duplicates: u64,
    /// Requests that passed, and stay: for an item with no key, or for being older than `dedupe_window`.
    pub keyless: u64,
    pub too_old: u64,
    pub still_refused: u64,
    pub is_done: bool,
    /// The last id that was looked at.
    after: Option<i64>,
    /// The documents of keys that this pass has asked for.
    fetched: BTreeMap<Name, BTreeSet<String>>,
}

/// A request that now passes.
struct Passed {
    id: i64,
    refused_at: Timestamp,
    routed: Routed,
    /// False if items were left out that an operator may still want.
    is_whole: bool,
}

impl Readmission {
    pub fn new(source: Option<String>, takes_keyless: bool, dry_run: bool) -> Self {
        Self { source, takes_keyless, dry_run, ..Self::default() }
    }

    /// Carries the pass on by a page. Blocks.
    pub fn step(&mut self, inbox: &Inbox, settings: &Settings, fetch: FetchKey) -> anyhow::Result<()> {
        if self.after.is_none() {
            inbox.settle_refused()?;
        }
        let page = inbox.refused_page(self.source.as_deref(), self.after.unwrap_or(i64::MIN), PAGE)?;
        self.is_done = page.is_empty();
        let (mut passed, mut bytes, started) = (Vec::new(), 0, Instant::now());
        for (id, _) in page {
            self.after = Some(id);
            let row = inbox.with_refused(|db| refused::load(db, id))?;
            let one = row.and_then(|row| self.verify(id, row, settings, fetch, inbox.store.now()));
            bytes += one.as_ref().map_or(0, |(_, bytes)| *bytes);
            passed.extend(one.map(|(one, _)| one));
            if bytes > PAGE_BYTES || started.elapsed() > PAGE_TIME {
                break;
            }
        }
        if passed.is_empty() {
            return Ok(());
        }
        if self.dry_run { self.count(inbox, &passed) } else { self.admit(inbox, settings, passed) }
    }

    /// Also returns the size of its body, once inflated.
    fn verify(
        &mut self,
        id: i64,
        row: Row,
        settings: &Settings,
        fetch: FetchKey,
        now: Timestamp,
    ) -> Option<(Passed, usize)> {
        let (Row { summary, head, body }, config) = (row, &settings.config);
        let verified = || {
            let (source, head) = (config.sources.get(&summary.source)?, serde_json::from_slice::<Head>(&head).ok()?);
            let (endpoint, mut request) = (source.endpoint.as_ref()?, head.request(body)?);
            let (provider, credentials) = (&endpoint.provider, &settings.credentials[&source.name]);
            let arrival =
                Arrival { source: &source.name, url: head.url.as_deref(), now: summary.at, max_body: config.max_body };
            let mut step = provider.receive_again(credentials, &mut request, &arrival, &head.terms)?;
            // A request for another account was refused before its key was fetched.
            if let Step::FetchKey(wanted) = &step {
                let fetched = self.fetched.entry(source.name.clone()).or_default();
                if fetched.len() < MOST_FETCHES && fetched.insert(wanted.document.clone()) {
                    fetch(endpoint, &credentials.keyring, wanted, now);
                    step = provider.receive_again(credentials, &mut request, &arrival, &head.terms)?;
                }
            }
            let Step::Done(Verdict::Accepted(accepted)) = step else { return None };
            provider.strip_credentials(&mut request);
            Some((source, Received { request, origin: head.origin }, accepted))
        };
        let Some((source, received, mut accepted)) = verified() else {
            self.still_refused += 1;
            return None;
        };
        // Its keys may have been forgotten, so nothing could tell whether a retry got in.
        if config.dedupe_window.is_some_and(|window| elapsed(summary.at, now) > window) {
            self.too_old += 1;
            return None;
        }
        // States are left out, since a later value may have come meanwhile.
        accepted.items.retain(|item| item.slot.is_none());
        let is_whole = self.takes_keyless || accepted.items.iter().all(|item| item.key.is_some());
        self.keyless += u64::from(!is_whole);
        accepted.items.retain(|item| is_whole || item.key.is_some());
        for (index, item) in accepted.items.iter_mut().enumerate() {
            // The same each time, so that a pass which is cut short or runs beside another repeats nothing.
            item.key.get_or_insert_with(|| format!("readmitted:{id}:{index}"));
        }
        if !is_whole && accepted.items.is_empty() {
            return None;
        }
        let bytes = accepted.plain.len();
        let routed = Routed::new(config, source, received, accepted);
        Some((Passed { id, refused_at: summary.at, routed, is_whole }, bytes))
    }

    fn count(&mut self, inbox: &Inbox, passed: &[Passed]) -> anyhow::Result<()> {
        let ids: Vec<EventId> = passed.iter().flat_map(|it| it.routed.ids()).collect();
        let distinct = ids.iter().copied().collect();
        let known = (ids.len() + inbox.store.read(|db| keys::seqs_of(db, &distinct))?.len() - distinct.len()) as u64;
        self.readmitted += passed.iter().filter(|it| it.is_whole).count() as u64;
        (self.events, self.duplicates) = (self.events + ids.len() as u64 - known, self.duplicates + known);
        Ok(())
    }

    /// The requests leave their file only once the inbox has them.
    fn admit(&mut self, inbox: &Inbox, settings: &Settings, passed: Vec<Passed>) -> anyhow::Result<()> {
        let (activity, config) = (inbox.activity.clone(), settings.config.clone());
        let is_deferred = passed.iter().any(|it| it.routed.is_deferred());
        let commit = inbox.store.write(move |tx| {
            let forgot_at = store::inbox::forgot_at(tx)?;
            let admit = |Passed { id, refused_at, mut routed, is_whole }| {
                let first_seq = numbering::next_seq(tx)?;
                let receipt = routed.admit_webhook(tx, config.min_free, config.dedupe_window, activity.clone())?;
                // The provider's retry may have got in and been delivered, and its key been lost since.
                if Some(refused_at) <= forgot_at {
                    while queue::queue_deferred(tx)? {}
                    DeadLetter::FORGOTTEN.apply_from(tx, first_seq, &config, &activity)?;
                }
                arrivals::mark_readmitted(tx, first_seq, refused_at).map(|()| (id, is_whole, receipt))
            };
            passed.into_iter().map(admit).collect::<store::Result<Vec<_>>>()
        });
        let mut taken = Vec::new();
        for (id, is_whole, receipt) in commit.wait()? {
            match receipt {
                Ok(receipt) => {
                    (self.events, self.duplicates) = (self.events + receipt.new, self.duplicates + receipt.duplicate);
                    taken.extend(is_whole.then_some(id));
                }
                Err(NotStored::TokenReused | NotStored::KeyReused) => self.still_refused += 1,
                Err(error) => return Err(error.into()),
            }
        }
        while is_deferred && inbox.store.write(queue::queue_deferred).wait()? {}
        self.readmitted += taken.len() as u64;
        inbox.with_refused(|db| taken.iter().try_for_each(|id| refused::remove_readmitted(db, *id)))
    }
}
