//! What a pod's spec, or a DaemonSet's template, says of where it runs and what it mounts.

use serde::Deserialize;

use super::json::{Keep, Labels, capped, nullable};
use super::node::Node;
use super::taint::Toleration;

const FOLDER_LIMIT: usize = 256;

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: Option<String>,
    pub host_network: bool,
    restart_policy: String,
    #[serde(deserialize_with = "capped")]
    pub tolerations: Vec<Toleration>,
    #[serde(deserialize_with = "nullable")]
    node_selector: Labels,
    #[serde(deserialize_with = "nullable")]
    affinity: Affinity,
    #[serde(deserialize_with = "capped")]
    volumes: Vec<Volume>,
    #[serde(deserialize_with = "capped")]
    init_containers: Vec<Container>,
    #[serde(deserialize_with = "capped")]
    containers: Vec<Container>,
}

/// The host's folders that a pod's containers mount, with no slash at the end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostFolders(pub Vec<String>);

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    #[serde(deserialize_with = "nullable")]
    node_affinity: NodeAffinity,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeSelector>,
}

/// A node must match one of its terms.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    #[serde(deserialize_with = "capped")]
    node_selector_terms: Vec<Term>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    #[serde(deserialize_with = "capped")]
    match_expressions: Vec<Requirement>,
    /// The only field that Kubernetes allows is `metadata.name`.
    #[serde(deserialize_with = "capped")]
    match_fields: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    #[serde(deserialize_with = "capped")]
    values: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    host_path: Option<HostPath>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
struct HostPath {
    path: String,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    #[serde(deserialize_with = "capped")]
    volume_mounts: Vec<Mount>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Mount {
    name: String,
    sub_path: String,
    read_only: bool,
}

impl Keep for Container {}
impl Keep for Mount {}
impl Keep for Requirement {}
impl Keep for Term {}

impl Keep for Volume {
    fn is_kept(&self) -> bool {
        self.host_path.is_some()
    }
}

impl PodSpec {
    /// Whether its node name, its selector and its required affinity all allow this node.
    pub fn selects(&self, node: &Node) -> bool {
        let affinity = self.affinity.node_affinity.required.as_ref();
        (self.node_name.as_ref()).is_none_or(|name| name.is_empty() || *name == node.name)
            && (self.node_selector.iter()).all(|(key, value)| node.labels.get(key) == Some(value))
            && affinity.is_none_or(|selector| selector.matches(node))
    }

    /// Whether it is meant to end, as a Job's is. A plugin's pod is not.
    pub fn runs_once(&self) -> bool {
        matches!(self.restart_policy.as_str(), "Never" | "OnFailure")
    }

    /// A plugin makes a socket, so a pod that can only read a folder is just watching it.
    pub fn writable_folders(&self) -> HostFolders {
        self.folders(|mount| !mount.read_only)
    }

    pub fn all_folders(&self) -> HostFolders {
        self.folders(|_| true)
    }

    fn folders(&self, counts: fn(&Mount) -> bool) -> HostFolders {
        let containers = self.init_containers.iter().chain(&self.containers);
        let mounts = containers.flat_map(|container| &container.volume_mounts);
        let folders = mounts.filter(|mount| counts(mount)).filter_map(|mount| {
            let volume = self
                .volumes
                .iter()
                .find(|volume| volume.name == mount.name)?;
            let parts = volume
                .host_path
                .as_ref()?
                .path
                .split('/')
                .chain(mount.sub_path.split('/'));
            let parts = parts.filter(|part| !matches!(*part, "" | "."));
            Some(parts.flat_map(|part| ["/", part]).collect::<String>())
        });
        let mut folders: Vec<String> = folders.take(FOLDER_LIMIT).collect();
        folders.sort_unstable();
        folders.dedup();
        HostFolders(folders)
    }
}

impl HostFolders {
    /// The registries among them. A plugin may have a folder of its own inside one.
    pub fn registries(&self) -> impl Iterator<Item = &str> {
        const REGISTRY: &str = "/plugins_registry";
        self.0.iter().filter_map(|folder| {
            let (registry, rest) =
                folder.split_at_checked(folder.find(REGISTRY)? + REGISTRY.len())?;
            (rest.is_empty() || rest.starts_with('/')).then_some(registry)
        })
    }

    pub fn has_registry(&self) -> bool {
        self.registries().next().is_some()
    }

    /// The kubelet keeps that folder in `/var/lib/kubelet`, which some distributions move as a whole.
    pub fn has_device_plugins(&self) -> bool {
        self.0
            .iter()
            .any(|folder| folder.ends_with("/kubelet/device-plugins"))
    }

    /// Whether the pod is surely there to run a plugin.
    pub fn has_plugin_folder(&self) -> bool {
        self.has_registry() || self.has_device_plugins()
    }

    /// Whether the pod can make a plugin's socket. KubeVirt's mounts the kubelet's whole root for that.
    pub fn can_run_plugin(&self) -> bool {
        self.has_plugin_folder() || self.0.iter().any(|folder| folder.ends_with("/kubelet"))
    }
}

impl NodeSelector {
    pub fn matches(&self, node: &Node) -> bool {
        self.node_selector_terms.iter().any(|term| {
            let (labels, fields) = (&term.match_expressions, &term.match_fields);
            // An empty term matches no node.
            labels.len() + fields.len() > 0
                && labels
                    .iter()
                    .all(|label| label.is_met_by(node.labels.get(&label.key)))
                && fields.iter().all(|field| field.is_met_by(Some(&node.name)))
        })
    }
}

impl Requirement {
    fn is_met_by(&self, value: Option<&str>) -> bool {
        let is_among = value.is_some_and(|value| self.values.iter().any(|known| known == value));
        let numbers = || {
            Some((
                value?.parse::<i64>().ok()?,
                self.values.first()?.parse().ok()?,
            ))
        };
        match self.operator.as_str() {
            "In" => is_among,
            "NotIn" => !is_among,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
            _ => false,
        }
    }
}
