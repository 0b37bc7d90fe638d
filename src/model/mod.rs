//! Plain values that every layer shares. Pure.

mod address;
pub mod duration;
pub mod reason;
pub mod text;

pub use address::{Address, known_ips};
