//! The `plugprobe` program. Its interface is its command line; this library is only the body of
//! the binary.
//!
//! The modules below are listed from the outside in. `docs/internals/architecture.md` follows one
//! request through them.

#![forbid(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::string_slice,
        clippy::unwrap_used
    )
)]

use std::process::ExitCode;

use cluster::{FEATURES, LOAD_TLS};

#[cfg(any(test, fuzzing))]
#[allow(clippy::unwrap_used, clippy::panic)]
pub mod fuzzing;

// Words to a typed command.
mod cli;

// One file for each command: wiring only.
mod command;

// Stand-ins for grpc_health_probe and the CSI livenessprobe.
mod compat;

// The one loop.
mod app;

// Listeners, and gRPC and HTTP on their connections.
mod server;

// The checks as their callers meet them.
mod monitor;

// All that needs the API server or TLS.
#[cfg_attr(not(feature = "cluster"), path = "cluster/absent.rs")]
mod cluster;

// The trait through which the loop and the server drive `cluster`.
mod extension;

// Gets facts: calls, files and directories.
mod fetch;

// Pure: the engine and discovery, joined.
mod checker;

// Pure: a fake node, and the tests of the checker on it.
#[cfg(test)]
mod simulation;

// Pure: which plugins the node has, or should have.
mod discovery;

// Pure: a flat set of checks, their runs, and the requests that wait for them.
mod engine;

// Pure: one file for each kind of check.
mod check;

// Sockets, and the protocols that are spoken on them.
mod transport;

// Poll, wake-ups, timers, signals and files. Nothing else reads the clock.
mod sys;

// Leaves that anything may use.
mod model;
mod proto;
mod status_list;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Runs the command that this process's arguments name.
pub fn run() -> ExitCode {
    let variable = cli::environment::variable;
    let outcome =
        cli::parse(std::env::args_os().collect(), &variable).and_then(command::Command::run);
    ExitCode::from(outcome.unwrap_or_else(|error| {
        sys::logging::say(&format!("plugprobe: {error}"));
        1
    }))
}
