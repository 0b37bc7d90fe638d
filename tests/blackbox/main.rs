//! Tests of the binary as its users meet it: arguments, sockets, signals and output.
//!
//! They run `$PLUGPROBE_BIN` if that is set, and otherwise the binary that cargo built.

#[path = "../support/mod.rs"]
mod support;

mod check;
mod config;
mod devices;
mod dra;
mod grace;
mod grpc_service;
mod harden;
mod http_callers;
mod http_check;
mod http_routes;
mod install;
mod isolated;
mod kinds;
mod kubelet_probe;
mod kubelet_view;
mod lifecycle;
mod list;
mod listeners;
mod metrics;
mod options;
mod plugin_endpoints;
mod plugin_selection;
mod plugins;
mod probe;
mod reflection;
mod startup;
mod status;
mod status_file;
mod stuck_runs;
mod systemd;
mod wait;
mod watch;
mod wording;

/// The checks that most tests use, on a node's stand-in plugins.
const DRA: &str = "dra:gpu.example.com";
const CSI: &str = "csi:$ROOT/csi.sock";
