//! A loopback port that stays ours while nothing listens on it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use tokio::net::TcpSocket;

/// Bound but not listening: connections are refused, the kernel gives the port to no other test, and a server
/// that sets `SO_REUSEADDR` (as Rust's do) can come and go on it.
pub struct Port {
    pub addr: SocketAddr,
    _bound: TcpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        Self::reserve_on(Ipv4Addr::LOCALHOST.into())
    }

    pub fn reserve_on(ip: IpAddr) -> Self {
        let socket = if ip.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }.unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(SocketAddr::new(ip, 0)).unwrap();
        Self { addr: socket.local_addr().unwrap(), _bound: socket }
    }
}
