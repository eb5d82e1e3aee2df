//! Why an event has no deliveries.

use memchr::memmem;

use crate::admin::{Admin, Result};
use crate::expression::Values;
use crate::inbox;
use crate::model::{Opened, Record, Request, clipped};
use crate::provider::differences;
use crate::route::Objection;
use crate::store::{Connection, events};
use crate::template::{Names, Scope};

impl Admin {
    /// The rules that turn the event away today.
    pub(super) fn objections(&self, record: &Record, opened: &Opened) -> Result<Vec<Objection>> {
        let (config, request) = (self.inbox.config(), opened.narrowed(&record.place)?);
        let Some(source) = config.sources.get(&record.source) else { return Ok(Vec::new()) };
        let mut objections = source.routes.objections(Values::of(record, &request), &scope(&request, record));
        let masked = self.masked(&record.source, request.body.clone());
        for found in objections.iter_mut().flat_map(|objection| &mut objection.found) {
            let [is_in_body, is_shown] =
                [&request.body, &masked].map(|it| memmem::find(it, found.as_bytes()).is_some());
            *found = if is_in_body && !is_shown { "***".to_owned() } else { clipped(found, 200) };
        }
        Ok(objections)
    }

    /// The fields in which a variant differs from the event `original`. Empty if that has been pruned.
    pub(super) fn differences(
        &self,
        db: &Connection,
        record: &Record,
        opened: &Opened,
        original: u64,
    ) -> Result<Vec<String>> {
        let Some(original) = events::record(db, original)? else { return Ok(Vec::new()) };
        let (own, first) = (opened.narrowed(&record.place)?, inbox::open(db, &original)?.narrowed(&original.place)?);
        let config = self.inbox.config();
        let provider = config.endpoint(&record.source).ok().map(|(_, endpoint)| &endpoint.provider);
        Ok(differences(provider, &scope(&own, record), &scope(&first, &original)))
    }
}

fn scope<'a>(narrowed: &'a Request, record: &'a Record) -> Scope<'a> {
    Scope::of_event(
        narrowed,
        record.place.item_at,
        Names { source: &record.source, kind: &record.kind, caller: &record.caller },
    )
}
