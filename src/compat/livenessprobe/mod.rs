//! The CSI livenessprobe: a `serve` with one check, and with that tool's flags and routes.

mod check;
mod flags;
mod routes;

pub use flags::{claims, parse};
pub use routes::Livenessprobe;
