//! The HTTP request that an application gets: the provider's own, readdressed and signed afresh.

use http::header::{AUTHORIZATION, CONNECTION, CONTENT_LENGTH, HOST};
use http::{HeaderName, HeaderValue, Method};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::parcel::{Parcel, header_text};
use crate::config::{HeaderText, HttpTarget};
use crate::model::Request;
use crate::provider::Signing;
use crate::template::Part;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What may be written in a URL in the configuration, and not sent as it is.
const UNSENDABLE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// The error says why this event cannot be sent there.
pub fn request(parcel: &Parcel, target: &HttpTarget) -> Result<Request, String> {
    let mut request = parcel.request();
    let narrowed = !parcel.event.place.is_whole();
    if let Some(endpoint) = parcel.endpoint.filter(|_| target.signer.is_some()) {
        request = parcel.opened.narrowed(&parcel.event.place);
        endpoint.provider.strip_signatures(&mut request);
    }
    remove_hop_headers(&mut request, narrowed);
    address(&mut request, parcel, target)?;
    let scheme = set_headers(&mut request, parcel, target)?;

    let id = parcel.event.id.to_string();
    if let Some(signer) = &target.signer {
        signer.sign(&mut request, &id, parcel.now);
    } else if let Some((endpoint, credentials)) = parcel.endpoint.zip(parcel.credentials) {
        let url = match &target.sign_url {
            Some(template) => parcel.render("sign_url", template, escape_in_url)?,
            None => format!("{scheme}://{}{}", request.header("host").unwrap_or_default(), request.path),
        };
        endpoint.provider.sign(
            credentials,
            &mut request,
            &Signing { url: &url, now: parcel.now, narrowed, id: &id },
        )?;
    }
    if !request.body.is_empty() || !matches!(request.method, Method::GET | Method::HEAD) {
        request.headers.insert(CONTENT_LENGTH, request.body.len().into());
    }
    Ok(request)
}

/// Removes what described the provider's connection, and what a sender could forge to pass for hookbox or a proxy.
fn remove_hop_headers(request: &mut Request, narrowed: bool) {
    let listed = request.headers.get_all(CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let listed: Vec<HeaderName> =
        listed.flat_map(|list| list.split(',')).filter_map(|name| name.trim().parse().ok()).collect();
    request.remove_headers(|name| match name.as_str() {
        "connection" | "keep-alive" | "te" | "trailer" | "transfer-encoding" | "upgrade" | "expect" => true,
        "content-length" | "forwarded" | "x-real-ip" => true,
        "content-md5" | "content-digest" | "digest" => narrowed,
        // CGI and its heirs read Hookbox_Id as Hookbox-Id.
        text => {
            ["hookbox-", "hookbox_", "x-forwarded-", "x_forwarded_", "proxy-"]
                .iter()
                .any(|prefix| text.starts_with(prefix))
                || listed.contains(name)
        }
    });
}

fn address(request: &mut Request, parcel: &Parcel, target: &HttpTarget) -> Result<(), String> {
    let rendered = parcel.render("url", &target.url.path_and_query, escape_in_url)?;
    let rendered = utf8_percent_encode(&rendered, UNSENDABLE).to_string();
    let (path, own_query) = rendered.split_once('?').unwrap_or((&rendered, ""));
    // Servers resolve dot segments even when they are escaped, so no escaping makes one safe.
    let climbs = |segment| matches!(&*percent_decode_str(segment).decode_utf8_lossy(), "." | "..");
    if path.split('/').any(climbs) {
        return Err("this event would put `.` or `..` into the destination's path".into());
    }
    let joint = if own_query.is_empty() || request.query.is_empty() { "" } else { "&" };
    request.query = format!("{own_query}{joint}{}", request.query);
    request.path = path.to_owned();
    if let Some(method) = &target.method {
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

/// Returns the scheme that the application will believe was used.
fn set_headers(request: &mut Request, parcel: &Parcel, target: &HttpTarget) -> Result<&'static str, String> {
    let origin = &parcel.opened.received.origin;
    let public = parcel.endpoint.and_then(|endpoint| endpoint.public_site());
    // A destination on this machine sees what it would behind nginx. Any other needs its own name to route by.
    let site = public.filter(|_| target.is_on_this_machine()).unwrap_or(&target.url.site);
    // A handler rebuilds a signed URL from these headers, so they must name the one that is signed.
    let signs_url = parcel.endpoint.is_some_and(|endpoint| endpoint.provider.needs_public_url());
    let public = if signs_url && target.sign_url.is_none() && target.signer.is_none() { Some(site) } else { public };
    let headers = [
        (HOST, site.authority.as_str()),
        (const { HeaderName::from_static("idempotency-key") }, &parcel.event.id.to_string()),
        (const { HeaderName::from_static("x-forwarded-for") }, &origin.client),
        (
            const { HeaderName::from_static("x-forwarded-host") },
            public.map_or(&origin.host, |site| site.authority.as_str()),
        ),
        (const { HeaderName::from_static("x-forwarded-proto") }, public.map_or(&origin.scheme, |site| site.scheme())),
    ];
    let present = headers.into_iter().filter(|(_, value)| !value.is_empty());
    let valid = present.filter_map(|(name, value)| Some((name, HeaderValue::from_str(value).ok()?)));
    let authorization = target.url.authorization.clone().map(|value| (AUTHORIZATION, value));
    for (name, value) in valid.chain(parcel.headers()).chain(authorization) {
        request.headers.insert(name, value);
    }
    for (name, text) in &target.headers {
        let value = match text {
            HeaderText::Fixed(value) => value.clone(),
            HeaderText::Template(template) => {
                let text = parcel.render(name.as_str(), template, |part| header_text(part.value))?;
                text.try_into().map_err(|_| format!("the value of {name} is not one line of text"))?
            }
        };
        request.headers.insert(name, value);
    }
    Ok(site.scheme())
}
