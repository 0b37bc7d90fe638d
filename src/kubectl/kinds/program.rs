//! What a pod's spec, or a template, gives away about the plugin that it runs.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::objects::json::{Labels, nullable};
use crate::text::is_name_byte;

#[derive(Default)]
pub struct Program {
    /// The names of the object, of its containers and of their images, in lower case.
    pub names: String,
    /// Its commands, arguments, variables' values and host paths. They can hold secrets, so only a plugin's name is
    /// ever shown from them.
    settings: String,
    /// Without the init containers.
    pub containers: Vec<Container>,
}

pub struct Container {
    pub name: String,
    image: String,
    /// Without one, it cannot serve a socket to the kubelet.
    pub has_host_path: bool,
}

impl Container {
    /// `role` is `provisioner` or `attacher`.
    pub fn has_role(&self, role: &str) -> bool {
        self.name.contains(role) || self.image.contains(role)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpecJson {
    #[serde(deserialize_with = "nullable")]
    pub init_containers: Vec<ContainerJson>,
    #[serde(deserialize_with = "nullable")]
    pub containers: Vec<ContainerJson>,
    #[serde(deserialize_with = "nullable")]
    pub volumes: Vec<VolumeJson>,
    #[serde(deserialize_with = "nullable")]
    pub resource_claims: Vec<ClaimJson>,
    #[serde(deserialize_with = "nullable")]
    pub scheduling_gates: Vec<Named>,
    pub scheduler_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerJson {
    name: String,
    image: String,
    #[serde(deserialize_with = "nullable")]
    command: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    args: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    env: Vec<Variable>,
    #[serde(deserialize_with = "nullable")]
    pub resources: Resources,
    pub restart_policy: String,
    #[serde(deserialize_with = "nullable")]
    pub volume_mounts: Vec<Named>,
    #[serde(deserialize_with = "nullable")]
    pub volume_devices: Vec<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    #[serde(deserialize_with = "nullable")]
    pub limits: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeJson {
    pub name: String,
    pub persistent_volume_claim: Option<VolumeSource>,
    pub csi: Option<VolumeSource>,
    host_path: Option<VolumeSource>,
    #[serde(flatten)]
    pub other: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSource {
    pub claim_name: String,
    pub driver: String,
    path: String,
}

/// An entry of `spec.resourceClaims`, or of `status.resourceClaimStatuses`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimJson {
    pub name: String,
    pub resource_claim_name: Option<String>,
    pub resource_claim_template_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable {
    value: String,
}

impl SpecJson {
    pub fn all_containers(&self) -> impl Iterator<Item = &ContainerJson> + Clone {
        self.init_containers.iter().chain(&self.containers)
    }
}

impl Program {
    pub fn new(full_name: &str, spec: &SpecJson) -> Self {
        let mut names = vec![full_name];
        let mut settings = Vec::new();
        for container in spec.all_containers() {
            // A registry's host names the cloud, not the driver.
            let image = container
                .image
                .split_once('/')
                .map_or(&*container.image, |(_, path)| path);
            names.extend([&container.name, image]);
            let values = container.env.iter().map(|variable| &variable.value);
            settings.extend(
                container
                    .command
                    .iter()
                    .chain(&container.args)
                    .chain(values)
                    .map(String::as_str),
            );
        }
        let host_paths = spec.volumes.iter().flat_map(|volume| &volume.host_path);
        settings.extend(host_paths.map(|host_path| host_path.path.as_str()));
        let is_host_path = |mount: &Named| {
            let mut volumes = spec.volumes.iter();
            volumes.any(|volume| volume.name == mount.name && volume.host_path.is_some())
        };
        let containers = spec.containers.iter().map(|container| Container {
            name: container.name.clone(),
            image: container.image.clone(),
            has_host_path: container.volume_mounts.iter().any(is_host_path),
        });
        Self {
            containers: containers.collect(),
            names: names.join(" ").to_lowercase(),
            settings: settings.join(" "),
        }
    }

    /// Whether its settings have the whole of a driver's or a resource's name.
    pub fn mentions(&self, name: &str) -> bool {
        has_name(&self.settings, name)
    }

    /// The words of its settings that have the form of `name`, which is a driver's or a resource's.
    pub fn names_like(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        let has_slash = name.contains('/');
        let is_of_name = move |letter: char| {
            u8::try_from(letter).is_ok_and(is_name_byte) || has_slash && letter == '/'
        };
        let words = self.settings.split(move |letter| !is_of_name(letter));
        words.filter(|word| word.contains('.'))
    }

    pub fn is_csi(&self) -> bool {
        self.names.contains("csi")
            || self.names.contains("registrar")
            || self.settings.contains("csi.sock")
    }

    pub fn may_be_controller(&self) -> bool {
        self.names.contains("provisioner") || self.names.contains("attacher")
    }
}

/// Whether `text` has `name`, and not just as a part of a longer name.
pub fn has_name(text: &str, name: &str) -> bool {
    !name.is_empty()
        && text.match_indices(name).any(|(start, _)| {
            let before = start
                .checked_sub(1)
                .and_then(|index| text.as_bytes().get(index));
            let after = text.get(start + name.len()..).unwrap_or_default();
            !before.is_some_and(|byte| is_name_byte(*byte))
                && (after.starts_with("-reg.sock")
                    || after == "."
                    || after.starts_with(". ")
                    || !after.bytes().next().is_some_and(is_name_byte))
        })
}
