//! An application that fails, hangs, resets and closes connections, and writes down all that it sees and does.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::World;
use super::books::{Breach, Item, Route};
use super::plan::TIMEOUT_MS;
use super::provider::signature;
use crate::support::{Answer, App, Received, sign};

struct Handler {
    world: Arc<World>,
    dice: Mutex<Rng>,
    /// What the idempotent handler has acted on, by `Hookbox-Id`.
    handled: Mutex<HashSet<String>>,
}

pub fn start(world: Arc<World>, dice: Rng) -> App {
    let handler = Handler { world, dice: Mutex::new(dice), handled: Mutex::default() };
    let app = App::answering(move |request| match handler.handle(request) {
        Answer::Hang => {
            std::thread::sleep(Duration::from_millis(TIMEOUT_MS + 100));
            Answer::Status(200)
        }
        answer => answer,
    });
    app.keep_no_record();
    app.close_idle_after(Duration::from_millis(100));
    app
}

impl Handler {
    /// The answer, and whether it acts on the request. Where there is no clear answer, it may have or not.
    fn choose(&self, route: Route) -> (Answer, bool) {
        let mut dice = self.dice.lock();
        match dice.u32(..2000) {
            _ if self.world.is_calm.load(SeqCst) => (Answer::Status(200), true),
            _ if self.world.is_overloaded.load(SeqCst) => (Answer::Status(503), false),
            0 => (Answer::Hang, dice.bool()),
            1..5 => (Answer::Reset, dice.bool()),
            5..7 => (Answer::Raw(""), dice.bool()),
            7..9 => (Answer::Status(504), dice.bool()),
            9..13 if route != Route::Idempotent => (Answer::Status(422), false),
            13..70 => (Answer::Status(500), false),
            70..90 => (Answer::Raw("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"), true),
            _ => (Answer::Status(200), true),
        }
    }

    fn handle(&self, request: &Received) -> Answer {
        let body = String::from_utf8_lossy(&request.body);
        let item = Item::number_in(&body).and_then(|number| Some(self.world.books.lock().entries.get(number)?.item));
        let Some(item) = item.filter(|item| is_faithful(request, &body, *item)) else {
            let breach = if body.contains("evt_before") { Breach::FetchedTooEarly } else { Breach::Altered };
            self.world.books.lock().breach(breach, format!("{} {body}", request.target));
            return Answer::Status(200);
        };
        let route = item.route();
        let (answer, mut acts) = self.choose(route);
        let mut books = self.world.books.lock();
        if route == Route::Idempotent {
            acts = acts && self.handled.lock().insert(request.header("Hookbox-Id").to_owned());
        }
        books.seen += usize::from(books.entries[item.number].arrivals == 0);
        let entry = &mut books.entries[item.number];
        entry.arrivals += 1;
        entry.effects += u32::from(acts);
        entry.last_acted = acts;
        entry.consents += u32::from(matches!(answer, Answer::Status(500 | 503)));
        let received_at: Timestamp = request.header("Hookbox-Received-At").parse().unwrap();
        if route == Route::Fetched && entry.next_restore.is_some_and(|restore| restore < received_at) {
            books.breach(Breach::FetchedTooEarly, body.into_owned());
        }
        if route == Route::Ordered || (route == Route::Idempotent && acts) {
            books.sequence.push(item.number);
        }
        answer
    }
}

fn is_faithful(request: &Received, body: &str, item: Item) -> bool {
    let is_intact = match item.route() {
        Route::Receipts => body == format!(r#"{{"id":"EV{}","cents":{}}}"#, item.number, item.cents),
        Route::Fetched => sign::stripe_accepts(sign::SECRET, request),
        _ => {
            body.starts_with(&format!(r#"{{"events":[{}],"meta":"#, item.json()))
                && request.headers.get("Webhook-Signature") == Some(&signature(&request.body))
        }
    };
    is_intact && request.target[1..] == *item.route().name()
}
