//! The failures of all nodes, grouped by plugin and cause.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::Serialize;

use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::pod::Pod;
use crate::kinds::workload::Workload;
use crate::node_verdict::{NodeVerdict, failure_age, meaning};
use crate::objects::ledger::FailingCheck;
use crate::objects::pod_state::PodState;
use crate::output::{Page, Tone};
use crate::plugin::{Plugin, PluginKind, likeliest};
use crate::snapshot::Snapshot;
use crate::words::{age, counted, some_of};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fleet {
    nodes: usize,
    working: usize,
    failures: Vec<Failure>,
    /// Those that lack ready pods, and that no failure names.
    daemon_sets: Vec<Shortfall>,
    no_verdict: Vec<String>,
    old_verdict: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    /// A driver, a resource, a DaemonSet or a pod. For a Node with no ledger, the condition's type.
    name: String,
    code: String,
    cause: String,
    /// If a DaemonSet or a pod fails: the drivers and resources that fail with it.
    plugins: BTreeSet<String>,
    nodes: Vec<String>,
    longest_seconds: Option<u64>,
    /// The condition's message on the first of the nodes.
    message: String,
    daemon_set: Option<Shortfall>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Shortfall {
    name: String,
    ready: u64,
    desired: u64,
    /// How many of its pods are in each state, other than ready.
    pods: BTreeMap<String, usize>,
}

pub fn survey(snapshot: &Snapshot, date: SystemTime) -> Fleet {
    let mut sets = snapshot.workloads(Kind::DaemonSet).items;
    sets.retain(|set| set.folders.has_plugin_folder());
    let mut fleet = Fleet {
        nodes: snapshot.nodes.len(),
        ..Fleet::default()
    };
    let mut failures = BTreeMap::new();
    for node in snapshot.nodes.values() {
        let mut verdicts = NodeVerdict::all_of(node, date);
        verdicts.retain(|verdict| verdict.condition.status != "Unknown");
        let has_verdict = !verdicts.is_empty();
        verdicts.retain(|verdict| verdict.silence.is_none());
        let is_current = !verdicts.is_empty();
        verdicts.retain(|verdict| verdict.condition.status == "False");
        match (has_verdict, is_current) {
            (false, _) => fleet.no_verdict.push(node.name.clone()),
            (true, false) => fleet.old_verdict.push(node.name.clone()),
            (true, true) => fleet.working += usize::from(verdicts.is_empty()),
        }
        for verdict in &verdicts {
            note_failures(&mut failures, &node.name, verdict, &sets, date);
        }
    }
    fleet.failures = failures.into_values().collect();
    fleet
        .failures
        .sort_by_key(|failure| std::cmp::Reverse(failure.nodes.len()));
    for set in sets.iter().filter(|set| set.ready < set.desired) {
        let shortfall = shortfall(snapshot, set, date);
        match fleet
            .failures
            .iter_mut()
            .find(|failure| failure.name == set.name)
        {
            Some(failure) => failure.daemon_set = Some(shortfall),
            None => fleet.daemon_sets.push(shortfall),
        }
    }
    fleet
}

/// A plugin that fails because its pod does is counted under that pod's workload.
fn note_failures(
    failures: &mut BTreeMap<(String, String), Failure>,
    node: &str,
    verdict: &NodeVerdict<'_>,
    sets: &[&Workload],
    date: SystemTime,
) {
    let workload = |check: &FailingCheck| -> Option<String> {
        let pod = check
            .name
            .strip_prefix("pod/")
            .map(|pod| verdict.workload_of(pod));
        pod.or(check.name.strip_prefix("daemonset/").map(String::from))
    };
    let failing = &verdict.ledger.failing;
    let owner = |check: &FailingCheck| {
        let recorded = verdict
            .entry(&check.name)
            .and_then(|entry| entry.workload.clone());
        let name = recorded
            .or_else(|| Some(verdict.workload_of(check.pod.as_ref()?)))
            .or_else(|| guess_owner(&check.name, sets))?;
        failing
            .iter()
            .find(|other| workload(other).as_ref() == Some(&name))
    };
    let mut note = |name: &str,
                    code: &str,
                    cause: &str,
                    check: Option<&FailingCheck>,
                    plugin: Option<&String>| {
        let failure = failures
            .entry((name.into(), code.into()))
            .or_insert_with(|| Failure {
                name: name.into(),
                code: code.into(),
                cause: cause.into(),
                message: verdict.condition.message.clone(),
                ..Failure::default()
            });
        if failure.nodes.last().is_none_or(|last| last != node) {
            failure.nodes.push(node.into());
        }
        failure.plugins.extend(plugin.cloned());
        let lasted = check.and_then(|check| failure_age(check, date));
        failure.longest_seconds = failure
            .longest_seconds
            .max(lasted.map(|lasted| lasted.as_secs()));
    };
    if failing.is_empty() {
        let cause = verdict
            .ledger_error
            .as_ref()
            .map_or("no ledger names what fails".into(), |error| {
                format!("the ledger cannot be read: {error}")
            });
        note(
            &verdict.condition.r#type,
            &verdict.condition.reason,
            &cause,
            None,
            None,
        );
    }
    for check in failing {
        let parent = if workload(check).is_some() {
            Some(check)
        } else {
            owner(check)
        };
        match parent.and_then(|parent| Some((workload(parent)?, &parent.code))) {
            Some((name, code)) => {
                let cause = match code.as_str() {
                    "missing" => "it has no pod there",
                    "mismatch" => "its pod mounts another kubelet root",
                    _ => "its pod is not ready",
                };
                note(
                    &name,
                    code,
                    cause,
                    Some(check),
                    workload(check).is_none().then_some(&check.name),
                );
            }
            None => note(
                &check.name,
                &check.code,
                meaning(&check.code),
                Some(check),
                None,
            ),
        }
    }
}

fn guess_owner(name: &str, sets: &[&Workload]) -> Option<String> {
    let kinds: &[PluginKind] = if name.contains('/') {
        &[PluginKind::Device]
    } else {
        &[PluginKind::Csi, PluginKind::Dra]
    };
    let clue = |set: &Workload| {
        kinds
            .iter()
            .filter_map(|kind| Plugin::new(*kind, name).node_clue(&set.folders, &set.program))
            .max()
    };
    match likeliest(sets.iter().map(|set| (set, clue(set))))?
        .0
        .as_slice()
    {
        [set] => Some(set.name.clone()),
        _ => None,
    }
}

fn shortfall(snapshot: &Snapshot, set: &Workload, date: SystemTime) -> Shortfall {
    let mut pods = BTreeMap::new();
    for pod in snapshot
        .in_namespace::<Pod>(set.namespace())
        .items
        .into_iter()
        .filter(|pod| set.owns(pod))
    {
        let state = match pod.state(date) {
            PodState::Ready => continue,
            // The count of restarts that follows would split one cause into many.
            PodState::Broken(cause) | PodState::Unready(cause) => {
                cause.split(',').next().unwrap_or_default().into()
            }
            PodState::Failed(_) => format!("Failed {}", pod.status.reason),
            state => state.to_string(),
        };
        *pods.entry(state).or_default() += 1;
    }
    Shortfall {
        name: set.name.clone(),
        ready: set.ready,
        desired: set.desired,
        pods,
    }
}

impl Fleet {
    pub fn fails(&self) -> bool {
        !self.failures.is_empty() || !self.daemon_sets.is_empty()
    }

    pub fn write(&self, page: &mut Page, flags: &[String]) {
        let failing = self.nodes - self.working - self.no_verdict.len() - self.old_verdict.len();
        let total = counted(self.nodes, "node");
        match (failing, self.working) {
            (0, 0) => page.headline(
                Tone::Wary,
                &format!("No node has a current verdict from plugprobe, of {total}."),
            ),
            (0, working) => page.headline(
                Tone::Good,
                &format!("The plugins work on {working} of {total}."),
            ),
            _ => page.paragraph(&format!("A plugin fails on {failing} of {total}.")),
        }
        for failure in &self.failures {
            let lasted = failure.longest_seconds.map_or(String::new(), |seconds| {
                format!(
                    ", for up to {}",
                    age(std::time::Duration::from_secs(seconds))
                )
            });
            page.headline(
                Tone::Bad,
                &format!(
                    "{} fails on {}{lasted}: {} ({}).",
                    failure.name,
                    counted(failure.nodes.len(), "node"),
                    failure.cause,
                    failure.code
                ),
            );
            let first = failure.nodes.first().map_or("", String::as_str);
            page.rows(&[
                ("plugins", &some_of(&Vec::from_iter(&failure.plugins))),
                (
                    "pods",
                    &failure
                        .daemon_set
                        .as_ref()
                        .map_or(String::new(), Shortfall::describe_pods),
                ),
                ("nodes", &some_of(&failure.nodes)),
                (
                    "next",
                    &Advice::new("look at one of them")
                        .run(&["plugprobe", "nodes"])
                        .name(first)
                        .line(flags),
                ),
            ]);
        }
        for set in &self.daemon_sets {
            page.headline(
                Tone::Bad,
                &format!(
                    "The DaemonSet {} lacks {}.",
                    set.name,
                    counted(set.desired - set.ready, "ready pod")
                ),
            );
            page.rows(&[
                ("pods", &set.describe_pods()),
                (
                    "next",
                    &Advice::new("read its events")
                        .describe(Kind::DaemonSet, &set.name)
                        .line(flags),
                ),
            ]);
        }
        for (nodes, what) in [
            (
                &self.old_verdict,
                "An old verdict, which no plugprobe is updating,",
            ),
            (&self.no_verdict, "No verdict"),
        ] {
            if !nodes.is_empty() {
                page.headline(
                    Tone::Wary,
                    &format!(
                        "{what} on {}: {}.",
                        counted(nodes.len(), "node"),
                        some_of(nodes)
                    ),
                );
            }
        }
    }
}

impl Shortfall {
    fn describe_pods(&self) -> String {
        let states: Vec<String> = self
            .pods
            .iter()
            .map(|(state, count)| format!("{count} with {state}"))
            .collect();
        let text = format!(
            "{} of {} ready; {}",
            self.ready,
            self.desired,
            some_of(&states)
        );
        text.trim_end_matches([';', ' ']).into()
    }
}
