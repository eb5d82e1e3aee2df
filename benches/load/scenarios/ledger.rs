//! From a payment to a credited wallet and a signed callback. A payment counts once its callback has arrived.

use anyhow::{Result, ensure};
use ring::digest::{SHA256, digest};
use rusqlite::Connection;

use super::Bench;
use crate::events::{self, ENTITIES, SECRET};
use crate::hookbox::{CONCURRENCY, Hookbox, destination};
use crate::measure;
use crate::report::Bound::AtLeast;

const SCHEMA: &str = "
PRAGMA journal_mode = WAL;
CREATE TABLE wallets (email TEXT PRIMARY KEY, balance INTEGER NOT NULL DEFAULT 0);
CREATE TABLE ledger (line INTEGER PRIMARY KEY, email TEXT NOT NULL, payment TEXT NOT NULL, credits INTEGER NOT NULL);";

const CREDIT: &str = "
UPDATE wallets SET balance = balance + CAST(round((:body ->> 'amount') * 10) AS INTEGER)
WHERE email = lower(trim(:body ->> 'email'));
INSERT INTO ledger (email, payment, credits)
VALUES (lower(trim(:body ->> 'email')), :body ->> 'external_id', CAST(round((:body ->> 'amount') * 10) AS INTEGER))
RETURNING payment, credits;";

const CREDITS_A_PAYMENT: usize = 10;

pub async fn run(bench: &mut Bench) -> Result<()> {
    let tables = format!(
        "[sources.bench]
         provider = 'token'
         token_sha256 = {{ partner = '{digest}' }}
         key = '{{/event}}:{{/external_id}}'
         type = '{{/event}}'

         [destinations.wallet]
         sources = ['bench']
         sqlite = 'wallet.db'
         script = 'credit.sql'
         emit = 'credited'

         {callback}secret = 'whsec_YmVuY2gtY2FsbGJhY2stc2lnbmluZy1zZWNyZXQh'",
        digest = hex::encode(digest(&SHA256, SECRET.as_bytes())),
        callback = destination("callback", "credited", CONCURRENCY),
    );
    let mut hookbox = Hookbox::prepare(&bench.options.binary, &tables).await?;
    std::fs::write(hookbox.file("credit.sql"), CREDIT)?;
    let wallets = Connection::open(hookbox.file("wallet.db"))?;
    wallets.execute_batch(SCHEMA)?;
    wallets.execute(
        "WITH RECURSIVE payers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM payers LIMIT ?)
         INSERT INTO wallets (email) SELECT 'payer' || n || '@example.com' FROM payers",
        [ENTITIES],
    )?;
    hookbox.start().await?;

    let figures = measure::deliver(&hookbox, bench.load(), events::payments(vec![events::SECRET.into()])).await?;
    bench.row(&figures);
    let credited: usize = wallets.query_row("SELECT sum(balance) FROM wallets", [], |row| row.get(0))?;
    let payments = figures.events;
    ensure!(credited == payments * CREDITS_A_PAYMENT, "{payments} payments made {credited} credits");

    let tenth_of_acknowledged = bench.report.figure("ack", |figures| Some((figures.acknowledged? / 10.0).round()));
    let bound = AtLeast(tenth_of_acknowledged.unwrap_or(f64::INFINITY).min(2_000.0));
    let rate = bench.report.figure(bench.name, |figures| figures.delivered);
    bench.report.target("Ledger payments: 2,000/s, or a tenth of the acknowledgement rate", rate, bound, "/s");
    Ok(())
}
