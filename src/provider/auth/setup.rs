//! From `verify` tables and a source's settings to checks that are known to make sense.

use http::HeaderValue;

use super::{Auth, standard};
use crate::provider::preset::{Header, Scheme, SecretEncoding, SignedPart, Tolerance, Verify};
use crate::provider::{Invalid, Overrides, Preset};

impl Auth {
    pub fn new(preset: &Preset, overrides: &Overrides) -> Result<Self, Invalid> {
        let mut first = preset.verify.clone();
        apply(overrides, &mut first)?;
        let mut checks = Vec::new();
        for check in [first].into_iter().chain(preset.or_verify.iter().cloned()) {
            match check.scheme {
                Scheme::None if preset.or_verify.is_empty() => {}
                Scheme::Standard => checks.extend(standard::checks(check)?),
                Scheme::Basic => checks.push(Verify {
                    header: check.header.or(header("Authorization").ok()),
                    prefix: "Basic ".into(),
                    ..check
                }),
                _ => checks.push(check),
            }
        }
        if let Some(fault) = checks.iter().find_map(fault) {
            return Err(Invalid::new("provider", format!("in the preset's `verify`: {fault}")));
        }
        if let Some(tolerance) = overrides.tolerance {
            if tolerance != Tolerance::Off && !checks.iter().any(Verify::has_timestamp) {
                return Err(Invalid::new("tolerance", "this provider signs no time to compare: remove `tolerance`"));
            }
            checks.iter_mut().for_each(|check| check.tolerance = tolerance);
        }
        Ok(Self { checks })
    }
}

pub(super) fn header(name: &str) -> Result<Header, Invalid> {
    name.to_owned().try_into().map_err(|why: String| Invalid::new("header", why))
}

fn apply(overrides: &Overrides, check: &mut Verify) -> Result<(), Invalid> {
    let is_hmac = matches!(check.scheme, Scheme::HmacSha1 | Scheme::HmacSha256 | Scheme::HmacSha512);
    let is_plain = check.header.is_some() && (is_hmac || check.scheme == Scheme::Token);
    let settings = [
        ("header", &overrides.header, is_plain),
        ("prefix", &overrides.prefix, is_plain),
        ("algorithm", &overrides.algorithm, is_hmac),
        ("encoding", &overrides.encoding, is_hmac),
    ];
    if let Some((setting, ..)) = settings.iter().find(|(_, value, applies)| value.is_some() && !applies) {
        let message = format!("this provider has no `{setting}` to set: remove it, or use provider = \"hmac\"");
        return Err(Invalid::new(setting, message));
    }
    if let Some(name) = &overrides.header {
        let header = Some(header(name)?);
        // `Bearer` belongs to the Authorization header alone.
        if check.is_token() && !name.eq_ignore_ascii_case("authorization") {
            check.prefix.clear();
        }
        check.header = header;
    }
    if let Some(prefix) = &overrides.prefix {
        HeaderValue::from_str(prefix).map_err(|_| Invalid::new("prefix", "a prefix is one line, as \"sha256=\" is"))?;
        check.prefix.clone_from(prefix);
    }
    if let Some(algorithm) = &overrides.algorithm {
        check.scheme = match algorithm.to_ascii_lowercase().replace(['-', '_'], "").trim_start_matches("hmac") {
            "sha1" => Scheme::HmacSha1,
            "sha256" => Scheme::HmacSha256,
            "sha512" => Scheme::HmacSha512,
            _ => return Err(unknown("algorithm", algorithm, r#""sha256", "sha512" or "sha1""#)),
        };
    }
    if let Some(encoding) = &overrides.encoding {
        let known = r#""hex", "base64" or "base64url""#;
        check.encoding = encoding.parse().map_err(|_| unknown("encoding", encoding, known))?;
    }
    Ok(())
}

fn unknown(setting: &'static str, value: &str, known: &str) -> Invalid {
    Invalid::new(setting, format!("unknown {setting} {value:?}: write {known}"))
}

fn fault(check: &Verify) -> Option<&'static str> {
    let times = [check.timestamp_prefix.is_some(), check.timestamp_header.is_some(), check.timestamp_field.is_some()];
    let signs_time = check.signed.has(&SignedPart::Timestamp) || check.scheme == Scheme::Mercadopago;
    let is_public_key = matches!(check.scheme, Scheme::Ed25519 | Scheme::EcdsaP256);
    let (in_header, in_body) = (check.header.is_some(), !check.field.is_empty());
    let faults = [
        (check.scheme == Scheme::None, "scheme \"none\" accepts everything, so it cannot be one of several ways"),
        (!in_header && !in_body && check.query.is_none(), "say where the proof is, with `header` or `field`"),
        (in_body && (in_header || check.query.is_some()), "`field` goes in an `or_verify` of its own"),
        (check.query.is_some() && check.scheme != Scheme::Token, "only scheme \"token\" takes `query`"),
        (check.path_after_query && check.query.is_none(), "`path_after_query` needs the `query` that holds the token"),
        (
            check.one_time && (check.is_token() || check.each.is_some()),
            "`one_time` takes one signature for the request",
        ),
        (check.each.is_some() && !in_body, "`each` needs the `field` that holds each item's proof"),
        (check.is_token() && check.has_timestamp(), "a token has no time: remove the `timestamp_` setting"),
        (times.iter().filter(|set| **set).count() > 1, "keep only one of `timestamp_prefix`, `_header` and `_field`"),
        (signs_time && !check.has_timestamp(), "{timestamp} needs `timestamp_header`, `_prefix` or `_field`"),
        (
            check.has_timestamp() && !signs_time && (check.timestamp_field.is_none() || !check.covers_body()),
            "a time that is not signed proves nothing: put {timestamp} in `signed`",
        ),
        (check.timestamp_prefix.is_some() && check.separator.is_none(), "`timestamp_prefix` needs a `separator`"),
        (check.separator.as_deref() == Some(""), "`separator` is empty"),
        (
            in_body && !check.is_token() && check.covers_body(),
            "a signature inside the body cannot cover {body}: list its fields in `signed`",
        ),
        (
            is_public_key && check.secret_encoding == SecretEncoding::Text,
            "a public key needs `secret_encoding`: \"hex\" or \"base64\"",
        ),
        (
            check.twins.iter().any(|twin| twin.scheme.unwrap_or(check.scheme).hash().is_none()),
            "a twin's scheme is an HMAC",
        ),
    ];
    faults.into_iter().find_map(|(holds, fault)| holds.then_some(fault))
}
