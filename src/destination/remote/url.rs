//! A database's URL. It may hold a password, so no error repeats it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use http::uri::Authority;
use percent_encoding::percent_decode_str;
use secrecy::SecretString;

use super::Dialect;
use crate::model::unknown_name;
use crate::setting::Site;

/// Each option, and what other clients call it.
const OPTIONS: [(&str, &[&str]); 9] = [
    ("sslmode", &["ssl-mode", "ssl_mode"]),
    ("sslrootcert", &["ssl-ca", "ssl_ca"]),
    ("host", &["socket", "unix_socket"]),
    ("port", &[]),
    ("user", &[]),
    ("password", &[]),
    ("dbname", &[]),
    ("application_name", &[]),
    ("options", &[]),
];
/// These tune an application's own client, and may stay in a URL that hookbox shares with it.
const IGNORED: [&str; 5] = ["charset", "connect_timeout", "connection_limit", "pgbouncer", "pool_timeout"];

pub struct Address {
    /// The host and port.
    pub site: Site,
    /// For PostgreSQL, the socket's folder.
    pub socket: Option<PathBuf>,
    pub user: String,
    pub password: Option<SecretString>,
    pub database: String,
    pub tls: Tls,
    /// The authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// PostgreSQL's `application_name` and `options`.
    pub session: BTreeMap<&'static str, String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tls {
    Disable,
    /// Unverified, and only if the server offers it.
    Prefer,
    /// Unverified.
    Require,
    /// From an authority in `ca`, for any host.
    VerifyCa,
    VerifyFull,
}

impl Address {
    pub fn parse(
        url: &str,
        dialect: Dialect,
        ca: Option<PathBuf>,
        resolve: impl Fn(&Path) -> PathBuf,
    ) -> Result<Self, String> {
        let (schemes, default_port) = match dialect {
            Dialect::Postgres => (["postgres", "postgresql"], "5432"),
            Dialect::Mysql => (["mysql", "mariadb"], "3306"),
        };
        let malformed = || {
            let form = format!("{}://user:password@host:{default_port}/database", schemes[0]);
            format!("write the URL like {form}, with any punctuation in the password percent-encoded")
        };
        let (scheme, rest) = url.split_once("://").ok_or_else(malformed)?;
        let (userinfo, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        // With one of these before the `@`, a piece of the password could be taken for the host, and be shown.
        if !schemes.contains(&&*scheme.to_lowercase()) || userinfo.contains(['/', '?']) {
            return Err(malformed());
        }
        let (user, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (place, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (host, port) = place.rsplit_once(':').filter(|_| !place.ends_with(']')).unwrap_or((place, ""));

        let mut parts = BTreeMap::new();
        let in_place = [("user", user), ("password", password), ("host", host), ("port", port), ("dbname", database)];
        for (name, value) in in_place.into_iter().chain(options(query)?).filter(|(_, value)| !value.is_empty()) {
            let value = percent_decode_str(value).decode_utf8().map_err(|_| malformed())?;
            parts.insert(name, value.into_owned());
        }
        let (host, socket) = match parts.remove("host") {
            Some(path) if path.starts_with('/') => ("localhost".into(), Some(path.into())),
            host => (host.unwrap_or("localhost".into()), None),
        };
        let port: u16 = parts.remove("port").as_deref().unwrap_or(default_port).parse().map_err(|_| malformed())?;
        let authority: Authority = format!("{host}:{port}").parse().map_err(|_| malformed())?;
        let site = Site { https: false, authority };

        let named_ca = parts.remove("sslrootcert");
        let has_ca = ca.is_some() || named_ca.is_some();
        let ca = ca.or(named_ca.filter(|name| name != "system").map(|name| resolve(name.as_ref())));
        let tls = match parts.remove("sslmode").map(|mode| tls_mode(&mode)).transpose()? {
            _ if socket.is_some() => Tls::Disable,
            None if site.is_this_machine() && !has_ca => Tls::Prefer,
            Some(Tls::Prefer | Tls::Require | Tls::VerifyCa) if ca.is_some() => Tls::VerifyCa,
            // Anyone can get a certificate from one of the system's authorities, so there the name must count.
            None | Some(Tls::VerifyCa) => Tls::VerifyFull,
            Some(Tls::Prefer | Tls::Require) if has_ca => Tls::VerifyFull,
            Some(mode) => mode,
        };
        let (user, password) = (parts.remove("user").ok_or_else(malformed)?, parts.remove("password").map(Into::into));
        let database = parts.remove("dbname").or((dialect == Dialect::Postgres).then(|| user.clone()));
        Ok(Self { site, socket, user, password, database: database.ok_or_else(malformed)?, tls, ca, session: parts })
    }

    pub fn is_this_machine(&self) -> bool {
        self.site.is_this_machine()
    }

    /// The error for a server that was reached and did not let hookbox in.
    pub fn refusal(&self, cause: &str) -> String {
        let place = self.socket.as_ref().map_or(self.site.authority.to_string(), |path| path.display().to_string());
        format!("cannot connect to {place}: {cause}")
    }
}

impl Tls {
    pub const NOT_OFFERED: &str =
        "the server offers no TLS; turn it on there or, on a network that you trust, add ?sslmode=disable to the URL";
}

/// A misspelt `sslmode` must not pass unnoticed, so an unknown option is an error.
fn options(query: &str) -> Result<Vec<(&'static str, &str)>, String> {
    let mut found = Vec::new();
    for option in query.split('&').filter(|option| !option.is_empty()) {
        let (name, value) = option.split_once('=').ok_or("write each of the URL's options like sslmode=require")?;
        let name = name.to_lowercase();
        match OPTIONS.iter().find(|(known, others)| *known == name || others.contains(&&*name)) {
            Some((known, _)) => found.push((*known, value)),
            None if IGNORED.contains(&&*name) => {}
            None => return Err(unknown_name("URL option", &name, OPTIONS.map(|(known, _)| known))),
        }
    }
    Ok(found)
}

fn tls_mode(name: &str) -> Result<Tls, String> {
    match &*name.to_lowercase().replace('_', "-") {
        "disable" | "disabled" => Ok(Tls::Disable),
        "allow" | "prefer" | "preferred" => Ok(Tls::Prefer),
        "require" | "required" => Ok(Tls::Require),
        "verify-ca" => Ok(Tls::VerifyCa),
        "verify-full" | "verify-identity" => Ok(Tls::VerifyFull),
        _ => Err("sslmode must be disable, prefer, require, verify-ca or verify-full".into()),
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    fn parse(url: &str) -> Result<Address, String> {
        Address::parse(url, Dialect::Postgres, None, Path::to_owned)
    }

    #[test]
    fn tls_is_verified_off_this_machine_unless_the_url_says_otherwise() {
        for (rest, tls) in [
            ("db.example/shop", Tls::VerifyFull),
            ("10.0.0.5", Tls::VerifyFull),
            ("localhost/shop?host=db.example", Tls::VerifyFull),
            ("db.example?sslmode=verify-ca", Tls::VerifyFull),
            ("db.example?sslmode=require&sslrootcert=system", Tls::VerifyFull),
            ("db.example?sslmode=require&sslrootcert=ca.pem", Tls::VerifyCa),
            ("db.example?SSL-MODE=REQUIRED", Tls::Require),
            ("db.example?sslmode=disable", Tls::Disable),
            ("[::1]/shop", Tls::Prefer),
            ("/shop?host=/run/postgresql", Tls::Disable),
        ] {
            assert_eq!(parse(&format!("postgres://app@{rest}")).unwrap().tls, tls, "{rest}");
        }
    }

    #[test]
    fn a_password_is_decoded_and_is_in_no_error() {
        let address = parse("postgresql://app:p@ss:%2F+@[::1]:6432/shop").unwrap();
        assert_eq!((address.password.unwrap().expose_secret(), address.site.port()), ("p@ss:/+", 6432));
        for url in
            ["app:hunter2", "app:12/hunter2@db", "db?password=a@hunter2", "a:hunter2@db?sslmod=x", "a:hunter2@d b"]
        {
            assert!(parse(&format!("postgres://{url}")).is_err_and(|error| !error.contains("hunter2")), "{url}");
        }
    }
}
