//! Joins the monitor to a fake node, as the loop joins it to the real one.

use std::rc::Rc;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::cluster::FakeCluster;
use super::node::FakeNode;
use crate::check::{self, NodeConfig};
use crate::discovery::Inventory;
use crate::engine::check::Options;
use crate::engine::need::Directories;
use crate::engine::report::Report;
use crate::engine::{Answer, Change, Engine, Output, Request, Scope};
use crate::monitor::{Checks, Monitor};
use crate::verdict::Code;

pub const SECOND: Duration = Duration::from_secs(1);

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub struct Rig {
    pub node: FakeNode,
    pub monitor: Monitor,
    config: Rc<NodeConfig>,
    pub answers: Vec<Answered>,
    pub changes: Vec<Change>,
    /// What the log would say of the plugins that were found.
    pub announcements: Vec<String>,
    /// How many runs have ended.
    pub runs: usize,
    timer: Option<Instant>,
}

pub struct Answered {
    pub request: u64,
    pub time: Instant,
    pub answer: Answer,
    /// What liveness makes of it, with the graces.
    pub is_alive: bool,
}

impl Answered {
    /// Of the first check.
    pub fn code(&self) -> Option<Code> {
        self.answer[0].failure().map(|failure| failure.code)
    }

    pub fn report(&self, name: &str) -> Option<&Report> {
        let run = self.answer.iter().find(|run| &*run.check.name == name)?;
        Some(&run.report)
    }
}

/// The code, with a `!` if it counts for liveness.
pub fn summary(report: &Report) -> String {
    match (report.failure(), report.verdict.reason()) {
        (_, None) => "ok".into(),
        (Some(failure), Some((code, _))) if !failure.spares_liveness() => format!("{code}!"),
        (_, Some((code, _))) => code.into(),
    }
}

impl Rig {
    /// `checks` are separated by spaces. Rounds are 100 ms apart.
    pub fn new(checks: &str) -> Self {
        Self::with(checks, millis(100), |_| {})
    }

    pub fn with(checks: &str, interval: Duration, configure: impl FnOnce(&mut NodeConfig)) -> Self {
        Self::on(FakeNode::new(), checks, interval, configure, None)
    }

    /// With a view of a cluster that is away at first.
    pub fn with_cluster(checks: &str) -> (Self, FakeCluster) {
        let cluster = FakeCluster::default();
        let rig = Self::with(checks, SECOND, |node| {
            node.cluster = Some(Rc::new(cluster.clone()))
        });
        (rig, cluster)
    }

    pub fn on(
        node: FakeNode,
        checks: &str,
        interval: Duration,
        configure: impl FnOnce(&mut NodeConfig),
        inventory: Option<Box<dyn Inventory>>,
    ) -> Self {
        let mut config = NodeConfig {
            directories: Rc::new(Directories {
                registry: "/k/plugins_registry".into(),
                plugins: "/k/plugins".into(),
                device_plugins: vec!["/k/device-plugins".into()],
            }),
            is_serving: true,
            ..NodeConfig::default()
        };
        configure(&mut config);
        let config = Rc::new(config);
        let defaults = Options {
            timeout: 10 * SECOND,
            ..Options::default()
        };
        let mut all = Checks::on(Rc::clone(&config));
        all.inventory = inventory;
        for text in checks.split(' ') {
            let parsed = check::parse(text, &config, defaults).unwrap();
            all.add(parsed).unwrap();
        }
        Self {
            monitor: Monitor::new(all, interval, Waker::noop().clone(), node.now),
            node,
            config,
            answers: Vec::new(),
            changes: Vec::new(),
            announcements: Vec::new(),
            runs: 0,
            timer: None,
        }
    }

    pub fn now(&self) -> Instant {
        self.node.now
    }

    pub fn engine(&mut self) -> &mut Engine {
        self.monitor.engine_mut()
    }

    pub fn request(&mut self, scope: Scope, patience: Option<Duration>) -> u64 {
        let now = self.now();
        let deadline = patience.map(|patience| now + patience);
        let request = self.engine().request(scope, deadline, now);
        self.take_outputs();
        request.id()
    }

    pub fn subscribe(&mut self, scope: Scope) -> Request {
        let now = self.now();
        let subscription = self.engine().subscribe(scope, now);
        self.take_outputs();
        subscription
    }

    /// What a subscriber would be told now.
    pub fn latest(&mut self, subscription: &Request) -> Option<Result<(), String>> {
        let now = self.now();
        self.engine().judge_latest(subscription, now)
    }

    /// Asks for a service, and lets time pass until the answer.
    pub fn ask(&mut self, service: &str, patience: Option<Duration>) -> Answered {
        let scope = self.engine().scope(service).expect(service);
        let id = self.request(scope, patience);
        loop {
            if let Some(index) = self.answers.iter().position(|own| own.request == id) {
                return self.answers.remove(index);
            }
            let next = self.node.next_reply().into_iter().chain(self.timer).min();
            self.pass(
                next.expect("no answer")
                    .saturating_duration_since(self.now()),
            );
        }
    }

    /// As the kubelet's liveness probe, which waits this many milliseconds.
    pub fn probe(&mut self, patience: u64) -> Answered {
        self.ask("liveness", Some(millis(patience)))
    }

    /// The first check's report, ten seconds from now.
    pub fn says(&mut self) -> String {
        self.pass(10 * SECOND);
        summary(&self.ask("readiness", None).answer[0].report)
    }

    /// `NAME=SUMMARY` for each check but the first, so many seconds from now.
    pub fn found_after(&mut self, seconds: u32) -> String {
        self.pass(seconds * SECOND);
        let answered = self.ask("readiness", None);
        let runs = answered.answer.iter().skip(1);
        let words = runs.map(|run| format!("{}={}", run.check.name, summary(&run.report)));
        words.collect::<Vec<_>>().join(" ")
    }

    pub fn pass(&mut self, time: Duration) {
        self.pass_watched(time, &mut |_| {});
    }

    /// As the loop does it: replies first, and then the timer. `watch` is called after each.
    pub fn pass_watched(&mut self, time: Duration, watch: &mut dyn FnMut(&mut Self)) {
        let end = self.now() + time;
        loop {
            let now = self.now();
            for (fetch, event) in self.node.take_events() {
                self.monitor.handle_fetch(&fetch, event, now);
            }
            self.take_outputs();
            if self.timer.is_some_and(|timer| timer <= now) {
                self.engine().handle_timeout(now);
                self.take_outputs();
                assert!(self.timer.is_none_or(|own| own > now), "the timer spins");
            }
            watch(self);
            let runs = self.runs;
            self.take_outputs();
            // A run that ends wakes the subscribers.
            if self.runs > runs {
                continue;
            }
            let next = self.node.next_reply().into_iter().chain(self.timer).min();
            if now == end && next.is_none_or(|next| next > end) {
                return;
            }
            self.node.now = next.map_or(end, |next| next.clamp(now, end));
        }
    }

    /// Time passes for the plugins alone.
    pub fn pause(&mut self, time: Duration) {
        let end = self.now() + time;
        self.node.now = end;
        self.node.work();
    }

    /// Nothing is in flight but the calls that outlive their runs.
    pub fn is_at_rest(&self) -> bool {
        self.timer.is_none()
            && self
                .node
                .outstanding()
                .all(|call| call.policy.outlives_runs)
    }

    fn take_outputs(&mut self) {
        let time = self.now();
        self.config.heard_kubelet.set(self.node.kubelet_version);
        while let Some(output) = self.monitor.poll(time) {
            match output {
                Output::Fetch(fetch) => {
                    let event = self.node.fetch(&fetch);
                    self.monitor.handle_fetch(&fetch, event, time);
                }
                Output::Abandon(id) => self.node.abandon(id),
                Output::Answer(request, answer) => {
                    let verdict = self
                        .engine()
                        .judge(&Scope::Liveness, &mut answer.iter(), time);
                    self.answers.push(Answered {
                        request,
                        time,
                        answer,
                        is_alive: verdict.is_ok(),
                    });
                }
                Output::Changed(_, change) => self.changes.push(change),
                Output::Finished(run) => {
                    self.runs += 1;
                    self.announcements.extend(self.monitor.announce(&run));
                }
                Output::Removed => {}
            }
        }
        self.timer = self.engine().poll_timeout(time);
    }
}
