//! Cases that would take long on a real clock, or that need exact timing.

mod gates;
mod pauses;
mod records;
mod requests;
mod rounds;

use std::rc::Rc;

use super::{Change, Gate, GateState, Scope};
use crate::check::plugin::DRA;
use crate::simulation::{FakePlugin, Mode, Rig, SECOND, Verdicts, millis};
use crate::verdict::Code;

const PREPARE: &str = "NodePrepareResources";

fn rig(checks: &str, mode: Mode) -> Rig {
    let mut rig = Rig::new(checks);
    set(&mut rig, mode);
    rig
}

fn set(rig: &mut Rig, mode: Mode) {
    rig.node.set(&FakePlugin::dra("g"), mode);
}
