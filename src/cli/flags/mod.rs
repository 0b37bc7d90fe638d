//! The flags: which commands take each, its variables, and its line in the help.

#[cfg(feature = "cluster")]
mod cluster;
mod common;
mod file;
mod given;
mod spec;

#[cfg(feature = "cluster")]
pub use cluster::ClusterFlag;
pub use common::Flag;
pub use given::{Given, built, unicode};
pub use spec::{AnyFlag, COMMANDS};
