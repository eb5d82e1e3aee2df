//! Telling the public internet from this machine, a private network, and other addresses that are set aside.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

/// From IANA's registries of special-purpose addresses, with multicast. In IPv6 only `2000::/3` is for hosts at all.
const SPECIAL: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
    192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
    ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";

pub fn is_public(ip: IpAddr) -> bool {
    static NETWORKS: LazyLock<Vec<IpNet>> =
        LazyLock::new(|| SPECIAL.split(' ').map(|network| network.parse().expect("the list is valid")).collect());
    let ip = match ip.to_canonical() {
        // NAT64 carries an IPv4 address in its last four bytes.
        IpAddr::V6(ip) if ip.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from(ip.to_bits() as u32).into()
        }
        ip => ip,
    };
    !NETWORKS.iter().any(|network| network.contains(&ip))
}

/// Refuses a host if any of its addresses is not public, since a connection may go to any.
pub fn require_public(host: &str, addresses: impl IntoIterator<Item = IpAddr>) -> Result<(), String> {
    match addresses.into_iter().find(|ip| !is_public(*ip)) {
        Some(ip) => Err(format!(
            "{host} leads to {ip}, which is not a public address; give the partner's public URL, or set \
             allow_private = true on the destination"
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn public_among(addresses: &str) -> Vec<&str> {
        addresses.split_whitespace().filter(|ip| is_public(ip.parse().unwrap())).collect()
    }

    #[test]
    fn special_addresses_are_not_public_in_any_wrapping() {
        let special = "0.0.0.0 127.0.0.1 127.255.255.254 10.1.2.3 172.16.0.0 172.31.255.255 192.168.1.1 169.254.1.1
            100.64.0.1 100.127.255.255 192.0.0.8 198.19.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1
            ::ffff:127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1 fc00::1
            fd12::1 fe80::1 fec0::1 ff02::1 100::1";
        assert_eq!(public_among(special), [""; 0]);
    }

    #[test]
    fn their_neighbours_are() {
        let public = "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 172.15.255.255
            172.32.0.0 192.167.255.255 192.169.0.0 223.255.255.255 ::ffff:11.0.0.0 64:ff9b::b00:0 2001:200:: 2a00::";
        assert_eq!(public_among(public), Vec::from_iter(public.split_whitespace()));
    }

    #[test]
    fn one_private_address_among_public_ones_is_refused() {
        let addresses = ["11.0.0.0", "10.0.0.1"].map(|ip| ip.parse().unwrap());
        assert!(require_public("partner.test", addresses).unwrap_err().contains("10.0.0.1"));
    }
}
