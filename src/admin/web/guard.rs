//! Who gets to see the panel, and what a browser may do with it.
//!
//! SameSite keeps other sites out, but not another port of this host, so each request's origin is checked as well.
//! A session holds only under the host name that it signed in with, which leaves DNS rebinding nothing to use.

use std::net::IpAddr;
use std::sync::LazyLock;

use askama::Template;
use axum::Extension;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

use super::blocking;
use super::query::Query;
use crate::admin::Admin;
use crate::admin::ops::SESSION_LIFE;

const COOKIE: &str = "hookbox_";
/// Each costs a look-up, and anyone can send them.
const MOST_COOKIES: usize = 32;
/// Even the style sheet needs a session, so the page that says so carries its own.
const LOCKED_STYLE: &str = "body{font:16px/1.6 system-ui,sans-serif;max-width:30rem;margin:20vh auto;padding:0 1.5rem}\
                            h1{font-size:1.3rem}pre{background:#8882;padding:.7rem 1rem;border-radius:8px}";

static POLICY: LazyLock<HeaderValue> = LazyLock::new(|| {
    let locked_style = BASE64_STANDARD.encode(Sha256::digest(LOCKED_STYLE));
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self' 'sha256-{locked_style}'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    );
    policy.try_into().expect("the policy is one line of ASCII")
});

#[derive(Clone)]
pub struct Session(String);

#[derive(Template)]
#[template(config = "src/admin/web/askama.toml", path = "locked.html")]
struct Locked {
    title: &'static str,
}

fn locked(status: StatusCode, title: &'static str) -> Response {
    (status, Html(Locked { title }.to_string())).into_response()
}

/// The cause would be a stranger's to read; `hookbox status` gives it.
fn unavailable() -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, "The panel is unavailable. Run `hookbox status` to see why.\n").into_response()
}

pub async fn harden(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, POLICY.clone());
    for (name, value) in [
        ("cache-control", "no-store"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        // With `no-referrer`, browsers would send the panel's own forms with `Origin: null`.
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ] {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub async fn require_session(State(admin): State<Admin>, mut request: Request, next: Next) -> Response {
    let (host, tokens) = (host_name(request.headers()), cookies(request.headers()));
    let found = blocking(move || {
        let valid = |token: String| admin.is_signed_in(&token, &host).map(|is| is.then_some(token)).transpose();
        tokens.into_iter().find_map(valid).transpose()
    });
    match found.await {
        Err(_) => unavailable(),
        Ok(None) => locked(StatusCode::UNAUTHORIZED, "Sign in to hookbox"),
        Ok(Some(_)) if !is_own(request.method(), request.headers()) => {
            let text = "Refused: this request did not come from the panel's own pages. \
                        A proxy in front must pass Host and Origin on unchanged.\n";
            (StatusCode::FORBIDDEN, text).into_response()
        }
        Ok(Some(token)) => {
            request.extensions_mut().insert(Session(token));
            next.run(request).await
        }
    }
}

pub async fn sign_in(State(admin): State<Admin>, method: Method, headers: HeaderMap, query: Query) -> Response {
    // A HEAD is some program's look at the link, and must not use it up.
    let link = query.get("token").filter(|_| method == Method::GET).unwrap_or_default().to_owned();
    let host = host_name(&headers);
    match blocking(move || admin.sign_in(link, host)).await {
        Ok(Some(session)) => {
            (set_cookie(&headers, &session, SESSION_LIFE.as_secs()), Redirect::to("/")).into_response()
        }
        Ok(None) => locked(StatusCode::UNAUTHORIZED, "This link has been used, or has expired"),
        Err(_) => unavailable(),
    }
}

pub async fn sign_out(
    State(admin): State<Admin>,
    Extension(session): Extension<Session>,
    headers: HeaderMap,
) -> Response {
    match blocking(move || admin.sign_out(session.0)).await {
        Ok(()) => (set_cookie(&headers, "", 0), Redirect::to("/")).into_response(),
        Err(_) => unavailable(),
    }
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn authority(headers: &HeaderMap) -> Option<Authority> {
    text(headers, "host")?.parse().ok()
}

/// Without its port, and with one name for loopback: a tunnel changes both.
fn host_name(headers: &HeaderMap) -> String {
    let name = authority(headers).map(|it| it.host().to_ascii_lowercase()).unwrap_or_default();
    let is_loopback = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    if is_loopback { "localhost".to_owned() } else { name }
}

/// Named for the port, so that tunnels to two servers do not sign each other out.
fn set_cookie(headers: &HeaderMap, token: &str, seconds: u64) -> [(header::HeaderName, String); 1] {
    let port = authority(headers).and_then(|it| it.port_u16()).unwrap_or(0);
    let secure = if text(headers, "x-forwarded-proto") == Some("https") { "; Secure" } else { "" };
    [(
        header::SET_COOKIE,
        format!("{COOKIE}{port}={token}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"),
    )]
}

fn cookies(headers: &HeaderMap) -> Vec<String> {
    // As bytes, since another program's cookie on this host may not be ASCII.
    let all = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    let ours = all.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(COOKIE)?.split_once('='));
    ours.map(|(_, token)| token.to_owned()).take(MOST_COOKIES).collect()
}

/// Whether the operator made this request, rather than a page of another origin.
fn is_own(method: &Method, headers: &HeaderMap) -> bool {
    let is_read = matches!(*method, Method::GET | Method::HEAD);
    let is_followed_link = is_read && text(headers, "sec-fetch-dest") == Some("document");
    let site = text(headers, "sec-fetch-site");
    if !is_followed_link && site.is_some_and(|site| site != "same-origin" && site != "none") {
        return false;
    }
    match text(headers, "origin") {
        Some(origin) => origin
            .split_once("://")
            .zip(text(headers, "host"))
            .is_some_and(|((_, from), host)| from.eq_ignore_ascii_case(host)),
        None => is_read || site == Some("same-origin"),
    }
}
