use std::str::Utf8Chunk;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Waiting;
use crate::admin::{Admin, Error, Operation, Result};
use crate::model::{Attempt, Event, Filter, Opened, Received, Record, Status};
use crate::provider::mask_for_any_preset;
use crate::route::Objection;
use crate::store::events::{self, Provenance, Relatives};
use crate::store::{Connection, attempts};

/// One event with its request and every attempt.
#[derive(Serialize, Deserialize)]
pub struct Show {
    /// A seq, id or key.
    pub event: String,
    /// The most bytes of the body to return.
    pub body_limit: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Detail {
    #[serde(flatten)]
    pub event: Event,
    #[serde(flatten)]
    pub relatives: Relatives,
    /// Why the body could not be split.
    pub note: Option<String>,
    /// When its request first came, if that was refused then and readmitted.
    pub refused_at: Option<Timestamp>,
    /// For an unrouted event, the rules that turn it away today.
    pub turned_away_by: Vec<Objection>,
    /// For a variant, the fields in which it differs from the event whose key it reuses.
    pub differs_in: Vec<String>,
    /// Why each pending delivery has not gone yet.
    pub waiting: Vec<Waiting>,
    /// Backfill got it from the provider's API.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fetched: bool,
    pub request: Head,
    /// Inflated and narrowed to the event, with credentials masked. Bytes that are not UTF-8 are written `\xNN`.
    pub body: String,
    /// Its whole length, whatever the limit.
    pub body_bytes: usize,
    /// In order of time.
    pub attempts: Vec<Attempt>,
}

impl Detail {
    /// Why its delivery to `destination` waits, if that is pending.
    pub fn waiting_at(&self, destination: &str) -> Option<&Waiting> {
        self.waiting.iter().find(|waiting| *waiting.destination == *destination)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Head {
    pub method: String,
    pub path: String,
    pub query: String,
    pub headers: Vec<(String, String)>,
    pub client: String,
}

impl Operation for Show {
    const NAME: &str = "show";
    type Output = Detail;

    fn run(self, admin: &Admin) -> Result<Detail> {
        let record = admin.record(&self.event)?;
        let opened = admin.inbox.open(&record)?;
        Ok(admin.read(|db| admin.describe(db, &record, &opened, self.body_limit))?.0)
    }
}

impl Admin {
    /// Also returns the whole of the body that it gives as text.
    pub(super) fn describe(
        &self,
        db: &Connection,
        record: &Record,
        opened: &Opened,
        body_limit: usize,
    ) -> Result<(Detail, Bytes)> {
        let event = events::summary(db, record.seq)?.ok_or_else(pruned)?;
        let Provenance { note, refused_at, is_fetched } = events::provenance(db, record.seq)?.ok_or_else(pruned)?;
        let (relatives, mut attempts) = (events::relatives(db, record)?, attempts::of_event(db, record.seq)?);
        attempts.sort_by_key(|attempt| attempt.started_at);
        let (mut request, mut body) = (Head::default(), Bytes::new());
        let (mut turned_away_by, mut differs_in) = (Vec::new(), Vec::new());
        // What is left of an erased event's request belongs to the other events of its batch.
        if event.erased_at.is_none() {
            let mut received = opened.received.clone();
            if let Ok((_, endpoint)) = self.inbox.config().endpoint(&record.source) {
                endpoint.provider.mask_headers(&mut received.request);
            }
            request = Head::of(&received);
            body = self.masked(&record.source, opened.envelope(&record.place)?);
            if event.status == Status::Unrouted {
                turned_away_by = self.objections(record, opened)?;
            }
            if let Some(original) = relatives.variant_of {
                differs_in = self.differences(db, record, opened, original)?;
            }
        }
        let detail = Detail {
            waiting: self.waiting(db, &event)?,
            event,
            refused_at,
            relatives,
            note,
            turned_away_by,
            differs_in,
            fetched: is_fetched,
            request,
            body: as_text(&body[..body.len().min(body_limit)]),
            body_bytes: body.len(),
            attempts,
        };
        Ok((detail, body))
    }
}

impl Head {
    fn of(Received { request, origin }: &Received) -> Self {
        let headers = request.headers.iter().map(|(name, value)| (name.to_string(), as_text(value.as_bytes())));
        Self {
            method: request.method.to_string(),
            path: request.path.clone(),
            query: request.query.clone(),
            headers: headers.collect(),
            client: origin.client.clone(),
        }
    }
}

/// The bytes that an application gets for an event, in base64.
#[derive(Serialize, Deserialize)]
pub struct Body {
    pub event: String,
}

impl Operation for Body {
    const NAME: &str = "body";
    type Output = String;

    fn run(self, admin: &Admin) -> Result<String> {
        let (record, opened) = admin.open_event(&self.event)?;
        Ok(BASE64_STANDARD.encode(opened.forwarded(&record.place)?.body))
    }
}

impl Admin {
    fn record(&self, name: &str) -> Result<Record> {
        let seq = self.find_event(name, &Filter::default())?;
        self.inbox.store.read(|db| events::record(db, seq))?.ok_or_else(pruned)
    }

    pub(in crate::admin) fn open_event(&self, name: &str) -> Result<(Record, Opened)> {
        let record = self.record(name)?;
        let opened = self.inbox.open(&record)?;
        if self.inbox.store.read(|db| events::is_erased(db, record.seq))? {
            return Err(Error::NotFound(format!("event {} has been erased, so it has no body", record.seq)));
        }
        Ok((record, opened))
    }

    /// An event's seq and its body, or that of its `whole` request: inflated, with credentials masked.
    pub(in crate::admin) fn masked_body(&self, event: &str, whole: bool) -> Result<(u64, Bytes)> {
        let (record, opened) = self.open_event(event)?;
        let body = if whole { opened.plain } else { opened.envelope(&record.place)? };
        Ok((record.seq, self.masked(&record.source, body)))
    }

    /// An inflated body without the credentials that its provider puts there.
    pub(in crate::admin) fn masked(&self, source: &str, body: Bytes) -> Bytes {
        match self.inbox.config().sources.get(source).map(|source| &source.endpoint) {
            Some(Some(endpoint)) => endpoint.provider.mask(&body),
            Some(None) => body,
            None => mask_for_any_preset(body),
        }
    }

    /// Whether [`Admin::masked`] can change a body of this source.
    pub(super) fn may_mask(&self, source: &str) -> bool {
        match self.inbox.config().sources.get(source) {
            Some(source) => source.endpoint.as_ref().is_some_and(|endpoint| endpoint.provider.has_body_credentials()),
            None => true,
        }
    }
}

pub(super) fn pruned() -> Error {
    Error::NotFound("the event has just been pruned".into())
}

pub(super) fn as_text(bytes: &[u8]) -> String {
    let escape = |chunk: Utf8Chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    // Checking the whole is many times faster than going through it by chunks.
    str::from_utf8(bytes).map_or_else(|_| bytes.utf8_chunks().map(escape).collect(), str::to_owned)
}
