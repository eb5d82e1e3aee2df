//! Routing a stored event again, by the current configuration.

use std::sync::Arc;

use super::{Inbox, LastOpened};
use crate::model::{Event, Name, Place};
use crate::store::events;
use crate::template::Names;

impl Inbox {
    /// The destinations that want each of `events` today.
    pub fn reroute(&self, events: &[Event]) -> anyhow::Result<Vec<Vec<Name>>> {
        let config = self.config();
        let mut last = LastOpened::default();
        let mut reroute = |event: &Event| {
            let Some(source) = config.sources.get(&event.source) else { return Ok(Vec::new()) };
            let (mut opened, mut place) = (Arc::default(), Place::default());
            if source.routes.read_the_request() {
                let stored = self.store.read(|db| {
                    let Some(record) = events::record(db, event.seq)? else { return Ok(None) };
                    Ok(last.get(db, record.request)?.map(|opened| (opened, record.place)))
                })?;
                (opened, place) = stored.unwrap_or_default();
            }
            let (kind, caller) = (event.kind.as_deref().unwrap_or(""), event.caller.as_deref().unwrap_or(""));
            let names = Names { source: &event.source, kind, caller };
            Ok(source.routes.destinations(names, &opened.received.request, &opened.plain, &place))
        };
        events.iter().map(&mut reroute).collect()
    }
}
