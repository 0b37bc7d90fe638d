//! Joins the parts of the model, and runs plugprobe on them.

use std::time::Duration;

use serde_json::json;

use super::api::Api;
use super::install::{Conduct, Install, Seconds, Stage, date};
use super::kubelet::Kubelet;
use crate::check::NodeConfig;
use crate::check::plugin::{CSI, DRA};
use crate::kube::{AnyStore, Shared};
use crate::node::watch::{Follower, REQUESTERS};
use crate::node::{ConditionRules, NodeRules, NodeWatch, StartUpTaint};
use crate::simulation::{FakeNode, Rig, summary};

/// The model takes a step, and plugprobe a round, this often.
pub const TICK: Seconds = 5;
pub const GRACE: Seconds = 90;
pub const DAY: Seconds = 24 * 3600;
pub const TAINT: &str = "example.com/not-ready";

/// The indices of [`usual_installs`].
pub const DISK: usize = 0;
pub const FPGA: usize = 1;
pub const GPU: usize = 2;
pub const NIC: usize = 3;
pub const ALL: [usize; 4] = [DISK, FPGA, GPU, NIC];

pub struct World {
    pub time: Seconds,
    pub installs: Vec<Install>,
    pub kubelet: Kubelet,
    pub api: Api,
    /// What the next plugprobe is started with.
    pub checks: &'static str,
    pub taint: &'static str,
    /// The condition's status at each change.
    pub statuses: Vec<String>,
    pub rig: Rig,
    /// `None` while plugprobe is not running.
    process: Option<(Follower, Vec<Shared<AnyStore>>)>,
    booted: Seconds,
}

/// Only the CSI driver has a folder of its own, by which its pod can be told.
pub fn usual_installs() -> Vec<Install> {
    vec![
        Install::driver("disk", CSI, "disk.io", "/var/lib/kubelet/plugins/disk.io"),
        Install::driver("fpga", DRA, "fpga.io", "/var/lib/kubelet/plugins"),
        Install::device("gpu", "a.io/gpu"),
        Install::device("nic", "b.io/nic"),
    ]
}

impl World {
    /// A node that has just booted for the first time. plugprobe is not running yet.
    pub fn new(installs: Vec<Install>) -> Self {
        let mut world = Self {
            time: 0,
            installs,
            kubelet: Kubelet::default(),
            api: Api::new(),
            checks: "plugins:",
            taint: TAINT,
            statuses: Vec::new(),
            rig: Rig::new("plugins:"),
            process: None,
            booted: 0,
        };
        world.restart_kubelet();
        world
    }

    /// The usual node, which has been healthy for longer than any time to start.
    pub fn healthy() -> Self {
        Self::new(usual_installs()).settled()
    }

    /// Starts plugprobe, lets five minutes pass, and forgets what the condition did meanwhile.
    pub fn settled(mut self) -> Self {
        self.pass(60);
        self.start_plugprobe();
        self.pass(240);
        self.statuses = vec![self.status().into()];
        self.api.requests.clear();
        self.api.events.clear();
        self
    }

    pub fn status(&self) -> &str {
        self.api.condition("status")
    }

    pub fn message(&self) -> &str {
        self.api.condition("message")
    }

    pub fn add_taint(&mut self, key: &str, effect: &str) {
        let taints = self.api.edit_node()["spec"]["taints"]
            .as_array_mut()
            .unwrap();
        taints.retain(|taint| taint["key"] != key);
        taints.push(json!({"key": key, "effect": effect}));
    }

    /// Adds the start-up taint, with an effect that keeps no pod away.
    pub fn taint(&mut self) {
        self.add_taint(TAINT, "PreferNoSchedule");
    }

    pub fn is_tainted(&self) -> bool {
        let mut taints = self.api.node["spec"]["taints"].as_array().unwrap().iter();
        taints.any(|taint| taint["key"] == TAINT)
    }

    /// The code and the text of a check's last report. Empty if there is no such check.
    pub fn report(&self, name: &str) -> String {
        let record = self
            .rig
            .monitor
            .engine()
            .records()
            .find(|record| *record.id.name == *name);
        let report = record.and_then(|record| Some(&record.latest.as_ref()?.report));
        report.map_or_else(String::new, |report| {
            format!(
                "{}: {}",
                summary(report).trim_end_matches('!'),
                report.verdict.reason().unwrap_or_default().1
            )
        })
    }

    /// For the message of an assertion that fails.
    pub fn describe(&self) -> String {
        let names = self
            .rig
            .monitor
            .engine()
            .records()
            .map(|record| &record.id.name);
        let reports: Vec<_> = names
            .map(|name| format!("  {name}: {}", self.report(name)))
            .collect();
        format!(
            "at {}s {:?}: {}\n{}\n{}",
            self.time,
            self.statuses,
            self.message(),
            reports.join("\n"),
            self.api.node["metadata"]["annotations"]
        )
    }

    pub fn roll_out(&mut self, index: usize, conduct: Conduct) {
        self.installs[index].roll_out(conduct, self.time);
    }

    /// The container crashes once.
    pub fn crash(&mut self, index: usize) {
        self.installs[index].kill(
            "Error",
            Stage::BackOffUntil(self.time + 10),
            &mut self.rig.node,
            self.time,
        );
    }

    pub fn restart_kubelet(&mut self) {
        self.kubelet.restart(&mut self.rig.node, self.time);
    }

    /// The node is down for a minute. plugprobe is back `delay` after the kubelet.
    pub fn reboot(&mut self, delay: Seconds) {
        self.stop_plugprobe();
        self.skip(60);
        self.booted = self.time;
        for install in &mut self.installs {
            let next = Stage::CreatingUntil(self.time + install.time_to_start);
            install.kill("Unknown", next, &mut self.rig.node, self.time);
        }
        self.restart_kubelet();
        self.api.update(&self.kubelet.status, &self.installs);
        self.pass(delay);
        self.start_plugprobe();
    }

    pub fn stop_plugprobe(&mut self) {
        self.process = None;
        self.rig.node.hang_up();
    }

    pub fn start_plugprobe(&mut self) {
        self.stop_plugprobe();
        let watch = NodeWatch::new(NodeRules {
            name: "n1".into(),
            has_view: true,
            watches_pods: true,
            own_pod: None,
            time_to_start: Duration::from_secs(180),
            condition: Some(ConditionRules {
                r#type: "Ok".into(),
                grace: Duration::from_secs(GRACE),
            }),
            taint: StartUpTaint::parse(self.taint),
            successes: 1,
            is_serving: true,
        });
        let node = std::mem::replace(&mut self.rig.node, FakeNode::new());
        watch.view.set_date(date(self.time), node.now);
        watch.view.booted.set(Some(
            node.now - Duration::from_secs(self.time - self.booted),
        ));
        let configure = |config: &mut NodeConfig| config.cluster = Some(watch.view());
        self.rig = Rig::on(
            node,
            self.checks,
            Duration::from_secs(TICK),
            configure,
            Some(watch.inventory()),
        );
        let (stores, now, seed) = (watch.stores(), self.rig.now(), self.rig.node.random.u64(..));
        let follower = watch.follow_checks(
            &mut self.rig.monitor,
            Some(std::task::Waker::noop()),
            seed,
            now,
        );
        self.process = Some((follower, stores));
    }

    /// Time in which nothing happens, and plugprobe takes no round.
    pub fn skip(&mut self, time: Seconds) {
        self.time += time;
        self.rig.pause(Duration::from_secs(time));
    }

    pub fn pass(&mut self, time: Seconds) {
        (0..time.div_ceil(TICK)).for_each(|_| self.tick());
    }

    pub fn tick(&mut self) {
        let mut taints = self.api.node["spec"]["taints"].as_array().unwrap().iter();
        let keeps_pods_away = taints.any(|taint| taint["effect"] == "NoSchedule");
        for install in &mut self.installs {
            install.step(keeps_pods_away, &mut self.rig.node, self.time);
        }
        self.kubelet.step(&self.installs, &self.rig.node, self.time);
        self.api.update(&self.kubelet.status, &self.installs);
        let Self {
            rig,
            api,
            installs,
            statuses,
            process,
            ..
        } = self;
        let Some((follower, stores)) = process else {
            return self.skip(TICK);
        };
        rig.pass_watched(Duration::from_secs(TICK), &mut |rig| {
            take_turn(follower, stores, rig, api, installs);
            let status = api.condition("status");
            if !status.is_empty() && statuses.last().is_none_or(|last| last != status) {
                statuses.push(status.into());
            }
        });
        rig.node.calls.clear();
        self.time += TICK;
    }
}

/// As `job.rs` does, with every response there at once.
fn take_turn(
    follower: &mut Follower,
    stores: &[Shared<AnyStore>],
    rig: &mut Rig,
    api: &mut Api,
    installs: &[Install],
) {
    let now = rig.now();
    for store in stores {
        if api.fill(&mut *store.borrow_mut()) {
            rig.monitor.handle_news();
        }
    }
    follower.follow(&mut rig.monitor, now);
    for kind in REQUESTERS {
        follower.carry_requests(kind, &mut |machine| {
            while let Some(request) = machine.poll_request(now) {
                machine.handle_response(api.answer(&request, installs), now);
            }
        });
    }
    follower.publish(&mut rig.monitor);
}
