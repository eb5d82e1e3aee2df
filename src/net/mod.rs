//! Connections that hookbox opens itself.

pub mod tls;
