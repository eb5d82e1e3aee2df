//! Who is really asking. `X-Forwarded-*` counts only if a trusted proxy sent it.

use std::net::{IpAddr, SocketAddr};

use http::request::Parts;

use super::Peer;
use crate::model::Origin;
use crate::setting::Networks;

/// The client is `None` if a trusted proxy names one that cannot be read. It is then in no network.
pub(super) fn of(head: &Parts, peer: &Peer, trusted: &Networks) -> (Option<IpAddr>, Origin) {
    // A proxy adds to the end of a list. What comes before is the claim of whoever reached that proxy, and may be
    // any bytes, so each entry is read by itself.
    let from_last = |name| {
        let lists = head.headers.get_all(name).into_iter().rev();
        let entries = lists.flat_map(|list| list.as_bytes().rsplit(|byte| *byte == b','));
        entries.map(|entry| str::from_utf8(entry).ok().filter(|text| text.is_ascii()).unwrap_or_default().trim())
    };
    let is_proxied = trusted.contains(peer.ip());
    if is_proxied {
        peer.mark_as_proxy();
    }
    let mut client = Some(peer.ip());
    let mut hops = from_last("x-forwarded-for");
    while client.is_some_and(|address| trusted.contains(address))
        && let Some(hop) = hops.next()
    {
        client = parse_hop(hop);
    }
    let forwarded = |name| from_last(name).next().filter(|_| is_proxied);
    let scheme = forwarded("x-forwarded-proto").unwrap_or(if peer.is_tls { "https" } else { "http" });
    let host = forwarded("x-forwarded-host").or_else(|| from_last("host").next()).unwrap_or_default();
    let name = client.map_or_else(|| "unknown".to_owned(), |address| address.to_string());
    (client, Origin { client: name, scheme: scheme.to_owned(), host: host.to_owned() })
}

fn parse_hop(text: &str) -> Option<IpAddr> {
    let with_port = |_| text.parse::<SocketAddr>().map(|address| address.ip());
    let address = text.trim_matches(['[', ']']).parse().or_else(with_port);
    address.ok().map(|address: IpAddr| address.to_canonical())
}
