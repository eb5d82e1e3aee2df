//! A circuit breaker. It trips when several different events fail in a row, and then lets through one probe at a time
//! until one succeeds. A lane has one for all of its events, and one for each source whose events are being refused.

use std::time::{Duration, Instant};

use super::Subject;

/// While no probe is owed, the queue is still searched this often for a type of event that has not failed yet.
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// A tripped breaker that has had nothing to probe with for this long is reset.
const FORGET_AFTER: Duration = Duration::from_mins(5);
/// A breaker that trips again this soon after a success has met a run of bad events, rather than an outage.
const RELAPSE: Duration = Duration::from_secs(10);
/// How many failed types are remembered.
const MOST_TYPES: usize = 64;

/// The pause before the first probe, which doubles up to `longest`.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// For probes that may each cost a dead letter.
    pub const COSTLY: Self = Self { first: Duration::from_secs(1), longest: Duration::from_secs(30) };

    pub fn after(self, last: Option<Duration>) -> Duration {
        last.map_or(self.first, |last| (last * 2).clamp(self.first, self.longest.max(self.first)))
    }
}

/// One failed attempt.
pub struct Strike<'a> {
    pub subject: Subject,
    pub kind: &'a str,
    /// How many like it, in a row, trip the breaker.
    pub limit: usize,
    pub cause: String,
    pub backoff: Backoff,
    /// Whether the limit is four times as high after each relapse, for the events that were held before it. A hundred
    /// orders that are each honestly not found then cost the events behind them three pauses, and not thirty. For later
    /// events it is only doubled, so that a real outage soon afterwards still costs few.
    pub is_forgiving: bool,
}

#[derive(Default)]
pub struct Breaker {
    /// The different events that have failed in a row, each with its limit.
    strikes: Vec<(Subject, usize)>,
    failed_types: Vec<String>,
    tripped: Option<Tripped>,
    reset_at: Option<Instant>,
    /// How often in a row it has tripped soon after a reset.
    relapses: u32,
    /// The event whose success has last reset it, and the newest that had been a probe by then.
    last_success: Option<Subject>,
    held_through: Option<Subject>,
}

struct Tripped {
    cause: String,
    since: Instant,
    failed_at: Instant,
    pause: Duration,
    /// When to search the queue for a probe.
    look_at: Instant,
    /// The event that is out as the probe.
    probe: Option<Subject>,
    failed_probes: FailedProbes,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FailedProbes {
    pub count: u32,
    pub newest: Option<Subject>,
}

/// What to search the queue for.
#[derive(Debug)]
pub struct Search {
    /// An event of another type is the better probe.
    pub failed_types: Vec<String>,
    /// The pause is not over, so no event of those types will do.
    pub needs_new_type: bool,
    /// If nothing is due, a retry may go before its time.
    pub may_be_early: bool,
    pub failed_probes: FailedProbes,
    /// The event that ended the last hold. Its neighbours may be as good.
    pub last_success: Option<Subject>,
}

impl Breaker {
    /// Why it has tripped, if it has.
    pub fn cause(&self) -> Option<&str> {
        self.tripped.as_ref().map(|tripped| tripped.cause.as_str())
    }

    /// Counts a failure.
    pub fn strike(&mut self, now: Instant, strike: Strike) {
        let Strike { subject, kind, limit, cause, backoff, is_forgiving } = strike;
        if self.failed_types.len() < MOST_TYPES && !self.failed_types.iter().any(|failed| failed == kind) {
            self.failed_types.push(kind.to_owned());
        }
        let (since, last_pause, failed_probes) = match &self.tripped {
            // Only the probe's failure lengthens the pause. Any other attempt began before the breaker tripped.
            Some(tripped) if tripped.probe != Some(subject) => return,
            Some(Tripped { since, pause, failed_probes: FailedProbes { count, newest }, .. }) => {
                (*since, Some(*pause), FailedProbes { count: count + 1, newest: Some(subject).max(*newest) })
            }
            None => (now, None, FailedProbes::default()),
        };
        if self.tripped.is_none() && !self.count(now, subject, limit, is_forgiving) {
            return;
        }
        let pause = backoff.after(last_pause);
        let look_at = now + pause.min(LOOK_EVERY);
        self.tripped = Some(Tripped { cause, since, failed_at: now, pause, look_at, probe: None, failed_probes });
    }

    /// Returns whether this strike trips the breaker.
    fn count(&mut self, now: Instant, subject: Subject, limit: usize, is_forgiving: bool) -> bool {
        if self.strikes.is_empty() && self.reset_at.is_none_or(|reset_at| now - reset_at > RELAPSE) {
            self.relapses = 0;
        }
        if !self.strikes.iter().any(|(earlier, _)| *earlier == subject) {
            self.strikes.push((subject, limit));
        }
        let tolerance = if is_forgiving { 4_usize.pow(self.relapses.min(4)) } else { 1 };
        let tolerance = if Some(subject) <= self.held_through { tolerance } else { tolerance.min(2) };
        self.strikes.iter().filter(|(_, its_limit)| *its_limit <= limit).count() >= limit * tolerance
    }

    /// As [`reset`](Self::reset), for an event that was taken.
    pub fn succeeded(&mut self, now: Instant, subject: Subject) -> bool {
        if let Some(tripped) = &self.tripped {
            self.last_success = Some(subject);
            self.held_through = self.held_through.max(tripped.failed_probes.newest).max(Some(subject));
        }
        self.reset(now)
    }

    /// The destination has worked. Returns whether the breaker had tripped.
    pub fn reset(&mut self, now: Instant) -> bool {
        self.strikes.clear();
        self.failed_types.clear();
        let had_tripped = self.tripped.take().is_some();
        if had_tripped {
            (self.reset_at, self.relapses) = (Some(now), self.relapses + 1);
        }
        had_tripped
    }

    /// Whether it is as good as new.
    pub fn is_idle(&self, now: Instant) -> bool {
        self.strikes.is_empty() && self.reset_at.is_none_or(|reset_at| now - reset_at > RELAPSE)
    }

    pub fn is_forgotten(&self, now: Instant) -> bool {
        self.tripped.as_ref().is_some_and(|tripped| tripped.probe.is_none() && now - tripped.failed_at > FORGET_AFTER)
    }

    /// When to search for a probe. `None` while one is out, or the breaker has not tripped.
    pub fn look_at(&self) -> Option<Instant> {
        self.tripped.as_ref().filter(|tripped| tripped.probe.is_none()).map(|tripped| tripped.look_at)
    }

    /// `None` unless it is time to search.
    pub fn search(&self, now: Instant) -> Option<Search> {
        let tripped = self.tripped.as_ref().filter(|_| self.look_at().is_some_and(|look_at| look_at <= now))?;
        let early_pause = (tripped.failed_at - tripped.since).clamp(Backoff::COSTLY.first, Backoff::COSTLY.longest);
        Some(Search {
            failed_types: self.failed_types.clone(),
            needs_new_type: now < tripped.failed_at + tripped.pause,
            may_be_early: now >= tripped.failed_at + early_pause,
            failed_probes: tripped.failed_probes,
            last_success: self.last_success,
        })
    }

    /// The search is over. `next_due` is when the queue may have something new.
    pub fn searched(&mut self, now: Instant, next_due: Option<Instant>) {
        if let Some(tripped) = self.tripped.as_mut().filter(|tripped| tripped.look_at <= now) {
            let owed_at = tripped.failed_at + tripped.pause;
            let next_chance = if owed_at > now { Some(owed_at) } else { next_due };
            tripped.look_at = next_chance.map_or(now + LOOK_EVERY, |time| time.min(now + LOOK_EVERY));
        }
    }

    /// Something has come due, so the next search is as soon as a probe is owed.
    pub fn wake(&mut self) {
        if let Some(tripped) = &mut self.tripped {
            tripped.look_at = tripped.look_at.min(tripped.failed_at + tripped.pause);
        }
    }

    /// New settings may have cured it, so a probe is owed at once.
    pub fn hasten(&mut self, now: Instant) {
        if let Some(tripped) = &mut self.tripped {
            (tripped.pause, tripped.look_at) = (Duration::ZERO, now);
        }
    }

    pub fn probe_started(&mut self, subject: Subject) {
        if let Some(tripped) = &mut self.tripped {
            tripped.probe = Some(subject);
        }
    }

    /// An attempt has ended, and whatever it had to say has been counted.
    pub fn ended(&mut self, now: Instant, subject: Subject) {
        if let Some(tripped) = self.tripped.as_mut().filter(|tripped| tripped.probe == Some(subject)) {
            (tripped.probe, tripped.failed_at, tripped.look_at) = (None, now, now + tripped.pause.min(LOOK_EVERY));
        }
    }
}
