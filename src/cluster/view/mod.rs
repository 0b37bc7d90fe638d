//! What the API server knows of this node's plugins: its CSINode, ResourceSlices, Node and pods.
//! Pure. In each function, an error means that the evidence cannot be had.

use std::time::{Duration, SystemTime};

use super::objects::{Kind, Object};
use super::store::{Store, SyncState};
use crate::engine::inventory::PluginPod;
use crate::text::excerpt;
use crate::verdict::{Code, Failure};

mod own_node;
mod pod_facts;
mod pod_state;
mod slices;
#[cfg(test)]
mod tests;

pub use own_node::OwnNode;
pub use pod_facts::PodFacts;
pub use slices::ResourceSlice;

pub const KINDS: [Kind; 4] = [
    Kind::CsiNode,
    Kind::ResourceSlice,
    Kind::OwnNode,
    Kind::PluginPod,
];

/// How `--plugin-pods` judges.
#[derive(Clone)]
pub struct PodRules {
    /// How long a pod has to become ready.
    pub time_to_start: Duration,
    pub own_uid: Option<String>,
}

fn current(store: &Store) -> Result<impl Iterator<Item = (&str, &Object)>, Failure> {
    let resource = store.query.kind.resource();
    match &store.sync_state {
        SyncState::Current => Ok(store.objects()),
        SyncState::Syncing => {
            let cause = format!("the API server's {resource} are not known yet");
            Err(Failure::new(Code::NotReady, cause))
        }
        SyncState::Failed(failure) => {
            Err((failure.clone()).during(&format!("cannot follow {resource}")))
        }
    }
}

fn node_name(store: &Store) -> &str {
    store.query.node.as_deref().unwrap_or("")
}

pub fn judge_csi_node(store: &Store, driver: &str) -> Result<Result<(), Failure>, Failure> {
    let (shown, node) = (excerpt(driver), node_name(store));
    let text = match current(store)?.next() {
        Some((_, Object::Drivers(names))) if names.iter().any(|name| name == driver) => {
            return Ok(Ok(()));
        }
        Some(_) => format!(
            "{shown} is not in the CSINode {node}; see the logs of its registrar and of the kubelet"
        ),
        None => format!(
            "there is no CSINode {node} for {shown} to be in; check --node-name, and the kubelet's log"
        ),
    };
    Ok(Err(Failure::advisory(Code::Unregistered, text)))
}

pub fn judge_slices(
    store: &Store,
    driver: &str,
    least: u64,
) -> Result<Result<(), Failure>, Failure> {
    let own = current(store)?.filter_map(|(_, object)| match object {
        Object::ResourceSlice(slice) if slice.driver == driver => Some(&**slice),
        _ => None,
    });
    let own: Vec<_> = own.collect();
    Ok(slices::judge(
        &own,
        &excerpt(driver),
        node_name(store),
        least,
    ))
}

pub fn own_node(store: &Store) -> Result<&OwnNode, Failure> {
    match current(store)?.next() {
        Some((_, Object::OwnNode(node))) => Ok(node),
        _ => {
            let cause = super::node::describe_unknown_name(node_name(store));
            Err(Failure::new(Code::Missing, cause))
        }
    }
}

/// `date` is the calendar's time.
pub fn plugin_pods(
    store: &Store,
    rules: &PodRules,
    date: SystemTime,
) -> Result<Vec<PluginPod>, Failure> {
    let pods = current(store)?.filter_map(|(name, object)| match object {
        Object::PluginPod(pod) if Some(&pod.uid) != rules.own_uid.as_ref() => {
            Some(pod_state::judge(name, pod, rules.time_to_start, date))
        }
        _ => None,
    });
    Ok(pods.collect())
}
