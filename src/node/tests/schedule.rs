//! Random histories of a node, held against what its operator meant.
//!
//! Routine never turns the condition False. A lasting fault does, within [`TIME_TO_FAIL`] of the last
//! disturbance, and it stays False until the fault is mended. `NODE_SCHEDULES` says how many seeds to
//! try, from `NODE_SEED` on.
//!
//! No schedule holds these cases, which the node's objects cannot tell apart:
//! - A plugin that is disturbed again before it has worked for [`REST`]. That looks like flapping.
//! - A container that crashes within three minutes of its start. That looks like a crash loop.
//! - A fault of a plugin that has not worked under plugprobe's eyes, or that has been renamed in the
//!   last six minutes. Its old resource is then still on the Node.
//! - An uninstall beside a broken plugin of the same family. The uninstall may excuse that one too.
//! - A Node that registers again while plugprobe is not running. The ledger is lost with it.

use fastrand::Rng;

use super::install::{Conduct, Seconds, Stage};
use super::world::{DAY, FPGA, GPU, GRACE, TICK, World, usual_installs};
use crate::simulation::each_seed;

/// A slow start, the two lives that it takes to show a crash loop, the grace, and a margin.
const TIME_TO_FAIL: Seconds = 100 + 160 + GRACE + 70;
/// The kubelet's five minutes for a resource's capacity, the grace, and a margin.
const TIME_TO_RECOVER: Seconds = 300 + GRACE + 60;
const REST: Seconds = 120;

const CONDUCTS: [Conduct; 7] = [
    Conduct::Idles,
    Conduct::Idles,
    Conduct::Hangs,
    Conduct::LacksDevices,
    Conduct::Crashes(0, 40),
    // A kubelet has backed off this far by the third crash.
    Conduct::Crashes(60, 20),
    Conduct::Flaps(10, 80),
];

struct Schedule {
    world: World,
    random: Rng,
    /// For each install, until when it must be left alone.
    rests_until: Vec<Seconds>,
    /// The install that has a lasting fault.
    broken: Option<usize>,
    /// What has happened, for the message of an assertion that fails.
    history: Vec<String>,
}

#[test]
fn routine_never_fails_a_node_and_a_lasting_fault_always_does() {
    each_seed("NODE", 40, &mut |seed| Schedule::new(seed).run());
}

impl Schedule {
    fn new(seed: u64) -> Self {
        let (mut random, mut installs) = (Rng::with_seed(seed), usual_installs());
        for install in &mut installs {
            install.time_to_start = random.choice([0, 10, 30, 100]).unwrap();
            install.leaves_sockets = random.bool();
        }
        let mut world = World::new(installs);
        world.pass(random.u64(..120));
        world.start_plugprobe();
        Self {
            rests_until: vec![100 + REST; world.installs.len()],
            world,
            random,
            broken: None,
            history: Vec::new(),
        }
    }

    fn run(&mut self) {
        self.disturb(5);
        self.rest();
        self.expect(
            self.world.status() == "True" && !self.has_been_false(),
            "routine is no fault",
        );
        if self.random.u8(..8) == 0 {
            self.note("a day passes".into());
            // The model stands still meanwhile, so the kubelet first drops what has been uninstalled.
            self.world.pass(300);
            self.world.skip(DAY);
            self.world.pass(2 * TICK);
        }
        let wanted =
            (0..self.world.installs.len()).filter(|index| self.world.installs[*index].is_wanted());
        let Some(index) = self.random.choice(wanted.collect::<Vec<_>>()) else {
            return;
        };
        self.world.statuses.clear();
        let is_ever_well = self.cause_fault(index);
        self.disturb(1);
        self.rest();
        self.pass_until("False", TIME_TO_FAIL);
        // A taint is about now, and a plugin that flaps does work at times.
        if !is_ever_well {
            self.world.taint();
        }
        self.disturb(3);
        self.rest();
        self.expect(
            self.world.statuses.ends_with(&["False".into()]) && self.world.statuses.len() <= 2,
            "it stays False",
        );
        self.expect(is_ever_well || self.world.is_tainted(), "the taint stays");
        self.mend(index);
        self.pass_until("True", TIME_TO_RECOVER);
        self.world.pass(2 * TICK);
        self.expect(!self.world.is_tainted(), "the taint goes");
    }

    fn has_been_false(&self) -> bool {
        self.world.statuses.iter().any(|status| status == "False")
    }

    fn pass_until(&mut self, status: &str, limit: Seconds) {
        let end = self.world.time + limit;
        while self.world.status() != status && self.world.time < end {
            self.world.tick();
        }
        self.expect(
            self.world.status() == status,
            &format!("it turns {status} in time"),
        );
    }

    /// Lets all that is under way come to its end.
    fn rest(&mut self) {
        let end = self.rests_until.iter().max().unwrap();
        self.world
            .pass(end.saturating_sub(self.world.time).max(2 * TICK));
    }

    /// Says whether the plugin still works now and then.
    fn cause_fault(&mut self, index: usize) -> bool {
        self.broken = Some(index);
        let (time, kind, conduct) = (
            self.world.time,
            self.random.u8(..8),
            self.random.choice(CONDUCTS).unwrap(),
        );
        let install = &mut self.world.installs[index];
        let fault = match kind {
            0 => {
                install.set_stage(Stage::Evicted);
                "is evicted".into()
            }
            1 => {
                install.set_stage(Stage::StuckTerminating(time));
                "is stuck terminating".into()
            }
            2 => {
                install.is_blocked = true;
                install.roll_out(Conduct::Works, time);
                "is refused a new pod".into()
            }
            3..6 => {
                install.turn(conduct);
                format!("turns to {conduct:?}")
            }
            _ => {
                install.roll_out(conduct, time);
                format!("rolls out {conduct:?}")
            }
        };
        let name = install.name;
        self.note(format!("FAULT: {name} {fault}"));
        kind >= 3 && matches!(conduct, Conduct::Crashes(1.., _) | Conduct::Flaps(..))
    }

    fn mend(&mut self, index: usize) {
        let is_uninstall = self.random.u8(..3) == 0;
        self.note(format!("MENDED: by an uninstall: {is_uninstall}"));
        let install = &mut self.world.installs[index];
        (install.is_installed, install.is_blocked) = (!is_uninstall, false);
        self.world.roll_out(index, Conduct::Works);
    }

    /// Up to `most` routine events, which may overlap.
    fn disturb(&mut self, most: u8) {
        for _ in 0..self.random.u8(..=most) {
            let longest = self.random.choice([10, 40, 150]).unwrap();
            self.world.pass(self.random.u64(..longest));
            if self.random.bool() {
                self.disturb_plugin();
            } else {
                self.disturb_node();
            }
        }
    }

    fn disturb_plugin(&mut self) {
        let index = self.random.usize(..self.world.installs.len());
        if self.world.time < self.rests_until[index] || self.broken == Some(index) {
            return;
        }
        let may_uninstall = self
            .broken
            .is_none_or(|broken| (broken <= FPGA) != (index <= FPGA));
        let install = &mut self.world.installs[index];
        self.rests_until[index] = self.world.time + 20 + install.time_to_start + REST;
        let name = install.name;
        let event = match self.random.u8(..6) {
            _ if !install.is_wanted() => {
                (install.is_installed, install.selects_node) = (true, true);
                "is installed again"
            }
            0 if may_uninstall => {
                install.is_installed = false;
                "is uninstalled"
            }
            1 if may_uninstall => {
                install.selects_node = false;
                "no longer selects the node"
            }
            2 if index == GPU => {
                let other = [("a.io/gpu", "gpu"), ("a.io/mig", "mig")]
                    [usize::from(install.template.socket == "gpu")];
                (install.template.resource, install.template.socket) = other;
                self.rests_until[index] += 240;
                self.world.roll_out(index, Conduct::Works);
                "renames its resource"
            }
            3 if matches!(install.pod.as_ref().map(|pod| pod.stage), Some(Stage::RunningSince(since)) if since + 180 <= self.world.time) =>
            {
                self.world.crash(index);
                "crashes once"
            }
            _ => {
                self.world.roll_out(index, Conduct::Works);
                "rolls out"
            }
        };
        self.note(format!("{name} {event}"));
    }

    fn disturb_node(&mut self) {
        let is_rested = self.rests_until.iter().all(|time| *time <= self.world.time);
        let time = self.random.u64(..60);
        match self.random.u8(..8) {
            0 | 1 => {
                self.note("the kubelet restarts".into());
                self.world.restart_kubelet();
                self.keep_resting(45);
            }
            2 if is_rested => {
                self.note(format!(
                    "the node reboots, and plugprobe starts after {time}s"
                ));
                self.world.reboot(time);
                self.keep_resting(100 + REST);
            }
            3 => {
                let denied = self
                    .random
                    .choice([
                        "nodes",
                        "nodes/status",
                        "pods",
                        "daemonsets",
                        "resourceslices",
                        "",
                    ])
                    .unwrap();
                let time = time * self.random.choice([1, 3, 12]).unwrap();
                self.note(format!("the API server refuses {denied:?} for {time}s"));
                (self.world.api.denied, self.world.api.is_away) = (Some(denied), denied.is_empty());
                self.disturb_plugin();
                self.world.pass(time);
                (self.world.api.denied, self.world.api.is_away) = (None, false);
                // Writes wait for their back-off.
                self.world.pass(65);
            }
            4 if self.world.status() == "True" || self.world.status() == "False" => {
                self.note("the Node registers again".into());
                let taints = self.world.api.node["spec"]["taints"].clone();
                self.world.api.register_node(&self.world.time.to_string());
                self.world.api.edit_node()["spec"]["taints"] = taints;
                self.world.pass(20);
            }
            _ => {
                self.note(format!("plugprobe is down for {time}s"));
                self.world.stop_plugprobe();
                self.disturb_plugin();
                self.world.pass(time);
                self.world.start_plugprobe();
                self.world.pass(TICK);
            }
        }
    }

    fn keep_resting(&mut self, time: Seconds) {
        let end = self.world.time + time;
        self.rests_until
            .iter_mut()
            .for_each(|until| *until = end.max(*until));
    }

    fn note(&mut self, event: String) {
        self.history.push(format!("{}s: {event}", self.world.time));
    }

    #[track_caller]
    fn expect(&self, holds: bool, promise: &str) {
        assert!(
            holds,
            "broken promise: {promise}\n{}\n{}",
            self.history.join("\n"),
            self.world.describe()
        );
    }
}
