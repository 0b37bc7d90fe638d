//! A fake node on a fake clock. The unit tests of the checks, the engine and discovery run on it,
//! and so do the random schedules.

mod cluster;
mod node;
mod rig;
mod schedule;
mod seeds;

pub use cluster::Verdicts;
#[cfg(feature = "cluster")]
pub use node::FakeNode;
pub use node::{FakePlugin, Mode, NeedFilter, deep_reply};
pub use rig::{Rig, SECOND, millis, summary};
#[cfg(feature = "cluster")]
pub use seeds::each_seed;
