//! Kubernetes objects, cut down to what a verdict needs.

use std::hash::{DefaultHasher, Hasher};
use std::net::IpAddr;

use serde::Deserialize;

use super::view::{OwnNode, PodFacts, ResourceSlice};
use crate::objects::json::{Keep, Labels, ObjectText, first, kept, nullable};
use crate::objects::selector::Selector;

const SERVICE_NAME: &str = "kubernetes.io/service-name";

/// One kind of object, and which of them are wanted.
#[derive(Clone)]
pub struct Query {
    pub kind: Kind,
    pub selector: Selector,
    /// The node whose objects count; `None` for all.
    pub node: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Node,
    Pod,
    Service,
    EndpointSlice,
    CsiNode,
    ResourceSlice,
    /// Our own Node, with its spec and status.
    OwnNode,
    /// The pods on our node that run a plugin.
    PluginPod,
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "Node" => Some(Self::Node),
            "Pod" => Some(Self::Pod),
            "Service" => Some(Self::Service),
            "EndpointSlice" => Some(Self::EndpointSlice),
            "CSINode" => Some(Self::CsiNode),
            "ResourceSlice" => Some(Self::ResourceSlice),
            _ => None,
        }
    }

    /// The kind that the API server knows it as.
    pub fn base(self) -> Self {
        match self {
            Self::OwnNode => Self::Node,
            Self::PluginPod => Self::Pod,
            other => other,
        }
    }

    /// Its name in URLs and RBAC rules.
    pub fn resource(self) -> &'static str {
        match self {
            Self::Node | Self::OwnNode => "nodes",
            Self::Pod | Self::PluginPod => "pods",
            Self::Service => "services",
            Self::EndpointSlice => "endpointslices",
            Self::CsiNode => "csinodes",
            Self::ResourceSlice => "resourceslices",
        }
    }

    /// The paths of the API versions that may have it, newest first.
    pub fn groups(self) -> &'static [&'static str] {
        match self {
            Self::Node | Self::OwnNode | Self::Pod | Self::PluginPod | Self::Service => {
                &["/api/v1"]
            }
            Self::EndpointSlice => &["/apis/discovery.k8s.io/v1"],
            Self::CsiNode => &["/apis/storage.k8s.io/v1"],
            Self::ResourceSlice => &[
                "/apis/resource.k8s.io/v1",
                "/apis/resource.k8s.io/v1beta2",
                "/apis/resource.k8s.io/v1beta1",
            ],
        }
    }

    /// The field by which the server can select one node's, if it can.
    pub fn node_field(self) -> Option<&'static str> {
        match self {
            Self::Pod | Self::PluginPod | Self::ResourceSlice => Some("spec.nodeName"),
            Self::CsiNode | Self::OwnNode => Some("metadata.name"),
            Self::Node | Self::Service | Self::EndpointSlice => None,
        }
    }
}

/// What is kept of an object.
#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    /// With a hash of its UID, which tells it from an earlier node of its name.
    Node(u64),
    Pod {
        node: Box<str>,
        is_ready: bool,
    },
    Service(HealthPort),
    /// The ready endpoints on this node.
    Slice {
        service: Box<str>,
        ips: Box<[IpAddr]>,
    },
    /// Those in this node's CSINode.
    Drivers(Box<[String]>),
    ResourceSlice(Box<ResourceSlice>),
    OwnNode(Box<OwnNode>),
    PluginPod(Box<PodFacts>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct HealthPort {
    pub port: u16,
    pub uid: Box<str>,
    /// For a Service of one IP family, whether that is IPv6.
    pub only_ipv6: Option<bool>,
}

/// The fields that are read, of all kinds. serde skips the rest without keeping them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Raw {
    pub kind: String,
    #[serde(deserialize_with = "nullable")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "nullable")]
    spec: ObjectSpec,
    #[serde(deserialize_with = "nullable")]
    status: PodStatus,
    #[serde(deserialize_with = "kept")]
    ports: Vec<Port>,
    #[serde(deserialize_with = "kept")]
    endpoints: Vec<Endpoint>,
    #[serde(rename = "addressType")]
    address_type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    namespace: Option<String>,
    uid: String,
    pub resource_version: String,
    pub r#continue: Option<String>,
    #[serde(deserialize_with = "nullable")]
    labels: Labels,
    deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObjectSpec {
    node_name: Option<String>,
    r#type: String,
    external_traffic_policy: String,
    health_check_node_port: u16,
    #[serde(rename = "clusterIP")]
    cluster_ip: Option<String>,
    #[serde(rename = "clusterIPs", deserialize_with = "kept")]
    cluster_ips: Vec<String>,
    #[serde(deserialize_with = "kept")]
    ip_families: Vec<String>,
    #[serde(deserialize_with = "kept")]
    drivers: Vec<CsiDriver>,
}

#[derive(Deserialize)]
struct CsiDriver {
    name: String,
}

impl Keep for CsiDriver {}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    /// Only a Ready condition that holds.
    #[serde(deserialize_with = "kept")]
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

#[derive(Deserialize)]
struct Port {
    name: Option<String>,
    port: Option<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Endpoint {
    #[serde(rename = "addresses", deserialize_with = "first")]
    address: Option<String>,
    node_name: Option<String>,
    #[serde(deserialize_with = "nullable")]
    conditions: EndpointConditions,
}

#[derive(Default, Deserialize)]
struct EndpointConditions {
    ready: Option<bool>,
}

impl Keep for Condition {
    fn is_kept(&self) -> bool {
        self.r#type == "Ready" && self.status == "True"
    }
}

impl Keep for Port {
    fn is_kept(&self) -> bool {
        self.name.is_some() && self.port.is_some_and(|number| number != 0)
    }
}

impl Keep for Endpoint {
    fn is_kept(&self) -> bool {
        self.address.is_some() && self.node_name.is_some() && self.conditions.ready != Some(false)
    }
}

impl Raw {
    /// `NAMESPACE/NAME`, or the name of an object that has no namespace.
    pub fn key(&self, kind: Kind) -> Box<str> {
        match kind.base() {
            Kind::Node | Kind::CsiNode | Kind::ResourceSlice => self.metadata.name.as_str().into(),
            _ => self.namespaced(&self.metadata.name),
        }
    }

    fn namespaced(&self, name: &str) -> Box<str> {
        format!(
            "{}/{name}",
            self.metadata.namespace.as_deref().unwrap_or("default")
        )
        .as_str()
        .into()
    }

    /// `None` if the object has no bearing on any verdict.
    pub fn trim(&self, text: ObjectText<'_>, query: &Query) -> Option<Object> {
        let is_here = |node: &str| query.node.as_deref().is_none_or(|wanted| wanted == node);
        match query.kind {
            _ if !query.selector.matches(&self.metadata.labels) => None,
            Kind::Node => {
                let mut hasher = DefaultHasher::new();
                hasher.write(self.metadata.uid.as_bytes());
                Some(Object::Node(hasher.finish()))
            }
            Kind::CsiNode => {
                let names = self.spec.drivers.iter().map(|driver| driver.name.clone());
                is_here(&self.metadata.name).then(|| Object::Drivers(names.collect()))
            }
            Kind::OwnNode if !is_here(&self.metadata.name) => None,
            Kind::OwnNode => Some(Object::OwnNode(OwnNode::read(text)?.into())),
            Kind::ResourceSlice | Kind::PluginPod
                if !self.spec.node_name.as_deref().is_some_and(is_here) =>
            {
                None
            }
            Kind::ResourceSlice => Some(Object::ResourceSlice(ResourceSlice::read(text)?.into())),
            Kind::PluginPod if self.metadata.deletion_timestamp.is_some() => None,
            Kind::PluginPod => Some(Object::PluginPod(PodFacts::read(text)?.into())),
            Kind::Pod => {
                let node = self
                    .spec
                    .node_name
                    .as_deref()
                    .filter(|node| is_here(node))?;
                let is_ready = !self.status.conditions.is_empty()
                    && self.metadata.deletion_timestamp.is_none();
                Some(Object::Pod {
                    node: node.into(),
                    is_ready,
                })
            }
            Kind::Service => self.health_port().map(Object::Service),
            Kind::EndpointSlice if self.address_type == "FQDN" => None,
            Kind::EndpointSlice => {
                self.ports.first()?;
                let ips: Box<[IpAddr]> = (self.endpoints.iter())
                    .filter(|endpoint| endpoint.node_name.as_deref().is_some_and(is_here))
                    .filter_map(|endpoint| endpoint.address.as_ref()?.parse().ok())
                    .collect();
                let service = self.namespaced(self.metadata.labels.get(SERVICE_NAME)?);
                (!ips.is_empty()).then_some(Object::Slice { service, ips })
            }
        }
    }

    fn health_port(&self) -> Option<HealthPort> {
        let spec = &self.spec;
        let is_local_balancer =
            spec.r#type == "LoadBalancer" && spec.external_traffic_policy == "Local";
        let is_headless = matches!(spec.cluster_ip.as_deref(), Some("" | "None"));
        let only_ipv6 = match (spec.ip_families.as_slice(), spec.cluster_ips.len()) {
            ([family], _) => Some(family == "IPv6"),
            ([], 0 | 1) => spec.cluster_ip.as_ref().map(|ip| ip.contains(':')),
            _ => None,
        };
        let (port, uid) = (
            spec.health_check_node_port,
            self.metadata.uid.as_str().into(),
        );
        (is_local_balancer && !is_headless && port != 0).then_some(HealthPort {
            port,
            uid,
            only_ipv6,
        })
    }
}
