//! URLs: a destination's, whose path is a template, and hookbox's own public one.

use std::net::IpAddr;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::uri::Authority;
use http::{HeaderValue, Uri};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::values::from_text;
use crate::template::Template;

/// The scheme, host and port of a URL.
#[derive(Clone)]
pub struct Site {
    pub https: bool,
    pub authority: Authority,
}

impl Site {
    pub fn scheme(&self) -> &'static str {
        if self.https { "https" } else { "http" }
    }

    /// Without the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    pub fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(if self.https { 443 } else { 80 })
    }

    pub fn is_localhost(&self) -> bool {
        self.host().eq_ignore_ascii_case("localhost")
    }

    pub fn is_this_machine(&self) -> bool {
        self.is_localhost() || self.host().parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
    }
}

/// A destination's URL. It may hold a secret, so no error repeats it.
pub struct Url {
    pub site: Site,
    /// `user:password@`, as a header.
    pub authorization: Option<HeaderValue>,
    pub path_and_query: Template,
}

impl FromStr for Url {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (site, userinfo, rest) = split(text)?;
        let rest = rest.split('#').next().unwrap_or_default();
        let path_and_query =
            if rest.starts_with('/') || rest.starts_with("[/") { rest.parse() } else { format!("/{rest}").parse() }?;
        let authorization = userinfo.and_then(|userinfo| {
            let mut pair: Vec<u8> = percent_decode_str(userinfo).collect();
            pair.extend((!userinfo.contains(':')).then_some(b':'));
            HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair))).ok()
        });
        Ok(Self { site, authorization, path_and_query })
    }
}

impl Url {
    /// A URL that is not a template, such as a partner's.
    pub fn plain(text: &str) -> Result<Self, String> {
        const SPECIAL: &AsciiSet = &CONTROLS.add(b'{').add(b'}').add(b'[').add(b']').add(b'\\');
        if text.len() > 2048 || text.trim().contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err("a URL has no spaces, and at most 2,048 characters".into());
        }
        let start = text.trim().strip_suffix(split(text)?.2).unwrap_or_default();
        format!("{start}{}", utf8_percent_encode(&text.trim()[start.len()..], SPECIAL)).parse()
    }

    /// Without its user, password and query.
    pub fn without_secrets(&self) -> String {
        let path = self.path_and_query.to_string();
        format!("{}://{}{}", self.site.scheme(), self.site.authority, path.split('?').next().unwrap_or_default())
    }
}

/// A URL at which others reach hookbox or an application.
#[derive(Clone)]
pub struct PublicUrl {
    pub site: Site,
    /// As written, up to any query: a signature covers the exact text.
    pub text: String,
}

from_text!(PublicUrl);

impl FromStr for PublicUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (site, userinfo, _) = split(text)?;
        if userinfo.is_some() || text.trim().contains(char::is_whitespace) {
            return Err("write the URL with no user, password or spaces".into());
        }
        Ok(Self { site, text: text.trim().split(['?', '#']).next().unwrap_or_default().to_owned() })
    }
}

fn split(url: &str) -> Result<(Site, Option<&str>, &str), String> {
    let (https, rest) = match url.trim().split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (false, rest),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (true, rest),
        _ => return Err("the URL must start with http:// or https://".into()),
    };
    // `[/` opens an optional piece of the path; any other bracket belongs to an IPv6 address.
    let end = rest.find(['/', '?', '#']).unwrap_or(rest.len());
    let (authority, rest) = rest.split_at(rest[..end].strip_suffix('[').map_or(end, str::len));
    if authority.contains('{') {
        return Err("the URL's host cannot hold a {part}; make a destination for each host, and use `match`".into());
    }
    let (userinfo, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
    let has_port = host.rsplit(']').next().is_some_and(|end| end.contains(':'));
    let authority = host.parse::<Uri>().ok().and_then(|uri| uri.into_parts().authority);
    let authority =
        authority.filter(|authority| !authority.host().is_empty() && authority.port().is_some() == has_port);
    let authority =
        authority.ok_or("the URL's host or port is not valid; write it like http://127.0.0.1:3000/webhooks")?;
    Ok((Site { https, authority }, userinfo, rest))
}
