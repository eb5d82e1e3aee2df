//! hookbox as its users meet it: the real binary, real sockets and real SQLite.

#[path = "../support/mod.rs"]
mod support;

mod alerts;
mod authentication;
mod backfill;
mod backup;
mod commands;
mod config;
mod flow;
mod format_1;
mod forwarding;
mod harness;
mod keys;
mod layers;
mod ledger;
mod lifecycle;
mod limits;
mod ordering;
mod panel;
mod panel_access;
mod panel_api;
mod presets;
mod receiving;
mod reload;
mod replay;
mod restart;
mod restore_twice;
mod retention;
mod retries;
mod routing;
mod secrets;
mod senders;
mod sqlite;
mod states;
mod tail;
mod terminal;
mod tls;
mod tools;
