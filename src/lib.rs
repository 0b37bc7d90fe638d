//! The `plugprobe` program. Its interface is its command line; this library is only the body of
//! the binary.
//!
//! The modules below are listed from the outside in. `docs/internals/architecture.md` follows one
//! request through them.

// Cargo builds this library for the kubectl plugin too, which does not use it and runs anywhere.
#![cfg(target_os = "linux")]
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

#[cfg(any(test, fuzzing))]
#[allow(clippy::unwrap_used, clippy::panic)]
pub mod fuzzing;

#[cfg(test)]
mod simulation;

mod cli;

mod command;

#[cfg(feature = "cluster")]
mod agents;
#[cfg(feature = "cluster")]
mod node;
#[cfg(feature = "cluster")]
mod services;

mod server;

#[cfg(feature = "cluster")]
mod kube;

mod monitor;

mod discovery;
mod fetch;

mod check;

mod engine;

mod transport;

#[cfg(feature = "cluster")]
mod objects;

mod sys;

mod duration;
mod json;
mod proto;
mod resource;
mod secret;
mod text;
mod unix_time;
mod verdict;
mod version;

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
