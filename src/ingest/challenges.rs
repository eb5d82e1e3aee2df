//! Senders that present Basic credentials only once a 401 has asked for them.
//!
//! Their first request is no refusal. It cannot be told from that of a sender that has no credentials at all, so it
//! is held back, and counts if the same client does not return with some.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::activity::Refusal;
use crate::inbox::Inbox;
use crate::model::Name;

/// For the head of the second request to arrive.
const TIME_TO_ANSWER: Duration = Duration::from_secs(3);
const MOST_OPEN: usize = 1024;

#[derive(Default)]
pub(super) struct Challenges(Mutex<Vec<Challenge>>);

struct Challenge {
    source: Option<Name>,
    client: String,
    answered: oneshot::Sender<()>,
}

impl Challenges {
    pub fn open(&self, refusal: Refusal, inbox: Arc<Inbox>) {
        let mut open = self.0.lock();
        open.retain(|challenge| !challenge.answered.is_closed());
        if open.len() >= MOST_OPEN {
            drop(open);
            return inbox.activity.refused(refusal);
        }
        let (answered, answer) = oneshot::channel();
        open.push(Challenge { source: refusal.source.clone(), client: refusal.client.clone(), answered });
        tokio::spawn(async move {
            if timeout(TIME_TO_ANSWER, answer).await.is_err() {
                inbox.activity.refused(refusal);
            }
        });
    }

    /// Closes the client's oldest open challenge, if it has one.
    pub fn answer(&self, source: &Name, client: &str) {
        let mut open = self.0.lock();
        let is_theirs = |it: &Challenge| it.source.as_ref() == Some(source) && it.client == client;
        if let Some(index) = open.iter().position(|it| is_theirs(it) && !it.answered.is_closed()) {
            let _ = open.remove(index).answered.send(());
        }
    }
}
