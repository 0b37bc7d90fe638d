//! The DRA check. These tests also run under an emulator, so they assume little of the process.

mod busy;
mod calls;
mod connections;
mod deep;
mod discovery;
mod endpoints;
mod old_connections;
mod reasons;
mod recovery;

use crate::DRA;
use crate::support::node::Node;
use crate::support::process::Outcome;

#[track_caller]
fn check(node: &Node) -> Outcome {
    node.run(&format!("check {DRA}"))
}
