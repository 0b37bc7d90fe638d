//! The commands.

use std::path::PathBuf;

use crate::sys::logging;

mod check;
#[cfg(feature = "cluster")]
pub mod cluster;
mod install;
mod list;
pub mod main_loop;
mod output;
mod probe;
mod serve;
mod setup;
mod status;
mod wait;

pub use check::Check;
pub use list::List;
use output::Outcome;
pub use probe::Probe;
pub use serve::Serve;
pub use setup::Setup;
pub use status::Status;
pub use wait::Wait;

pub enum Command {
    Serve(Serve),
    Check(Check),
    Wait(Wait),
    List(List),
    Status(Status),
    Probe(Probe),
    Install(PathBuf),
    /// Help or the version, for standard output.
    Print(String),
    /// An exit status and lines for standard error, as Go's tools end on a bad flag.
    Refuse(u8, String),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Serve(serve) => serve.run(),
            Self::Check(check) => check.run(),
            Self::Wait(wait) => wait.run(),
            Self::List(list) => list.run(),
            Self::Status(status) => status.run(),
            Self::Probe(probe) => probe.run(),
            Self::Install(path) => install::run(&path),
            Self::Print(text) => {
                logging::print(&text);
                Ok(0)
            }
            Self::Refuse(status, lines) => {
                lines.lines().for_each(logging::say);
                Ok(status)
            }
        }
    }
}
