//! Random schedules on a whole node. Plugins of each type come, hang, die and go. A pod crashes,
//! devices fail and the API server goes away. Callers ask and hang up, the kubelet restarts, and
//! our own process is paused. Every answer, and every opening of a gate, is held against
//! `truth.rs`. `actions.rs` has what happens, and `oracle.rs` what must hold.
//!
//! `ENGINE_SCHEDULES` says how many seeds to try, from `ENGINE_SEED` on.

mod actions;
mod oracle;
mod truth;

use std::rc::Rc;
use std::time::{Duration, Instant};

use self::truth::{ClusterTruth, PluginTruth, Timeline};
use super::cluster::FakeCluster;
use super::node::{FakeNode, FakePlugin, Mode};
use super::rig::{Rig, millis};
use super::seeds::each_seed;
use crate::check::NodeConfig;
use crate::check::plugin::DRA;
use crate::engine::{Gate, GateState, Request, Scope};

const FORGET: Duration = millis(4000);

struct Schedule {
    rig: Rig,
    api: FakeCluster,
    timeout: Duration,
    /// The first is `g`, which the check `a` also names.
    plugins: Vec<PluginTruth>,
    is_registry_readable: Timeline<bool>,
    /// `None` if this schedule asks nothing of the API server.
    cluster: Option<Timeline<ClusterTruth>>,
    pauses: Vec<(Instant, Duration)>,
    callers: Vec<Caller>,
    subscriptions: Vec<Request>,
    gate: Option<(Gate, Request)>,
    /// While the node has a start-up taint, the subscription of its remover.
    taint: Option<Request>,
    /// When a caller was first told that `g` is busy, since it last changed.
    first_busy: Option<Instant>,
    /// How many reports the model could foretell, and how often a gate opened.
    foretold: u64,
    openings: u64,
}

struct Caller {
    request: u64,
    scope: Scope,
    time: Instant,
    patience: Duration,
}

#[test]
fn every_caller_is_told_the_truth_and_no_gate_opens_early() {
    let (mut foretold, mut openings) = (0, 0);
    let count = each_seed("ENGINE", 200, &mut |seed| {
        let counts = Schedule::new(seed).run();
        (foretold, openings) = (foretold + counts.0, openings + counts.1);
    });
    let has_teeth = foretold > 10 * count && openings > count;
    assert!(count < 100 || has_teeth, "{foretold} {openings}");
}

impl Schedule {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let timeout = random.choice([1000, 2000, 5000]).unwrap();
        let plugins = [
            FakePlugin::dra("g"),
            FakePlugin::csi("disk"),
            FakePlugin::device("nic"),
            FakePlugin::registered(DRA, "odd", "custom.sock", "dra.sock"),
        ];
        let required = plugins.each_ref().map(|_| random.u8(..3) == 0);
        let mut checks = format!("a=dra:g,timeout={timeout}ms,busy-grace=3s ");
        checks += &format!("plugins:timeout={timeout}ms,forget=4s");
        for (plugin, _) in plugins
            .iter()
            .zip(required)
            .filter(|(_, is_required)| *is_required)
        {
            checks += &format!(",require={}", plugin.info.name);
        }
        let (interval, has_table) = (millis(random.u64(100..3000)), random.bool());
        let has_cluster = random.bool();
        let api = FakeCluster::default();
        let configure = |node: &mut NodeConfig| {
            node.cluster = has_cluster.then(|| Rc::new(api.clone()) as _);
            node.socket_table = has_table.then(|| "/table".into());
        };
        let inventory = has_cluster.then(|| Box::new(api.clone()) as _);
        let mut rig = Rig::on(FakeNode::new(), &checks, interval, configure, inventory);
        rig.node.latency = (0, random.choice([1, 30, 120, 300]).unwrap());
        rig.node.set(&FakePlugin::dra("leftover"), Mode::Dead);
        rig.node.random = random;
        rig.pass(2 * FORGET);
        let start = rig.now();
        let truths = plugins
            .into_iter()
            .zip(required)
            .map(|(plugin, is_required)| {
                rig.node.start(&plugin);
                PluginTruth {
                    has_usual_name: plugin.socket().contains(&plugin.info.name),
                    is_counted: has_cluster && plugin.registration.is_none(),
                    modes: Timeline(vec![(start, Mode::Healthy)]),
                    plugin,
                    is_required,
                }
            });
        let plugins = truths.collect();
        api.show(ClusterTruth::Well.verdicts());
        // A first look, so that the model need not guess what was there before it.
        rig.ask("readiness", None);
        Self {
            plugins,
            is_registry_readable: Timeline(vec![(start, true)]),
            cluster: has_cluster.then(|| Timeline(vec![(start, ClusterTruth::Well)])),
            timeout: millis(timeout),
            pauses: Vec::new(),
            callers: Vec::new(),
            subscriptions: Vec::new(),
            gate: None,
            taint: None,
            first_busy: None,
            foretold: 0,
            openings: 0,
            rig,
            api,
        }
    }

    fn run(mut self) -> (u64, u64) {
        for _ in 0..60 {
            self.act();
            let longest = self.rig.node.random.choice([0, 20, 200, 1500]).unwrap();
            let time = millis(self.rig.node.random.u64(..=longest));
            self.pass(time);
        }
        self.recover();
        for subscription in std::mem::take(&mut self.subscriptions) {
            self.rig.engine().withdraw(subscription.id());
        }
        self.pass(self.timeout * 2);
        assert!(self.callers.is_empty(), "a caller was never answered");
        assert!(self.rig.is_at_rest(), "work goes on with no caller");
        (self.foretold, self.openings)
    }

    fn pass(&mut self, time: Duration) {
        // When the gate opened or the taint went, and up to when that was allowed.
        let mut openings = Vec::new();
        self.rig.pass_watched(time, &mut |rig| {
            let now = rig.now();
            if let Some((gate, subscription)) = &mut self.gate
                && let GateState::Open(until) = gate.advance(rig.engine(), now)
            {
                rig.engine().withdraw(subscription.id());
                self.gate = None;
                openings.push((now, until));
            }
            if let Some(subscription) = &self.taint
                && rig.engine().confirm_passes(1, now).is_some()
            {
                rig.engine().withdraw(subscription.id());
                self.taint = None;
                openings.push((now, now));
            }
        });
        for (time, until) in openings {
            self.openings += 1;
            self.judge_opening(time, until);
        }
        for answered in std::mem::take(&mut self.rig.answers) {
            let index = self
                .callers
                .iter()
                .position(|own| own.request == answered.request);
            let caller = self
                .callers
                .remove(index.expect("nobody waits for this answer"));
            self.judge(&caller, &answered);
        }
    }
}
