//! Tests that need root or another program. Run them with `cargo test --test system`; `.ci/run` installs the programs.

#[path = "../support/mod.rs"]
mod support;

#[path = "../chaos/rig/mod.rs"]
mod rig;

mod faults;
mod https_destination;
#[cfg(feature = "nats")]
mod nats;
#[cfg(feature = "nats")]
mod nats_access;
#[cfg(feature = "nats")]
mod nats_server;
mod prometheus;
mod sdks;
mod shell;
#[cfg(feature = "nats")]
mod two_edges;
mod walkthroughs;
mod watchdog;
