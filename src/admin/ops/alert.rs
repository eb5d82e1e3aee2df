use serde::{Deserialize, Serialize};

use crate::admin::{Admin, Error, Operation, Result};
use crate::chores::test_alert;
use crate::model::ALERT_SOURCE;

/// Raises an alert that says that it is a test.
#[derive(Serialize, Deserialize)]
pub struct TestAlert;

impl Operation for TestAlert {
    const NAME: &str = "test-alert";
    type Output = ();

    fn run(self, admin: &Admin) -> Result<()> {
        let (routed, activity) = (test_alert(&admin.inbox), admin.inbox.activity.clone());
        if !routed.has_destinations() {
            return Err(Error::Usage(format!(
                "no destination takes alerts; add one with sources = [\"{ALERT_SOURCE}\"], and run `hookbox reload`"
            )));
        }
        admin.inbox.store.write(move |tx| routed.admit(tx, activity)).wait()?;
        Ok(())
    }
}
