//! What other threads tell the dispatcher. It has a queue of its own, so that no outcome waits behind arrivals.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::attempt::Report;
use super::scheduler::Cost;
use crate::config::Settings;
use crate::model::Name;
use crate::store::WriterWaker;

pub enum Message {
    Ended(Box<Report>),
    Released(Cost),
    /// A probe or a close is over. It was made under `settings`, which may have been replaced since.
    Probed {
        destination: Name,
        settings: Arc<Settings>,
        result: Result<(), String>,
    },
    Closed {
        destination: Name,
        settings: Arc<Settings>,
    },
    Reconfigure(Arc<Settings>),
    /// The sender is dropped once all that was in flight is on disk.
    Stop(oneshot::Sender<()>),
}

pub struct Mailbox {
    contents: Mutex<Contents>,
    writer: WriterWaker,
}

#[derive(Default)]
struct Contents {
    messages: Vec<Message>,
    ended: usize,
    is_urgent: bool,
}

impl Mailbox {
    pub fn new(writer: WriterWaker) -> Self {
        Self { contents: Mutex::default(), writer }
    }

    /// A message that is not urgent waits for the next transaction that something else starts.
    pub fn put(&self, message: Message, is_urgent: bool) {
        let mut contents = self.contents.lock();
        contents.ended += usize::from(matches!(message, Message::Ended(_)));
        contents.messages.push(message);
        contents.is_urgent |= is_urgent;
        drop(contents);
        if is_urgent {
            self.writer.wake();
        }
    }

    pub fn take(&self) -> Vec<Message> {
        std::mem::take(&mut *self.contents.lock()).messages
    }

    pub fn is_urgent(&self) -> bool {
        self.contents.lock().is_urgent
    }

    /// How many attempts have ended since the last [`take`](Self::take).
    pub fn ended(&self) -> usize {
        self.contents.lock().ended
    }
}
