//! The evidence for docs/guarantees.md. Faults that need root are in the system suite.

#[path = "../support/mod.rs"]
mod support;

mod clock;
mod database;
mod rig;
mod soak;

use rig::{Plan, setting};

#[test]
fn short_run() {
    rig::run(&Plan::new(12_000, 30, 0), |_| ());
}

#[test]
#[ignore = "takes minutes, and needs root: see docs/guarantees.md"]
fn long_run() {
    let (events, kills) = (setting("CHAOS_EVENTS", 1_000_000), setting("CHAOS_KILLS", 1_000));
    rig::run(&Plan::new(events, kills, setting("CHAOS_POWER_CUTS", 100)), |_| ());
}
