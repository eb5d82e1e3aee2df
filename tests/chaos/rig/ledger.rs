//! A ledger with no unique constraint, so that only hookbox stands between a repeat and a wrong balance.

use std::collections::BTreeMap;

use rusqlite::Connection;

use super::books::{Books, Breach, Item, Route};
use super::provider::{ENTITIES_EACH, SENDERS};
use crate::support::Hookbox;

pub const DATABASE: &str = "disk/wallet.db";

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE wallets (entity INTEGER PRIMARY KEY, cents INTEGER NOT NULL);
    CREATE TABLE lines (item TEXT NOT NULL);";

const SCRIPT: &str = "
    INSERT INTO lines (item) VALUES (:key);
    UPDATE wallets SET cents = cents + (:body ->> '$.events[0].cents')
    WHERE entity = CAST(:body ->> '$.events[0].links.payment' AS INTEGER);
    SELECT :key AS id, :body ->> '$.events[0].cents' AS cents;";

pub fn create(hookbox: &Hookbox) {
    hookbox.write("credit.sql", SCRIPT);
    let wallets: Vec<_> = (0..SENDERS * ENTITIES_EACH).map(|entity| format!("({entity}, 0)")).collect();
    let sql = format!("{SCHEMA} INSERT INTO wallets VALUES {}", wallets.join(", "));
    Connection::open(hookbox.path(DATABASE)).unwrap().execute_batch(&sql).unwrap();
}

pub fn check(hookbox: &Hookbox, books: &mut Books) {
    let db = Connection::open(hookbox.path(DATABASE)).unwrap();
    let mut lines = db.prepare("SELECT item FROM lines ORDER BY rowid").unwrap();
    let lines = lines.query_map([], |row| row.get::<_, String>(0)).unwrap();
    let lines: Vec<_> = lines.map(|key| Item::number_in(&key.unwrap()).unwrap()).collect();
    let mut times = vec![0; books.entries.len()];
    lines.iter().for_each(|number| times[*number] += 1);
    books.forbid(Breach::NotExactlyOnce, |it| times[it.item.number] != u32::from(it.item.route() == Route::Receipts));
    books.count("ledger lines", lines.len());
    books.check_order(lines);

    let mut due = BTreeMap::<usize, u64>::new();
    for item in books.entries.iter().map(|entry| entry.item).filter(|item| item.route() == Route::Receipts) {
        *due.entry(item.entity).or_default() += item.cents;
    }
    for (entity, due) in due {
        let held: u64 = db.query_row("SELECT cents FROM wallets WHERE entity = ?", [entity], |row| row.get(0)).unwrap();
        if held != due {
            books.breach(Breach::WrongBalance, format!("wallet {entity} holds {held}, not {due}"));
        }
    }
}
