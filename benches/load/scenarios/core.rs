//! The headline figures, side by side with any peers.

use anyhow::{Context, Result};
use tokio::time::sleep;

use super::{Bench, Scenario};
use crate::events::{self, GitHub, KIB};
use crate::hookbox::{Hookbox, app, github};
use crate::measure::{self, Figures, MIB};
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::{millis, number};
use crate::sender::{Load, send};
use crate::server::Server;

pub const SCENARIOS: &[Scenario] = &[
    Scenario::new("ack", "1 KiB bodies on 64 connections, no destination", |b| Box::pin(ack(b, KIB, 10.0))).portable(),
    Scenario::new("ack-25k", "the same with 25 KiB bodies", |b| Box::pin(ack(b, 25 * KIB, 6.0))).portable(),
    Scenario::new("deliver", "end to end, 32 at a time, not idempotent", |b| Box::pin(deliver(b))).portable(),
    Scenario::new("latency", "from sending to the upstream, at 200 a second", |b| Box::pin(latency(b))).portable(),
    Scenario::new("idle", "memory, disk writes and CPU with nothing to do", |b| Box::pin(idle(b))),
    Scenario::new("size", "the binary", |b| Box::pin(size(b))),
];

/// Requests that go before the clock starts, so that pools are open and a JIT has compiled.
const WARM_UP: usize = 1_000;

/// Measures each peer, in a row named after it, and then a fresh hookbox, which it returns still running. With `--url`
/// that server takes hookbox's place. A peer that fails does not stop the rest.
async fn measure_each(
    bench: &mut Bench,
    tables: &str,
    measure: impl AsyncFn(&Server) -> Result<Figures>,
) -> Result<Option<(Hookbox, Figures)>> {
    for peer in &bench.options.peers {
        let label = format!("{} ({})", bench.name, peer.name);
        match async { measure(&peer.start().await?).await }.await {
            Ok(figures) => bench.report.row(&label, &figures),
            Err(error) => bench.report.fail(&label, error),
        }
    }
    if let Some((endpoint, upstream)) = bench.options.url.clone().zip(bench.options.upstream) {
        let figures = measure(&Server::already_running(endpoint, upstream).await?).await?;
        bench.report.row(&format!("{} (url)", bench.name), &figures);
        return Ok(None);
    }
    let hookbox = bench.start(tables).await?;
    let figures = measure(&hookbox).await?;
    bench.row(&figures);
    Ok(Some((hookbox, figures)))
}

/// hookbox's figure over a peer's, in the running scenario.
fn over_peer(bench: &Bench, peer: &str, pick: impl Fn(&Figures) -> Option<f64>) -> Option<f64> {
    bench.report.ratio(bench.name, &format!("{} ({peer})", bench.name), pick)
}

/// A peer's launcher always sets up a destination, so a peer delivers while it is measured here.
async fn ack(bench: &mut Bench, size: usize, times_qhook: f64) -> Result<()> {
    let (load, bodies) = (bench.load(), GitHub { size, ..GitHub::STANDARD });
    let measure = async |server: &Server| {
        let warm_up = send(&server.endpoint, Load::of(WARM_UP), bodies.events()).await?;
        let figures = measure::acknowledge(server, load.clone(), bodies.events()).await?;
        // A server that outlives this scenario must not carry its backlog into the next.
        if server.process.is_none() && !server.upstream.is_untouched() {
            server.upstream.collect(warm_up.events.len() + figures.events).await;
        }
        Ok(figures)
    };
    let Some((hookbox, figures)) = measure_each(bench, &github(), measure).await? else { return Ok(()) };
    let ratio = over_peer(bench, "qhook", |figures| figures.acknowledged);
    bench.report.target(
        &format!("Acknowledged at {} KiB, against qhook", size / KIB),
        ratio,
        AtLeast(times_qhook),
        "×",
    );
    hookbox.expect_stored(WARM_UP + figures.events).await
}

pub(super) async fn warm_up(server: &Server) -> Result<()> {
    let figures = measure::deliver(server, Load::of(WARM_UP), events::standard()).await?;
    figures.mismatch.map_or(Ok(()), |mismatch| Err(anyhow::anyhow!("while warming up, {mismatch}")))
}

async fn deliver(bench: &mut Bench) -> Result<()> {
    let load = bench.load();
    let measure = async |server: &Server| {
        warm_up(server).await?;
        measure::deliver(server, load.clone(), events::standard()).await
    };
    let Some((_, figures)) = measure_each(bench, &(github() + &app()), measure).await? else { return Ok(()) };
    for (peer, times) in [("qhook", 30.0), ("diy", 7.0)] {
        let ratio = over_peer(bench, peer, |figures| figures.delivered);
        bench.report.target(&format!("Delivered, against {peer}"), ratio, AtLeast(times), "×");
    }
    let ratio = over_peer(bench, "qhook", |figures| figures.acknowledged);
    bench.report.target("Acknowledged while delivering, against qhook", ratio, AtLeast(10.0), "×");
    bench.report.target("Peak memory while delivering", figures.peak_mib, AtMost(32.0), " MiB");
    Ok(())
}

/// Alone among the rows, these show the time to the upstream in place of the time to the acknowledgement.
async fn latency(bench: &mut Bench) -> Result<()> {
    let load = bench.load().paced(200.0);
    let measure = async |server: &Server| {
        warm_up(server).await?;
        let (figures, transit) = measure::deliver_copies(server, load.clone(), events::standard(), 1).await?;
        Ok(Figures { latency: transit, ..figures })
    };
    let Some(_) = measure_each(bench, &(github() + &app()), measure).await? else { return Ok(()) };
    let p50 = over_peer(bench, "diy", |figures| Some(millis(figures.latency?.p50)));
    let p99 = over_peer(bench, "diy", |figures| Some(millis(figures.latency?.p99)));
    bench.report.target("Arrival to upstream at 200/s, p50, against diy", p50, AtMost(0.05), "×");
    bench.report.target("Arrival to upstream at 200/s, p99, against diy", p99, AtMost(0.05), "×");
    Ok(())
}

/// One event goes through first, so that whatever starts on demand has started.
async fn idle(bench: &mut Bench) -> Result<()> {
    let hookbox = bench.start(&(github() + &app())).await?;
    measure::deliver(&hookbox, Load::of(1).connections(1), events::standard()).await?;
    sleep(bench.length).await;
    let before = hookbox.usage().context("hookbox is not running")?;
    sleep(2 * bench.length).await;
    let after = hookbox.usage().context("hookbox is not running")?;

    let memory = after.resident_bytes as f64 / MIB;
    let written = (after.written_bytes - before.written_bytes) as f64;
    let cpu = 100.0 * (after.cpu - before.cpu).div_duration_f64(2 * bench.length);
    let (seconds, [memory_text, written_text, cpu_text]) = (2 * bench.length, [memory, written, cpu].map(number));
    println!("idle: {memory_text} MiB; in {seconds:?}, {written_text} bytes written and {cpu_text}% of a core");
    bench.report.target("Idle memory", Some(memory), AtMost(12.0), " MiB");
    bench.report.target("Idle disk writes", Some(written), AtMost(0.0), " B");
    // The kernel counts in ticks of 10 ms, and one of those in ten seconds is the least that it can show.
    bench.report.target("Idle CPU", Some(cpu), AtMost(0.1), "%");
    Ok(())
}

async fn size(bench: &mut Bench) -> Result<()> {
    let megabytes = std::fs::metadata(&bench.options.binary)?.len() as f64 / 1e6;
    println!("size: {} MB", number(megabytes));
    bench.report.target("Binary", Some(megabytes), AtMost(15.0), " MB");
    Ok(())
}
