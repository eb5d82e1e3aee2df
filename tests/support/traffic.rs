//! Steady senders for [`super::SHOP`], to run behind whatever a test does.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{LONGEST_WAIT, eventually, shop_event};

/// Every request, each on a new connection, must get 200. It stops when it is dropped.
pub struct Traffic {
    senders: Vec<JoinHandle<Vec<String>>>,
    sent: Arc<AtomicUsize>,
    stopped: Arc<AtomicBool>,
}

impl Traffic {
    pub fn start(addr: SocketAddr) -> Self {
        let (sent, stopped) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        let deadline = Instant::now() + 2 * LONGEST_WAIT;
        let senders = [(); 3].map(|()| {
            let (sent, stopped) = (sent.clone(), stopped.clone());
            thread::spawn(move || {
                let mut keys = Vec::new();
                while !stopped.load(SeqCst) && Instant::now() < deadline {
                    let key = format!("live-{}", sent.fetch_add(1, SeqCst));
                    assert_eq!(shop_event(&key).send_to(addr).unwrap().status, 200, "{key}");
                    keys.push(key);
                    thread::sleep(Duration::from_millis(3));
                }
                keys
            })
        });
        Self { senders: senders.into(), sent, stopped }
    }

    #[track_caller]
    pub fn wait_for_more(&self) {
        let goal = self.sent.load(SeqCst) + 10;
        eventually("more is sent", || self.sent.load(SeqCst) >= goal);
    }

    /// The keys that were acknowledged.
    pub fn stop(mut self) -> Vec<String> {
        self.stopped.store(true, SeqCst);
        self.senders.drain(..).flat_map(|sender| sender.join().expect("a request was not accepted")).collect()
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.stopped.store(true, SeqCst);
    }
}
