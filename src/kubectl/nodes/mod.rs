//! `nodes`: what the nodes' ledgers and the plugins' DaemonSets say. Both surveys are pure.

pub mod fleet;
pub mod one_node;
