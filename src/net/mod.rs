//! Connections that hookbox opens itself.

pub mod client;
mod dial;
pub mod http;
pub mod tls;

pub use self::dial::{Dialer, Stream};
