//! One workload: the DaemonSet of a plugin's pod, or the pod itself if it has none.

use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use super::daemon_sets::DaemonSets;
use super::view::View;
use crate::check::Gap;
use crate::discovery::{Expectation, Standing, SubjectKind, Trouble};
use crate::engine::Streak;
use crate::objects::daemon_set::{DaemonSet, Placement};
use crate::objects::ledger;
use crate::objects::plugin_pod::PluginPod;
use crate::objects::pod_state::{MARGIN, PodState};
use crate::objects::taint::Taint;
use crate::unix_time::since_epoch;
use crate::verdict::{Code, Failure, Verdict};

/// node-readiness-controller's taints begin with this, and can wait for our condition.
const READINESS_TAINTS: &str = "readiness.k8s.io/";

pub struct Workload {
    pub stored: ledger::Workload,
    pub phase: Phase,
    /// Finishes the sentence "its".
    pub description: String,
    /// `NAMESPACE/NAME` of the pod that stands for it.
    pub pod: Option<Rc<str>>,
    /// That pod is running and ready.
    pub is_well: bool,
    /// One for each pod, or one for a DaemonSet that has none.
    pub checks: Vec<Expectation>,
    /// The time in which nothing of it can have been running here.
    pub absence: Streak,
    /// When this process last saw a pod of it that was not leaving.
    pub last_stayed: Option<Instant>,
    /// The time without a pod.
    podless: Streak,
    trouble: Trouble,
}

/// What a workload means for the plugins that it could own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// They should be there.
    Ready,
    /// They may be on their way.
    Starting,
    /// They should be there, and this is a likely reason why they are not.
    Broken,
    /// It waits for plugprobe, so plugprobe must not wait for them.
    Held,
    /// The API server has not said whether it is uninstalled.
    Undecided,
    Removed,
}

/// What a workload is judged by.
pub struct Snapshot<'a> {
    pub view: &'a View,
    /// Finishes the sentence "the pod is", if a ready pod works in another kubelet's root.
    pub misplacement: &'a dyn Fn(&PluginPod) -> Option<String>,
    pub date: SystemTime,
    pub now: Instant,
}

/// Why a DaemonSet has no pod here that runs.
enum Departure {
    Removed,
    /// With these taints in the way, if any.
    Wanted(Vec<Taint>),
}

impl Workload {
    pub fn new(stored: ledger::Workload) -> Self {
        Self {
            phase: if stored.removed.is_some() {
                Phase::Removed
            } else {
                Phase::Undecided
            },
            stored,
            description: String::new(),
            pod: None,
            is_well: false,
            checks: Vec::new(),
            absence: Streak::default(),
            last_stayed: None,
            podless: Streak::default(),
            trouble: Trouble::default(),
        }
    }

    /// One that mounts the kubelet's whole root can run either kind of plugin, but need not run any.
    pub fn is_judged(&self) -> bool {
        self.stored.runs_drivers || self.stored.runs_device_plugins
    }

    /// `pods` are its own. Returns a gap if the API server's word on it is missing.
    pub fn update(
        &mut self,
        pods: &[&PluginPod],
        snapshot: &Snapshot<'_>,
        daemon_sets: &mut DaemonSets,
    ) -> Option<Gap> {
        let states = pods.iter().map(|pod| (*pod, pod.state(snapshot.date)));
        let (leaving, staying): (Vec<_>, Vec<_>) =
            states.partition(|(_, state)| state.is_leaving());
        let has_ended =
            |(_, state): &(_, PodState)| matches!(state, PodState::Failed(_) | PodState::Succeeded);
        self.absence.observe(
            staying.is_empty() && leaving.iter().all(has_ended),
            snapshot.now,
        );
        self.podless.observe(pods.is_empty(), snapshot.now);
        self.checks.clear();
        if !staying.is_empty() {
            self.last_stayed = Some(snapshot.now);
            daemon_sets.forget(&self.stored.name);
            self.judge_pods(&staying, snapshot);
            return None;
        }
        let departure = if self.stored.is_daemon_set {
            self.departure(snapshot, daemon_sets)
        } else if leaving
            .iter()
            .any(|(pod, state)| !pod.has_owner && matches!(state, PodState::Failed(_)))
        {
            // Nothing will replace it, and nobody has deleted it.
            Ok(Departure::Wanted(Vec::new()))
        } else {
            Ok(Departure::Removed)
        };
        match departure {
            // It stays removed until the API server says otherwise.
            Err(_) if self.stored.removed.is_some() => {}
            Ok(Departure::Removed) => {
                self.stored
                    .removed
                    .get_or_insert(since_epoch(snapshot.date).as_secs());
                self.phase = Phase::Removed;
            }
            Ok(Departure::Wanted(taints)) => {
                self.stored.removed = None;
                self.judge_departure(leaving.first(), &taints, snapshot);
            }
            Err(gap) => {
                let cause = gap.cause.during(&format!(
                    "cannot tell whether the DaemonSet {} was uninstalled",
                    self.stored.name
                ));
                self.phase = Phase::Undecided;
                self.report(leaving.first(), "", Verdict::unknown(cause.text()));
                return gap.is_coming.then_some(Gap {
                    cause,
                    is_coming: true,
                });
            }
        }
        None
    }

    /// One ready pod is enough, as in a rollout that starts the new pod first.
    fn judge_pods(&mut self, pods: &[(&PluginPod, PodState)], snapshot: &Snapshot<'_>) {
        let (time_to_start, now) = (snapshot.view.rules.time_to_start, snapshot.now);
        self.stored.removed = None;
        self.stored.runs_drivers = pods.iter().any(|(pod, _)| pod.folders.has_registry());
        self.stored.runs_device_plugins =
            pods.iter().any(|(pod, _)| pod.folders.has_device_plugins());
        let misplaced = |(pod, state): &(&PluginPod, PodState)| {
            (*state == PodState::Ready)
                .then(|| (snapshot.misplacement)(pod))
                .flatten()
        };
        let has_ready_pod = pods
            .iter()
            .any(|pair| pair.1 == PodState::Ready && misplaced(pair).is_none());
        let is_waiting =
            |(_, state): &(_, PodState)| matches!(state, PodState::AtGate | PodState::Unreported);
        let is_settling = if has_ready_pod {
            self.trouble.note_health(time_to_start, now);
            true
        } else {
            pods.iter().all(is_waiting) || self.trouble.note(time_to_start, now)
        };
        let mut judged = Vec::new();
        for pair @ (pod, state) in pods {
            let is_young = pod
                .last_start()
                .age(snapshot.date)
                .is_some_and(|age| age < time_to_start);
            let is_starting = is_settling && (is_young || snapshot.view.is_booting(now));
            let misplacement = misplaced(pair);
            let shown = misplacement.clone().unwrap_or_else(|| state.to_string());
            let text = format!("the pod is {shown}");
            let (phase, verdict) = match state {
                PodState::Ready if misplacement.is_none() && is_starting => {
                    (Phase::Starting, Verdict::Pass)
                }
                PodState::Ready if misplacement.is_none() => (Phase::Ready, Verdict::Pass),
                _ if has_ready_pod => (
                    Phase::Broken,
                    Verdict::unchecked(&format!("{text}, but its DaemonSet has a ready pod here")),
                ),
                PodState::AtGate => (Phase::Held, Verdict::unchecked(&text)),
                PodState::Unreported => (Phase::Starting, Verdict::unknown(&text)),
                PodState::Ready | PodState::Unready(_) if is_starting => (
                    Phase::Starting,
                    Verdict::unknown(&format!("the pod is new, and {shown}")),
                ),
                PodState::Ready => (
                    Phase::Broken,
                    Failure::advisory(Code::Mismatch, text).into(),
                ),
                _ => (Phase::Broken, pod_failure(pod, &text)),
            };
            judged.push((pair, phase, shown, verdict));
        }
        // The best pod comes last, and so stands for the workload.
        judged.sort_by_key(|(_, phase, _, verdict)| {
            (
                *verdict == Verdict::Pass,
                *phase != Phase::Broken,
                *phase == Phase::Starting,
            )
        });
        for (pair, phase, shown, verdict) in judged {
            self.phase = phase;
            self.report(Some(pair), &shown, verdict);
        }
    }

    fn departure(
        &self,
        snapshot: &Snapshot<'_>,
        daemon_sets: &mut DaemonSets,
    ) -> Result<Departure, Gap> {
        let Snapshot { view, now, .. } = *snapshot;

        let answer = daemon_sets
            .look_up(&self.stored.name, self.stored.removed.is_some(), now)
            .map_err(|asked| Gap {
                cause: Failure::new(Code::Timeout, "the API server has not answered yet"),
                is_coming: view.is_patient(asked, now),
            })?;
        let daemon_set = answer.map_err(|cause| Gap {
            cause,
            is_coming: false,
        })?;
        let runs_plugin = |daemon_set: &Rc<DaemonSet>| {
            !daemon_set.is_being_deleted && daemon_set.template.writable_folders().can_run_plugin()
        };
        let Some(daemon_set) = daemon_set.filter(runs_plugin) else {
            return Ok(Departure::Removed);
        };
        Ok(match daemon_set.placement(&*view.own_node(now)?) {
            Placement::Wanted => Departure::Wanted(Vec::new()),
            Placement::KeptAway(taints) => Departure::Wanted(taints),
            Placement::Evicted(taint) if waits_for_us(&taint, view) => {
                Departure::Wanted(vec![taint])
            }
            Placement::Evicted(_) | Placement::NotSelected => Departure::Removed,
        })
    }

    /// The DaemonSet is meant to run here, and its pod has gone or is `leaving`.
    fn judge_departure(
        &mut self,
        leaving: Option<&(&PluginPod, PodState)>,
        taints: &[Taint],
        snapshot: &Snapshot<'_>,
    ) {
        let Snapshot { view, now, .. } = *snapshot;
        let foreign = taints.iter().find(|taint| !waits_for_us(taint, view));
        let obstacle = foreign
            .or(taints.first())
            .map_or_else(String::new, |taint| {
                format!("; it does not tolerate the node's taint {taint}")
            });
        let name = self.stored.name.clone();
        let text = match leaving {
            Some((_, state)) => format!("the pod is {state}{obstacle}"),
            None => format!("the DaemonSet {name} has no pod on this node{obstacle}"),
        };
        let is_routine = matches!(leaving, Some((_, PodState::Terminating)))
            || self.podless.is_within(MARGIN, now)
            || view.is_booting(now);
        // No taint keeps a pod in Terminating.
        let is_held = !taints.is_empty()
            && foreign.is_none()
            && !matches!(leaving, Some((_, PodState::StuckTerminating)));
        let (phase, verdict) = match leaving {
            _ if is_held => (Phase::Held, Verdict::unchecked(&text)),
            _ if is_routine => (Phase::Starting, Verdict::unknown(&text)),
            Some((pod, _)) => (Phase::Broken, pod_failure(pod, &text)),
            None => {
                let (namespace, short_name) = name.split_once('/').unwrap_or_default();
                let advice = format!("see kubectl -n {namespace} describe daemonset {short_name}");
                (
                    Phase::Broken,
                    Failure::advisory(Code::Missing, format!("{text}; {advice}")).into(),
                )
            }
        };
        self.phase = phase;
        self.report(leaving, "", verdict);
    }

    /// Adds the check of `pod`, or of the DaemonSet if there is none. `shown` takes the place of the
    /// pod's state, unless it is empty.
    fn report(&mut self, pod: Option<&(&PluginPod, PodState)>, shown: &str, verdict: Verdict) {
        let workload = &self.stored.name;
        // A pattern such as `exclude=NAME-*` is written for the pods, and goes on while there is none.
        let mut names = vec![workload.clone(), format!("{workload}-")];
        let mut aliases = vec![format!("pod/{workload}-")];
        let name = match pod {
            Some((pod, state)) => {
                let state = if shown.is_empty() {
                    state.to_string()
                } else {
                    shown.into()
                };
                self.description = format!("pod {} is {state}", pod.name);
                names.push(pod.name.clone());
                // Its folder under `plugins` often has the plugin's name.
                let folders = pod
                    .folders
                    .0
                    .iter()
                    .filter_map(|folder| folder.rsplit_once("/plugins/"));
                aliases.extend(folders.map(|(_, name)| name.into()));
                format!("pod/{}", pod.name)
            }
            None => {
                self.description = format!("DaemonSet {workload} has no pod on this node");
                format!("daemonset/{workload}")
            }
        };
        aliases.extend(
            names
                .iter()
                .filter_map(|name| Some(name.split_once('/')?.1.into())),
        );
        aliases.extend(names);
        self.pod = pod.map(|(pod, _)| pod.name.as_str().into());
        self.is_well = verdict == Verdict::Pass;
        if self.is_judged() {
            self.checks.push(Expectation {
                name: name.into(),
                kind: SubjectKind::Workload,
                standing: Standing::Known(verdict),
                has_owner: true,
                pod: self.pod.clone(),
                aliases,
                ..Expectation::default()
            });
        }
    }

    /// Whether it has been removed, and nothing of it has run here for `time`.
    pub fn is_gone_for(&self, time: Duration, now: Instant) -> bool {
        self.phase == Phase::Removed && self.absence.length(now) >= Some(time)
    }
}

/// Whether this taint may be waiting for our own verdict. A failure would then keep it for ever.
fn waits_for_us(taint: &Taint, view: &View) -> bool {
    taint.key.starts_with(READINESS_TAINTS)
        || view
            .rules
            .taint
            .as_ref()
            .is_some_and(|ours| ours.matches(taint))
}

fn pod_failure(pod: &PluginPod, text: &str) -> Verdict {
    let (namespace, name) = pod.name.split_once('/').unwrap_or_default();
    let advice = format!("see kubectl -n {namespace} describe pod {name}, and its log");
    Failure::advisory(Code::NotReady, format!("{text}; {advice}")).into()
}
