//! hookbox, a webhook inbox.

pub mod model;
pub mod provider;
pub mod template;
