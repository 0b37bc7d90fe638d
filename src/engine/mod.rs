//! A flat set of checks, their runs, and the requests that wait for them. It has no I/O and no
//! clock.
//!
//! A *check* asks for *needs*, such as the reply to a call, and turns their
//! *facts* into a report. A *run* is one go at a check. If a fact is not there, the engine puts out
//! a *fetch*, and when that ends it evaluates the check again from the top: that is one *evaluation*.
//! A *request* waits for one report from each of some checks. While there is a *subscription*, its
//! checks run once each interval, in a *round*.
//!
//! Tell it what has happened with `request`, `subscribe` and the `handle_` methods. Then take its
//! outputs with [`Engine::poll`] until there are none, and come back by [`Engine::poll_timeout`].

mod answer;
pub mod call;
pub mod check;
mod evaluation;
pub mod evidence;
mod gate;
mod machine;
pub mod need;
mod output;
pub mod policy;
mod recency;
mod record;
pub mod report;
mod request;
mod run;
mod slot;
mod store;
mod streak;
#[cfg(test)]
mod tests;
mod timing;

pub use gate::{Gate, GateState};
pub use machine::Engine;
pub use output::Output;
pub use record::{BUCKETS, Change, Record};
pub use request::{Answer, Request, Scope};
pub use run::RunReport;
pub use streak::Streak;
