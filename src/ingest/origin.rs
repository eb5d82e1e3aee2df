//! Who is really asking. `X-Forwarded-*` counts only if a trusted proxy sent it.

use std::net::{IpAddr, SocketAddr};

use http::request::Parts;

use super::Peer;
use crate::model::Origin;
use crate::setting::Networks;

pub(super) fn of(head: &Parts, peer: &Peer, trusted: &Networks) -> (IpAddr, Origin) {
    // A proxy adds to the end of a list. What comes before is the claim of whoever reached that proxy.
    let from_last = |name| {
        let lists = head.headers.get_all(name).into_iter().rev().map(|list| list.to_str().unwrap_or_default());
        lists.flat_map(|list| list.rsplit(',')).map(str::trim)
    };
    let mut client = peer.address.ip().to_canonical();
    let is_proxied = trusted.contains(client);
    let mut hops = from_last("x-forwarded-for").map_while(parse_hop);
    while trusted.contains(client)
        && let Some(hop) = hops.next()
    {
        client = hop;
    }
    let forwarded = |name| from_last(name).next().filter(|_| is_proxied);
    let scheme = forwarded("x-forwarded-proto").unwrap_or(if peer.is_tls { "https" } else { "http" });
    let host = forwarded("x-forwarded-host").or_else(|| from_last("host").next()).unwrap_or_default();
    (client, Origin { client: client.to_string(), scheme: scheme.to_owned(), host: host.to_owned() })
}

fn parse_hop(text: &str) -> Option<IpAddr> {
    let address = text.parse().or_else(|_| text.parse::<SocketAddr>().map(|address| address.ip()));
    address.ok().map(|address: IpAddr| address.to_canonical())
}
