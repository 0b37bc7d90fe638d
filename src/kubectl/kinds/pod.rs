//! Any pod: what it asks of plugins, and how far it has come.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::time::{Duration, SystemTime};

use serde::Deserialize;

use super::meta::{Meta, full_name, split};
use super::program::{ClaimJson, Container, ContainerJson, Program, SpecJson, VolumeJson};
use super::storage::migrated_driver;
use crate::objects::json::{Labels, nullable, parse};
use crate::objects::metadata::Timestamp;
use crate::objects::node::count;
use crate::objects::plugin_pod::{ContainerStatus, PluginPod};
use crate::objects::pod_spec::PodSpec;
use crate::objects::pod_state::PodState;
use crate::resource::is_resource_name;

/// A resource with this prefix asks for a device of the DeviceClass that follows.
pub const CLASS_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

pub struct Pod {
    shared: PluginPod,
    pub labels: Labels,
    pub created: Timestamp,
    /// The seconds that its deletion allows. The kubelet sets them to 0 when it has finished with the pod.
    pub grace: Option<u64>,
    pub finalizers: Vec<String>,
    /// Where it may run. Only a pod with no node has this.
    pub placement: Option<Box<PodSpec>>,
    pub scheduler: String,
    pub scheduling_gates: Vec<String>,
    pub volumes: Vec<Volume>,
    pub claims: Vec<Claim>,
    /// How many it needs of each extended resource.
    pub resources: BTreeMap<String, u64>,
    conditions: Vec<Condition>,
    /// The kubelet's words for each container that waits, by name.
    pub waiting_messages: BTreeMap<String, String>,
    /// Empty unless it could be a plugin or a plugin's controller.
    pub program: Program,
}

pub struct Volume {
    pub name: String,
    pub source: Source,
    /// The kubelet mounts only the volumes that a container uses.
    pub is_used: bool,
}

#[derive(PartialEq)]
pub enum Source {
    /// The full name of a PersistentVolumeClaim.
    Claim(String),
    /// The same, for a claim that Kubernetes makes for this pod.
    Ephemeral(String),
    /// A CSI driver.
    Inline(String),
    /// The CSI driver that has replaced an in-tree volume type.
    Migrated(&'static str),
    /// The kubelet serves it by itself.
    Other,
}

pub enum Claim {
    /// The full name of a ResourceClaim.
    Named(String),
    /// The name of a template, from which no claim has been made yet.
    Unmade(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    r#type: String,
    pub status: String,
    pub message: String,
    pub last_transition_time: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Json<Spec: Default> {
    metadata: Meta,
    spec: Spec,
    #[serde(deserialize_with = "nullable")]
    status: StatusJson,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StatusJson {
    #[serde(deserialize_with = "nullable")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "nullable")]
    init_container_statuses: Vec<ContainerStatusJson>,
    #[serde(deserialize_with = "nullable")]
    container_statuses: Vec<ContainerStatusJson>,
    #[serde(deserialize_with = "nullable")]
    resource_claim_statuses: Vec<ClaimJson>,
    extended_resource_claim_status: Option<ClaimJson>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatusJson {
    name: String,
    state: StateJson,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StateJson {
    waiting: Option<Waiting>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Waiting {
    message: String,
}

impl Deref for Pod {
    type Target = PluginPod;

    fn deref(&self) -> &PluginPod {
        &self.shared
    }
}

impl Pod {
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        let mut shared = PluginPod::new(parse(json)?);
        shared.node.take_if(|node| node.is_empty());
        let Json::<SpecJson> {
            metadata,
            spec,
            mut status,
        } = parse(json)?;
        let placement = match shared.node {
            Some(_) => None,
            None => Some(Box::new(parse::<Json<PodSpec>>(json)?.spec)),
        };
        let program = Some(Program::new(&shared.name, &spec))
            .filter(|program| shared.folders.can_run_plugin() || program.may_be_controller());
        let claims = claims(&metadata, &spec, &status);
        status
            .init_container_statuses
            .append(&mut status.container_statuses);
        let containers = status.init_container_statuses.into_iter();
        let waiting = containers
            .filter_map(|container| Some((container.name, container.state.waiting?.message)));
        Ok(Self {
            shared,
            placement,
            volumes: spec
                .volumes
                .iter()
                .map(|json| volume(json, &metadata, &spec))
                .collect(),
            claims,
            resources: resources(&spec),
            conditions: status.conditions,
            waiting_messages: waiting.filter(|(_, message)| !message.is_empty()).collect(),
            program: program.unwrap_or_default(),
            scheduler: spec.scheduler_name,
            scheduling_gates: spec
                .scheduling_gates
                .into_iter()
                .map(|gate| gate.name)
                .collect(),
            labels: metadata.labels,
            created: metadata.creation_timestamp,
            grace: metadata.deletion_grace_period_seconds,
            finalizers: metadata.finalizers,
        })
    }

    pub fn namespace(&self) -> &str {
        split(&self.name).0
    }

    pub fn find_condition(&self, r#type: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.r#type == r#type)
    }

    pub fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status
            .init_container_statuses
            .iter()
            .chain(&self.status.container_statuses)
    }

    pub fn has_running_container(&self) -> bool {
        self.container_statuses()
            .any(|container| container.state.running.is_some())
    }

    /// Whether it is unready only because of containers that `is_sidecar` picks.
    pub fn fails_only_in(&self, date: SystemTime, is_sidecar: impl Fn(&Container) -> bool) -> bool {
        let (PodState::Broken(cause) | PodState::Unready(cause)) = self.state(date) else {
            return false;
        };
        // A container that keeps crashing is ready in between.
        let is_failing = |status: &&ContainerStatus| {
            !status.ready || cause.starts_with(&format!("container {}:", status.name))
        };
        let mut failing = self.container_statuses().filter(is_failing).peekable();
        failing.peek().is_some()
            && failing.all(|status| {
                let mut containers = self.program.containers.iter();
                containers.any(|own| own.name == status.name && is_sidecar(own))
            })
    }

    /// Whether it is surely there to run a plugin, or a CSI driver's controller.
    pub fn runs_plugin(&self) -> bool {
        !self.is_watcher
            && (self.folders.has_plugin_folder()
                || self.program.may_be_controller() && self.program.is_csi())
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn has_devices(&self) -> bool {
        !self.resources.is_empty() || !self.claims.is_empty()
    }

    /// When its deletion was asked for.
    pub fn deleted(&self) -> Timestamp {
        let grace = Duration::from_secs(self.grace.unwrap_or(0));
        Timestamp(self.deletion.and_then(|due| due.0?.checked_sub(grace)))
    }

    /// The latest of its times that have passed.
    pub fn newest_time(&self) -> Timestamp {
        let changes = self
            .conditions
            .iter()
            .map(|condition| condition.last_transition_time);
        changes.fold(self.last_start().max(self.deleted()), Timestamp::max)
    }
}

fn volume(json: &VolumeJson, pod: &Meta, spec: &SpecJson) -> Volume {
    let source = if let Some(claim) = &json.persistent_volume_claim {
        Source::Claim(full_name(&pod.namespace, &claim.claim_name))
    } else if let Some(csi) = &json.csi {
        Source::Inline(csi.driver.clone())
    } else if json.other.contains_key("ephemeral") {
        Source::Ephemeral(format!("{}-{}", pod.full_name(), json.name))
    } else {
        json.other
            .keys()
            .find_map(|field| migrated_driver(field))
            .map_or(Source::Other, Source::Migrated)
    };
    let mut uses = spec.all_containers().flat_map(|container| {
        container
            .volume_mounts
            .iter()
            .chain(&container.volume_devices)
    });
    Volume {
        name: json.name.clone(),
        source,
        is_used: uses.any(|mount| mount.name == json.name),
    }
}

fn claims(pod: &Meta, spec: &SpecJson, status: &StatusJson) -> Vec<Claim> {
    let named = |entry: &ClaimJson| {
        Some(Claim::Named(full_name(
            &pod.namespace,
            entry.resource_claim_name.as_ref()?,
        )))
    };
    let claims = spec.resource_claims.iter().filter_map(|entry| {
        named(entry).or_else(|| {
            match status
                .resource_claim_statuses
                .iter()
                .find(|made| made.name == entry.name)
            {
                // A status with no claim's name means that none is needed.
                Some(made) => named(made),
                None => Some(Claim::Unmade(entry.resource_claim_template_name.clone())),
            }
        })
    });
    claims
        .chain(
            status
                .extended_resource_claim_status
                .as_ref()
                .and_then(named),
        )
        .collect()
}

/// Init containers run one at a time, beside the sidecars that have started before them.
fn resources(spec: &SpecJson) -> BTreeMap<String, u64> {
    let names = spec
        .all_containers()
        .flat_map(|container| container.resources.limits.iter());
    let names = names
        .map(|(name, _)| name)
        .filter(|name| is_resource_name(name) || name.starts_with(CLASS_RESOURCE));
    let total = |name: &str| {
        let limit = |container: &ContainerJson| {
            container
                .resources
                .limits
                .get(name)
                .and_then(count)
                .unwrap_or(0)
        };
        let (mut sidecars, mut peak) = (0u64, 0);
        for container in &spec.init_containers {
            let running = sidecars.saturating_add(limit(container));
            peak = running.max(peak);
            if container.restart_policy == "Always" {
                sidecars = running;
            }
        }
        spec.containers
            .iter()
            .map(limit)
            .fold(sidecars, u64::saturating_add)
            .max(peak)
    };
    names
        .map(|name| (name.into(), total(name)))
        .filter(|(_, total)| *total > 0)
        .collect()
}
