//! Whether an application's connections can be used twice.
//!
//! Some servers close a connection just after their answer, without saying so. A write sent in that moment would be
//! `unknown`. So each connection is used once, until one has been seen to stay open.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::http::Connection;

#[derive(Default)]
pub struct KeepAlive {
    is_proven: AtomicBool,
    is_watching: AtomicBool,
}

impl KeepAlive {
    pub fn is_proven(&self) -> bool {
        self.is_proven.load(Ordering::Relaxed)
    }

    /// A used connection gave no answer, so the application may have changed its ways.
    pub fn doubt(&self) {
        self.is_proven.store(false, Ordering::Relaxed);
    }

    /// Takes a connection that has been answered on. One at a time is left idle for `trial`; the rest are closed.
    pub fn watch(self: &Arc<Self>, connection: Connection, trial: Duration) {
        if connection.is_closed() || self.is_watching.swap(true, Ordering::Relaxed) {
            return;
        }
        let this = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(trial).await;
            this.is_proven.store(!connection.is_closed(), Ordering::Relaxed);
            this.is_watching.store(false, Ordering::Relaxed);
        });
    }
}
