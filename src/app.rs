//! The one loop. It carries the engine's outputs to those who act on them, and gives every other
//! token to the command.

use std::time::{Duration, Instant};

use crate::engine::{Change, CheckId, Engine, Fetch, Health, Output, Scope};
use crate::extension::{Launcher, Probe};
use crate::fetch::Fetcher;
use crate::model::check::Spec;
use crate::model::duration::rounded;
use crate::model::evidence::{Fact, Need, Topic};
use crate::model::reason::status_word;
use crate::monitor::{Monitor, Subscription};
use crate::sys::{EventLoop, Task, Token};

/// The checks to run, and how.
#[derive(Default)]
pub struct Plan {
    pub checks: Vec<Spec>,
    /// From one round that no request asked for to the next.
    pub interval: Duration,
    pub logs_changes: bool,
    /// The kubelet's minor version, if the user has said.
    pub kubelet_version: Option<u32>,
    pub extension: Option<Launcher>,
}

/// A command while it runs.
pub trait Client {
    fn monitor(&mut self) -> &mut Monitor;

    /// Called after every task, whoever's it was. Gives the exit status, once there is one.
    fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> Option<u8>;
}

pub struct App {
    pub event_loop: EventLoop,
    fetcher: Fetcher,
    timer: Task,
    /// The timer has fired, and waits a turn so that replies that have arrived are read first.
    is_due: bool,
    logs_changes: bool,
    kubelet_version: Option<u32>,
    /// What the extension has been asked and cannot say yet.
    unsupplied: Vec<Fetch>,
    /// The probes that the extension follows.
    followed: Vec<(Probe, Subscription)>,
}

impl App {
    pub fn new(plan: Plan) -> Result<(Self, Monitor), String> {
        let mut event_loop = EventLoop::new()?;
        let mut engine = Engine::new(plan.interval);
        for spec in plan.checks {
            engine.insert(spec);
        }
        let mut monitor = Monitor::new(engine, event_loop.task());
        let mut followed = Vec::new();
        if let Some(launch) = plan.extension {
            let extension = launch(&mut event_loop)?;
            for (probe, scope) in [
                (Probe::Liveness, Scope::Liveness),
                (Probe::Readiness, Scope::Readiness),
            ] {
                if extension.follows(probe) {
                    let task = event_loop.task();
                    followed.push((probe, monitor.subscribe(scope, &task, event_loop.now())));
                }
            }
            monitor.extension = Some(extension);
        }
        let app = Self {
            fetcher: Fetcher::new(&mut event_loop),
            timer: event_loop.task(),
            event_loop,
            is_due: false,
            logs_changes: plan.logs_changes,
            kubelet_version: plan.kubelet_version,
            unsupplied: Vec::new(),
            followed,
        };
        // A probe that covers no check has its answer already, and no finding will bring it.
        app.tell_extension(&mut monitor, app.event_loop.now());
        Ok((app, monitor))
    }

    pub fn run(&mut self, client: &mut dyn Client) -> Result<u8, String> {
        loop {
            let token = self.event_loop.next()?;
            self.advance(token, client.monitor());
            if let Some(status) = client.advance(token, &mut self.event_loop) {
                return Ok(status);
            }
        }
    }

    fn advance(&mut self, token: Token, monitor: &mut Monitor) {
        let now = self.event_loop.now();
        if token == monitor.task.token() {
            self.take_outputs(monitor, now);
        } else if token == self.timer.token() {
            self.is_due = !self.is_due;
            if self.is_due {
                self.timer.wake_at(None);
                return self.timer.yield_turn();
            }
            self.take_outputs(monitor, now);
            monitor.engine.handle_timeout(now);
            self.take_outputs(monitor, now);
        } else if (self.fetcher).advance(token, &mut monitor.engine, &mut self.event_loop) {
            if monitor.engine.has_news() {
                monitor.task.wake();
            }
        } else if let Some(extension) = &mut monitor.extension {
            let is_its_own = extension.advance(token, &mut self.event_loop);
            if is_its_own && !self.unsupplied.is_empty() {
                monitor.task.wake();
            }
        }
    }

    fn take_outputs(&mut self, monitor: &mut Monitor, now: Instant) {
        monitor.withdraw_dropped();
        for fetch in std::mem::take(&mut self.unsupplied) {
            self.start(fetch, monitor, now);
        }
        let (mut abandoned, mut has_findings) = (Vec::new(), false);
        while let Some(output) = monitor.engine.poll(now) {
            match output {
                Output::Fetch(fetch) => self.start(fetch, monitor, now),
                Output::Abandon(id) => {
                    abandoned.insert(abandoned.partition_point(|known| *known < id), id);
                }
                Output::Answer(id, findings) => monitor.deliver(id, findings),
                Output::Finished(check) => {
                    has_findings = true;
                    log_finding(monitor.health(), check);
                }
                Output::Changed(check, change) if self.logs_changes => {
                    log_change(monitor.health(), check, &change);
                }
                Output::Removed(name) => {
                    has_findings = true;
                    if self.logs_changes {
                        log::info!("{name}: no longer on this node");
                    }
                }
                Output::Changed(..) => {}
            }
        }
        if !abandoned.is_empty() {
            self.fetcher.abandon(&abandoned);
            (self.unsupplied).retain(|fetch| abandoned.binary_search(&fetch.id).is_err());
        }
        if has_findings {
            monitor.wake_subscribers();
            self.tell_extension(monitor, now);
        }
        if !self.is_due {
            self.timer.wake_at(monitor.engine.poll_timeout(now));
        }
    }

    fn start(&mut self, fetch: Fetch, monitor: &mut Monitor, now: Instant) {
        let outcome = match &*fetch.need {
            Need::KubeletVersion => Some(Ok(Fact::KubeletVersion(
                self.kubelet_version.or(monitor.heard_kubelet),
            ))),
            Need::Cluster(topic) => supply(monitor, topic, now),
            _ => return self.fetcher.start(fetch, &mut monitor.engine, now),
        };
        match outcome {
            Some(outcome) => monitor.engine.handle_outcome(now, &fetch, outcome),
            None => self.unsupplied.push(fetch),
        }
    }

    fn tell_extension(&self, monitor: &mut Monitor, now: Instant) {
        for (probe, subscription) in &self.followed {
            if let (Some(answer), Some(extension)) =
                (monitor.latest(subscription, now), &mut monitor.extension)
            {
                let records = monitor.engine.health().records();
                extension.handle_health(*probe, &answer, records, now);
            }
        }
    }
}

fn supply(monitor: &mut Monitor, topic: &Topic, now: Instant) -> Option<crate::engine::Outcome> {
    let known = monitor.extension.as_mut()?.supply(topic, now)?;
    Some(known.map(Fact::Verdict))
}

fn log_finding(health: &Health, check: CheckId) {
    if log::log_enabled!(log::Level::Debug)
        && let Some(finding) = health
            .record(check)
            .and_then(|record| record.latest.as_ref())
    {
        let status = status_word(finding.failure().is_none());
        log::debug!("{}: {status} after {}", finding.name, rounded(finding.took));
    }
}

fn log_change(health: &Health, check: CheckId, change: &Change) {
    let Some(record) = health
        .record(check)
        .filter(|record| !record.options.is_quiet)
    else {
        return;
    };
    let name = &record.name;
    match change {
        Change::Failed(failure) => log::warn!("{name}: NOT_SERVING: {failure}"),
        Change::Recovered(outage) => log::info!("{name}: SERVING again after {}", rounded(*outage)),
        Change::Unknown(cause) => log::warn!("{name}: {cause}"),
    }
}
