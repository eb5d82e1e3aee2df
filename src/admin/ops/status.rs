use serde::{Deserialize, Serialize};

use crate::admin::{Admin, Operation, Result, Running};
use crate::chores::{Problem, Snapshot, notes, problems};

/// The condition of everything, and what to do about it.
#[derive(Serialize, Deserialize)]
pub struct Status;

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub problems: Vec<Problem>,
    pub notes: Vec<Problem>,
    #[serde(flatten)]
    pub snapshot: Snapshot,
}

impl Operation for Status {
    const NAME: &str = "status";
    type Output = Report;

    fn run(self, admin: &Admin) -> Result<Report> {
        let mut snapshot = Snapshot::take(&admin.inbox, admin.server.map(|server| server.started_at))?;
        admin.inbox.store.read(|db| snapshot.add_details(db))?;
        Ok(Report { problems: problems(&snapshot), notes: notes(&snapshot), snapshot })
    }
}

/// Where the server listens, if one runs.
#[derive(Serialize, Deserialize)]
pub struct Server;

impl Operation for Server {
    const NAME: &str = "server";
    type Output = Option<Running>;

    fn run(self, admin: &Admin) -> Result<Self::Output> {
        Ok(admin.server)
    }
}
