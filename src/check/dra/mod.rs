//! `dra:DRIVER`: GetInfo on the registration socket, then an empty NodePrepareResources.
//!
//! This file finds the plugin. It tries the usual names, and if they fail or are slow, every other
//! socket in the registry at once. The first instance to pass both calls decides.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Call, Check, Input, Manner, Node, Reply, Step, split_option};
use crate::model::reason::{Code, Failure};
use crate::model::text::{is_name_byte, quoted};
use crate::proto::registration::PluginInfo;

mod attempt;
mod names;
#[cfg(test)]
mod tests;

pub use attempt::get_info;
use attempt::{Attempt, Standing, State};
use names::{Owner, Pod};

/// What the kubelet allows GetInfo, and so the longest that a stranger can hold up a failure.
const STRANGER_PATIENCE: Duration = Duration::from_secs(1);

pub fn build(text: &str, node: &Node) -> Result<Box<dyn Check>, String> {
    let (driver, _) = split_option(text, None)?;
    if driver.is_empty() || !driver.bytes().all(is_name_byte) {
        return Err(format!(
            "{} is not a driver name, such as gpu.example.com",
            quoted(driver)
        ));
    }
    Ok(Box::new(Dra::new(driver, node)))
}

pub struct Dra {
    driver: String,
    registry: PathBuf,
    directory: PathBuf,
    /// Where the registration socket is expected when no pod's name is on it.
    plain: PathBuf,
    pod: Option<Pod>,
    /// Whether sockets other than `plain` may be tried.
    may_search: bool,
    last_found: Option<PathBuf>,
    run: Run,
}

#[derive(Default)]
struct Run {
    attempts: Vec<Attempt>,
    /// `None` until the registry has been listed.
    untried: Option<Vec<PathBuf>>,
    /// Our pod has sockets in its own name, so no plain one can be ours.
    is_rolling: bool,
    has_seen_another_pod: bool,
}

impl Check for Dra {
    fn step(&mut self, input: Input<'_>) -> Step {
        match input {
            Input::Start => self.start(),
            Input::Exists(is_rolling) => {
                self.run.is_rolling = is_rolling;
                Step::ListSockets(self.registry.clone())
            }
            Input::Sockets(sockets) => self.handle_sockets(sockets),
            Input::Reply(call, reply) => self.handle_reply(call, reply),
            Input::Slow => self.widen(),
            Input::File(_) | Input::Resume => Step::WAIT,
        }
    }

    fn overdue(&self, stall: &dyn Fn(&Call) -> Option<Failure>) -> Option<Failure> {
        Some(self.best_reason(stall))
    }
}

impl Dra {
    fn new(driver: &str, node: &Node) -> Self {
        Self {
            driver: driver.into(),
            registry: node.registry.clone(),
            directory: node.plugins.join(driver),
            plain: node.registry.join(names::plain(driver)),
            pod: node.pod_uid.as_ref().map(|uid| Pod::new(driver, uid)),
            may_search: true,
            last_found: None,
            run: Run::default(),
        }
    }

    /// Judges the one instance behind `socket`.
    pub fn pinned(driver: &str, socket: &Path, node: &Node) -> Self {
        Self {
            plain: socket.into(),
            pod: None,
            may_search: false,
            ..Self::new(driver, node)
        }
    }

    fn start(&mut self) -> Step {
        self.run = Run::default();
        match &self.pod {
            // Which names count depends on which exist.
            Some(pod) => Step::Exists(self.directory.join(&pod.service)),
            None => self.identify(vec![
                self.last_found
                    .clone()
                    .unwrap_or_else(|| self.plain.clone()),
            ]),
        }
    }

    fn handle_sockets(&mut self, listing: Result<Vec<PathBuf>, Failure>) -> Step {
        // If the registry cannot be listed, the call on the usual name finds out why.
        let mut sockets = listing.unwrap_or_else(|_| vec![self.expected_socket()]);
        let tried = &self.run.attempts;
        sockets.retain(|socket| tried.iter().all(|tried| tried.socket != *socket));
        let first = self.take_usual_for_pod(&mut sockets);
        self.run.untried = Some(sockets);
        if first.is_empty() {
            self.widen()
        } else {
            self.identify(first)
        }
    }

    /// Drops what cannot be our pod's, and takes out what is to be tried first.
    fn take_usual_for_pod(&mut self, sockets: &mut Vec<PathBuf>) -> Vec<PathBuf> {
        let Some(pod) = &self.pod else {
            return Vec::new();
        };
        if sockets
            .iter()
            .any(|socket| pod.has_rolling_name(base_name(socket)))
        {
            self.run.is_rolling = true;
            sockets.retain(|socket| pod.has_rolling_name(base_name(socket)));
        }
        let mut usual = Vec::new();
        for socket in std::mem::take(sockets) {
            match (pod.owner(base_name(&socket), ""), self.standing(&socket)) {
                (Owner::AnotherPod, Standing::Stranger) => {}
                (Owner::AnotherPod, _) => self.run.has_seen_another_pod = true,
                (_, Standing::Usual) => usual.push(socket),
                _ => sockets.push(socket),
            }
        }
        // What is there in its place, if anything, is the reason.
        if usual.is_empty() && self.expected_socket() == self.plain {
            usual.push(self.plain.clone());
        }
        usual
    }

    /// Tries whatever has not been tried, and fails once nothing is pending.
    fn widen(&mut self) -> Step {
        let mut attempts = self.run.attempts.iter();
        let is_pending = attempts.clone().any(|attempt| attempt.pending().is_some());
        // A pod has one instance. With no pod, another may be live while this one is not.
        let is_found =
            self.pod.is_some() && attempts.any(|attempt| attempt.standing == Standing::Identified);
        match self.run.untried.as_mut().map(std::mem::take) {
            None if self.may_search => Step::ListSockets(self.registry.clone()),
            Some(sockets) if !sockets.is_empty() && !is_found => self.identify(sockets),
            _ if is_pending => Step::WAIT,
            _ => Step::Done(Err(self.best_reason(&|_| None))),
        }
    }

    fn identify(&mut self, sockets: Vec<PathBuf>) -> Step {
        let mut calls = Vec::new();
        for socket in sockets {
            let standing = self.standing(&socket);
            let call = match standing {
                Standing::Stranger => get_info(&socket, Manner::Brief(STRANGER_PATIENCE)),
                _ => get_info(&socket, Manner::Kept),
            };
            // The runner makes only so many calls at once, and strangers must not crowd ours out.
            calls.insert(
                if standing == Standing::Stranger {
                    calls.len()
                } else {
                    0
                },
                call.clone(),
            );
            self.run.attempts.push(Attempt {
                socket,
                standing,
                state: State::Identifying(call),
            });
        }
        Step::Call(calls)
    }

    fn handle_reply(&mut self, call: &Call, reply: Reply) -> Step {
        let mut attempts = std::mem::take(&mut self.run.attempts);
        let mut calls = Vec::new();
        // Two registration sockets can lead to one service socket.
        for attempt in &mut attempts {
            match &attempt.state {
                _ if !attempt
                    .pending()
                    .is_some_and(|pending| pending.is_same(call)) =>
                {
                    continue;
                }
                State::Identifying(_) => self.handle_info(attempt, call, reply.clone()),
                _ => attempt.handle_prepared(reply.clone()),
            }
            if matches!(attempt.state, State::Passed) {
                self.last_found = Some(attempt.socket.clone());
                return Step::Done(Ok(()));
            }
            calls.extend(attempt.pending().cloned());
        }
        self.run.attempts = attempts;
        if calls.is_empty() {
            self.widen()
        } else {
            Step::Call(calls)
        }
    }

    fn handle_info(&mut self, attempt: &mut Attempt, call: &Call, reply: Reply) {
        let info: PluginInfo = match call.decode(reply) {
            Ok(info) => info,
            Err(failure) => return attempt.state = State::Failed(failure),
        };
        attempt.handle_info(call, &info, &self.driver, &self.directory);
        let service = base_name(Path::new(&info.endpoint));
        let is_foreign = self.pod.as_ref().is_some_and(|pod| {
            match pod.owner(base_name(&attempt.socket), service) {
                Owner::OurPod => false,
                Owner::Unmarked => self.run.is_rolling,
                Owner::AnotherPod => true,
            }
        });
        match attempt.standing {
            // A name that only begins like ours is no fault of our plugin's.
            Standing::Likely => attempt.standing = Standing::Stranger,
            Standing::Identified if is_foreign => {
                self.run.has_seen_another_pod = true;
                attempt.standing = Standing::Stranger;
                attempt.state =
                    State::Failed(call.failure(Code::Mismatch, "this is another pod's"));
            }
            _ => {}
        }
    }

    /// The failure of the socket that is most surely ours; one that is there beats one that is not.
    fn best_reason(&self, stall: &dyn Fn(&Call) -> Option<Failure>) -> Failure {
        let candidates = self.run.attempts.iter().filter_map(|attempt| {
            let failure = match &attempt.state {
                _ if attempt.standing == Standing::Stranger => return None,
                State::Failed(failure) => failure.clone(),
                _ => stall(attempt.pending()?)?,
            };
            let is_there =
                attempt.standing == Standing::Identified || failure.code != Code::Missing;
            Some((
                (
                    is_there,
                    failure.code == Code::Busy,
                    failure.code != Code::Refused,
                    attempt.standing,
                ),
                failure,
            ))
        });
        match candidates.rev().max_by_key(|(rank, _)| *rank) {
            Some((_, failure)) => failure,
            None => {
                let others = if self.run.has_seen_another_pod {
                    "; only another pod's was found"
                } else {
                    ""
                };
                get_info(&self.expected_socket(), Manner::Kept)
                    .failure(Code::Missing, format!("no such socket{others}"))
            }
        }
    }

    fn expected_socket(&self) -> PathBuf {
        match &self.pod {
            Some(pod) if self.run.is_rolling || self.run.has_seen_another_pod => {
                self.registry.join(pod.registration())
            }
            _ => self.plain.clone(),
        }
    }

    fn standing(&self, socket: &PathBuf) -> Standing {
        let (name, pod) = (base_name(socket), self.pod.as_ref());
        if pod.is_some_and(|pod| pod.has_rolling_name(name))
            || self.last_found.as_ref() == Some(socket)
        {
            return Standing::Usual;
        }
        match self.run.is_rolling && pod.is_some_and(|pod| pod.owner(name, "") != Owner::OurPod) {
            false if *socket == self.plain => Standing::Usual,
            false if names::suggests(&self.driver, name) => Standing::Likely,
            _ => Standing::Stranger,
        }
    }
}

fn base_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}
