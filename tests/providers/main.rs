//! The pure core: templates, presets, verifying, splitting and signing.

mod batches;
mod credentials;
mod docs;
mod keys;
mod presets;
mod properties;
mod signatures;
mod support;
mod templates;
mod vectors;
