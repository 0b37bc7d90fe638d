//! Whether a plugin's pod is running and ready, or why not.

use std::fmt;
use std::time::{Duration, SystemTime};

use super::metadata::Timestamp;
use super::plugin_pod::{ContainerStatus, PluginPod, PodCondition, StateDetails};
use crate::text::excerpt;

/// The reasons for waiting that are part of any start. All others mean that a start has failed.
const STARTING: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];
/// What Kubernetes may need beyond a time that is due: to end a pod, to make its successor, or to
/// notice a crash.
pub const MARGIN: Duration = Duration::from_secs(10);
/// A container that has ended again and again is crashing if its last life was shorter than this.
const SHORT_LIFE: Duration = Duration::from_secs(180);

/// The texts say which container, and how.
#[derive(Clone, Debug, PartialEq)]
pub enum PodState {
    Ready,
    /// Its containers were ready, but the kubelet has stopped reporting.
    Unreported,
    /// An init container is running plugprobe's gate.
    AtGate,
    /// More time may cure it.
    Unready(String),
    /// It crashes or cannot start, which more time will not cure.
    Broken(String),
    /// It was evicted or rejected, and will not run again.
    Failed(String),
    Succeeded,
    Terminating,
    /// It is still there after the grace period of its deletion.
    StuckTerminating,
}

impl PluginPod {
    /// `date` is the calendar's time.
    pub fn state(&self, date: SystemTime) -> PodState {
        let status = &self.status;
        match (self.deletion, status.phase.as_str()) {
            (Some(due), _) if due.age(date) > Some(MARGIN) => return PodState::StuckTerminating,
            (Some(_), _) => return PodState::Terminating,
            (None, "Succeeded") => return PodState::Succeeded,
            (None, "Failed") => {
                let words = [status.reason.as_str(), status.message.as_str()].join(": ");
                return PodState::Failed(excerpt(words.trim_matches([':', ' '])));
            }
            (None, _) => {}
        }
        let is_ready = self.holds("Ready");
        // In a ready pod, a finished init container that was collected can show as waiting.
        let mut containers = self
            .containers()
            .filter(|container| !is_ready || container.state.running.is_some());
        if let Some(fault) = containers.find_map(|container| container.fault(date)) {
            return PodState::Broken(fault);
        }
        if is_ready {
            return PodState::Ready;
        }
        // The kubelet always gives a reason. The node controller, which marks the pods of a silent
        // kubelet as not ready, gives none.
        if self.holds("ContainersReady")
            && self
                .condition("Ready")
                .is_some_and(|ready| ready.reason.is_empty())
        {
            return PodState::Unreported;
        }
        let is_gate = |container: &ContainerStatus| {
            container.name == self.gate && container.state.running.is_some()
        };
        if status.init_container_statuses.iter().any(is_gate) {
            return PodState::AtGate;
        }
        PodState::Unready(match self.containers().find(|container| !container.ready) {
            Some(container) => container.describe(container.progress()),
            None => excerpt(
                self.condition("Ready")
                    .map_or("Pending", |ready| &ready.reason),
            ),
        })
    }

    /// When the pod or one of its containers last started, or an init container last ended.
    pub fn last_start(&self) -> Timestamp {
        let running = self
            .containers()
            .flat_map(|container| &container.state.running);
        let ended = self
            .status
            .init_container_statuses
            .iter()
            .flat_map(|container| &container.state.terminated);
        let starts = running.map(|running| running.started_at);
        starts
            .chain(ended.map(|ended| ended.finished_at))
            .fold(self.status.start_time, Timestamp::max)
    }

    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        (self.status.init_container_statuses.iter()).chain(&self.status.container_statuses)
    }

    fn condition(&self, r#type: &str) -> Option<&PodCondition> {
        self.status
            .conditions
            .iter()
            .find(|condition| condition.r#type == r#type)
    }

    fn holds(&self, r#type: &str) -> bool {
        self.condition(r#type)
            .is_some_and(|condition| condition.status == "True")
    }
}

impl PodState {
    /// Whether the pod has ended or is ending, so that only a successor can run the plugin.
    pub fn is_leaving(&self) -> bool {
        matches!(
            self,
            Self::Failed(_) | Self::Succeeded | Self::Terminating | Self::StuckTerminating
        )
    }
}

/// Finishes the sentence "the pod is".
impl fmt::Display for PodState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready => f.write_str("running and ready"),
            Self::Unreported => {
                f.write_str("marked not ready because the kubelet is not reporting")
            }
            Self::AtGate => f.write_str("waiting at a plugprobe gate"),
            Self::Unready(cause) | Self::Broken(cause) => write!(f, "not ready ({cause})"),
            Self::Failed(cause) if cause.is_empty() => f.write_str("in the phase Failed"),
            Self::Failed(cause) => write!(f, "in the phase Failed ({cause})"),
            Self::Succeeded => f.write_str("finished"),
            Self::Terminating => f.write_str("terminating"),
            Self::StuckTerminating => f.write_str("stuck in Terminating"),
        }
    }
}

impl ContainerStatus {
    /// What is wrong with the container that more time to start will not mend.
    fn fault(&self, date: SystemTime) -> Option<String> {
        match &self.state.waiting {
            Some(waiting) if STARTING.contains(&waiting.reason.as_str()) => None,
            Some(waiting) => Some(self.describe(&waiting.reason)),
            // Between two back-offs the kubelet shows it as running or terminated.
            None => self
                .is_crashing(date)
                .then(|| self.describe("CrashLoopBackOff")),
        }
    }

    /// A container that keeps crashing is ready in between. It counts as mended only once it has
    /// outlived its last life, or four times its last back-off if that is shorter. The back-off grows
    /// only in a loop, while the count of restarts also holds every reboot.
    fn is_crashing(&self, date: SystemTime) -> bool {
        // A reboot ends a container with the reason Unknown.
        let last = self
            .last_state
            .terminated
            .as_ref()
            .filter(|last| last.reason != "Unknown");
        let life = last.and_then(|last| last.started_at.age(last.finished_at.0?));
        let Some(life) = life.filter(|life| *life < SHORT_LIFE) else {
            return false;
        };
        match &self.state.running {
            Some(running) => {
                let back_off = last
                    .zip(running.started_at.0)
                    .and_then(|(last, start)| last.finished_at.age(start));
                let probation = (life + MARGIN).min(back_off.unwrap_or_default().saturating_mul(4));
                self.restart_count > 1
                    && running
                        .started_at
                        .age(date)
                        .is_some_and(|age| age < probation)
            }
            None => {
                !self.ready
                    && self
                        .last_exit()
                        .is_some_and(|exit| exit.reason != "Unknown")
            }
        }
    }

    fn last_exit(&self) -> Option<&StateDetails> {
        self.state
            .terminated
            .as_ref()
            .or(self.last_state.terminated.as_ref())
    }

    fn progress(&self) -> &str {
        let details = self
            .state
            .waiting
            .as_ref()
            .or(self.state.terminated.as_ref());
        details.map_or("running", |details| &details.reason)
    }

    fn describe(&self, state: &str) -> String {
        let text = format!("container {}: {}", excerpt(&self.name), excerpt(state));
        let Some(exit) = self.last_exit() else {
            return text;
        };
        let (restarts, code) = (self.restart_count, exit.exit_code);
        let plural = if restarts == 1 { "" } else { "s" };
        let reason = excerpt(&exit.reason);
        format!("{text}, {restarts} restart{plural}, last exit {code} {reason}")
            .trim_end()
            .into()
    }
}
