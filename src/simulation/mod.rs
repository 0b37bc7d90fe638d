//! A fake node on a fake clock. The unit tests of the checks, the engine and discovery run on it,
//! and so do the random schedules.

mod node;
mod rig;
mod schedule;
mod truth;

pub use node::{FakePlugin, Mode, pod, resource};
pub use rig::{Rig, SECOND, millis, summary};
