//! The `cluster` module of the default build, which has none of its flags and so nothing to do.

use super::flags::Given;
use crate::check::NodeConfig;
use crate::command::Setup;
use crate::engine::check::Options;

pub struct Cluster;

pub fn adds_checks(_: &Given<'_>) -> bool {
    false
}

impl Cluster {
    pub fn read(_: &Given<'_>, _: &mut NodeConfig) -> Result<Self, String> {
        Ok(Self)
    }

    pub fn configure(self, _: &Given<'_>, _: Options, _: &mut Setup) -> Result<(), String> {
        Ok(())
    }
}
