//! The HTTP request that an application gets: the provider's own, readdressed and signed afresh.

use http::header::{AUTHORIZATION, CONNECTION, CONTENT_LENGTH, HOST};
use http::{HeaderName, HeaderValue, Method};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::settings::{HeaderText, Target};
use crate::destination::outgoing::{Outgoing, header_text};
use crate::model::{Outcome, Request};
use crate::provider::Signing;
use crate::template::Part;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What a configuration or a sender may write in a URL, and many servers refuse unless it is escaped.
const UNSENDABLE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>');

/// The error says why this event cannot be sent there.
pub fn build(outgoing: &Outgoing, target: &Target) -> Result<Request, Outcome> {
    let mut request = if target.signer.is_some() { outgoing.unsigned()? } else { outgoing.as_sent()? };
    let is_for_stranger =
        target.is_partners || (target.signer.is_some() && outgoing.sender.is_some_and(|it| it.is_generic));
    let is_body_changed = request.body.as_ptr() != outgoing.opened.received.request.body.as_ptr();
    remove_hop_headers(&mut request, target, is_body_changed);
    if is_for_stranger {
        request.query.clear();
    }
    address(&mut request, outgoing, target)?;
    let scheme = set_proxy_headers(&mut request, outgoing, target)?;
    request.remove_headers(|name| {
        target.shape.remove_headers.contains(name)
            || (is_for_stranger && !is_for_anyone(name) && !target.shape.pass_headers.contains(name))
    });
    set_own_headers(&mut request, outgoing, target)?;

    let (id, now) = (outgoing.event.id.to_string(), outgoing.now);
    if let Some(signer) = target.signer_at(now) {
        signer.sign(&mut request, &id, now);
    } else if let Some((sender, credentials)) = outgoing.sender.and_then(|it| Some((it, it.credentials?))) {
        let url = match &target.sign_url {
            Some(template) => outgoing.render("sign_url", template, escape_in_url)?,
            None => format!("{scheme}://{}{}", request.header("host").unwrap_or_default(), request.path),
        };
        let signing = Signing { url: &url, now, narrowed: !outgoing.event.place.is_whole(), id: &id };
        sender.provider.sign(credentials, &mut request, &signing).map_err(Outcome::Rejected)?;
        // Signing may have put one of them back.
        request.remove_headers(|name| target.shape.remove_headers.contains(name) && !target.sets(name));
    }
    if !request.body.is_empty() || !matches!(request.method, Method::GET | Method::HEAD) {
        request.headers.insert(CONTENT_LENGTH, request.body.len().into());
    }
    Ok(request)
}

/// The headers that a partner gets from the user's own application. Any other could be a cookie or a key.
fn is_for_anyone(name: &HeaderName) -> bool {
    let name = name.as_str();
    matches!(name, "host" | "content-type" | "content-encoding" | "user-agent" | "idempotency-key")
        || name.starts_with("hookbox-")
}

/// Removes what described the provider's connection, and what a sender could forge to pass for hookbox or a proxy.
fn remove_hop_headers(request: &mut Request, target: &Target, is_body_changed: bool) {
    let listed =
        request.headers.get_all(CONNECTION).iter().flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
    let listed: Vec<Vec<u8>> = listed.map(|name| name.trim_ascii().to_ascii_lowercase()).collect();
    let is_remote = !target.is_on_this_machine();
    request.remove_headers(|name| match name.as_str() {
        "connection" | "keep-alive" | "te" | "trailer" | "transfer-encoding" | "upgrade" | "expect" => true,
        "content-length" | "forwarded" | "x-real-ip" => true,
        // It is hookbox that reads the answer, and not the sender.
        "accept-encoding" => true,
        "content-md5" | "content-digest" | "digest" => is_body_changed,
        // Cloudflare refuses a request that seems to have passed through it already.
        text if is_remote && (text == "cdn-loop" || text.starts_with("cf-")) && !text.starts_with("cf-webhook-") => {
            true
        }
        text => {
            // CGI and its heirs read Hookbox_Id as Hookbox-Id.
            const FORGEABLE: [&str; 5] = ["hookbox-", "hookbox_", "x-forwarded-", "x_forwarded_", "proxy-"];
            FORGEABLE.iter().any(|prefix| text.starts_with(prefix)) || listed.iter().any(|it| it == text.as_bytes())
        }
    });
}

fn address(request: &mut Request, outgoing: &Outgoing, target: &Target) -> Result<(), Outcome> {
    let rendered = outgoing.render("url", &target.url.path_and_query, escape_in_url)?;
    let rendered = utf8_percent_encode(&rendered, UNSENDABLE).to_string();
    let (path, own_query) = rendered.split_once('?').unwrap_or((&rendered, ""));
    // Servers resolve dot segments even when they are escaped, so no escaping makes one safe.
    let climbs = |segment| matches!(&*percent_decode_str(segment).decode_utf8_lossy(), "." | "..");
    if path.split('/').any(climbs) {
        return Err(Outcome::Rejected("this event would put `.` or `..` into the destination's path".into()));
    }
    let joint = if own_query.is_empty() || request.query.is_empty() { "" } else { "&" };
    request.query = format!("{own_query}{joint}{}", utf8_percent_encode(&request.query, UNSENDABLE));
    request.path = path.to_owned();
    if let Some(method) = &target.shape.method {
        request.method = method.clone();
    }
    Ok(())
}

fn escape_in_url(part: Part) -> String {
    if !part.is_subpath || part.before.contains('?') {
        return utf8_percent_encode(part.value, RESERVED).to_string();
    }
    // A subpath is a path already. Some servers take a backslash for a slash.
    part.value.replace('\\', "%5C")
}

/// Sets what a proxy would, and `Hookbox-*`. Returns the scheme that the application will believe was used.
fn set_proxy_headers(request: &mut Request, outgoing: &Outgoing, target: &Target) -> Result<&'static str, Outcome> {
    let origin = &outgoing.opened.received.origin;
    let public = outgoing.sender.and_then(|sender| sender.public_site);
    // A destination on this machine sees what it would behind nginx. Any other needs its own name to route by.
    let site = public.filter(|_| target.is_on_this_machine()).unwrap_or(&target.url.site);
    // A handler rebuilds a signed URL from these headers, so they must name the one that is signed.
    let signs_url = outgoing.sender.is_some_and(|sender| sender.provider.needs_public_url());
    let public = if signs_url && target.sign_url.is_none() && target.signer.is_none() { Some(site) } else { public };
    let headers = [
        (HOST, site.authority.as_str()),
        (const { HeaderName::from_static("idempotency-key") }, &outgoing.event.id.to_string()),
        (const { HeaderName::from_static("x-forwarded-for") }, &origin.client),
        (
            const { HeaderName::from_static("x-forwarded-host") },
            public.map_or(&origin.host, |it| it.authority.as_str()),
        ),
        (const { HeaderName::from_static("x-forwarded-proto") }, public.map_or(&origin.scheme, |it| it.scheme())),
    ];
    for (name, text) in headers.into_iter().filter(|(_, text)| !text.is_empty()) {
        let value = header_value(&name, text)?;
        request.headers.insert(name, value);
    }
    for (name, value) in outgoing.headers() {
        request.headers.insert(name, value);
    }
    Ok(site.scheme())
}

/// Sets the headers of the destination's own settings.
fn set_own_headers(request: &mut Request, outgoing: &Outgoing, target: &Target) -> Result<(), Outcome> {
    if let Some(credentials) = &target.url.authorization {
        request.headers.insert(AUTHORIZATION, credentials.clone());
    }
    for (name, text) in &target.shape.headers {
        let value = match text {
            HeaderText::Fixed(value) => value.clone(),
            HeaderText::Template(template) => {
                header_value(name, &outgoing.render(name.as_str(), template, |part| header_text(part.value))?)?
            }
        };
        request.headers.insert(name, value);
    }
    Ok(())
}

fn header_value(name: &HeaderName, text: &str) -> Result<HeaderValue, Outcome> {
    text.try_into().map_err(|_| Outcome::Rejected(format!("the value of {name} is not one line of text")))
}
