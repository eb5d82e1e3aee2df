//! One server under steady traffic, with retention on, must stop growing.

use std::fs;
use std::time::{Duration, Instant};

use crate::rig::{self, Plan, setting};
use crate::support::Hookbox;

const MIB: f64 = (1 << 20) as f64;
/// Each measure, and how far it may rise besides a tenth. Connections come and go, and the WAL's file keeps the
/// length of its longest turn.
const MEASURES: [(&str, f64); 4] =
    [("memory, MiB", 2.0), ("descriptors", 16.0), ("WAL, MiB", 8.0), ("database, MiB", 1.0)];

fn measure(hookbox: &mut Hookbox) -> [f64; 4] {
    let process = format!("/proc/{}", hookbox.server().pid());
    let status = fs::read_to_string(format!("{process}/status")).unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    let size = |name| fs::metadata(hookbox.path(name)).unwrap().len() as f64 / MIB;
    [
        resident.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0,
        fs::read_dir(format!("{process}/fd")).unwrap().count() as f64,
        size("disk/data/hookbox.db-wal"),
        size("disk/data/hookbox.db"),
    ]
}

#[test]
#[ignore = "takes 20 minutes: see docs/guarantees.md"]
fn soak() {
    let (seconds, rate) = (setting("SOAK_SECONDS", 1_200), setting("SOAK_RATE", 500));
    let plan = Plan { rate: Some(rate), retention_seconds: Some(seconds / 40), ..Plan::new(seconds * rate, 0, 0) };
    let (mut samples, mut next) = (Vec::new(), Instant::now());
    rig::run(&plan, |hookbox| {
        if next <= Instant::now() {
            next += Duration::from_secs(1);
            samples.push(measure(hookbox));
        }
    });

    println!("The highest value in each quarter of the run:");
    let mut grown = Vec::new();
    for (index, (name, slack)) in MEASURES.into_iter().enumerate() {
        let highest = |quarter: &[[f64; 4]]| quarter.iter().map(|sample| sample[index]).fold(0.0, f64::max);
        let quarters: Vec<_> = samples.chunks(samples.len().div_ceil(4)).map(highest).collect();
        println!("{name:>14} {quarters:6.1?}");
        // The first quarter fills the caches and the retention window.
        grown.extend((quarters[3] > quarters[1] * 1.1 + slack).then_some(name));
    }
    assert!(grown.is_empty(), "still growing, with CHAOS_SEED={}: {grown:?}", plan.seed);
}
