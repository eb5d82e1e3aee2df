//! Talking to systemd. Outside it, each of these does nothing.

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, ensure};
use listenfd::ListenFd;
use sd_notify::{NotifyState, notify};

use crate::inbox::Inbox;

/// The socket unit's listener. It queues connections while hookbox restarts.
pub fn inherited_listener() -> anyhow::Result<Option<TcpListener>> {
    let mut sockets = ListenFd::from_env();
    ensure!(
        sockets.len() <= 1,
        "hookbox.socket has several addresses; put an empty `ListenStream=` before the one to keep"
    );
    sockets.take_tcp_listener(0).context("hookbox.socket must listen on a TCP address")
}

/// What to tell the operator if the inherited socket is not where `listen` says.
pub fn disagreement(inherited: SocketAddr, configured: SocketAddr) -> Option<String> {
    // `ListenStream=443` is [::]:443, which takes IPv4 too.
    let are_everywhere = inherited.ip().is_unspecified() && configured.ip().is_unspecified();
    let agree = inherited.port() == configured.port() && (are_everywhere || inherited.ip() == configured.ip());
    (!agree).then(|| {
        format!(
            "The socket from systemd, {inherited}, is in use, and not listen = \"{configured}\". To move it, run \
             `systemctl edit hookbox.socket`, add the lines [Socket], ListenStream= and ListenStream={configured}, \
             and run `systemctl restart hookbox.socket`."
        )
    })
}

/// Has systemd wait for the start until the result is dropped, however long that takes.
pub fn keep_waiting() -> mpsc::Sender<()> {
    const STEP: Duration = Duration::from_secs(10);
    let (waiting, done) = mpsc::channel();
    std::thread::spawn(move || {
        loop {
            let _ = notify(&[NotifyState::ExtendTimeoutUsec(3 * STEP.as_micros() as u32)]);
            if done.recv_timeout(STEP) != Err(mpsc::RecvTimeoutError::Timeout) {
                return;
            }
        }
    });
    waiting
}

pub fn ready() {
    let _ = notify(&[NotifyState::Ready]);
}

pub fn reloading() {
    let _ = NotifyState::monotonic_usec_now().and_then(|now| notify(&[NotifyState::Reloading, now]));
}

/// Asks for `time`, so that the unit's stop timeout need not know the destinations' timeouts.
pub fn stopping(time: Duration) {
    let microseconds = time.as_micros().try_into().unwrap_or(u32::MAX);
    let _ = notify(&[NotifyState::Stopping, NotifyState::ExtendTimeoutUsec(microseconds)]);
}

/// Pings only while the writer and delivery are moving.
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
