//! Routing a stored event again, by the current configuration.

use anyhow::Context;

use super::{Inbox, LastOpened};
use crate::model::{Event, Name};
use crate::store::events;
use crate::template::Names;

impl Inbox {
    /// The destinations that want each of `events` today.
    pub fn reroute(&self, events: &[Event]) -> anyhow::Result<Vec<Vec<Name>>> {
        let config = self.config();
        let mut last = LastOpened::default();
        let mut reroute = |event: &Event| {
            let Some(source) = config.sources.get(&event.source) else { return Ok(Vec::new()) };
            let (kind, caller) = (event.kind.as_deref().unwrap_or(""), event.caller.as_deref().unwrap_or(""));
            let names = Names { source: &event.source, kind, caller };
            if !source.routes.read_the_request() {
                return Ok(source.routes.destinations(
                    names,
                    &Default::default(),
                    &Default::default(),
                    &Default::default(),
                ));
            }
            let stored =
                self.store.read(|db| Ok(events::record(db, event.seq)?.map(|it| (last.get(db, &it), it.place))))?;
            // It has been pruned since it was found.
            let Some((opened, place)) = stored else { return Ok(Vec::new()) };
            let opened = opened.and_then(|opened| opened.pieces(&place).map(drop).map(|()| opened));
            let opened = opened.with_context(|| format!("cannot route event {}", event.seq))?;
            Ok(source.routes.destinations(names, &opened.received.request, &opened.plain, &place))
        };
        events.iter().map(&mut reroute).collect()
    }
}
