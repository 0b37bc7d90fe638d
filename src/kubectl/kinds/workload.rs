//! A DaemonSet, a Deployment or a StatefulSet.

use serde::Deserialize;

use super::Kind;
use super::meta::{Meta, split};
use super::pod::Pod;
use super::program::{Program, SpecJson};
use crate::objects::daemon_set::{DaemonSet, DaemonSetJson};
use crate::objects::json::{Labels, nullable, parse};
use crate::objects::pod_spec::HostFolders;

pub struct Workload {
    pub kind: Kind,
    /// `NAMESPACE/NAME`.
    pub name: String,
    pub uid: String,
    /// How many pods it should have, has, and has ready.
    pub desired: u64,
    pub current: u64,
    pub ready: u64,
    pub program: Program,
    /// The host's folders that its pods can write to.
    pub folders: HostFolders,
    /// Its template, as the node judges it.
    pub shared: DaemonSet,
    pod_labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Json {
    metadata: Meta,
    spec: Spec,
    #[serde(deserialize_with = "nullable")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: Option<u64>,
    selector: Selector,
    template: Template,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selector {
    #[serde(deserialize_with = "nullable")]
    match_labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    spec: SpecJson,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    desired_number_scheduled: u64,
    #[serde(alias = "replicas")]
    current_number_scheduled: u64,
    #[serde(alias = "readyReplicas")]
    number_ready: u64,
}

impl Workload {
    pub fn parse(kind: Kind, json: &[u8]) -> Result<Self, String> {
        let shared = DaemonSet::from(parse::<DaemonSetJson>(json)?);
        let Json {
            metadata,
            spec,
            status,
        } = parse(json)?;
        let name = metadata.full_name();
        Ok(Self {
            kind,
            uid: metadata.uid,
            desired: if kind == Kind::DaemonSet {
                status.desired_number_scheduled
            } else {
                spec.replicas.unwrap_or(1)
            },
            current: status.current_number_scheduled,
            ready: status.number_ready,
            program: Program::new(&name, &spec.template.spec),
            folders: shared.template.writable_folders(),
            shared,
            pod_labels: spec.selector.match_labels,
            name,
        })
    }

    pub fn namespace(&self) -> &str {
        split(&self.name).0
    }

    pub fn owns(&self, pod: &Pod) -> bool {
        if self.kind == Kind::DaemonSet {
            return pod.daemon_set.as_ref() == Some(&self.name);
        }
        // Charts often give the node's pods and the controller's the same labels.
        pod.daemon_set.is_none()
            && pod.name.starts_with(&format!("{}-", self.name))
            && self
                .pod_labels
                .iter()
                .all(|(key, value)| pod.labels.get(key) == Some(value))
    }
}
