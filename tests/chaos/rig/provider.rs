//! A provider that batches, repeats, regroups and reorders its items, and retries each until it gets a 200.
//! After a restore it sends again what came since the backup.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use ring::hmac::HMAC_SHA256;

use super::World;
use super::books::{Books, Breach};
use crate::support::{Connection, Request, sign};

pub const SENDERS: usize = 8;
/// No two senders share an entity, so each knows the order in which its own items arrived.
pub const ENTITIES_EACH: usize = 32;
const LARGEST_BATCH: usize = 8;
const REMEMBERED: usize = 100;
/// With more than this undelivered, senders slow down, so that faults hit deliveries as well as arrivals.
const BACKLOG: usize = 1_000;

pub fn signature(body: &[u8]) -> String {
    hex::encode(sign::mac(HMAC_SHA256, sign::SECRET, &[body]))
}

pub struct Sender<'a> {
    world: &'a World,
    addr: SocketAddr,
    index: usize,
    dice: Rng,
    connection: Option<Connection>,
    /// How many items it has put into requests.
    place: u64,
    owed: Vec<usize>,
    acknowledged: VecDeque<usize>,
}

impl<'a> Sender<'a> {
    pub fn new(world: &'a World, addr: SocketAddr, index: usize, dice: Rng) -> Self {
        Self { world, addr, index, dice, connection: None, place: 0, owed: Vec::new(), acknowledged: VecDeque::new() }
    }

    /// Returns when `events` items have been made, and its own are acknowledged.
    pub fn run(mut self, events: usize) {
        while !self.world.is_over.load(SeqCst) {
            let mut books = self.world.books.lock();
            let allowed = self.world.allowance.load(SeqCst).min(events).saturating_sub(books.entries.len());
            self.take_resends(&mut books);
            for _ in self.owed.len()..self.dice.usize(1..=LARGEST_BATCH).min(allowed) {
                let entity = self.index * ENTITIES_EACH + self.dice.usize(..ENTITIES_EACH);
                self.owed.push(books.issue(entity, self.dice.u64(1..100_000)));
            }
            let (issued, backlog) = (books.entries.len(), books.entries.len() - books.seen);
            let is_done = issued >= events && self.world.is_past_faults.load(SeqCst);
            drop(books);
            if self.owed.is_empty() && is_done {
                return;
            }
            if self.owed.is_empty() || self.send_batch().is_err() {
                sleep(Duration::from_millis(5));
            } else if backlog > BACKLOG {
                sleep(Duration::from_millis(50));
            }
        }
    }

    fn take_resends(&mut self, books: &mut Books) {
        let Books { to_resend, entries, .. } = books;
        let own = to_resend.extract_if(.., |number| entries[*number].item.entity / ENTITIES_EACH == self.index);
        self.owed.extend(own);
    }

    fn pick_batch(&mut self) -> Vec<usize> {
        self.dice.shuffle(&mut self.owed);
        let mut batch = self.owed[self.dice.usize(..2).min(self.owed.len() - 1)..].to_vec();
        batch.truncate(4 * LARGEST_BATCH);
        while self.dice.u8(..3) == 0 {
            batch.extend(self.dice.choice(&self.acknowledged));
        }
        batch.sort_unstable();
        batch.dedup();
        self.dice.shuffle(&mut batch);
        batch
    }

    fn send_batch(&mut self) -> io::Result<()> {
        let mut connections = vec![self.connection.take().map_or_else(|| Connection::open(self.addr), Ok)?];
        // Now and then the same request races itself.
        if self.dice.u8(..20) == 0 {
            connections.push(Connection::open(self.addr)?);
        }
        let batch: Vec<_> = self.pick_batch().into_iter().zip(self.place..).collect();
        self.place += batch.len() as u64;
        let (mut items, mut never_sent, mut unacknowledged) = (Vec::new(), 0, 0);
        let mut books = self.world.books.lock();
        for &(number, place) in &batch {
            let entry = &mut books.entries[number];
            never_sent += u64::from(entry.first_sent.is_none());
            unacknowledged += u64::from(entry.acknowledged.is_none());
            entry.first_sent.get_or_insert(place);
            items.push(entry.item);
        }
        books.count("items sent, with repeats", batch.len() * connections.len());
        let restores = books.restores;
        drop(books);

        let items: Vec<_> = items.into_iter().map(|item| item.json()).collect();
        let body = format!(r#"{{"events":[{}],"meta":{{"webhook_id":"WB{}"}}}}"#, items.join(","), self.place);
        let request = Request::post("/hooks/bank", &body).with("Webhook-Signature", signature(body.as_bytes()));
        connections.iter_mut().try_for_each(|connection| connection.write(&request.to_bytes()))?;
        let mut new = 0;
        for connection in &mut connections {
            let response = connection.response()?;
            if response.status == 503 {
                return Err(io::Error::other("refused for now"));
            }
            assert_eq!(response.status, 200, "{}", response.text());
            new += response.json()["new"].as_u64().unwrap();
            self.note_acknowledged(&batch, restores);
        }
        // Without this, a repeat could hide the loss of an item by storing it again.
        if !(never_sent..=unacknowledged).contains(&new) {
            let detail = format!("{new} new, not {never_sent} to {unacknowledged}, in a batch of {}", batch.len());
            self.world.books.lock().breach(Breach::WrongAnswer, detail);
        }
        self.connection = connections.pop();
        Ok(())
    }

    fn note_acknowledged(&mut self, batch: &[(usize, u64)], restores: usize) {
        let mut books = self.world.books.lock();
        // The database that gave this answer has been replaced since.
        if books.restores != restores {
            return;
        }
        for &(number, place) in batch {
            books.acknowledge(number, place);
        }
        self.acknowledged.extend(self.owed.extract_if(.., |number| books.entries[*number].acknowledged.is_some()));
        self.acknowledged.drain(..self.acknowledged.len().saturating_sub(REMEMBERED));
    }
}
