//! `plugins:` on a fake node. A `!` marks a failure that a check of its own would count for liveness.

mod counts;
mod leftovers;
mod listing;
mod rounds;

use crate::check::plugin::DRA;
use crate::simulation::{FakePlugin, Rig};

fn rig(checks: &str, plugins: &[&FakePlugin]) -> Rig {
    let mut rig = Rig::new(checks);
    plugins.iter().for_each(|plugin| rig.node.start(plugin));
    rig
}

/// A DRA plugin whose socket's file name does not give its name.
fn custom(name: &str, file: &str) -> FakePlugin {
    FakePlugin::registered(DRA, name, file, file)
}

fn names(rig: &mut Rig) -> Vec<String> {
    let records = rig.engine().records();
    records.map(|record| record.id.name.to_string()).collect()
}

fn reason(rig: &mut Rig, name: &str) -> String {
    let answered = rig.ask("readiness", None);
    answered.report(name).unwrap().verdict.to_string()
}

fn has_passed(rig: &mut Rig, successes: u32) -> bool {
    let now = rig.now();
    rig.engine().confirm_passes(successes, now).is_some()
}
