//! Tests of the `cluster` build, fed by a file of objects or by a scripted API server.

#![cfg(feature = "cluster")]

#[path = "../support/mod.rs"]
#[allow(dead_code, reason = "only the black-box suite uses all of it")]
mod support;

mod api;
mod certificates;
mod node_api;
mod node_objects;
mod objects;
mod observe;

mod access;
mod agents;
mod condition;
mod counting;
mod gate;
mod grace;
mod interfaces;
mod list_watch;
mod node_cost;
mod node_name;
mod node_writes;
mod objects_file;
mod outages;
mod plugin_pods;
mod ports;
mod probe_tls;
mod resources;
mod scale;
mod taint;
mod usage;
mod view;

/// The arguments that most tests use. The local node is `n1`.
const SERVICES: &str = "--service-health --node-name n1";
const AGENT: &str = "--agent cni=app=cni";
const FILE: &str = "--objects $ROOT/objects.json";
/// Otherwise a machine that has just booted would excuse absent plugins.
const NO_TIME_TO_START: &str = "--plugin-pod-start 0";
