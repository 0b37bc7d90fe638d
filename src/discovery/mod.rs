//! Turns a `plugins:` argument into one check for each plugin, resource and plugin's pod. It has no
//! I/O and no clock.
//!
//! It has two inputs. `sockets.rs` is what is there: discovery's own checks report each listing and
//! each socket's first reply to it, through `findings.rs`. `expected.rs` is what should be there,
//! as an [`Inventory`] works it out. `plan.rs` makes subjects of both, and `group.rs` keeps a check
//! in the engine for each subject.

mod expected;
mod findings;
mod group;
mod machine;
mod plan;
pub mod resources;
mod sockets;
mod subject_check;
mod survey;
#[cfg(test)]
mod tests;
mod trouble;

pub use expected::Inventory;
#[cfg(any(test, feature = "cluster"))]
pub use expected::{Expectation, Expected, Standing, SubjectKind};
pub use group::Update;
pub use machine::Discovery;
#[cfg(any(test, feature = "cluster"))]
pub use sockets::Sockets;
#[cfg(feature = "cluster")]
pub use trouble::Trouble;
