//! Unusual shapes of load, and the bulk commands. Most have no target: look for a cost out of line with the work.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::features::whatsapp;
use super::{Bench, Scenario};
use crate::events::{self, CHATS, GitHub, standard};
use crate::hookbox::{CONCURRENCY, Hookbox, app, destination, github, source};
use crate::measure::{self, MIB, rate};
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::{millis, number};
use crate::sender::{Load, Sent, send};

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("reconnect", "a new connection for each request", |b| Box::pin(shaped(b, Load::without_keep_alive))),
    Scenario::new("tls", "over TLS, with and without keep-alive", |b| Box::pin(tls(b))),
    Scenario::new("one-connection", "one request at a time", |b| Box::pin(shaped(b, |load| load.connections(1)))),
    Scenario::new("connections", "1,000 connections", |b| Box::pin(shaped(b, |load| load.connections(1_000)))),
    Scenario::new("big-bodies", "1 MB and 25 MB bodies, delivered", |b| Box::pin(big_bodies(b))),
    Scenario::new("batch-flood", "1,000-item batches on 64 connections", |b| Box::pin(batch_flood(b))),
    Scenario::new("duplicates", "the same 10,000 events over and over", |b| Box::pin(duplicates(b))),
    Scenario::new("forgeries", "wrong signatures; the rate is of 401s", |b| Box::pin(forgeries(b))),
    Scenario::new("flood", "real webhooks among forgeries, kept or not", |b| Box::pin(flood(b))),
    Scenario::new("volatile", "typing notices for 1,000 chats", |b| Box::pin(volatile(b))),
    Scenario::new("sources", "200 sources", |b| Box::pin(sources(b))),
    Scenario::new("fan-out", "each event to 20 destinations", |b| Box::pin(fan_out(b))),
    Scenario::new("slow-upstream", "an upstream that takes 200 ms, 256 at a time", |b| Box::pin(slow_upstream(b))),
    Scenario::new("grep", "search every body for one event", |b| Box::pin(grep(b))),
    Scenario::new("replay", "deliver everything again", |b| Box::pin(replay(b))),
    Scenario::new("prune", "remove everything", |b| Box::pin(prune(b))),
    Scenario::new("backup", "copy the database while the server runs", |b| Box::pin(backup(b))),
];

async fn shaped(bench: &mut Bench, shape: fn(Load) -> Load) -> Result<()> {
    bench.acknowledge(&github(), shape(bench.load()), standard()).await
}

async fn tls(bench: &mut Bench) -> Result<()> {
    let tables = github() + "[tls]\ncert = 'cert.pem'\nkey = 'key.pem'\n";
    let mut hookbox = Hookbox::prepare(&bench.options.binary, &tables).await?;
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
                     -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let openssl = Command::new("openssl").args(arguments.split(' ')).current_dir(hookbox.folder.path()).output();
    let openssl = openssl.context("running openssl")?;
    ensure!(openssl.status.success(), "openssl: {}", String::from_utf8_lossy(&openssl.stderr));

    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(hookbox.file("cert.pem"))?)?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, and is the only provider built in")]
    let provider = rustls::crypto::ring::default_provider();
    let mut client = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    // Providers seldom resume a session, so each new connection pays for a whole handshake.
    client.resumption = rustls::client::Resumption::disabled();
    hookbox.server.endpoint.tls = Some(Arc::new(client).into());
    hookbox.start().await?;

    for (label, load) in [("tls", bench.load()), ("tls reconnect", bench.load().without_keep_alive())] {
        bench.report.row(label, &measure::acknowledge(&hookbox, load, standard()).await?);
    }
    Ok(())
}

async fn big_bodies(bench: &mut Bench) -> Result<()> {
    for (megabytes, load) in [(1, bench.load()), (25, Load::of(32).connections(16))] {
        let hookbox = bench.start(&(github() + &app())).await?;
        let events = GitHub { size: megabytes * 1_000_000, ..GitHub::STANDARD }.events();
        let figures = measure::deliver(&hookbox, load, events).await?;
        bench.report.row(&format!("big-bodies {megabytes} MB"), &figures);
        bench.report.target(
            &format!("Peak memory under {megabytes} MB bodies"),
            figures.peak_mib,
            AtMost(256.0),
            " MiB",
        );
    }
    Ok(())
}

async fn batch_flood(bench: &mut Bench) -> Result<()> {
    bench.acknowledge(&whatsapp("bench"), bench.load(), events::whatsapp(1_000)).await
}

async fn duplicates(bench: &mut Bench) -> Result<()> {
    const DISTINCT: usize = 10_000;
    let hookbox = bench.start(&github()).await?;
    let same_events = || {
        fastrand::seed(1);
        events::prepared(&hookbox.endpoint.path, DISTINCT, standard())
    };
    send(&hookbox.endpoint, Load::of(DISTINCT), same_events()).await?;
    bench.row(&measure::acknowledge(&hookbox, bench.load(), same_events()).await?);
    hookbox.expect_stored(DISTINCT).await
}

async fn forgeries(bench: &mut Bench) -> Result<()> {
    let hookbox = bench.start(&github()).await?;
    let forged = GitHub { secret: "a guess", ..GitHub::STANDARD }.events();
    bench.row(&measure::acknowledge(&hookbox, bench.load().expecting(401), forged).await?);
    hookbox.expect_stored(0).await
}

/// Real webhooks beside a flood of forgeries, which are only refused and then also kept.
async fn flood(bench: &mut Bench) -> Result<()> {
    for (label, setting) in [("flood, refused", "keep_refused = 'off'\n"), ("flood, kept", "")] {
        let hookbox = bench.start(&(setting.to_owned() + &github())).await?;
        let forged = GitHub { secret: "a guess", ..GitHub::STANDARD }.events();
        let (real, flood) = tokio::join!(
            measure::acknowledge(&hookbox, bench.load(), standard()),
            send(&hookbox.endpoint, bench.load().connections(16).expecting(401), forged)
        );
        bench.report.row(label, &flood.and(real)?);
    }
    let ratio = bench.report.ratio("flood, kept", "flood, refused", |figures| figures.acknowledged);
    bench.report.target("Acknowledged in a flood that is kept, against one that is not", ratio, AtLeast(0.9), "×");
    Ok(())
}

async fn volatile(bench: &mut Bench) -> Result<()> {
    let hookbox = bench.start(&source("bench", "waha")).await?;
    bench.row(&measure::acknowledge(&hookbox, bench.load(), events::presence()).await?);
    let slots = hookbox.run(&["state", "--json"]).await?.0.lines().count();
    ensure!((1..=CHATS as usize).contains(&slots), "{CHATS} chats left {slots} states");
    hookbox.expect_stored(0).await
}

async fn sources(bench: &mut Bench) -> Result<()> {
    const SOURCES: usize = 200;
    let tables: String = (0..SOURCES).map(|index| source(&format!("bench{index}"), "github")).collect();
    bench.acknowledge(&tables, bench.load(), events::across_sources(SOURCES, standard())).await
}

async fn fan_out(bench: &mut Bench) -> Result<()> {
    const DESTINATIONS: usize = 20;
    let apps: String =
        (0..DESTINATIONS).map(|index| destination(&format!("app{index}"), "bench", CONCURRENCY)).collect();
    let hookbox = bench.start(&(github() + &apps)).await?;
    bench.row(&measure::deliver_copies(&hookbox, bench.load(), standard(), DESTINATIONS).await?.0);
    Ok(())
}

async fn slow_upstream(bench: &mut Bench) -> Result<()> {
    const SLOTS: usize = 256;
    const DELAY: Duration = Duration::from_millis(200);
    let hookbox = bench.start(&(github() + &destination("app", "bench", SLOTS))).await?;
    hookbox.upstream.answer_after(DELAY);
    bench.row(&measure::deliver(&hookbox, Load::of(SLOTS * bench.scaled(5)), standard()).await?);
    bench.report.note(format_args!("the upstream allows {}/s", number(rate(SLOTS, DELAY))));
    Ok(())
}

/// A running hookbox that has delivered all of its events.
async fn with_history(bench: &Bench) -> Result<(Hookbox, Sent)> {
    let hookbox = bench.start(&(github() + &app())).await?;
    let sent = send(&hookbox.endpoint, Load::of(bench.scaled(25_000)), standard()).await?;
    let (delivered, acknowledged) = (hookbox.upstream.collect(sent.events.len()).await.len(), sent.events.len());
    ensure!(delivered == acknowledged, "{delivered} deliveries of {acknowledged} events");
    Ok((hookbox, sent))
}

/// Runs a command that goes through every event, prints its pace and returns its output.
async fn time_bulk(bench: &Bench, hookbox: &Hookbox, sent: &Sent, arguments: &[&str]) -> Result<String> {
    let (output, took) = hookbox.run(arguments).await?;
    let [events, time, pace] = [sent.events.len() as f64, millis(took), rate(sent.events.len(), took)].map(number);
    println!("{}: {events} events in {time} ms, {pace}/s", bench.name);
    Ok(output)
}

async fn grep(bench: &mut Bench) -> Result<()> {
    let (hookbox, sent) = with_history(bench).await?;
    let wanted = sent.events[0].0.to_string();
    let found = time_bulk(bench, &hookbox, &sent, &["list", "--json", "--grep", &wanted]).await?.lines().count();
    ensure!(found == 1, "found {found} events in place of one");
    Ok(())
}

async fn replay(bench: &mut Bench) -> Result<()> {
    let (hookbox, sent) = with_history(bench).await?;
    bench.row(&measure::drain(&hookbox, &sent.events, hookbox.run(&["replay", "--source", "bench"])).await?);
    Ok(())
}

async fn prune(bench: &mut Bench) -> Result<()> {
    let (hookbox, sent) = with_history(bench).await?;
    time_bulk(bench, &hookbox, &sent, &["prune", "--before", &jiff::Timestamp::now().to_string()]).await?;
    hookbox.expect_stored(0).await
}

async fn backup(bench: &mut Bench) -> Result<()> {
    let (hookbox, sent) = with_history(bench).await?;
    time_bulk(bench, &hookbox, &sent, &["backup", "backup.db"]).await?;
    bench.report.note(format_args!("{} MiB", number(hookbox.file("backup.db").metadata()?.len() as f64 / MIB)));
    Ok(())
}
