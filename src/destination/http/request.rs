//! The HTTP request that an application gets: the provider's own, readdressed and signed afresh.

use http::Method;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, HOST};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::headers;
use super::settings::{HeaderText, Target};
use crate::destination::outgoing::{Outgoing, header_text};
use crate::model::{Outcome, Request};
use crate::provider::Signing;
use crate::template::Part;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What a configuration or a sender may write in a URL, and many servers refuse unless it is escaped.
const UNSENDABLE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>');

/// The error says why this event cannot be sent there.
pub(super) fn build(outgoing: &Outgoing, target: &Target) -> Result<Request, Outcome> {
    // The provider's proof is for the application, and a reshaped event that leaves this machine is not for that.
    let leaves_reshaped = outgoing.new_body.is_some() && !target.is_on_this_machine();
    let is_unsigned = target.signer.is_some() || leaves_reshaped;
    let mut request = if is_unsigned { outgoing.unsigned()? } else { outgoing.as_sent()? };
    let is_from_own_program = target.signer.is_some() && outgoing.sender.is_some_and(|it| it.is_generic);
    let is_for_stranger = target.is_partners || leaves_reshaped || is_from_own_program;
    headers::remove_hops(&mut request, !target.is_on_this_machine(), outgoing);
    if is_for_stranger {
        request.query.clear();
    }
    address(&mut request, &outgoing.render("url", &target.url.path_and_query, escape_in_url)?)?;
    if let Some(method) = &target.shape.method {
        request.method = method.clone();
    }
    let scheme = set_proxy_headers(&mut request, outgoing, target)?;
    request.remove_headers(|name| {
        target.shape.remove_headers.contains(name)
            || (is_for_stranger && !headers::is_for_anyone(name) && !target.shape.pass_headers.contains(name))
    });
    set_own_headers(&mut request, outgoing, target)?;

    let (id, now) = (outgoing.event.id.to_string(), outgoing.now);
    if let Some(signer) = target.signer_at(now) {
        signer.sign(&mut request, &id, now);
    } else if !leaves_reshaped
        && let Some((sender, credentials)) = outgoing.sender.and_then(|it| Some((it, it.credentials?)))
    {
        let url = match &target.sign_url {
            Some(template) => outgoing.render("sign_url", template, escape_in_url)?,
            None => format!("{scheme}://{}{}", request.header("host").unwrap_or_default(), request.path),
        };
        let narrowed = outgoing.new_body.is_some() || !outgoing.event.place.is_whole();
        match sender.provider.sign(credentials, &mut request, &Signing { url: &url, now, narrowed, id: &id }) {
            // A proof that lies in the provider's body has no place in a new one.
            Err(_) if outgoing.new_body.is_some() => sender.provider.strip_signatures(&mut request),
            signed => signed.map_err(Outcome::Rejected)?,
        }
        // Signing may have put one of them back.
        request.remove_headers(|name| target.shape.remove_headers.contains(name) && !target.sets(name));
    }
    set_length(&mut request);
    Ok(request)
}

pub fn set_length(request: &mut Request) {
    if !request.body.is_empty() || !matches!(request.method, Method::GET | Method::HEAD) {
        request.headers.insert(CONTENT_LENGTH, request.body.len().into());
    }
}

/// Gives `request` the path and query of a URL whose parts [`escape_in_url`] has filled in. Its own query follows.
pub fn address(request: &mut Request, rendered: &str) -> Result<(), Outcome> {
    let rendered = utf8_percent_encode(rendered, UNSENDABLE).to_string();
    let (path, own_query) = rendered.split_once('?').unwrap_or((&rendered, ""));
    // Servers resolve dot segments even when they are escaped, so no escaping makes one safe.
    let climbs = |segment| matches!(&*percent_decode_str(segment).decode_utf8_lossy(), "." | "..");
    if path.split('/').any(climbs) {
        return Err(Outcome::Rejected("this event would put `.` or `..` into the destination's path".into()));
    }
    let joint = if own_query.is_empty() || request.query.is_empty() { "" } else { "&" };
    request.query = format!("{own_query}{joint}{}", utf8_percent_encode(&request.query, UNSENDABLE));
    // The URL may begin with an optional piece that this event leaves out.
    request.path = if path.starts_with('/') { path.to_owned() } else { format!("/{path}") };
    Ok(())
}

pub fn escape_in_url(part: Part) -> String {
    if !part.is_subpath || part.before.contains('?') {
        return utf8_percent_encode(part.value, RESERVED).to_string();
    }
    // A subpath is a path already. Some servers take a backslash for a slash.
    part.value.replace('\\', "%5C")
}

/// Sets what a proxy would, and `Hookbox-*`. Returns the scheme that the application will believe was used.
fn set_proxy_headers(request: &mut Request, outgoing: &Outgoing, target: &Target) -> Result<&'static str, Outcome> {
    let public = outgoing.sender.and_then(|sender| sender.public_site);
    // A destination on this machine sees what it would behind nginx. Any other needs its own name to route by.
    let site = public.filter(|_| target.is_on_this_machine()).unwrap_or(&target.url.site);
    // A handler rebuilds a signed URL from these headers, so they must name the one that is signed.
    let signs_url = outgoing.sender.is_some_and(|sender| sender.provider.needs_public_url());
    let public = if signs_url && target.sign_url.is_none() && target.signer.is_none() { Some(site) } else { public };
    request.headers.insert(HOST, headers::value(&HOST, site.authority.as_str())?);
    headers::set_forwarded(request, outgoing, public)?;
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
                headers::value(name, &outgoing.render(name.as_str(), template, |part| header_text(part.value))?)?
            }
        };
        request.headers.insert(name, value);
    }
    Ok(())
}
