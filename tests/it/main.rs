//! hookbox as its users meet it: the real binary, real sockets and real SQLite.

#[path = "../support/mod.rs"]
mod support;

mod harness;
