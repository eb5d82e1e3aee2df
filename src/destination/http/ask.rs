//! Asking before sending.
//!
//! A write that cannot be repeated goes out with `Expect: 100-continue`, and its body waits for the `100`. A connection
//! that ends before then carried no event, so a server's restart leaves nothing `unknown`. This is what one destination
//! has shown of how it takes that question.

use std::time::{Duration, Instant};

/// How long the body waits at a server that has not been seen to send `100`.
const UNTESTED_WAIT: Duration = Duration::from_millis(300);
/// How long it waits at one that has, if no other attempt can be keeping that busy. It may have been replaced.
const LONE_WAIT: Duration = Duration::from_secs(5);
/// An application that answers sooner than this, and is sent events closer together, would take twice as long if asked.
const QUICK: Duration = Duration::from_millis(2);
/// This many answers to bodies that nobody asked for count as much as one to a lone attempt. As many attempts in a row
/// with no answer are an outage.
const CONVINCING: u8 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Continues {
    #[default]
    Untested,
    Yes,
    Never,
}

#[derive(Default)]
pub struct Habits {
    continues: Continues,
    /// Answers that came with no `100`, to attempts that were not alone.
    silent_answers: u8,
    unanswered_in_a_row: u8,
    /// uvicorn starts the handler first, and sends `100` only when that reads the body.
    last_answer_followed_continue: bool,
    /// A moving average of the time from a body to its answer.
    usual_time: Option<Duration>,
    last_start: Option<Instant>,
}

/// How an attempt that asked came to its answer.
#[derive(Clone, Copy, PartialEq)]
pub enum Asked {
    Continued,
    /// The answer came while the body was still withheld.
    AnsweredAtOnce,
    /// hookbox stopped waiting and sent the body, and no `100` ever came.
    Ignored {
        was_alone: bool,
    },
}

impl Habits {
    /// Whether to ask for a write that starts now. A server's restart shows first on a new connection, so one always does.
    pub fn should_ask(&mut self, now: Instant, is_reused: bool) -> bool {
        let is_busy = self.last_start.replace(now).is_some_and(|last| now - last < QUICK);
        let is_quick = self.usual_time.is_some_and(|usual| usual < QUICK);
        self.continues != Continues::Never && !(is_reused && is_busy && is_quick)
    }

    /// How long after asking the body goes anyway. `None` is never: a busy server is slow to send `100`.
    pub fn longest_wait(&self, is_alone: bool) -> Option<Duration> {
        match self.continues {
            Continues::Yes => is_alone.then_some(LONE_WAIT),
            Continues::Untested | Continues::Never => Some(UNTESTED_WAIT),
        }
    }

    /// Whether a connection that ended before `100` is sure to have started no handler.
    pub fn is_loss_harmless(&self) -> bool {
        self.last_answer_followed_continue
    }

    pub fn saw_continue(&mut self) {
        (self.continues, self.silent_answers) = (Continues::Yes, 0);
    }

    pub fn saw_417(&mut self) {
        self.continues = Continues::Never;
    }

    /// `took` is the time from the body to the answer.
    pub fn answered(&mut self, asked: Option<Asked>, took: Duration) {
        self.unanswered_in_a_row = 0;
        self.usual_time = Some(self.usual_time.map_or(took, |usual| (usual * 15 + took) / 16));
        let Some(asked) = asked else { return };
        self.last_answer_followed_continue = asked == Asked::Continued;
        if let Asked::Ignored { was_alone } = asked {
            self.silent_answers = self.silent_answers.saturating_add(1);
            if was_alone || self.silent_answers >= CONVINCING {
                self.continues = Continues::Never;
            }
        }
    }

    pub fn unanswered(&mut self) {
        self.unanswered_in_a_row = self.unanswered_in_a_row.saturating_add(1);
        if self.unanswered_in_a_row >= CONVINCING {
            self.went_down();
        }
    }

    /// What comes back may be another server.
    pub fn went_down(&mut self) {
        if self.continues == Continues::Never {
            (self.continues, self.silent_answers) = (Continues::Untested, 0);
        }
    }
}
