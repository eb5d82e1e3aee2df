use serde::{Deserialize, Serialize};

use super::show::as_text;
use crate::admin::{Admin, Operation, Result};
use crate::model::{Filter, State};
use crate::store::states::{self, StoredState};

const PAGE: usize = 500;

/// A page of volatile states, and the cursor of the next.
#[derive(Serialize, Deserialize)]
pub struct States {
    pub source: Option<String>,
    pub cursor: Option<u64>,
}

impl Operation for States {
    const NAME: &str = "states";
    type Output = (Vec<State>, Option<u64>);

    fn run(self, admin: &Admin) -> Result<Self::Output> {
        admin.check_names(&Filter { sources: self.source.iter().cloned().collect(), ..Filter::default() })?;
        let page =
            admin.inbox.store.read(|db| states::page(db, self.source.as_deref(), self.cursor.unwrap_or(0), PAGE))?;
        let next = page.get(PAGE - 1).map(|last| last.record.seq);
        Ok((page.into_iter().map(|stored| admin.state(stored)).collect(), next))
    }
}

impl Admin {
    pub(super) fn state(&self, StoredState { record, received }: StoredState) -> State {
        let value = as_text(&self.masked(&record.source, received.request.body));
        State { source: record.source, slot: record.key, kind: record.kind, updated_at: record.received_at, value }
    }
}
