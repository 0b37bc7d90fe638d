//! `--cluster-view`: whether the API server knows a driver on this node. Pure.

use super::objects::{Kind, Object};
use super::store::{Store, SyncState};
use crate::model::reason::{Code, Failure, Verdict};
use crate::model::text::excerpt;

pub const KINDS: [Kind; 2] = [Kind::CsiNode, Kind::ResourceSlice];

/// From a store of one of those kinds. An error means that the evidence cannot be had.
pub fn judge(store: &Store, driver: &str) -> Result<Verdict, Failure> {
    let resource = store.query.kind.resource();
    match &store.sync_state {
        SyncState::Current => {}
        SyncState::Syncing => {
            let cause = format!("the API server's {resource} are not known yet");
            return Err(Failure::new(Code::NotReady, cause));
        }
        SyncState::Failed(failure) => {
            return Err((failure.clone()).during(&format!("cannot follow {resource}")));
        }
    }
    let mut objects = store.objects().map(|(_, object)| object).peekable();
    let has_objects = objects.peek().is_some();
    let shows_it = |object: &Object| matches!(object, Object::Drivers(names) if names.iter().any(|name| name == driver));
    if objects.any(shows_it) {
        return Ok(Ok(()));
    }
    let (driver, node) = (excerpt(driver), store.query.node.as_deref().unwrap_or(""));
    Ok(Err(match (store.query.kind, has_objects) {
        (Kind::CsiNode, true) => Failure::advisory(
            Code::Unregistered,
            format!(
                "{driver} is not in the CSINode {node}; see the logs of its registrar and of the kubelet"
            ),
        ),
        (Kind::CsiNode, false) => Failure::advisory(
            Code::Unregistered,
            format!(
                "there is no CSINode {node} for {driver} to be in; check --node-name, and the kubelet's log"
            ),
        ),
        _ => Failure::advisory(
            Code::Unpublished,
            format!(
                "{driver} has no ResourceSlice for node {node}; see its log, and that it may create resourceslices"
            ),
        ),
    }))
}
