//! Whether a plugin's pod is running and ready, or why not.

use std::time::{Duration, SystemTime};

use super::pod_facts::{ContainerStatus, PodFacts};
use crate::engine::inventory::PluginPod;
use crate::engine::report::Report;
use crate::text::excerpt;
use crate::verdict::{Code, Failure};

/// The reasons for waiting that are part of any start. All others mean that a start has failed.
const STARTING: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];
/// A container that keeps crashing is ready for moments in between. It must stay up this long.
const STEADY: Duration = Duration::from_secs(10);

/// `name` is `NAMESPACE/NAME`, and `date` the calendar's time.
pub fn judge(name: &str, pod: &PodFacts, time_to_start: Duration, date: SystemTime) -> PluginPod {
    let (namespace, short_name) = name.split_once('/').unwrap_or_default();
    let describe = |own: &ContainerStatus, state: &str| {
        format!(
            "not ready (container {}: {})",
            excerpt(&own.name),
            excerpt(state)
        )
    };
    let broken = (pod.containers.iter()).find_map(|own| Some(describe(own, fault(own, date)?)));
    let unready = match pod.containers.iter().find(|own| !own.ready) {
        Some(own) => Some(describe(own, progress(own))),
        None => pod
            .containers
            .is_empty()
            .then(|| "not ready (Pending)".into()),
    };
    let is_young = time_between(&pod.started, date).is_some_and(|age| age < time_to_start);
    let failure = |state: &str| {
        let advice = format!("see kubectl -n {namespace} describe pod {short_name}, and its log");
        Failure::advisory(Code::NotReady, format!("the pod is {state}; {advice}")).into()
    };
    let (report, state) = match (broken, unready) {
        (Some(state), _) => (failure(&state), state),
        (None, None) => (Report::SERVING, "running and ready".into()),
        // What it waits for may need the very taint gone that a failure here would keep.
        (None, Some(_)) if pod.is_at_gate => {
            let state = "waiting at a plugprobe gate".to_owned();
            (Report::unchecked(&format!("the pod is {state}")), state)
        }
        (None, Some(state)) if is_young => (
            Report::unknown(&format!("the pod is new, and {state}")),
            state,
        ),
        (None, Some(state)) => (failure(&state), state),
    };
    PluginPod {
        name: name.into(),
        uid: pod.uid.clone(),
        workload: format!("{namespace}/{}", pod.workload),
        folders: pod.folders.clone(),
        state,
        report,
    }
}

/// What is wrong with the container that more time to start will not mend.
fn fault(container: &ContainerStatus, date: SystemTime) -> Option<&str> {
    let (state, last) = (&container.state, container.last_state.terminated.as_ref());
    if let Some(waiting) = &state.waiting {
        return Some(waiting.reason.as_str()).filter(|reason| !STARTING.contains(reason));
    }
    // Between two back-offs the kubelet shows it as running or terminated. One word for all three
    // keeps the reason, and so the Node's condition, from changing at each turn.
    let is_brief = |start, end| time_between(start, end).is_some_and(|time| time < STEADY);
    let was_brief = last.is_some_and(|last| {
        parse_time(&last.finished_at).is_some_and(|end| is_brief(&last.started_at, end))
    });
    let is_unsteady = match &state.running {
        Some(running) => container.restart_count > 1 && is_brief(&running.started_at, date),
        None => !container.ready,
    };
    (was_brief && is_unsteady).then_some("CrashLoopBackOff")
}

fn progress(container: &ContainerStatus) -> &str {
    let state = &container.state;
    match state.waiting.as_ref().or(state.terminated.as_ref()) {
        Some(details) => &details.reason,
        None => "running",
    }
}

fn parse_time(time: &Option<String>) -> Option<SystemTime> {
    humantime::parse_rfc3339(time.as_ref()?).ok()
}

fn time_between(start: &Option<String>, end: SystemTime) -> Option<Duration> {
    Some(end.duration_since(parse_time(start)?).unwrap_or_default())
}
