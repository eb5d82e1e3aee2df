//! Talking to systemd. Outside it, each of these does nothing.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use listenfd::ListenFd;
use sd_notify::{NotifyState, notify};

use crate::inbox::Inbox;

/// The socket unit's listener. It queues connections while hookbox restarts.
pub fn inherited_listener(configured: SocketAddr) -> anyhow::Result<Option<TcpListener>> {
    let listener = ListenFd::from_env().take_tcp_listener(0).context("hookbox.socket must listen on a TCP address")?;
    if let Some(address) =
        listener.as_ref().map(TcpListener::local_addr).transpose()?.filter(|address| *address != configured)
    {
        tracing::warn!(
            "using the socket from systemd, {address}, and not listen = \"{configured}\"; make the two agree"
        );
    }
    Ok(listener)
}

pub fn ready() {
    let _ = notify(&[NotifyState::Ready]);
}

pub fn reloading() {
    let _ = NotifyState::monotonic_usec_now().and_then(|now| notify(&[NotifyState::Reloading, now]));
}

/// Asks for `patience`, so that the unit's stop timeout need not know the destinations' timeouts.
pub fn stopping(patience: Duration) {
    let microseconds = patience.as_micros().try_into().unwrap_or(u32::MAX);
    let _ = notify(&[NotifyState::Stopping, NotifyState::ExtendTimeoutUsec(microseconds)]);
}

/// Pings only while the writer and every destination's loop are moving.
pub async fn feed_watchdog(inbox: Arc<Inbox>) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        match inbox.stall() {
            Some(stall) => tracing::error!("{stall}; leaving it to the watchdog to restart hookbox"),
            None => drop(notify(&[NotifyState::Watchdog])),
        }
        tokio::time::sleep(limit / 4).await;
    }
}
