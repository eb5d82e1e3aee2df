//! The ledger example's own configuration, schema and script, under strain.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::Duration;

use crate::support::ledger::Tokens;
use crate::support::*;

fn ledger(partners: &App) -> (Hookbox, rusqlite::Connection, Tokens) {
    let mut hookbox = Hookbox::new(&ledger::config());
    hookbox.write("credit.sql", include_str!("../../examples/ledger/credit.sql"));
    let wallets = rusqlite::Connection::open(hookbox.path("wallet.db")).unwrap();
    wallets.execute_batch(include_str!("../../examples/ledger/schema.sql")).unwrap();
    wallets
        .execute_batch("INSERT INTO wallets (email) VALUES ('0@example.com'), ('1@example.com'), ('2@example.com')")
        .unwrap();
    hookbox.serve();
    let tokens = Tokens::sign_up(&hookbox, partners);
    (hookbox, wallets, tokens)
}

fn numbers(wallets: &rusqlite::Connection, query: &str) -> Vec<usize> {
    wallets.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn five_copies_random_kills_and_a_full_replay_credit_each_payment_once() {
    const PAYMENTS: usize = 120;
    let partners = App::start();
    let (mut hookbox, wallets, tokens) = ledger(&partners);
    let (addr, partner) = (hookbox.addr(), |index: usize| ["acme", "globex"][index % 2]);
    let tokens = &tokens;
    let mut random = fastrand::Rng::with_seed(11);
    // Both partners use each number, and payment `index` is for `index + 1` cents.
    for round in Vec::from_iter(0..PAYMENTS).chunks(12) {
        thread::scope(|scope| {
            for _ in 0..5 {
                scope.spawn(move || {
                    for &index in round {
                        let amount = format!("{}.{:02}", (index + 1) / 100, (index + 1) % 100);
                        let request =
                            tokens.payment(partner(index), index / 2, &format!(" {}@Example.COM ", index % 3), &amount);
                        eventually("it is acknowledged", || {
                            request.send_to(addr).is_ok_and(|answer| answer.status == 200)
                        });
                    }
                });
            }
            thread::sleep(Duration::from_micros(random.u64(..40_000)));
            hookbox.kill();
            hookbox.serve();
        });
    }
    eventually("all are called back", || hookbox.list("--status delivered").len() == 2 * PAYMENTS);
    hookbox.ok("replay --since 1d");
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered"; 2 * PAYMENTS]);

    let expected: Vec<usize> =
        (0..3).map(|wallet| (wallet..PAYMENTS).step_by(3).map(|index| (index + 1) * 10).sum()).collect();
    assert_eq!(numbers(&wallets, "SELECT centicredits FROM wallets ORDER BY email"), expected);
    assert_eq!(numbers(&wallets, "SELECT sum(centicredits) FROM ledger GROUP BY email ORDER BY email"), expected);

    let mut callback_ids = BTreeMap::<_, BTreeSet<_>>::new();
    for got in partners.received() {
        assert_eq!(got.target, format!("/hooks/{}", got.header("Hookbox-Caller")));
        let payment = (got.target.clone(), text(&got.json()["external_id"]));
        callback_ids.entry(payment).or_default().insert(got.header("webhook-id").to_owned());
    }
    assert_eq!(callback_ids.values().map(BTreeSet::len).collect::<Vec<_>>(), [1; PAYMENTS]);
}

#[test]
fn amounts_are_exact_or_refused_and_the_ledger_cannot_be_rewritten() {
    let partners = App::start();
    let (hookbox, wallets, tokens) = ledger(&partners);
    let (good, bad) = (["1", "0.29", "19.9", "\"1.10\""], ["0", "-5", "1.005", "1e3", "\"ten\"", "null", "\"1.2.3\""]);
    for (number, amount) in good.into_iter().chain(bad).enumerate() {
        hookbox.accept(&tokens.payment("acme", number, "0@example.com", amount));
    }
    hookbox.settled();
    assert_eq!(numbers(&wallets, "SELECT centicredits FROM ledger ORDER BY external_id"), [1000, 290, 19_900, 1100]);
    assert_eq!(hookbox.list("--reason rejected").len(), bad.len());
    for change in
        ["UPDATE ledger SET centicredits = 1", "DELETE FROM ledger", "REPLACE INTO ledger SELECT * FROM ledger"]
    {
        assert_mentions(&wallets.execute(change, []).unwrap_err().to_string(), &["ledger"]);
    }
}

#[test]
fn a_callback_that_runs_out_of_attempts_is_dead_and_the_credit_stands() {
    let partners = App::away();
    let (hookbox, wallets, tokens) = ledger(&partners);
    hookbox.accept(&tokens.payment("globex", 1, "1@example.com", "1.00"));
    let callback = wait_for("the callback is dead", || hookbox.list("--dead --partner globex").pop());
    assert_eq!(fate(&callback), "dead (exhausted) after 6");
    assert_eq!(numbers(&wallets, "SELECT centicredits FROM wallets ORDER BY email"), [0, 1000, 0]);
}
