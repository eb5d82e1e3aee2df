//! hookbox, a webhook inbox.

pub mod activity;
pub mod admin;
pub mod chores;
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
