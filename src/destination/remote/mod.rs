//! What the database servers, PostgreSQL and MySQL, share: their URL, the reading of a script, and a pool of connections.

mod pool;
mod reader;
mod url;

use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use secrecy::ExposeSecret;

use self::pool::Pool;
#[cfg(feature = "mysql")]
pub use self::reader::written_tables;
pub use self::reader::{Dialect, Query, tokens};
pub use self::url::{Address, Tls};
use super::script::{self, Bindings, Failure, Rows, Script, Statement};
use super::{Common, Fault, Fields, Kind, Traits, Transport};
use crate::model::Outcome;
use crate::setting::{Secret, Text};

/// For reaching a server and signing in.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A make of database server, set up to run one script.
pub trait Engine: Sized + Send + Sync + 'static {
    type Connection: Send;

    /// The setting that holds the URL.
    const KEY: &str;
    const DIALECT: Dialect;

    /// Whether the statement stays within the transaction, and can be rolled back.
    fn allows(statement: &Statement) -> bool;

    fn new(address: Address, script: Arc<Script>, queries: Vec<Query>) -> Result<Self, String>;

    fn connect(&self) -> impl Future<Output = Result<Self::Connection, String>> + Send;

    /// Readies a new connection for events, and creates `hookbox_applied` if it is missing.
    fn set_up(&self, connection: &mut Self::Connection) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Commits the marker and the script, unless the marker is there. A failure may leave the transaction open.
    fn apply(
        &self,
        connection: &mut Self::Connection,
        event: &Bindings,
    ) -> impl Future<Output = Result<Outcome, Failure>> + Send;

    fn roll_back(&self, connection: &mut Self::Connection) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Prepares the script, tries the rights that markers need, and changes nothing.
    fn check(&self, connection: &mut Self::Connection) -> impl Future<Output = Result<(), Failure>> + Send;
}

struct Settings<E> {
    url: Secret,
    ca: Option<PathBuf>,
    script: script::Settings,
    engine: PhantomData<E>,
}

pub fn read<E: Engine>(fields: &mut Fields) -> Result<Box<dyn Kind>, Fault> {
    Ok(Box::new(Settings::<E> {
        url: fields.take(E::KEY)?.expect("it chose this kind"),
        ca: fields.take_path("ca")?,
        script: script::Settings::take(fields, E::KEY)?,
        engine: PhantomData,
    }))
}

impl<E: Engine> Kind for Settings<E> {
    fn traits(&self) -> Traits {
        Traits { reads_ahead: true, ..self.script.traits() }
    }

    fn secrets(&self) -> Vec<&Secret> {
        vec![&self.url]
    }

    fn open(&self, common: Common, text: &Text) -> Result<Arc<dyn Transport>, Fault> {
        let url = self.url.read(text).map_err(Fault::at(E::KEY))?;
        let address = Address::parse(url.expose_secret(), E::DIALECT, self.ca.clone(), |path| text.resolve(path));
        let address = address.map_err(Fault::at(E::KEY))?;

        let (mut queries, concurrency) = (Vec::new(), common.concurrency);
        let script = Arc::new(self.script.load(common, |text| {
            let statements = reader::split(text, E::DIALECT)?;
            if let Some(refused) = statements.iter().find(|statement| !E::allows(statement)) {
                return Err(refused.refusal());
            }
            queries = statements.iter().map(|it| Query::of(it, E::DIALECT)).collect::<Result<_, _>>()?;
            Ok(statements)
        })?);
        let (is_remote, timeout) = (!address.is_this_machine(), script.timeout);
        let engine = E::new(address, script, queries).map_err(Fault::at(E::KEY))?;
        Ok(Arc::new(Pool::new(engine, concurrency, timeout, is_remote)))
    }
}

/// How long a statement waits for a lock before the database counts as busy. It is shorter than the timeout, so that
/// another's lock never makes a dead letter.
pub fn lock_timeout(script: &Script) -> Duration {
    (script.timeout / 2).min(Duration::from_secs(5))
}

/// The outcome for an event whose marker was there, from the marker's `rows` and `delivery`.
pub fn already_applied(marker: Option<(String, Option<String>)>, event: &Bindings) -> Result<Outcome, Failure> {
    let (rows, delivery) =
        marker.ok_or_else(|| Failure::Conflict("its row of hookbox_applied came and went".into()))?;
    Ok(Rows::from_json(&rows)?.into_outcome(delivery.as_ref() != Some(&event.delivery)))
}

/// No event is to blame when hookbox's own table cannot be used.
pub fn marker_failure(failure: Failure) -> Failure {
    match failure {
        Failure::Rejected(cause) => Failure::Outage(format!(
            "cannot use the table hookbox_applied: {cause}; the user needs SELECT, INSERT and UPDATE on it"
        )),
        other => other,
    }
}

/// For a user that may not run `create`.
pub fn creation_failure(failure: Failure, create: &str) -> Failure {
    match failure {
        Failure::Rejected(cause) => Failure::Outage(format!(
            "cannot create hookbox_applied: {cause}; have the database's owner run `{create}`, and grant this user \
             SELECT, INSERT and UPDATE on it"
        )),
        other => other,
    }
}
