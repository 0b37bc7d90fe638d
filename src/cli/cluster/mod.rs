//! From the cluster build's flags to the jobs that they ask for. The default build has `absent.rs`
//! in place of this module.

mod agents;
mod node;
mod origin;
mod setup;

pub use setup::{Cluster, adds_checks};
