//! `kubectl plugprobe`. It is a crate of its own, so that the probe gains nothing from it.
//!
//! `read` fills a `snapshot`, `why` and `nodes` judge it, and `commands` joins the two. The modules below are listed from
//! the outside in.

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

use std::io::{self, Write};
use std::process::ExitCode;

mod commands;

mod arguments;
mod read;

mod nodes;
mod why;

mod advice;
mod node_verdict;
mod output;
mod plugin;
mod snapshot;
mod words;

mod kinds;

// These are the probe's own files, of which this program uses a part.
#[allow(dead_code)]
#[path = "../objects/mod.rs"]
mod objects;
#[allow(dead_code)]
#[path = "../resource.rs"]
mod resource;
#[allow(dead_code)]
#[path = "../text.rs"]
mod text;
#[path = "../unix_time.rs"]
mod unix_time;
#[allow(dead_code)]
#[path = "../version.rs"]
mod version;

use self::arguments::Command;

fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|error| {
        _ = writeln!(
            io::stderr(),
            "kubectl plugprobe: {}",
            text::one_line(&error, 1000)
        );
        1
    }))
}

fn run() -> Result<u8, String> {
    let arguments = arguments::parse(lexopt::Parser::from_env())
        .map_err(|error| format!("{error} (see --help)"))?;
    match arguments.command {
        Command::Help => output::print(arguments::HELP).map(|()| 0),
        Command::Version => {
            output::print(&format!("kubectl-plugprobe {}\n", version::VERSION)).map(|()| 0)
        }
        Command::Why => commands::why(&arguments),
        Command::Nodes => commands::nodes(&arguments),
    }
}
