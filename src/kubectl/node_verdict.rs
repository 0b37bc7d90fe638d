//! What plugprobe has written on a Node: its condition and its ledger.

use std::time::{Duration, SystemTime};

use crate::objects::ledger::{self, Entry, FailingCheck, Ledger};
use crate::objects::node::{Condition, Node};
use crate::unix_time;
use crate::words::age;

const USUAL_CONDITION: &str = "PluginsReady";
/// A heartbeat is written every 5 to 10 minutes.
const HEARTBEAT_LIMIT: Duration = Duration::from_secs(11 * 60);

pub struct NodeVerdict<'a> {
    pub condition: &'a Condition,
    /// Empty if the Node has none, or it cannot be read.
    pub ledger: Ledger,
    pub ledger_error: Option<String>,
    /// The age of the heartbeat, if it is so old that no plugprobe can be writing it.
    pub silence: Option<Duration>,
}

impl<'a> NodeVerdict<'a> {
    /// One for each of the Node's conditions that a plugprobe writes.
    pub fn all_of(node: &'a Node, date: SystemTime) -> Vec<Self> {
        let verdicts = node.conditions.iter().filter_map(|condition| {
            let text = node.ledgers.get(&ledger::annotation_key(&condition.r#type));
            if text.is_none() && condition.r#type != USUAL_CONDITION {
                return None;
            }
            let ledger = text.map_or(Ok(Ledger::default()), Ledger::read);
            Some(Self {
                condition,
                ledger_error: ledger.as_ref().err().cloned(),
                ledger: ledger.unwrap_or_default(),
                silence: condition
                    .last_heartbeat_time
                    .age(date)
                    .filter(|age| *age > HEARTBEAT_LIMIT),
            })
        });
        verdicts.collect()
    }

    /// The ledger's entry for a driver or a resource that has worked here.
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.ledger
            .drivers
            .iter()
            .chain(&self.ledger.resources)
            .find(|entry| entry.name == name)
    }

    pub fn failure(&self, name: &str) -> Option<&FailingCheck> {
        self.ledger.failing.iter().find(|check| check.name == name)
    }

    /// The DaemonSet that made this pod, or else the pod itself.
    pub fn workload_of(&self, pod: &str) -> String {
        // A pod is named after the first 58 bytes of `DAEMONSET-`, and five random letters.
        let stem = pod.get(..pod.len().saturating_sub(5)).unwrap_or_default();
        let is_cut = stem
            .split_once('/')
            .is_some_and(|(_, name)| name.len() == 58);
        let mut daemon_sets = self
            .ledger
            .workloads
            .iter()
            .filter(|workload| workload.is_daemon_set);
        let owner = daemon_sets.find(|workload| {
            stem.strip_suffix('-') == Some(&workload.name)
                || (is_cut && workload.name.starts_with(stem))
        });
        owner.map_or(pod, |workload| &workload.name).into()
    }

    /// Finishes the sentence "plugprobe says that it".
    pub fn describe(&self, name: &str, date: SystemTime) -> Option<String> {
        let Some(check) = self.failure(name) else {
            return self.entry(name).map(|_| "has no failure".into());
        };
        let lasted = failure_age(check, date)
            .map_or(String::new(), |lasted| format!(" for {}", age(lasted)));
        Some(format!(
            "has failed{lasted}: {} ({})",
            meaning(&check.code),
            check.code
        ))
    }
}

pub fn failure_age(check: &FailingCheck, date: SystemTime) -> Option<Duration> {
    unix_time::age(check.since, date).filter(|_| check.since > 0)
}

/// A reason code in words.
pub fn meaning(code: &str) -> &'static str {
    match code {
        "missing" => "it has no socket",
        "not-a-socket" => "its socket's path is something else",
        "refused" => "nobody listens on its socket",
        "denied" => "plugprobe may not use its socket",
        "timeout" => "it does not answer",
        "busy" => "a call holds its lock",
        "protocol" => "it breaks the connection",
        "rpc-error" => "it answers with an error",
        "mismatch" => "the kubelet cannot use it as it is set up",
        "not-ready" => "it is not ready",
        "unregistered" => "it answers, but the kubelet does not have it",
        "unpublished" => "it has published no whole pool of devices",
        "no-devices" => "it has too few healthy devices",
        "slow" => "it answers too slowly for the kubelet",
        "claim-error" => "it fails the deep check",
        _ => "its check fails",
    }
}
