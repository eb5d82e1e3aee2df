//! hookbox's words, as types.

mod item;
mod request;

pub use item::{Item, Place, Slot};
pub use request::Request;
