//! One destination's idle connections.
//!
//! Some servers close a connection just after their answer, without saying so, and a write sent in that moment could be
//! `unknown`. So each connection is used once, until one has been seen to stay open.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::net::http::Connection;

/// Far below any server's keep-alive timeout. It also frees a server with one thread for its next client.
const LONGEST_IDLE: Duration = Duration::from_millis(50);
/// How long a connection must stay open to show that the server keeps them.
const TRIAL: Duration = Duration::from_millis(100);
/// A new connection that has heard nothing for this long may be stuck behind the others.
const SHORTEST_STARVATION: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Pool(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The latest last.
    idle: Vec<Idle>,
    on_trial: Option<Idle>,
    keeps_alive: bool,
    is_being_swept: bool,
    /// When each new connection that the server has not spoken on yet began its request, oldest first.
    unheard: BTreeMap<u64, Instant>,
    opened: u64,
}

struct Idle {
    connection: Connection,
    since: Instant,
    is_used: bool,
}

/// Held while a new connection waits to hear from the server.
pub struct Unheard<'a>(&'a Pool, u64);

impl Drop for Unheard<'_> {
    fn drop(&mut self) {
        self.0.0.lock().unheard.remove(&self.1);
    }
}

impl Pool {
    /// An open connection, and whether it has carried a request.
    pub fn take(&self) -> Option<(Connection, bool)> {
        let mut state = self.0.lock();
        while let Some(Idle { mut connection, since, is_used }) = state.idle.pop() {
            if since.elapsed() < LONGEST_IDLE && connection.is_open() {
                return Some((connection, is_used));
            }
        }
        None
    }

    /// Keeps the connection that a probe has opened.
    pub fn put_unused(&self, connection: Connection) {
        let mut state = self.0.lock();
        state.idle.push(Idle { connection, since: Instant::now(), is_used: false });
        self.sweep_soon(&mut state);
    }

    /// Takes back a connection on which a request took `took`.
    pub fn put(&self, connection: Connection, took: Duration) {
        let (mut state, now) = (self.0.lock(), Instant::now());
        // A server with one thread serves one connection until that closes, however long the others wait.
        let longest_wait = SHORTEST_STARVATION.max(2 * took);
        if state.unheard.first_key_value().is_some_and(|(_, since)| now - *since > longest_wait) {
            return;
        }
        let idle = Idle { connection, since: now, is_used: true };
        if state.keeps_alive {
            state.idle.push(idle);
        } else {
            state.on_trial.get_or_insert(idle);
        }
        self.sweep_soon(&mut state);
    }

    pub fn note_unheard(&self) -> Unheard<'_> {
        let mut state = self.0.lock();
        state.opened += 1;
        let number = state.opened;
        state.unheard.insert(number, Instant::now());
        Unheard(self, number)
    }

    /// A used connection gave no answer, so the server may have changed its ways.
    pub fn doubt(&self) {
        self.0.lock().keeps_alive = false;
        self.close();
    }

    pub fn close(&self) {
        let mut state = self.0.lock();
        (state.idle, state.on_trial) = (Vec::new(), None);
    }

    fn sweep_soon(&self, state: &mut State) {
        if !std::mem::replace(&mut state.is_being_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(&self.0)));
        }
    }
}

/// Closes connections as they go stale, until none is left.
async fn sweep(state: Weak<Mutex<State>>) {
    loop {
        tokio::time::sleep(LONGEST_IDLE / 2).await;
        let Some(state) = state.upgrade() else { return };
        let mut state = state.lock();
        state.idle.retain(|idle| idle.since.elapsed() < LONGEST_IDLE);
        if let Some(mut tried) = state.on_trial.take_if(|idle| idle.since.elapsed() >= TRIAL) {
            state.keeps_alive = tried.connection.is_open();
        }
        state.is_being_swept = !state.idle.is_empty() || state.on_trial.is_some();
        if !state.is_being_swept {
            return;
        }
    }
}
