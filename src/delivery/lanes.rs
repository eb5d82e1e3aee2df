//! Keeps the scheduler's lanes in line with the settings, the pauses and the partners, and has each one's transport.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::scheduler::{Ended, Event, Limits, Scheduler, Signal, Subject};
use crate::config::{Destination, Settings};
use crate::destination::Transport;
use crate::model::{Name, destination_of, lane, split_lane};
use crate::store::{self, Connection, partners};

pub struct Lanes {
    pub settings: Arc<Settings>,
    pub scheduler: Scheduler,
    /// Destinations, and single lanes.
    paused: BTreeSet<Name>,
    is_stopping: bool,
    /// A lane has none if its destination has left the configuration, or its partner cannot be called.
    transports: HashMap<Name, Arc<dyn Transport>>,
    /// The lanes that anything has happened to since the dispatcher last took this.
    pub touched: BTreeSet<Name>,
}

impl Lanes {
    pub fn new(settings: Arc<Settings>, descriptors: usize) -> Self {
        let (paused, is_stopping, transports, touched) = Default::default();
        Self { settings, scheduler: Scheduler::new(descriptors), paused, is_stopping, transports, touched }
    }

    pub fn tell(&mut self, now: Instant, lane: &Name, event: Event) {
        self.scheduler.handle(now, lane, event);
        if !self.touched.contains(lane) {
            self.touched.insert(lane.clone());
        }
    }

    /// Ends an attempt that says nothing about its destination.
    pub fn end_quietly(&mut self, now: Instant, lane: &Name, subject: Subject) {
        self.tell(now, lane, Event::Ended(Ended { subject, kind: "", is_replay: false, signal: Signal::Nothing }));
    }

    pub fn transport(&self, lane: &str) -> Option<&Arc<dyn Transport>> {
        self.transports.get(lane)
    }

    /// False once new settings, or a change to its partner, have replaced `transport`.
    pub fn still_has(&self, lane: &str, transport: &Arc<dyn Transport>) -> bool {
        self.transport(lane).is_some_and(|current| Arc::ptr_eq(current, transport))
    }

    /// A lane is made when it first has something to be sent.
    pub fn wake(&mut self, db: &Connection, now: Instant, lane: &Name) {
        if self.scheduler.has(lane) {
            self.tell(now, lane, Event::Woken);
        } else if self.settings.config.destination_of(lane).is_some() {
            self.configure(db, now, lane);
        }
    }

    pub fn reconfigure(&mut self, db: &Connection, now: Instant, settings: Arc<Settings>) {
        self.settings = settings;
        self.scheduler.names().iter().for_each(|lane| self.configure(db, now, lane));
    }

    pub fn partner_changed(&mut self, db: &Connection, now: Instant, partner: &str) {
        for destination in self.settings.config.partner_destinations() {
            let lane = lane(&destination, partner);
            if self.scheduler.has(&lane) {
                self.configure(db, now, &lane);
            }
        }
    }

    pub fn set_paused(&mut self, now: Instant, paused: BTreeSet<Name>) {
        self.paused = paused;
        self.scheduler.names().iter().for_each(|lane| self.enable(now, lane));
    }

    pub fn stop(&mut self, now: Instant) {
        self.is_stopping = true;
        self.scheduler.names().iter().for_each(|lane| self.enable(now, lane));
    }

    fn enable(&mut self, now: Instant, lane: &Name) {
        let may_send = !self.is_stopping && !self.paused.contains(destination_of(lane)) && !self.paused.contains(lane);
        self.tell(now, lane, Event::Enabled(may_send && self.transports.contains_key(lane)));
    }

    fn configure(&mut self, db: &Connection, now: Instant, lane: &Name) {
        let transport = self.open(db, lane).unwrap_or_else(|error| {
            tracing::warn!("nothing is sent to {lane}, whose partner cannot be read: {}", store::explain(&error));
            None
        });
        let destination = self.settings.config.destination_of(lane);
        let limits = destination.zip(transport.as_deref()).map_or_else(Limits::default, |(it, by)| limits(it, by));
        match transport {
            Some(transport) => self.transports.insert(lane.clone(), transport),
            None => self.transports.remove(lane),
        };
        self.tell(now, lane, Event::Configured(Limits { is_partners: split_lane(lane).1.is_some(), ..limits }));
        self.enable(now, lane);
    }

    fn open(&self, db: &Connection, lane: &str) -> store::Result<Option<Arc<dyn Transport>>> {
        let (destination, partner) = split_lane(lane);
        let own = self.settings.transports.get(destination);
        let Some(partner) = partner else { return Ok(own.cloned()) };
        let partner = partners::get(db, partner)?.filter(|partner| partner.can_be_called());
        Ok(own.zip(partner).and_then(|(own, partner)| own.for_partner(&partner)))
    }
}

fn limits(destination: &Destination, transport: &dyn Transport) -> Limits {
    Limits {
        concurrency: destination.most_in_flight(),
        interval: destination.interval,
        wait_when_down: destination.wait_when_down,
        longest_probe_gap: Duration::from_secs(if transport.is_remote() { 15 } else { 1 }),
        longest_hold: destination.retry.max,
        is_partners: false,
        is_pulled: destination.is_pulled(),
    }
}
