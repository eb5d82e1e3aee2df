//! The ledger example on PostgreSQL and MariaDB, while hookbox, the server and the connections between them fail.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};

use crate::database_server::*;
use crate::support::ledger::Tokens;
use crate::support::*;

on_each_engine!(
    five_copies_kills_restarts_cut_commits_and_a_full_replay_credit_each_payment_once,
    amounts_are_exact_or_refused_and_the_ledger_cannot_be_rewritten,
);

fn example(engine: Engine, name: &str) -> String {
    fs::read_to_string(format!("{}/examples/ledger/{}/{name}", env!("CARGO_MANIFEST_DIR"), engine.key())).unwrap()
}

fn wallets(engine: Engine) -> Database {
    let database = Database::start(engine, &example(engine, "schema.sql"));
    database.sql("INSERT INTO wallets (email) VALUES ('0@example.com'), ('1@example.com'), ('2@example.com')");
    database
}

fn ledger(engine: Engine, url: &str, partners: &App) -> (Hookbox, Tokens) {
    let database = format!("{} = '{url}'", engine.key());
    let mut hookbox = Hookbox::new(&ledger::config().replace("sqlite = \"wallet.db\"", &database));
    hookbox.write("credit.sql", example(engine, "credit.sql"));
    hookbox.serve();
    let tokens = Tokens::sign_up(&hookbox, partners);
    (hookbox, tokens)
}

/// A proxy to `server` that cuts two of every [`CYCLE`] commits. Returns its address and its count of commits.
fn cut_commits(server: SocketAddr) -> (SocketAddr, Arc<AtomicUsize>) {
    let (listener, commits) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicUsize>::default());
    let result = (listener.local_addr().unwrap(), commits.clone());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let commits = commits.clone();
            thread::spawn(move || relay(client, TcpStream::connect(server)?, &commits));
        }
    });
    result
}

const CYCLE: usize = 13;

fn relay(mut client: TcpStream, mut server: TcpStream, commits: &AtomicUsize) -> io::Result<()> {
    let (mut answers, mut back) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || {
        let _ = io::copy(&mut answers, &mut back);
        back.shutdown(Shutdown::Both)
    });
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        let is_commit = memchr::memmem::find(&buffer[..length], b"COMMIT").is_some();
        match is_commit.then(|| commits.fetch_add(1, Ordering::Relaxed) % CYCLE) {
            // The server never hears of it.
            Some(4) => break,
            // The server commits, but only once hookbox has lost the connection and is trying again.
            Some(9) => {
                client.shutdown(Shutdown::Both)?;
                thread::sleep(Duration::from_millis(100));
            }
            _ => {}
        }
        server.write_all(&buffer[..length])?;
    }
    server.shutdown(Shutdown::Write)
}

fn five_copies_kills_restarts_cut_commits_and_a_full_replay_credit_each_payment_once(engine: Engine) {
    const PAYMENTS: usize = 120;
    let (mut database, partners) = (wallets(engine), App::start());
    let (proxy, commits) = cut_commits(database.port.addr);
    let (mut hookbox, tokens) =
        ledger(engine, &format!("{}?sslmode=disable", database.url_at("app", proxy)), &partners);
    let (addr, partner) = (hookbox.addr(), |index: usize| ["acme", "globex"][index % 2]);
    let tokens = &tokens;
    // Both partners use each number, and payment `index` is for `index + 1` cents.
    for (number, round) in Vec::from_iter(0..PAYMENTS).chunks(20).enumerate() {
        let (before, send) = (commits.load(Ordering::Relaxed), move || {
            for &index in round {
                let amount = format!("{}.{:02}", (index + 1) / 100, (index + 1) % 100);
                let request =
                    tokens.payment(partner(index), index / 2, &format!(" {}@Example.COM ", index % 3), &amount);
                eventually("it is acknowledged", || request.send_to(addr).is_ok_and(|answer| answer.status == 200));
            }
        });
        thread::scope(|scope| {
            for _ in 0..5 {
                scope.spawn(send);
            }
            eventually("payments are being committed", || commits.load(Ordering::Relaxed) > before + 5);
            if number % 3 == 1 {
                database.restart("");
            } else {
                hookbox.kill();
                hookbox.serve();
            }
        });
    }
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered"; 2 * PAYMENTS]);
    assert!(commits.load(Ordering::Relaxed) > 9 * CYCLE);
    hookbox.ok("replay --since 1d");
    assert_eq!(column(&hookbox.settled(), "status"), ["delivered"; 2 * PAYMENTS]);

    let total = |wallet| (wallet..PAYMENTS).step_by(3).map(|index| (index + 1) * 10).sum::<usize>().to_string();
    let expected = [0, 1, 2].map(total);
    assert_eq!(database.sql("SELECT centicredits FROM wallets ORDER BY email"), expected);
    assert_eq!(database.sql("SELECT sum(centicredits) FROM ledger GROUP BY email ORDER BY email"), expected);

    let mut callback_ids = BTreeMap::<_, BTreeSet<_>>::new();
    for got in partners.received() {
        let number: usize = text(&got.json()["external_id"]).parse().unwrap();
        let index = got.json()["centicredits"].as_u64().unwrap() as usize / 10 - 1;
        assert_eq!((got.target.clone(), number), (format!("/hooks/{}", partner(index)), index / 2));
        callback_ids.entry(index).or_default().insert(got.header("webhook-id").to_owned());
    }
    assert_eq!(callback_ids.values().map(BTreeSet::len).collect::<Vec<_>>(), [1; PAYMENTS]);
}

fn amounts_are_exact_or_refused_and_the_ledger_cannot_be_rewritten(engine: Engine) {
    let (database, partners) = (wallets(engine), App::start());
    let (hookbox, tokens) = ledger(engine, &database.url(), &partners);
    let (good, bad) =
        (["1", "0.29", "19.9", "\"1.10\""], ["0", "-5", "1.005", "\"NaN\"", "\"ten\"", "null", "\"1.2.3\""]);
    for (number, amount) in good.into_iter().chain(bad).enumerate() {
        hookbox.accept(&tokens.payment("acme", number, "0@example.com", amount));
    }
    hookbox.settled();
    assert_eq!(database.sql("SELECT centicredits FROM ledger ORDER BY external_id"), ["1000", "290", "19900", "1100"]);
    assert_eq!(hookbox.list("--reason rejected").len(), bad.len());
    for change in ["UPDATE ledger SET centicredits = 10", "DELETE FROM ledger"] {
        database.session(change).finish().mentions(&["a ledger line cannot be"]);
    }
}
