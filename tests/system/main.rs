//! Tests that need root or another program. Run them with `cargo test --test system`; `.ci/run` installs the programs.

#[path = "../support/mod.rs"]
mod support;

#[path = "../chaos/rig/mod.rs"]
mod rig;

mod faults;
mod https_destination;
mod prometheus;
mod sdks;
mod shell;
mod walkthroughs;
mod watchdog;
