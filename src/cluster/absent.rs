//! The `cluster` module of the default build. It has each item that the rest of the program takes
//! from the real one, and none of them does anything.

use crate::check::ClusterEvidence;
use crate::cli::flags::{FlagSpec, Given};
use crate::command::Setup;

mod flag_names;

pub use flag_names::FLAG_NAMES;

pub const FLAGS: &[FlagSpec] = &[];

pub fn adds_checks(_: &Given<'_>) -> bool {
    false
}

pub fn evidence(_: &Given<'_>) -> Result<ClusterEvidence, String> {
    Ok(ClusterEvidence::default())
}

pub fn configure(_: &Given<'_>, _: &mut Setup) -> Result<(), String> {
    Ok(())
}
