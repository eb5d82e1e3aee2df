//! A provider that tries each webhook at most once, and lists every event in its API, as Stripe does.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use super::World;
use super::books::{FETCHED_ENTITY, Item};
use crate::support::api::{Api, Row};

/// It makes one in this many of all items.
const SHARE: usize = 20;
/// How many of its latest webhooks may still come, late.
const LATE: usize = 10;

pub struct Quitter<'a> {
    pub world: &'a World,
    pub api: &'a Api,
    pub addr: SocketAddr,
}

impl Quitter<'_> {
    /// Its account has a past, from before its webhooks were pointed at hookbox.
    pub fn begin(&self) {
        self.api.account().rows.extend((0..150).map(|number| Row::new(format!("evt_before_{number}"))));
        assert!(self.post(&self.make()), "the first webhook was refused");
    }

    /// An event with no webhook.
    pub fn make(&self) -> Row {
        // One lock over both, so that the API lists events in the order of their times.
        let mut books = self.world.books.lock();
        let row = Row::new(format!("evt_EV{}", books.entries.len()));
        let number = books.issue(FETCHED_ENTITY, 0);
        // The API counts whole seconds, so an event in the second of a restore may be from before it.
        books.entries[number].may_be_lost = books.restored_at.is_some_and(|at| row.at.as_second() <= at.as_second());
        self.api.add(row)
    }

    pub fn run(&self, mut dice: Rng) {
        let (mut made, mut late, mut restores) = (0, Vec::new(), 0);
        while !self.world.is_calm.load(SeqCst) && !self.world.is_over.load(SeqCst) {
            sleep(Duration::from_millis(5));
            if made >= self.world.allowance.load(SeqCst) / SHARE {
                continue;
            }
            made += 1;
            let _between_restores = self.world.between_restores.read();
            // A webhook for an event that a restore has forgotten would be new, backfill or not.
            if std::mem::replace(&mut restores, self.world.books.lock().restores) != restores {
                late.clear();
            }
            let row = self.make();
            if dice.u8(..4) == 0 || !self.post(&row) {
                self.world.books.lock().count("webhooks given up", 1);
                late.push(row);
            }
            if late.len() > LATE {
                let row = late.remove(0);
                let is_late = dice.bool() && self.post(&row);
                self.world.books.lock().count("webhooks that came late", is_late.into());
            }
        }
    }

    fn post(&self, row: &Row) -> bool {
        let is_stored = row.webhook("stripe").send_to(self.addr).is_ok_and(|answer| answer.status == 200);
        if is_stored {
            self.world.books.lock().acknowledge(Item::number_in(&row.key).unwrap(), 0);
        }
        is_stored
    }
}
