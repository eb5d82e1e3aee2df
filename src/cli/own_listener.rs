//! Sending a request to this machine's own hookbox.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, anyhow};
use http::StatusCode;

use crate::admin::Running;
use crate::admin::control::Client;
use crate::model::Request;
use crate::net::Dialer;
use crate::net::http::{Connection, encode_head};
use crate::net::tls::Trust;
use crate::setting::Site;

/// For a command that needs a server.
pub fn require(server: Option<Running>, client: &Client) -> anyhow::Result<Running> {
    server.with_context(|| format!("the server is not running; start it with {}", client.config.start_command()))
}

/// Where this machine reaches a listener that is bound to `address`.
pub fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        // `[::]` takes IPv4 too, and a container often has no `::1`.
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    address
}

/// Returns the answer's status and body.
pub async fn post(server: &Running, request: Request, limit: Duration) -> anyhow::Result<(StatusCode, String)> {
    let site = Site { https: server.tls, authority: reachable(server.listen).to_string().parse()? };
    // The server's certificate is for a public name, and may come from an authority that only the senders trust.
    let stream = Dialer::new(site, None, Trust::anyone()).connect(limit).await.map_err(|cause| anyhow!(cause))?;
    let exchange = async {
        let (mut connection, mut body) = (Connection::new(stream), Vec::new());
        connection.queue(encode_head(&request, false), request.body.clone());
        let head = connection.next_head().await?;
        let keep = |piece: &[u8]| {
            body.extend_from_slice(piece);
            true
        };
        connection.read_body(&head, &request.method, keep).await?;
        Ok((head.status, String::from_utf8_lossy(&body).into_owned()))
    };
    tokio::time::timeout(limit, exchange).await.context("no answer")?
}
