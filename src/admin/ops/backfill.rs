//! The inbox's side of `hookbox backfill`. The command itself speaks to the provider.

use serde::{Deserialize, Serialize};

use crate::admin::control::Client;
use crate::admin::{Admin, Error, Operation, Result};
use crate::backfill::{Admitted, Fetched, History, LocalRecords, Presence, Records};

#[derive(Serialize, Deserialize)]
pub struct SourceHistory(pub String);

impl Operation for SourceHistory {
    const NAME: &str = "backfill-history";
    type Output = History;

    fn run(self, admin: &Admin) -> Result<History> {
        let config = admin.inbox.config();
        let backfill = config.backfill(&self.0).map_err(|_| {
            Error::Failed(format!("the running server has no backfill for {}; reload it first", self.0))
        })?;
        Ok(History::read(&admin.inbox, &self.0, &backfill.listing)?)
    }
}

/// One call of [`Records`], for a source.
#[derive(Serialize, Deserialize)]
pub struct SweepStep(String, Step);

#[derive(Serialize, Deserialize)]
enum Step {
    LookUp(Vec<String>),
    Admit { events: Vec<Fetched>, dry_run: bool },
    NoteAskedFor(String),
}

/// Only the part that the step is about is filled in.
#[derive(Default, Serialize, Deserialize)]
pub struct StepResult {
    presences: Vec<Presence>,
    admitted: Admitted,
}

impl Operation for SweepStep {
    const NAME: &str = "backfill-step";
    type Output = StepResult;

    fn run(self, admin: &Admin) -> Result<StepResult> {
        let (Self(source, step), config, mut result) = (self, admin.inbox.config(), StepResult::default());
        let credentials = config.credentials(&source).map_err(anyhow::Error::from)?;
        let records = LocalRecords { inbox: &admin.inbox, config: &config, source: &source, credentials: &credentials };
        match step {
            Step::LookUp(keys) => result.presences = records.look_up(keys)?,
            Step::Admit { events, dry_run } => result.admitted = records.admit(events, dry_run)?,
            Step::NoteAskedFor(key) => records.note_asked_for(key)?,
        }
        Ok(result)
    }
}

/// A source's inbox as a command reaches it.
pub struct RemoteRecords<'a> {
    pub client: &'a Client,
    pub source: &'a str,
}

impl RemoteRecords<'_> {
    fn call(&self, step: Step) -> Result<StepResult> {
        self.client.call(SweepStep(self.source.to_owned(), step))
    }
}

impl Records for RemoteRecords<'_> {
    fn look_up(&self, keys: Vec<String>) -> anyhow::Result<Vec<Presence>> {
        Ok(self.call(Step::LookUp(keys))?.presences)
    }

    fn admit(&self, events: Vec<Fetched>, dry_run: bool) -> anyhow::Result<Admitted> {
        Ok(self.call(Step::Admit { events, dry_run })?.admitted)
    }

    fn note_asked_for(&self, key: String) -> anyhow::Result<()> {
        Ok(self.call(Step::NoteAskedFor(key)).map(drop)?)
    }
}
