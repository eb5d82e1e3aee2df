//! Connections that hookbox opens itself.

mod dial;
pub mod http;
pub mod tls;

pub use self::dial::{Dialer, Stream};
