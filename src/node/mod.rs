//! Our own node, as the API server has it: what it should have, its condition and its start-up
//! taint. All is pure but `job.rs`, which carries the requests.
//!
//! `view.rs` has the watched objects. `inventory.rs` keeps the ledger from them, and
//! `expectations.rs` tells discovery what to expect. The checks' reports make the node's health
//! (`health.rs`), which the condition and the taint each act on. `watch.rs` joins them.

mod condition;
mod condition_writer;
mod daemon_sets;
mod drivers;
mod excuses;
mod expectations;
mod health;
mod heartbeat;
mod inventory;
mod job;
mod objects;
mod owner;
mod patch;
mod rules;
mod start_up_taint;
mod stay;
mod taint_remover;
#[cfg(test)]
mod tests;
mod view;
mod watch;
mod workload;
mod workloads;

pub use rules::{ConditionRules, NodeRules};
pub use start_up_taint::StartUpTaint;
pub use watch::NodeWatch;
