use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context as _;
use serde_json::json;

use super::output::{ACCENT, paint};
use super::{Context, own_listener, usage};
use crate::admin::ops::{Invite, LINK_LIFE, Server};

pub fn run(context: &mut Context) -> anyhow::Result<()> {
    let client = context.tolerant_client()?;
    let running = client.call(Server)?;
    if client.config.admin.is_none() && running.is_none_or(|server| server.admin.is_none()) {
        let file = client.config.path().display();
        return Err(usage(format!(
            "the panel is off. Add these lines to {file}, then start or restart hookbox:\n\n  \
             [admin]\n  listen = \"127.0.0.1:8081\""
        )));
    }
    let address = own_listener::require(running, &client)?.admin.map(own_listener::reachable).with_context(|| {
        format!("the server started before [admin] was configured; {}", client.config.restart_advice())
    })?;
    let path = format!("/sign-in?token={}", client.call(Invite)?);
    let url = format!("http://{address}{path}");
    let ssh = format!("ssh -N -L {}:{address} {}", address.port(), login());
    // The tunnel's near end is on loopback, wherever its far end is.
    let near = SocketAddr::from((Ipv4Addr::LOCALHOST, address.port()));
    let then = if near == address { "the same link".to_owned() } else { format!("http://{near}{path}") };
    let text = format!(
        "Open this link within {} minutes. It signs in one browser, once:\n\n  {}\n\n\
         From another computer, run this there first, then open {then}:\n\n  {ssh}",
        LINK_LIFE.as_secs() / 60,
        paint(ACCENT, &url),
    );
    Ok(context.out.report(&json!({ "url": url, "expires_at": context.clock.now() + LINK_LIFE, "ssh": ssh }), text)?)
}

/// How the operator reached this machine, as far as the environment says.
fn login() -> String {
    let variable = |name| std::env::var(name).ok();
    // The client's address and port, then the server's.
    let connection = variable("SSH_CONNECTION").unwrap_or_default();
    let (host, port) = match connection.split(' ').collect::<Vec<_>>()[..] {
        [_, _, host, port] => (host, port),
        _ => ("SERVER", "22"),
    };
    let port = if port == "22" { String::new() } else { format!("-p {port} ") };
    format!("{port}{}@{host}", variable("SUDO_USER").or_else(|| variable("USER")).as_deref().unwrap_or("USER"))
}
