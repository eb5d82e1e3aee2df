//! A ledger in PostgreSQL, beside `pgbench` running the same statements, marker included, over as many connections.
//!
//! hookbox drains a stored backlog, since `pgbench` has no webhooks to receive either.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, geteuid};
use tempfile::TempDir;

use super::Bench;
use crate::events::{self, ENTITIES};
use crate::hookbox::Hookbox;
use crate::measure::{Figures, Meter};
use crate::process::Process;
use crate::report::Bound::AtLeast;
use crate::sender::{Load, send};
use crate::server::{folder, free_address};
use crate::upstream::LONGEST_WAIT;

/// Where Debian 12 keeps PostgreSQL's programs.
const PROGRAMS: &str = "/usr/lib/postgresql/15/bin";
/// A destination's default.
const CONCURRENCY: usize = 8;

const SCHEMA: &str = "
DROP TABLE IF EXISTS wallets, ledger, hookbox_applied;
CREATE TABLE wallets (email text PRIMARY KEY, balance bigint NOT NULL DEFAULT 0);
CREATE TABLE ledger (line bigserial PRIMARY KEY, email text NOT NULL, payment text NOT NULL, credits bigint NOT NULL);
CREATE TABLE hookbox_applied (id text, destination text, rows text NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now(), delivery text, PRIMARY KEY (id, destination));";

/// `$WALLET` is the payer's address, or always the same one.
const CREDIT: &str = "
INSERT INTO ledger (email, payment, credits)
VALUES ($WALLET, :body::json ->> 'external_id', (:body::json ->> 'amount')::numeric * 10);
UPDATE wallets SET balance = balance + (:body::json ->> 'amount')::numeric * 10 WHERE email = $WALLET;";

const CREDITS_A_PAYMENT: usize = 10;

pub async fn run(bench: &mut Bench) -> Result<()> {
    let server = Postgres::start().await?;
    for (label, what, wallet) in [
        ("postgres", "10,000 wallets", ":body::json ->> 'email'"),
        ("postgres-hot", "one wallet", "'payer0@example.com'"),
    ] {
        let (script, baseline) = (CREDIT.replace("$WALLET", wallet), label.replace("postgres", "pgbench"));
        let rate = server.pgbench(&script, bench.length)?;
        let payments = bench.scaled(rate as usize);
        bench.report.row(&baseline, &Figures { events: payments, delivered: Some(rate), ..Figures::default() });
        let figures = drain(bench, &server, &script, payments).await?;
        bench.report.row(label, &figures);
        let ratio = bench.report.ratio(label, &baseline, |figures| figures.delivered);
        bench.report.target(&format!("A ledger in PostgreSQL with {what}, against pgbench"), ratio, AtLeast(0.7), "×");
    }
    Ok(())
}

async fn drain(bench: &Bench, server: &Postgres, script: &str, payments: usize) -> Result<Figures> {
    let tables = format!(
        "[sources.bench]
         provider = 'none'
         key = '{{/external_id}}'

         [destinations.wallet]
         sources = ['bench']
         postgres = '{}'
         script = 'credit.sql'
         concurrency = {CONCURRENCY}",
        server.url
    );
    let mut hookbox = Hookbox::prepare(&bench.options.binary, &tables).await?;
    std::fs::write(hookbox.file("credit.sql"), script)?;
    server.reset()?;
    hookbox.start().await?;
    hookbox.run(&["pause", "wallet"]).await?;
    let payments =
        send(&hookbox.endpoint, Load::of(payments), events::payments(vec![events::SECRET.into()])).await?.events.len();

    let meter = Meter::start(&hookbox);
    hookbox.run(&["resume", "wallet"]).await?;
    // Asking costs the server a process, so it is done seldom, and the markers tell the time.
    let (mut applied, mut last_change) = (0, Instant::now());
    while applied < payments && last_change.elapsed() < LONGEST_WAIT {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let count = server.sql("SELECT count(*) FROM ledger")?.parse()?;
        if count != applied {
            (applied, last_change) = (count, Instant::now());
        }
    }
    let rate =
        server.sql("SELECT count(*) / extract(epoch FROM max(applied_at) - min(applied_at)) FROM hookbox_applied")?;
    let credited: usize = server.sql("SELECT sum(balance) FROM wallets")?.parse()?;
    ensure!(credited == payments * CREDITS_A_PAYMENT, "{payments} payments made {credited} credits");
    Ok(Figures { delivered: Some(rate.parse()?), ..meter.costs(payments) })
}

/// A server with default settings, on the same disk as hookbox.
struct Postgres {
    url: String,
    process: Process,
    folder: TempDir,
}

impl Postgres {
    async fn start() -> Result<Self> {
        let (address, folder) = (free_address()?, folder()?);
        // The server refuses to run as root.
        let account = geteuid().is_root().then(|| output(Command::new("id").args(["-u", "postgres"]))).transpose()?;
        let account = account.map(|id| id.parse()).transpose()?.unwrap_or(geteuid().as_raw());
        chown(folder.path(), Some(account), None)?;
        let data = folder.path().join("data");
        output(program("initdb").uid(account).args(["--no-sync", "--auth=trust", "--username=bench"]).arg(&data))?;

        let url = format!("postgres://bench@{address}/postgres");
        let mut command = program("postgres");
        command.uid(account).args(["-h", "127.0.0.1", "-k", "", "-p", &address.port().to_string(), "-D"]).arg(data);
        let is_ready = async || output(program("pg_isready").args(["-d", &url])).is_ok();
        let process = Process::start(&mut command, &folder.path().join("postgres.log"), is_ready).await?;
        Ok(Self { url, process, folder })
    }

    fn sql(&self, sql: &str) -> Result<String> {
        output(program("psql").args(["-XqAt", "-c", sql, &self.url]))
    }

    fn reset(&self) -> Result<()> {
        let wallets = format!("SELECT 'payer' || n || '@example.com' FROM generate_series(0, {ENTITIES} - 1) AS n");
        self.sql(&format!("{SCHEMA} INSERT INTO wallets (email) {wallets}; ANALYZE wallets; CHECKPOINT")).map(drop)
    }

    /// Transactions a second.
    fn pgbench(&self, script: &str, length: Duration) -> Result<f64> {
        let body =
            r#"'{"event":"payment.approved","external_id":":id","email":"payer:payer@example.com","amount":1.00}'"#;
        let transaction = format!(
            "\\set id random(1, 9000000000000000000)\n\\set payer random(0, {ENTITIES} - 1)\nBEGIN;
             INSERT INTO hookbox_applied (id, destination, delivery, rows) VALUES ('hb_:id', 'wallet', ':id', '[]');
             {}\nCOMMIT;",
            script.replace(":body", body)
        );
        let file = self.folder.path().join("transaction.sql");
        std::fs::write(&file, transaction)?;
        self.reset()?;
        let (clients, seconds) = (format!("--client={CONCURRENCY}"), format!("--time={}", length.as_secs().max(1)));
        let report =
            output(program("pgbench").args(["-n", "--jobs=2", &clients, &seconds, "-f"]).arg(file).arg(&self.url))?;
        let rate = report.split_once("tps = ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        rate.with_context(|| format!("pgbench gave no rate: {report}"))
    }
}

impl Drop for Postgres {
    /// SIGTERM alone would wait for clients.
    fn drop(&mut self) {
        let _ = self.process.signal(Signal::INT);
    }
}

fn program(name: &str) -> Command {
    let mut command = Command::new(Path::new(PROGRAMS).join(name));
    command.current_dir("/");
    command
}

fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("starting {name}; install the package postgresql"))?;
    ensure!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
