//! `--agent`: which nodes have a Ready pod of each agent. `serve` keeps a table of the whole
//! cluster, and the other commands get a check for each agent on their own node.

mod objects;
mod pages;
mod table;
mod watch;

#[cfg(test)]
pub use objects::ListedNode;
pub use table::Agent;
#[cfg(test)]
pub use table::State;
pub use watch::{AgentCheck, AgentWatch};
