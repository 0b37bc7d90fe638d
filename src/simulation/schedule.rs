//! Random schedules on a whole node. Plugins of each type come, hang, die and go. A pod crashes,
//! devices fail and the API server goes away. Callers ask and hang up, the kubelet restarts, and
//! our own process is paused. Every answer, and every opening of a gate, is held against
//! `truth.rs`.
//!
//! `ENGINE_SCHEDULES` says how many seeds to try, from `ENGINE_SEED` on.

use std::time::{Duration, Instant};

use super::node::{FakePlugin, Mode, pod, resource};
use super::rig::{Answered, Rig, SECOND, millis, summary};
use super::truth::{ClusterTruth, PluginTruth, Timeline};
use crate::check::plugin::DRA;
use crate::engine::need::Topic;
use crate::engine::report::Report;
use crate::engine::{Gate, GateState, Request, Scope};
use crate::verdict::Code;

/// The promises are written out again, so that a change to the engine's own constants is caught.
const OLDEST_EVIDENCE: Duration = millis(100);
const OLDEST_PASS: Duration = SECOND;
const RECOVERY: Duration = millis(250);

const BUSY_GRACE: Duration = millis(3000);
const FORGET: Duration = millis(4000);
const FAULTS: [Mode; 6] = [
    Mode::Busy,
    Mode::Busy,
    Mode::Erring,
    Mode::Frozen,
    Mode::Dead,
    Mode::Absent,
];
const CLUSTER_FAULTS: [ClusterTruth; 3] = [
    ClusterTruth::Away,
    ClusterTruth::PodCrashes,
    ClusterTruth::NoDevices,
];

struct Schedule {
    rig: Rig,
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
    #[cfg(feature = "cluster")]
    node_object: Option<crate::cluster::FakeNodeObject>,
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
    let number = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    let (first, count) = (number("ENGINE_SEED", 0), number("ENGINE_SCHEDULES", 200));
    let (mut foretold, mut openings) = (0, 0);
    for seed in first..first + count {
        let counts = std::panic::catch_unwind(|| Schedule::new(seed).run());
        let counts = counts.unwrap_or_else(|_| panic!("ENGINE_SEED={seed}"));
        (foretold, openings) = (foretold + counts.0, openings + counts.1);
    }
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
        let mut rig = Rig::with(&checks, interval, |node| {
            (node.cluster.view, node.cluster.plugin_pods) = (has_cluster, has_cluster);
            node.socket_table = has_table.then(|| "/table".into());
        });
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
                    modes: Timeline(vec![(start, Mode::Healthy)]),
                    plugin,
                    is_required,
                }
            });
        let plugins = truths.collect();
        show_cluster(&mut rig, ClusterTruth::Well);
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
            #[cfg(feature = "cluster")]
            node_object: None,
            first_busy: None,
            foretold: 0,
            openings: 0,
            rig,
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
        #[cfg(feature = "cluster")]
        let is_followed = self.node_object.is_some();
        #[cfg(not(feature = "cluster"))]
        let is_followed = false;
        assert!(
            is_followed || self.rig.is_at_rest(),
            "work goes on with no caller"
        );
        (self.foretold, self.openings)
    }

    /// Once all is well, the gate must open and the taint must go.
    fn recover(&mut self) {
        self.set_registry(true);
        self.set_cluster(ClusterTruth::Well);
        self.restart_kubelet();
        (0..self.plugins.len()).for_each(|index| self.replace(index));
        self.start_gate();
        for _ in 0..60 {
            #[cfg(feature = "cluster")]
            let is_tainted = self
                .node_object
                .as_ref()
                .is_some_and(|node| node.is_tainted());
            #[cfg(not(feature = "cluster"))]
            let is_tainted = false;
            if self.gate.is_none() && !is_tainted {
                return;
            }
            self.pass(SECOND);
        }
        panic!("the gate stays shut, or the taint stays");
    }

    fn act(&mut self) {
        let (now, random) = (self.rig.now(), &mut self.rig.node.random);
        let (index, fault) = (
            random.usize(..self.plugins.len()),
            random.choice(FAULTS).unwrap(),
        );
        match random.u8(..40) {
            0..3 => self.set(index, fault),
            3..6 => (0..self.plugins.len()).for_each(|index| self.set(index, Mode::Healthy)),
            6 => self.replace(index),
            7 => {
                let (pause, asks_first) = (millis(random.u64(..3000)), random.bool());
                self.pauses.push((now, pause));
                self.rig.pause(pause);
                // After a pause, a caller may be read before the replies are.
                if asks_first {
                    self.ask();
                }
            }
            8..11 if !self.callers.is_empty() => {
                let caller = self.callers.remove(random.usize(..self.callers.len()));
                self.rig.engine().withdraw(caller.request);
            }
            11 => self
                .subscriptions
                .push(self.rig.subscribe(Scope::Readiness)),
            12 if !self.subscriptions.is_empty() => {
                self.rig
                    .engine()
                    .withdraw(self.subscriptions.remove(0).id());
            }
            13 if index == 0 => self.rig.node.kubelet = None,
            13 => self.restart_kubelet(),
            14 => self.set_registry(index > 0),
            15..19 => self.start_gate(),
            19 => self.set_cluster(CLUSTER_FAULTS[index % CLUSTER_FAULTS.len()]),
            20..22 => self.set_cluster(ClusterTruth::Well),
            #[cfg(feature = "cluster")]
            22 if self.node_object.is_none() => {
                self.node_object = Some(crate::cluster::FakeNodeObject::with_taint(now));
            }
            _ => self.ask(),
        }
    }

    fn set(&mut self, index: usize, mode: Mode) {
        if self.plugins[index]
            .modes
            .0
            .last()
            .is_some_and(|(_, old)| *old != mode)
        {
            self.rig.node.set(&self.plugins[index].plugin, mode);
            self.note(index, mode);
        }
    }

    /// A successor takes the plugin's socket paths.
    fn replace(&mut self, index: usize) {
        self.rig.node.start(&self.plugins[index].plugin);
        self.note(index, Mode::Healthy);
    }

    fn note(&mut self, index: usize, mode: Mode) {
        self.plugins[index].modes.0.push((self.rig.now(), mode));
        self.first_busy.take_if(|_| index == 0);
    }

    /// It deletes the device plugins' sockets, and connects anew to the other plugins.
    fn restart_kubelet(&mut self) {
        self.set(2, Mode::Absent);
        let node = &mut self.rig.node;
        node.kubelet = Some(node.new_inode());
        for socket in node.sockets.values_mut() {
            socket.kubelet_connection = socket.kubelet_connection.map(|inode| inode + 100_000);
        }
    }

    fn set_registry(&mut self, is_readable: bool) {
        self.rig.node.registry_fault = (!is_readable).then_some(Code::Denied);
        (self.is_registry_readable.0).push((self.rig.now(), is_readable));
    }

    fn set_cluster(&mut self, truth: ClusterTruth) {
        if let Some(timeline) = &mut self.cluster {
            timeline.0.push((self.rig.now(), truth));
            show_cluster(&mut self.rig, truth);
        }
    }

    /// The pod and the resource must each have been well, and seen to be, at some time.
    fn assert_cluster_was_well(&self, start: Instant, end: Instant) {
        let Some(timeline) = &self.cluster else {
            return;
        };
        for fault in [ClusterTruth::PodCrashes, ClusterTruth::NoDevices] {
            let mut truths = timeline.during(start, end).iter();
            let was_well = truths.any(|(_, truth)| ![fault, ClusterTruth::Away].contains(truth));
            assert!(was_well, "passed though {fault:?}, or blind to that");
        }
    }

    /// Each of the two checks says what was true at some time, and nothing else.
    fn judge_cluster(&self, answered: &Answered, start: Instant) {
        let Some(timeline) = &self.cluster else {
            return;
        };
        for (name, fault, code) in [
            ("pod/ns/gpu-1", ClusterTruth::PodCrashes, "not-ready"),
            ("a.io/gpu", ClusterTruth::NoDevices, "no-devices"),
        ] {
            let said = answered.report(name).map(summary);
            let expected = |(_, truth): &(Instant, ClusterTruth)| match *truth {
                ClusterTruth::Away => "unknown",
                truth if truth == fault => code,
                _ => "ok",
            };
            let mut truths = timeline.during(start, answered.time).iter().map(expected);
            // After a kubelet restart, missing devices are unknown for a while.
            let is_excused = |truth| truth == "no-devices" && said.as_deref() == Some("unknown");
            assert!(
                truths.any(|truth| Some(truth) == said.as_deref() || is_excused(truth)),
                "{name}: {said:?}"
            );
        }
    }

    fn start_gate(&mut self) {
        if self.gate.is_none() {
            let gate = Gate::new(self.rig.node.random.u32(1..=2), None, self.rig.now());
            self.gate = Some((gate, self.rig.subscribe(Scope::Readiness)));
        }
    }

    fn ask(&mut self) {
        let random = &mut self.rig.node.random;
        let own = random.bool().then(|| millis(random.u64(1..2500)));
        let services = [
            "liveness",
            "readiness",
            "readiness",
            "plugins",
            "a",
            "g",
            "nic",
        ];
        let service = random.choice(services).unwrap();
        let scope = self.rig.engine().scope(service).unwrap_or(Scope::Readiness);
        self.callers.push(Caller {
            time: self.rig.now(),
            patience: own.map_or(self.timeout, |own| own.min(self.timeout)),
            request: self.rig.request(scope.clone(), own),
            scope,
        });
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
            #[cfg(feature = "cluster")]
            if (self.node_object.as_mut()).is_some_and(|node| node.follow(rig.engine(), now)) {
                openings.push((now, now));
            }
        });
        for (time, until) in openings {
            self.openings += 1;
            self.assert_node_was_well(until - OLDEST_PASS, time);
            self.assert_cluster_was_well(until - OLDEST_PASS, time);
            let modes = self.plugins[0].modes.during(until - OLDEST_PASS, time);
            assert!(
                modes.iter().any(|(_, mode)| *mode == Mode::Healthy),
                "an old pass of a"
            );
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

    fn assert_node_was_well(&self, start: Instant, end: Instant) {
        for truth in &self.plugins {
            let name = &truth.plugin.info.name;
            assert!(
                truth.was_acceptable(start, end, FORGET),
                "passed without {name}"
            );
        }
        let registry = self.is_registry_readable.during(start, end);
        assert!(
            registry.iter().any(|(_, is_readable)| *is_readable),
            "passed blind"
        );
    }

    fn judge(&mut self, caller: &Caller, answered: &Answered) {
        let is_within = |time: Instant| caller.time <= time && time <= answered.time;
        let pauses = || self.pauses.iter().filter(|(time, _)| is_within(*time));
        let paused: Duration = pauses().map(|(_, length)| *length).sum();
        let allowed = caller.patience + paused + RECOVERY * pauses().count() as u32;
        assert!(answered.time - caller.time <= allowed, "a late answer");

        let (start, end) = (caller.time - OLDEST_EVIDENCE, answered.time);
        let is_about_all = matches!(&caller.scope, Scope::Readiness)
            || caller.scope == Scope::Named("plugins".into());
        if is_about_all && answered.answer.iter().all(|run| run.failure().is_none()) {
            self.assert_node_was_well(start, end);
        }
        let registry = self.is_registry_readable.during(start, end);
        if registry.iter().any(|(_, is_readable)| !is_readable) {
            return;
        }
        // GetInfo under two names, the end of another's Prepare, and then the caller's own.
        let needed = millis(4 * self.rig.node.latency.1 + 1);
        let has_time = caller.patience.saturating_sub(paused) > needed;
        if is_about_all && has_time {
            self.judge_cluster(answered, start);
        }
        let usual = self.plugins.iter().filter(|truth| truth.has_usual_name);
        let named = usual.map(|truth| (&*truth.plugin.info.name, truth));
        for (name, truth) in named.chain([("a", &self.plugins[0])]) {
            match answered.report(name) {
                Some(report) => {
                    let modes = truth.modes.during(start, end);
                    self.foretold +=
                        u64::from(self.judge_report(name, report, truth, modes, has_time));
                }
                None if name != "a"
                    && (is_about_all || caller.scope == Scope::Named(name.into())) =>
                {
                    assert!(
                        truth.could_be_unchecked(start, end, FORGET),
                        "{name} was lost"
                    );
                }
                None => {}
            }
        }
        if let [(since, Mode::Busy)] = self.plugins[0].modes.during(start, end)
            && has_time
            && self.pauses.is_empty()
            && answered.report("a").is_some()
        {
            self.judge_grace(*since, answered);
        }
    }

    /// Says whether the model could foretell it.
    fn judge_report(
        &self,
        name: &str,
        report: &Report,
        truth: &PluginTruth,
        modes: &[(Instant, Mode)],
        has_time: bool,
    ) -> bool {
        let code = report.failure().map(|failure| failure.code);
        match (modes, code) {
            (_, Some(Code::Slow)) if !self.pauses.is_empty() => {}
            ([(_, mode)], _) if has_time => {
                assert_eq!(code, truth.code(*mode), "{name} is {mode:?}: {report:?}");
                return true;
            }
            // Any step can outlast a caller in a hurry, and a restart can cut any connection.
            (_, Some(Code::Timeout | Code::Busy | Code::Slow)) => {}
            (_, Some(Code::Protocol | Code::Unregistered)) => {
                assert!(modes.len() > 1, "{name} did not change: {report:?}");
            }
            _ => {
                let has_been = modes.iter().any(|(_, mode)| truth.code(*mode) == code);
                assert!(has_been, "a stale report of {name}: {report:?}");
            }
        }
        false
    }

    /// `g` has been busy, and nothing else, from `since` on.
    fn judge_grace(&mut self, since: Instant, answered: &Answered) {
        let modes = &self.plugins[0].modes.0;
        // A run that began up to a timeout before a change may still start or end the grace.
        let trouble = modes.iter().find(|(_, mode)| *mode != Mode::Healthy);
        if trouble.is_some_and(|(first, _)| answered.time + self.timeout < *first + BUSY_GRACE) {
            assert!(answered.is_alive, "restarted within its grace");
        }
        let is_current = modes.last().is_some_and(|(time, _)| *time == since);
        let is_settled = answered.time > since + self.timeout;
        if is_current && is_settled && answered.answer[0].took() >= OLDEST_EVIDENCE {
            let first = *self.first_busy.get_or_insert(answered.time);
            let is_spent = answered.time > first + BUSY_GRACE;
            assert!(
                !(is_spent && answered.is_alive),
                "kept alive past its grace"
            );
        }
    }
}

fn show_cluster(rig: &mut Rig, truth: ClusterTruth) {
    let is_there = truth != ClusterTruth::Away;
    let pod = pod(
        "gpu",
        1,
        "/k/device-plugins",
        truth != ClusterTruth::PodCrashes,
    );
    let healthy = if truth == ClusterTruth::NoDevices {
        0
    } else {
        4
    };
    rig.node.pods = is_there.then(|| vec![pod]);
    rig.node.resources = is_there.then(|| vec![resource("a.io/gpu", healthy, 4)]);
    let slices = |name: &str| [0, 1].map(|least| Topic::ResourceSlices(name.into(), least));
    let topics = [slices("g"), slices("odd")]
        .concat()
        .into_iter()
        .chain([Topic::CsiNode("disk".into())]);
    rig.node.cluster = topics
        .filter(|_| is_there)
        .map(|topic| (topic, Ok(())))
        .collect();
}
