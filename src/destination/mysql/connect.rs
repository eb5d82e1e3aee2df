//! Reaching a MySQL server, and the settings of hookbox's sessions.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Error, OptsBuilder, SslOpts};
use secrecy::ExposeSecret;

use super::describe;
use crate::destination::remote::{Address, Tls, lock_timeout};
use crate::destination::script::Script;
use crate::net::tls::read_certificates;

/// A wait for a lock lasts whole seconds, and must end before the script counts as too slow.
pub fn timeout(script: &Script) -> Duration {
    script.timeout.max(Duration::from_secs(2))
}

pub struct Session {
    pub conn: Conn,
    /// The server's `max_allowed_packet`.
    pub largest_packet: usize,
}

pub struct Connector {
    address: Address,
    /// Without TLS.
    options: OptsBuilder,
    settings: String,
    /// Under `prefer`, the last connection found no TLS. The server logs each try at it as an aborted connection.
    lacks_tls: AtomicBool,
}

impl Connector {
    pub fn new(address: Address, script: &Script) -> Result<Self, String> {
        if let Some(name) = address.session.keys().next() {
            return Err(format!("the URL option `{name}` is PostgreSQL's; remove it"));
        }
        address.ca.as_deref().map(read_certificates).transpose()?;
        let options = OptsBuilder::default()
            .ip_or_hostname(address.site.host())
            .tcp_port(address.site.port())
            .socket(address.socket.as_ref().map(|path| path.to_string_lossy()))
            .prefer_socket(false)
            .user(Some(&address.user))
            .pass(address.password.as_ref().map(|password| password.expose_secret()))
            .db_name(Some(&address.database))
            .stmt_cache_size(script.statements.len() + 8)
            // An UPDATE that sets a row to what it holds counts as a change, as on the other engines.
            .client_found_rows(true);

        let (lock, timeout) = (lock_timeout(script).as_secs().max(1), timeout(script));
        // Only MariaDB reads the first comment, and only MySQL the second. The two modes are what the reader assumes of
        // backslashes, and that a value which does not fit its column is an error.
        let settings = format!(
            "SET autocommit = 0, completion_type = NO_CHAIN, innodb_lock_wait_timeout = {lock}, lock_wait_timeout = {lock}, \
             wait_timeout = 90, sql_mode = concat(replace(@@sql_mode, 'NO_BACKSLASH_ESCAPES', ''), ',STRICT_ALL_TABLES') \
             /*M! , max_statement_time = {} */ /*!50708 , max_execution_time = {} */",
            timeout.as_secs_f64(),
            timeout.as_millis()
        );
        Ok(Self { address, options, settings, lacks_tls: AtomicBool::new(false) })
    }

    pub async fn connect(&self) -> Result<Session, String> {
        let tls = self.tls()?;
        self.open(tls).await.map_err(|error| {
            self.address.refusal(&match (&error, describe(&error)) {
                (Error::Driver(DriverError::NoClientSslFlagFromServer), _) => Tls::NOT_OFFERED.into(),
                (_, cause) if cause.contains("peer certificate") && self.address.ca.is_none() => {
                    format!("{cause}; to trust a private authority, name its file in `ca`")
                }
                (_, cause) => cause,
            })
        })
    }

    async fn open(&self, tls: Option<SslOpts>) -> Result<Session, Error> {
        let mut lacks_tls = self.lacks_tls.swap(false, Ordering::Relaxed);
        let mut conn = match Conn::new(self.options.clone().ssl_opts(tls.filter(|_| !lacks_tls))).await {
            Err(Error::Driver(DriverError::NoClientSslFlagFromServer)) if self.address.tls == Tls::Prefer => {
                lacks_tls = true;
                Conn::new(self.options.clone()).await?
            }
            result => result?,
        };
        self.lacks_tls.store(lacks_tls, Ordering::Relaxed);
        conn.query_drop(&*self.settings).await?;
        let largest_packet = conn.query_first("SELECT @@max_allowed_packet").await?.unwrap_or(usize::MAX);
        Ok(Session { conn, largest_packet })
    }

    /// The authorities are read for each connection, so that a new one needs no restart.
    fn tls(&self) -> Result<Option<SslOpts>, String> {
        let authorities = match (self.address.tls, &self.address.ca) {
            (Tls::Disable, _) => return Ok(None),
            (Tls::Prefer | Tls::Require, _) => {
                return Ok(Some(SslOpts::default().with_danger_accept_invalid_certs(true)));
            }
            (_, Some(ca)) => read_certificates(ca)?,
            (_, None) => rustls_native_certs::load_native_certs().certs,
        };
        // `verify-ca` checks the name too: the client's switch for that has no effect with this version of rustls.
        let authorities = authorities.iter().map(|certificate| certificate.to_vec().into()).collect();
        Ok(Some(SslOpts::default().with_disable_built_in_roots(true).with_root_certs(authorities)))
    }
}
