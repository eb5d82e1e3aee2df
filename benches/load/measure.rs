//! Turns a load into figures, by the same method for every server.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::events::{Events, Id};
use crate::process::{Usage, cpu_time};
use crate::sender::{Load, Sent, send};
use crate::server::Server;
use crate::upstream::Arrival;

pub const MIB: f64 = 1024.0 * 1024.0;

#[derive(Clone, Default)]
pub struct Figures {
    pub events: usize,
    /// Events a second, from the first send to the last answer.
    pub acknowledged: Option<f64>,
    /// Deliveries a second, from the first send to the last delivery.
    pub delivered: Option<f64>,
    pub latency: Option<Percentiles>,
    pub peak_mib: Option<f64>,
    pub cpu_per_event: Option<Duration>,
    pub written_per_event: Option<u64>,
    pub harness_cpu_per_event: Duration,
    /// Answers that were not counted.
    pub others: BTreeMap<String, usize>,
    /// How deliveries differed from acknowledgements.
    pub mismatch: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Percentiles {
    pub p50: Duration,
    pub p99: Duration,
}

impl Percentiles {
    pub fn of(mut times: Vec<Duration>) -> Option<Self> {
        times.sort_unstable();
        let rank = |percent: usize| times.get((times.len() * percent).div_ceil(100).checked_sub(1)?).copied();
        Some(Self { p50: rank(50)?, p99: rank(99)? })
    }
}

pub fn rate(count: usize, time: Duration) -> f64 {
    count as f64 / time.as_secs_f64()
}

/// What the server and this harness have used since the meter was started.
pub struct Meter<'a> {
    server: &'a Server,
    before: Option<Usage>,
    harness_before: Duration,
}

impl<'a> Meter<'a> {
    pub fn start(server: &'a Server) -> Self {
        Self { server, before: server.usage(), harness_before: cpu_time(std::process::id()) }
    }

    pub fn costs(self, events: usize) -> Figures {
        let harness = cpu_time(std::process::id()) - self.harness_before;
        let (usage, divisor) = (self.before.zip(self.server.usage()), events.max(1));
        Figures {
            events,
            peak_mib: usage.map(|(_, after)| after.peak_bytes as f64 / MIB),
            cpu_per_event: usage.map(|(before, after)| after.cpu.saturating_sub(before.cpu).div_f64(divisor as f64)),
            written_per_event: usage
                .map(|(before, after)| after.written_bytes.saturating_sub(before.written_bytes) / divisor as u64),
            harness_cpu_per_event: harness.div_f64(divisor as f64),
            ..Figures::default()
        }
    }

    pub fn figures(self, sent: &Sent) -> Figures {
        let costs = self.costs(sent.events.len());
        Figures {
            acknowledged: Some(rate(sent.events.len(), sent.ended - sent.started)),
            latency: Percentiles::of(sent.latencies.clone()),
            others: sent.others.clone(),
            ..costs
        }
    }
}

/// Sends a load and waits for no delivery.
pub async fn acknowledge(server: &Server, load: Load, events: Events) -> Result<Figures> {
    let meter = Meter::start(server);
    Ok(meter.figures(&send(&server.endpoint, load, events).await?))
}

/// Sends a load and waits until each event has reached the upstream.
pub async fn deliver(server: &Server, load: Load, events: Events) -> Result<Figures> {
    Ok(deliver_copies(server, load, events, 1).await?.0)
}

/// Also returns the time from sending an event to its arrival upstream.
pub async fn deliver_copies(
    server: &Server,
    load: Load,
    events: Events,
    copies: usize,
) -> Result<(Figures, Option<Percentiles>)> {
    let meter = Meter::start(server);
    let sent = send(&server.endpoint, load, events).await?;
    let arrivals = server.upstream.collect(sent.events.len() * copies).await;
    let mut figures = meter.figures(&sent);
    let transit = reconcile(&mut figures, sent.started, &sent.events, &arrivals, copies);
    Ok((figures, transit))
}

/// Measures the delivery of `events` that are already stored, from the moment that `release` begins.
pub async fn drain<T>(
    server: &Server,
    events: &[(Id, Instant)],
    release: impl Future<Output = Result<T>>,
) -> Result<Figures> {
    let (meter, started) = (Meter::start(server), Instant::now());
    release.await?;
    let arrivals = server.upstream.collect(events.len()).await;
    let mut figures = meter.costs(events.len());
    reconcile(&mut figures, started, events, &arrivals, 1);
    Ok(figures)
}

/// Counts only the deliveries that were owed: `copies` of each acknowledged event.
fn reconcile(
    figures: &mut Figures,
    started: Instant,
    events: &[(Id, Instant)],
    arrivals: &[Arrival],
    copies: usize,
) -> Option<Percentiles> {
    let mut owed: HashMap<_, _> = events.iter().map(|(id, sent_at)| (*id, (copies, *sent_at))).collect();
    let (mut transits, mut last, mut repeated, mut unknown) = (Vec::new(), None, 0, 0);
    for (id, arrived_at) in arrivals {
        match id.and_then(|id| owed.get_mut(&id)) {
            None => unknown += 1,
            Some((0, _)) => repeated += 1,
            Some((remaining, sent_at)) => {
                *remaining -= 1;
                transits.push(*arrived_at - *sent_at);
                last = Some(*arrived_at);
            }
        }
    }
    let missing = events.len() * copies - transits.len();
    figures.delivered = last.map(|last| rate(transits.len(), last - started));
    figures.mismatch = (missing + repeated + unknown > 0).then(|| {
        format!(
            "{} deliveries were right, {missing} missing, {repeated} repeated, {unknown} unexpected",
            transits.len()
        )
    });
    Percentiles::of(transits)
}
