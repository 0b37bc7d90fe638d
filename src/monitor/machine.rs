//! The one wrapper of the engine. Nothing else changes the engine.

use std::rc::Rc;
use std::task::Waker;
use std::time::{Duration, Instant};

use super::callers::{Callers, PendingAnswer, Subscription};
use super::checks::Checks;
use crate::check::NodeConfig;
use crate::discovery::{Discovery, Update};
use crate::engine::need::{Fetch, FetchEvent};
use crate::engine::{Engine, Gate, GateState, Output, RunReport, Scope};
use crate::sys::earliest;
use crate::verdict::Failure;

pub struct Monitor {
    engine: Engine,
    /// `None` unless there is a `plugins:` argument.
    discovery: Option<Discovery>,
    node: Rc<NodeConfig>,
    callers: Callers,
    /// Some check has reported or gone since the subscribers were last woken.
    owes_subscribers: bool,
    /// Of the task that takes the outputs of [`Self::poll`].
    waker: Waker,
    /// Once the process is stopping, no request may wait beyond this.
    cut_off: Option<Instant>,

    /// Why the start-up taint is not known to be gone. `wait` does not end before it is.
    pub taint_obstacle: Option<Failure>,
    /// What `status` says beside the checks: why the start-up taint stays.
    pub taint_note: Option<String>,
}

impl Monitor {
    pub fn new(checks: Checks, interval: Duration, waker: Waker, now: Instant) -> Self {
        let names = checks
            .specs
            .iter()
            .map(|(spec, _)| spec.id.name.clone())
            .collect();
        let mut discovery = checks
            .discover()
            .then(|| Discovery::new(&checks.node, checks.inventory, names));
        let mut engine = Engine::new(interval, now);
        for (spec, selection) in checks.specs {
            let spec = match (&mut discovery, selection) {
                (Some(discovery), Some(selection)) => discovery.add_group(selection, spec),
                _ => spec,
            };
            engine.insert(spec, now);
        }
        let mut monitor = Self {
            engine,
            discovery,
            node: checks.node,
            callers: Callers::default(),
            owes_subscribers: false,
            waker,
            cut_off: None,

            taint_obstacle: None,
            taint_note: None,
        };
        monitor.apply_discovery(now);
        monitor
    }

    /// The checks' records, to read.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Whether checks can come and go.
    pub fn discovers(&self) -> bool {
        self.discovery.is_some()
    }

    /// `waker` is woken by the answer, which comes within `patience` and the checks' timeouts.
    pub fn request(
        &mut self,
        scope: Scope,
        patience: Option<Duration>,
        waker: &Waker,
        now: Instant,
    ) -> PendingAnswer {
        let deadline = earliest([patience.map(|patience| now + patience), self.cut_off]);
        self.waker.wake_by_ref();
        (self.callers).add_request(self.engine.request(scope, deadline, now), waker)
    }

    pub fn subscribe(&mut self, scope: Scope, waker: &Waker, now: Instant) -> Subscription {
        self.waker.wake_by_ref();
        (self.callers).add_subscription(self.engine.subscribe(scope, now), waker)
    }

    /// See [`Gate::advance`].
    pub fn advance_gate(&mut self, gate: &mut Gate, now: Instant) -> GateState {
        self.waker.wake_by_ref();
        gate.advance(&mut self.engine, now)
    }

    /// See [`Engine::confirm_passes`].
    #[cfg(feature = "cluster")]
    pub fn confirm_passes(&mut self, successes: u32, now: Instant) -> Option<Instant> {
        self.waker.wake_by_ref();
        self.engine.confirm_passes(successes, now)
    }

    /// Wakes the checks that wait for the API server's objects.
    #[cfg(feature = "cluster")]
    pub fn handle_news(&mut self) {
        self.discovery
            .iter_mut()
            .for_each(Discovery::handle_objects);
        self.engine.handle_news();
        self.waker.wake_by_ref();
    }

    /// The simulation asks without a task of its own.
    #[cfg(test)]
    pub fn engine_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }

    /// Takes the `User-Agent` of a request. Says whether it is the kubelet's: `kube-probe/1.34`.
    pub fn note_user_agent(&mut self, agent: &[u8]) -> bool {
        let Some(rest) = agent.strip_prefix(b"kube-probe/1.") else {
            return false;
        };
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).take(3);
        let minor = digits.fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
        self.node
            .heard_kubelet
            .set(Some(minor).filter(|minor| *minor > 0));
        true
    }

    /// Every request is answered by `cut_off`.
    pub fn stop(&mut self, cut_off: Instant) {
        self.cut_off = Some(cut_off);
        self.engine.cut_off(cut_off);
        self.waker.wake_by_ref();
    }

    #[cfg(feature = "cluster")]
    pub fn is_stopping(&self) -> bool {
        self.cut_off.is_some()
    }

    /// Tells the engine which callers have left.
    pub fn withdraw_dropped(&mut self) {
        (self.callers).remove_dropped(&mut |id| self.engine.withdraw(id));
    }

    pub fn handle_fetch(&mut self, fetch: &Fetch, event: FetchEvent, now: Instant) {
        self.engine.handle_fetch(fetch, event, now);
    }

    /// See [`Engine::handle_timeout`].
    pub fn handle_timeout(&mut self, now: Instant) {
        self.engine.handle_timeout(now);
    }

    /// As [`Engine::poll`]. It also delivers the answers, and wakes the subscribers at the end.
    pub fn poll(&mut self, now: Instant) -> Option<Output> {
        loop {
            self.apply_discovery(now);
            match self.engine.poll(now) {
                Some(output) => {
                    if let Output::Answer(id, answer) = &output {
                        self.callers.deliver(*id, answer);
                    }
                    self.owes_subscribers |=
                        matches!(output, Output::Finished(_) | Output::Removed);
                    return Some(output);
                }
                None if self
                    .discovery
                    .as_ref()
                    .is_some_and(|discovery| discovery.has_news(now)) => {}
                None => break,
            }
        }
        if std::mem::take(&mut self.owes_subscribers) {
            self.callers.wake_subscribers();
        }
        None
    }

    pub fn poll_timeout(&mut self, now: Instant) -> Option<Instant> {
        self.engine.poll_timeout(now)
    }

    /// A line for the log, if this run of a `plugins:` argument has found something new.
    pub fn announce(&mut self, run: &RunReport) -> Option<String> {
        let discovery = self.discovery.as_mut().filter(|_| run.failure().is_none());
        discovery?.announce(&run.check)
    }

    fn apply_discovery(&mut self, now: Instant) {
        let Some(discovery) = self
            .discovery
            .as_mut()
            .filter(|discovery| discovery.has_news(now))
        else {
            return;
        };
        self.engine.handle_news();
        for update in discovery.plan(now) {
            match update {
                Update::Refresh(id) => self.engine.refresh(&id, now),
                Update::Insert(spec) => self.engine.insert(spec, now),
                Update::Remove { id, is_gone } => {
                    let record = self.engine.record(&id);
                    if is_gone && record.is_some_and(|record| record.latest.is_some()) {
                        log::info!("{}: no longer on this node", id.name);
                    }
                    self.engine.remove(&id);
                }
            }
        }
    }
}
