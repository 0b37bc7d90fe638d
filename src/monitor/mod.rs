//! The engine and discovery, as their callers meet them. It has no I/O and is given the time, so the
//! simulation drives the same code as the loop does.
//!
//! An answer wakes its caller's task, and dropping a request withdraws it.

mod callers;
mod checks;
mod job;
mod machine;

pub use callers::{PendingAnswer, Subscription};
pub use checks::Checks;
pub use job::Job;
pub use machine::Monitor;
