//! How many attempts a destination may start now: its concurrency, its rate, and whether it is paused or down.

use std::time::{Duration, Instant};

use crate::model::Outcome;

/// This many different events in a row, all answered 502, 503 or 504, mean the destination is down.
const DOWN_AFTER: usize = 5;
const FIRST_PROBE_GAP: Duration = Duration::from_millis(100);
/// Starts that a late timer missed are made up for. After a longer gap they are not, so there is never a burst.
const RATE_SLACK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub struct Limits {
    pub concurrency: usize,
    pub interval: Option<Duration>,
    pub wait_when_down: bool,
    pub longest_probe_gap: Duration,
}

pub struct Gate {
    limits: Limits,
    /// When the rate next allows a start.
    next_start: Instant,
    /// The events that have failed as if nothing stood behind the gateway, since the last other answer.
    failing: Vec<u64>,
    outage: Option<Outage>,
}

struct Outage {
    cause: String,
    /// If so, connecting is the probe. Otherwise a delivery is.
    unreachable: bool,
    gap: Duration,
    next_probe: Instant,
    /// The event that is out as the probe.
    probe: Option<u64>,
}

impl Gate {
    pub fn new(limits: Limits, now: Instant) -> Self {
        Self { limits, next_start: now, failing: Vec::new(), outage: None }
    }

    /// New settings may have cured an outage, so it is probed at once.
    pub fn set_limits(&mut self, limits: Limits, now: Instant) {
        self.limits = limits;
        self.next_start = self.next_start.min(now + limits.interval.unwrap_or_default());
        if let Some(outage) = &mut self.outage {
            (outage.gap, outage.next_probe) = (FIRST_PROBE_GAP, now);
        }
    }

    pub fn room(&self, now: Instant, in_flight: usize, paused: bool) -> usize {
        let by_rate = match (self.limits.interval, now.checked_duration_since(self.next_start)) {
            (None, _) => usize::MAX,
            (Some(_), None) => 0,
            (Some(_), Some(late)) if late > RATE_SLACK => 1,
            (Some(interval), Some(late)) => 1 + (late.as_nanos() / interval.as_nanos().max(1)) as usize,
        };
        let by_outage = match self.holding_outage() {
            None => usize::MAX,
            Some(outage) => usize::from(!outage.unreachable && outage.probe.is_none() && outage.next_probe <= now),
        };
        if paused { 0 } else { self.limits.concurrency.saturating_sub(in_flight).min(by_rate).min(by_outage) }
    }

    /// The next moment after `now` at which time alone makes room.
    pub fn opens_after(&self, now: Instant) -> Option<Instant> {
        let probe = self.holding_outage().filter(|outage| !outage.unreachable).map(|outage| outage.next_probe);
        probe.max(self.limits.interval.map(|_| self.next_start)).filter(|opens| *opens > now)
    }

    /// When to try connecting, with or without anything to send.
    pub fn next_connection_probe(&self) -> Option<Instant> {
        self.outage.as_ref().filter(|outage| outage.unreachable).map(|outage| outage.next_probe)
    }

    pub fn down_cause(&self) -> Option<&str> {
        self.outage.as_ref().map(|outage| outage.cause.as_str())
    }

    pub fn count_against_rate(&mut self, now: Instant) {
        if let Some(interval) = self.limits.interval {
            let is_on_schedule = now.saturating_duration_since(self.next_start) <= RATE_SLACK;
            self.next_start = if is_on_schedule { self.next_start } else { now } + interval;
        }
    }

    pub fn started(&mut self, now: Instant, seq: u64) {
        self.count_against_rate(now);
        if let Some(outage) = &mut self.outage {
            outage.probe = Some(seq);
        }
    }

    pub fn finished(&mut self, now: Instant, seq: u64, outcome: &Outcome) {
        let was_probe = self.outage.as_mut().and_then(|outage| outage.probe.take_if(|probe| *probe == seq)).is_some();
        match outcome {
            Outcome::Answered { status, .. } if matches!(status.as_u16(), 502..=504) => {
                if self.failing.len() < DOWN_AFTER && !self.failing.contains(&seq) {
                    self.failing.push(seq);
                }
                if was_probe || (self.outage.is_none() && self.failing.len() == DOWN_AFTER) {
                    self.fail(now, format!("it answers {status} to every event"), false);
                }
            }
            Outcome::NotSent(cause) if was_probe || self.outage.is_none() => self.fail(now, cause.clone(), false),
            // These say nothing about whether it is up.
            Outcome::NotSent(_) | Outcome::NoAnswer(_) => {}
            _ => self.recover(),
        }
    }

    pub fn connected(&mut self) {
        self.outage.take_if(|outage| outage.unreachable);
    }

    pub fn connect_failed(&mut self, now: Instant, cause: String) {
        // Connections that fail together are one failure.
        if self.next_connection_probe().is_none_or(|probe| probe <= now) {
            self.fail(now, cause, true);
        }
    }

    /// With nothing left to probe with, bad answers are forgotten.
    pub fn queue_emptied(&mut self) {
        if self.next_connection_probe().is_none() {
            self.recover();
        }
    }

    fn recover(&mut self) {
        self.failing.clear();
        self.outage = None;
    }

    fn fail(&mut self, now: Instant, cause: String, unreachable: bool) {
        let gap =
            self.outage.as_ref().map_or(FIRST_PROBE_GAP, |outage| outage.gap * 2).min(self.limits.longest_probe_gap);
        self.outage = Some(Outage { cause, unreachable, gap, next_probe: now + gap, probe: None });
    }

    /// Without `wait_when_down`, an outage is reported and holds nothing back.
    fn holding_outage(&self) -> Option<&Outage> {
        self.outage.as_ref().filter(|_| self.limits.wait_when_down)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const LIMITS: Limits = Limits { concurrency: 8, interval: None, wait_when_down: true, longest_probe_gap: SECOND };

    fn answer(status: u16) -> Outcome {
        Outcome::Answered { status: status.try_into().unwrap(), body: String::new(), location: None, retry_after: None }
    }

    #[test]
    fn one_event_that_keeps_failing_is_not_an_outage() {
        let now = Instant::now();
        let mut gate = Gate::new(LIMITS, now);
        (0..50).for_each(|_| gate.finished(now, 1, &answer(503)));
        assert_eq!(gate.room(now, 3, false), 5);
    }

    #[test]
    fn an_outage_is_probed_one_event_at_a_time_until_any_other_answer() {
        let mut now = Instant::now();
        let mut gate = Gate::new(LIMITS, now);
        (1..=5).for_each(|seq| gate.finished(now, seq, &answer(502)));
        for seq in 6..20 {
            assert_eq!(gate.room(now, 0, false), 0);
            let opens = gate.opens_after(now).unwrap();
            assert!(opens - now <= SECOND);
            now = opens;
            assert_eq!(gate.room(now, 0, false), 1);
            gate.started(now, seq);
            assert_eq!(gate.room(now + 60 * SECOND, 1, false), 0);
            gate.finished(now, seq, &answer(503));
        }
        gate.finished(now, 20, &answer(400));
        assert_eq!(gate.room(now, 0, false), 8);
    }

    #[test]
    fn a_rate_holds_with_a_coarse_timer_and_saves_up_no_burst() {
        let start = Instant::now();
        let mut gate = Gate::new(Limits { interval: Some(Duration::from_millis(2)), ..LIMITS }, start);
        let mut started = 0;
        for now in (0..100).map(|tick| start + 60 * SECOND + tick * Duration::from_millis(10)) {
            let room = gate.room(now, 0, false);
            (0..room).for_each(|_| gate.started(now, 0));
            started += room;
        }
        assert_eq!(started, 1 + 99 * 5);
    }
}
