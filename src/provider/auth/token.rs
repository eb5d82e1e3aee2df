//! Tokens and passwords: in a header, the query or the body.
//!
//! A token in the query is stored as a mark, so that the application gets it the same way again:
//! `token` if it came only there, and `token=` if the header came too.

use sha2::{Digest, Sha256};

use super::{Auth, Credentials, in_body};
use crate::model::Request;
use crate::provider::edit::{change_parameter, set_header, set_parameter};
use crate::provider::preset::{Encoding, Scheme, Verify};
use crate::template::{Scope, form};

/// The caller, or the cause of the refusal.
pub(super) fn verify<'a>(check: &Verify, credentials: &'a Credentials, scope: &Scope) -> Result<&'a str, String> {
    if let Some(field) = check.field.first() {
        let mut first = None;
        return in_body::verify_each(check, scope, |item| {
            let caller = in_body::proofs(check, item)?.iter().find_map(|token| credentials.caller(token));
            let caller = caller.ok_or_else(|| format!("{field} is not the source's secret"))?;
            let is_same = *first.get_or_insert(caller) == caller;
            is_same.then_some(caller).ok_or_else(|| format!("{field} belongs to another caller than the first item's"))
        });
    }
    let header = check.header.as_ref().and_then(|header| Some((header, scope.request().headers.get(&header.name)?)));
    let in_header = header.and_then(|(_, value)| after_prefix(value.as_bytes(), &check.prefix));
    if let Some(caller) = readings(check, scope).iter().find_map(|token| credentials.caller(token)) {
        return Ok(caller);
    }
    if let Some(name) = check.query.as_ref().filter(|name| scope.query(name).is_some()) {
        return Err(format!("the token in ?{name}= is not the source's"));
    }
    let what = if check.scheme == Scheme::Basic { "user and password" } else { "token" };
    Err(match (header, in_header) {
        (Some((header, _)), Some(_)) => format!("wrong {what} in the {header} header"),
        (Some((header, _)), None) => format!("the {header} header is not of the form {}<{what}>", check.prefix),
        (None, _) => {
            let header = check.header.iter().map(|header| format!("no {header} header"));
            let places: Vec<_> = header.chain(check.query.iter().map(|name| format!("no ?{name}="))).collect();
            format!("the {what} is missing: {}", places.join(" and "))
        }
    })
}

/// All that the request's token could be taken for: first by its header, then by its query.
pub(super) fn readings(check: &Verify, scope: &Scope) -> Vec<Vec<u8>> {
    let value = check.header.as_ref().and_then(|header| scope.request().headers.get(&header.name));
    let mut readings = match value.and_then(|value| after_prefix(value.as_bytes(), &check.prefix)) {
        Some(encoded) if check.scheme == Scheme::Basic => basic_readings(encoded).unwrap_or_default(),
        token => Vec::from_iter(token.map(<[u8]>::to_vec)),
    };
    if let Some(token) = check.query.as_ref().and_then(|name| scope.query(name)) {
        let before_path = memchr::memrchr(b'/', &token).filter(|_| check.path_after_query).map(|at| &token[..at]);
        for token in [Some(&*token), before_path].into_iter().flatten().filter(|token| !token.is_empty()) {
            // People paste base64 tokens into URLs without escaping their plus signs.
            let as_pasted = token.iter().map(|&byte| if byte == b' ' { b'+' } else { byte }).collect();
            readings.extend([token.to_vec(), as_pasted]);
        }
    }
    readings
}

fn after_prefix<'a>(value: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let (start, token) = value.trim_ascii().split_at_checked(prefix.len())?;
    (start.eq_ignore_ascii_case(prefix.as_bytes()) && !token.is_empty()).then(|| token.trim_ascii())
}

/// A Basic secret is `user:password`, or a password with no colon that goes with any user.
fn basic_readings(encoded: &[u8]) -> Option<Vec<Vec<u8>>> {
    let pair = Encoding::Base64.decode(encoded)?;
    let password = pair[memchr::memchr(b':', &pair)? + 1..].to_vec();
    let is_bare = !password.is_empty() && !password.contains(&b':');
    Some([pair].into_iter().chain(is_bare.then_some(password)).collect())
}

/// Sends the token the way it came. A header that the destination has set stays.
pub(super) fn present(check: &Verify, request: &mut Request, token: &str) -> Result<(), String> {
    let mut came_only_in_query = false;
    if let Some(name) = &check.query {
        came_only_in_query = request.query.split('&').any(|field| field == name);
        let filled = format!("{name}={}", form::encode(token.as_bytes()));
        let fill = |field: &str| Some(if is_mark(field, name) { filled.clone() } else { field.into() });
        request.query = change_parameter(&request.query, name, fill);
    }
    let header = check.header.as_ref().filter(|header| !request.headers.contains_key(&header.name));
    if let Some(header) = header.filter(|_| !came_only_in_query) {
        let value = match check.scheme {
            Scheme::Basic if token.contains(':') => Encoding::Base64.encode(token.as_bytes()),
            Scheme::Basic => Encoding::Base64.encode(format!("hookbox:{token}").as_bytes()),
            _ => token.to_owned(),
        };
        set_header(request, &header.name, &format!("{}{value}", check.prefix))?;
    }
    Ok(())
}

pub(super) fn present_as_provider(check: &Verify, request: &mut Request, token: &str) -> Result<(), String> {
    match (&check.header, &check.query) {
        (Some(_), _) => present(check, request, token)?,
        (None, Some(name)) => set_parameter(request, name, token.as_bytes()),
        (None, None) => in_body::write_each(check, request, |_, _| Ok(token.to_owned()))?,
    }
    Ok(())
}

fn is_mark(field: &str, name: &str) -> bool {
    matches!(field.strip_prefix(name), Some("" | "="))
}

impl Auth {
    pub fn token_digests(&self, scope: &Scope) -> Vec<[u8; 32]> {
        let tokens = self.checks.iter().filter(|check| check.is_token()).flat_map(|check| readings(check, scope));
        tokens.map(|token| Sha256::digest(token).into()).collect()
    }

    pub fn mark_query_tokens(&self, request: &mut Request) {
        for (check, name) in self.query_tokens(&request.query) {
            let has_header = check.header.as_ref().is_some_and(|header| request.headers.contains_key(&header.name));
            let mark = if has_header { format!("{name}=") } else { name.to_owned() };
            request.query = change_parameter(&request.query, name, |field| {
                (!form::split_field(field.as_bytes()).1.is_empty()).then(|| mark.clone())
            });
        }
    }

    /// A parameter that has a value stays: it is the destination's own.
    pub fn remove_query_marks(&self, request: &mut Request) {
        for (_, name) in self.query_tokens(&request.query) {
            request.query =
                change_parameter(&request.query, name, |field| (!is_mark(field, name)).then(|| field.into()));
        }
    }

    pub fn query_without_tokens(&self, query: &str) -> String {
        self.query_tokens(query).fold(query.to_owned(), |query, (_, name)| change_parameter(&query, name, |_| None))
    }

    fn query_tokens<'a>(&'a self, query: &str) -> impl Iterator<Item = (&'a Verify, &'a str)> + use<'a> {
        let checks = if query.is_empty() { &[][..] } else { &self.checks };
        checks.iter().filter_map(|check| Some((check, check.query.as_deref()?)))
    }
}
