//! The engine and its real checks on a fake clock, beside one DRA plugin that does as it is told.

use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use prost::Message;

use super::store::EXCLUSIVE_LIMIT;
use super::{AskId, Change, Engine, Fetch, Finding, Outcome, Output, Scope, Stage};
use crate::check::{self, Node};
use crate::model::check::Options;
use crate::model::evidence::{Fact, FileId, Listing, Need, Policy, Reply, Request};
use crate::model::reason::{Code, Failure};
use crate::proto::registration::{GET_INFO, PluginInfo};

const REGISTRATION: &str = "/r/g-reg.sock";
const SERVICE: &str = "/p/g/dra.sock";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Healthy,
    /// Prepare waits.
    Busy,
    /// Prepare fails.
    Erring,
    /// Stopped: the kernel accepts, and nothing answers.
    Frozen,
    /// Its sockets are stale.
    Dead,
    Absent,
}

pub struct Rig {
    pub engine: Engine,
    pub now: Instant,
    pub mode: Mode,
    /// Each call takes from the first to the second, in milliseconds.
    pub latency: (u64, u64),
    pub random: fastrand::Rng,
    pub answers: Vec<Answer>,
    pub changes: Vec<Change>,
    pub prepares: usize,
    pub get_infos: usize,
    /// Of the socket files.
    generation: u64,
    calls: Vec<Pending>,
    timer: Option<Instant>,
}

pub struct Answer {
    pub ask: AskId,
    pub time: Instant,
    pub findings: Vec<Finding>,
    /// What liveness makes of the findings, with grace.
    pub is_alive: bool,
}

struct Pending {
    fetch: Fetch,
    generation: u64,
    is_prepare: bool,
    stage: Stage,
    since: Instant,
    ready: Instant,
    /// The reply has arrived, and has not been read.
    outcome: Option<Outcome>,
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

impl Mode {
    /// What a lone caller with time to spare is told; `None` for a pass.
    pub fn code(self) -> Option<Code> {
        match self {
            Self::Healthy => None,
            Self::Busy => Some(Code::Busy),
            Self::Erring => Some(Code::RpcError),
            Self::Frozen => Some(Code::Timeout),
            Self::Dead => Some(Code::Refused),
            Self::Absent => Some(Code::Missing),
        }
    }

    fn is_running(self) -> bool {
        !matches!(self, Self::Dead | Self::Absent)
    }
}

impl Answer {
    pub fn code(&self) -> Option<Code> {
        self.findings[0].failure().map(|failure| failure.code)
    }
}

impl Rig {
    /// The plugin's name is `g`.
    pub fn new(checks: &[&str], interval: Duration) -> Self {
        let node = Node {
            registry: "/r".into(),
            plugins: "/p".into(),
            device_plugins: "/d".into(),
            ..Node::default()
        };
        let defaults = Options {
            timeout: Duration::from_secs(10),
            ..Options::default()
        };
        let mut engine = Engine::new(interval);
        for text in checks {
            engine.insert(check::parse(text, &node, defaults).unwrap());
        }
        Self {
            engine,
            now: Instant::now(),
            mode: Mode::Healthy,
            latency: (1, 1),
            random: fastrand::Rng::with_seed(0),
            answers: Vec::new(),
            changes: Vec::new(),
            prepares: 0,
            get_infos: 0,
            generation: 0,
            calls: Vec::new(),
            timer: None,
        }
    }

    pub fn set(&mut self, mode: Mode) {
        if !mode.is_running() {
            for call in (self.calls.iter_mut()).filter(|call| call.generation == self.generation) {
                let lost = Failure::new(Code::Protocol, "connection lost");
                call.outcome.get_or_insert(Err(lost));
            }
        }
        let makes_sockets = match self.mode {
            Mode::Absent => mode != Mode::Absent,
            old => !old.is_running() && mode.is_running(),
        };
        self.generation += u64::from(makes_sockets);
        self.mode = mode;
    }

    /// A successor takes the sockets' names. Calls to the old instance are never answered.
    pub fn replace(&mut self) {
        (self.generation, self.mode) = (self.generation + 1, Mode::Healthy);
    }

    pub fn ask(&mut self, scope: Scope, patience: Option<Duration>) -> AskId {
        let deadline = patience.map(|patience| self.now + patience);
        let id = self.engine.ask(self.now, scope, deadline);
        self.take_outputs();
        id
    }

    /// Asks for liveness, and lets time pass until the answer.
    pub fn probe(&mut self, patience: u64) -> Answer {
        let id = self.ask(Scope::Liveness, Some(millis(patience)));
        loop {
            match self.answers.iter().position(|answer| answer.ask == id) {
                Some(place) => return self.answers.remove(place),
                None => self.pass(millis(1)),
            }
        }
    }

    /// As the loop does it: replies first, and then the timer.
    pub fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        loop {
            self.let_plugin_work();
            self.read_replies();
            if self.timer.is_some_and(|timer| timer <= self.now) {
                self.engine.handle_timeout(self.now);
                self.take_outputs();
                let is_later = self.timer.is_none_or(|timer| timer > self.now);
                assert!(is_later, "the timer spins");
            }
            if self.now == end {
                return;
            }
            let due = self.calls.iter().filter(|call| self.will_answer(call));
            let next = due.map(|call| call.ready).chain(self.timer).min();
            self.now = next.map_or(end, |next| next.clamp(self.now, end));
        }
    }

    /// Time passes for the plugin alone.
    pub fn pause(&mut self, time: Duration) {
        self.now += time;
        self.let_plugin_work();
    }

    pub fn is_at_rest(&self) -> bool {
        self.timer.is_none() && self.calls.iter().all(|call| call.is_prepare)
    }

    fn will_answer(&self, call: &Pending) -> bool {
        call.generation == self.generation
            && self.mode != Mode::Frozen
            && !(self.mode == Mode::Busy && call.is_prepare)
    }

    fn let_plugin_work(&mut self) {
        let mut calls = std::mem::take(&mut self.calls);
        for call in &mut calls {
            if call.outcome.is_none() && call.ready <= self.now && self.will_answer(call) {
                call.outcome = Some(self.reply(call));
            }
        }
        self.calls = calls;
    }

    fn reply(&self, call: &Pending) -> Outcome {
        if call.is_prepare && self.mode == Mode::Erring {
            return Err(Failure::new(Code::RpcError, "staged"));
        }
        let info = PluginInfo {
            r#type: "DRAPlugin".into(),
            name: "g".into(),
            endpoint: SERVICE.into(),
            supported_versions: vec!["v1beta1.DRAPlugin".into()],
        };
        Ok(Fact::Reply(Reply {
            message: match is_get_info(&call.fetch) {
                true => info.encode_to_vec(),
                false => Vec::new(),
            },
            ..Reply::default()
        }))
    }

    fn read_replies(&mut self) {
        for mut call in std::mem::take(&mut self.calls) {
            if let Some(outcome) = call.outcome.take() {
                self.engine.handle_outcome(self.now, &call.fetch, outcome);
                continue;
            }
            let is_heard = self.mode != Mode::Frozen && call.generation == self.generation;
            if is_heard && call.stage != Stage::Sent {
                (call.stage, call.since) = (Stage::Sent, self.now);
                self.engine.handle_stage(self.now, &call.fetch, call.stage);
            }
            self.calls.push(call);
        }
        self.take_outputs();
    }

    pub fn take_outputs(&mut self) {
        while let Some(output) = self.engine.poll(self.now) {
            match output {
                Output::Fetch(fetch) => self.start(fetch),
                Output::Abandon(id) => self.abandon(id),
                Output::Answer(ask, findings) => {
                    let (health, time) = (self.engine.health(), self.now);
                    let verdict = health.judge(Scope::Liveness, &mut findings.iter(), time);
                    self.answers.push(Answer {
                        ask,
                        time,
                        findings,
                        is_alive: verdict.is_ok(),
                    });
                }
                Output::Changed(_, change) => self.changes.push(change),
                Output::Finished(_) | Output::Removed(_) => {}
            }
        }
        self.timer = self.engine.poll_timeout(self.now);
    }

    fn abandon(&mut self, id: u64) {
        let now = self.now;
        self.calls.retain(|call| {
            let is_queued_there = call.is_prepare && call.stage == Stage::Sent;
            assert!(
                call.fetch.id != id || !is_queued_there || now >= call.since + EXCLUSIVE_LIMIT,
                "a Prepare was dropped early"
            );
            call.fetch.id != id
        });
    }

    fn start(&mut self, fetch: Fetch) {
        let is_there = |path: &Path| {
            self.mode != Mode::Absent && [REGISTRATION, SERVICE].map(Path::new).contains(&path)
        };
        let missing = || Err(Failure::new(Code::Missing, "no such socket"));
        let outcome = match &*fetch.need {
            Need::Socket(path) if is_there(path) => {
                Ok(Fact::File(FileId([self.generation; 6]), Duration::ZERO))
            }
            Need::Listing(path) if path == Path::new("/r") => Ok(Fact::Listing(Rc::new(Listing {
                sockets: Vec::from_iter(
                    (self.mode != Mode::Absent).then(|| Path::new(REGISTRATION).into()),
                ),
                is_cut: false,
            }))),
            Need::Call(..) if self.mode == Mode::Dead => {
                Err(Failure::new(Code::Refused, "connection refused"))
            }
            Need::Call(..) if self.mode != Mode::Absent => return self.call(fetch),
            _ => missing(),
        };
        self.engine.handle_outcome(self.now, &fetch, outcome);
    }

    fn call(&mut self, fetch: Fetch) {
        let is_prepare =
            matches!(&*fetch.need, Need::Call(call, _) if call.policy == Policy::Exclusive);
        let is_second = |other: &Pending| other.is_prepare && other.fetch.need == fetch.need;
        assert!(!self.calls.iter().any(is_second), "a second Prepare");
        self.prepares += usize::from(is_prepare);
        self.get_infos += usize::from(is_get_info(&fetch));
        let stage = match self.mode == Mode::Frozen && !is_get_info(&fetch) {
            true => Stage::Connecting("no greeting"),
            false => Stage::Sent,
        };
        self.engine.handle_stage(self.now, &fetch, stage);
        self.calls.push(Pending {
            fetch,
            generation: self.generation,
            is_prepare,
            stage,
            since: self.now,
            ready: self.now + millis(self.random.u64(self.latency.0..=self.latency.1)),
            outcome: None,
        });
    }
}

fn is_get_info(fetch: &Fetch) -> bool {
    matches!(&*fetch.need, Need::Call(call, _) if matches!(call.request, Request::Grpc { method: GET_INFO, .. }))
}
