//! hookbox is a webhook inbox: it verifies each request, stores it, answers, drops repeats and forwards the rest.
//!
//! Imports point down this list only, and modules on one line do not import each other.
//!
//! - [`cli`]: one file a command: parse, call, render.
//! - [`server`]: builds, reloads and stops the parts.
//! - [`admin`]: what an operator can ask and do, for the command line and the panel.
//! - [`ingest`], [`delivery`], [`chores`]: the listener; the worker pool; retention and alerts.
//! - [`inbox`]: the one way in: route, commit, wake, announce.
//! - [`config`], [`store`], [`activity`]: the file as values; all SQL on the inbox; the live feed and counters.
//! - [`provider`], [`route`]: verifying, splitting and signing; which destinations want an event. Both pure.
//! - [`template`]: text with parts in braces, and the JSON reader behind them. Pure.
//! - [`model`]: the words, as types.

pub mod activity;
pub mod admin;
pub mod chores;
pub mod cli;
pub mod config;
pub mod delivery;
pub mod inbox;
pub mod ingest;
pub mod model;
pub mod provider;
pub mod route;
pub mod server;
pub mod store;
pub mod template;
