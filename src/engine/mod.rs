//! Owns the checks, their runs and those who wait for them. It has no I/O and no clock.
//!
//! Tell it what happened with `ask`, `subscribe` and the `handle_` methods, take its outputs with
//! [`Engine::poll`] until there are none, and come back by [`Engine::poll_timeout`].

mod gate;
mod health;
mod ids;
mod machine;
mod output;
mod progress;
mod record;
#[cfg(test)]
mod rig;
mod run;
#[cfg(test)]
mod simulation;
mod slot;
mod store;
#[cfg(test)]
mod tests;
mod timing;

pub use gate::{Gate, Passage};
pub use health::{Health, RESERVED, SELF, Scope};
pub use ids::{AskId, CheckId};
pub use machine::Engine;
pub use output::{Fetch, Output};
pub use record::{BUCKETS, Change, Finding, Record};
pub use store::{Outcome, Stage};
