//! 10,000 partners, a tenth of which never answer.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::Bench;
use super::features::compare_delivered;
use crate::events::{self, SECRET};
use crate::hookbox::Hookbox;
use crate::http::Connection;
use crate::measure;
use crate::report::Bound::AtMost;
use crate::report::micros;
use crate::sender::{Load, send};
use crate::server::free_address;
use crate::upstream::Upstream;

const PARTNERS: usize = 10_000;
const HANGING: usize = PARTNERS / 10;
const SOURCE: &str = "[sources.bench]\nprovider = 'token'\npartners = true\nkey = '{/external_id}'\n";
const CALLBACKS: &str = "[destinations.callbacks]\nsources = ['bench']\npartner = '{caller}'\nallow_private = true\n\
                         timeout = '5m'\n";

async fn start(bench: &Bench, tables: &str) -> Result<(Hookbox, SocketAddr)> {
    let (admin, digest) = (free_address()?, hex::encode(Sha256::digest(SECRET)));
    Ok((bench.start(&format!("[admin]\nlisten = '{admin}'\ntoken_sha256 = '{digest}'\n{tables}")).await?, admin))
}

/// Returns their tokens.
async fn sign_up(admin: SocketAddr, prefix: &str, count: usize, url: &str) -> Result<Vec<String>> {
    let share = async |first: usize| {
        let (mut connection, mut tokens) = (Connection::new(TcpStream::connect(admin).await?), Vec::new());
        for number in (first..count).step_by(4) {
            let headers = format!("Host: {admin}\r\nAuthorization: Bearer {SECRET}\r\nContent-Length: 0");
            let request = format!("PUT /api/partners/{prefix}{number}?url={url} HTTP/1.1\r\n{headers}\r\n\r\n");
            connection.write(request.as_bytes()).await?;
            let made: Value = serde_json::from_slice(connection.read().await?.body)?;
            tokens.push(made["token"].as_str().with_context(|| format!("signing up gave {made}"))?.to_owned());
        }
        anyhow::Ok(tokens)
    };
    Ok(try_join_all((0..4).map(share)).await?.concat())
}

pub async fn callbacks(bench: &mut Bench) -> Result<()> {
    let (hookbox, admin) = start(bench, &format!("{SOURCE}{CALLBACKS}")).await?;
    let silent = Upstream::listen((Ipv4Addr::LOCALHOST, 0).into()).await?;
    silent.answer_after(Duration::from_secs(3600));
    let hanging = sign_up(admin, "hanging", HANGING, &silent.url()).await?;
    let working = sign_up(admin, "working", PARTNERS - HANGING, &hookbox.upstream.url()).await?;
    send(&hookbox.endpoint, Load::of(3 * HANGING), events::payments(hanging)).await?;
    let figures = measure::deliver(&hookbox, bench.load(), events::payments(working)).await?;
    compare_delivered(bench, &figures, "deliver", 0.7, "Callbacks to 10,000 partners, against one destination");
    bench.report.target("Peak memory with 10,000 partners", figures.peak_mib, AtMost(64.0), " MiB");

    sleep(Duration::from_secs(2)).await;
    let before = hookbox.usage().context("hookbox is not running")?.cpu;
    sleep(bench.length).await;
    let used = hookbox.usage().context("hookbox is not running")?.cpu - before;
    bench.report.target(
        "Idle CPU with 10,000 partners",
        Some(100.0 * used.div_duration_f64(bench.length)),
        AtMost(0.5),
        "%",
    );
    ensure!(silent.is_untouched(), "a hanging partner answered");
    Ok(())
}

pub async fn tokens(bench: &mut Bench) -> Result<()> {
    for count in [10, PARTNERS] {
        let (hookbox, admin) = start(bench, &format!("{SOURCE}{CALLBACKS}types = 'none'\n")).await?;
        let tokens = sign_up(admin, "partner", count, &hookbox.upstream.url()).await?;
        // The same ten post, so that only finding their tokens differs.
        let figures = measure::acknowledge(&hookbox, bench.load(), events::payments(tokens[..10].into())).await?;
        bench.report.row(&format!("tokens {count}"), &figures);
    }
    let ratio = bench.report.ratio("tokens 10000", "tokens 10", |figures| figures.cpu_per_event.map(micros));
    bench.report.target("CPU for a request among 10,000 tokens, against 10", ratio, AtMost(1.1), "×");
    Ok(())
}
