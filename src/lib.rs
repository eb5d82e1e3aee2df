//! hookbox, a webhook inbox.

pub mod model;
pub mod provider;
pub mod store;
pub mod template;
