//! Kubernetes objects, cut down to what a verdict needs.

use std::net::IpAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use super::selector::{Labels, Selector};

const SERVICE_NAME: &str = "kubernetes.io/service-name";

/// One kind of object, and which of them are wanted.
#[derive(Clone)]
pub struct Query {
    pub kind: Kind,
    pub selector: Selector,
    /// The node whose pods or endpoints count; `None` for all.
    pub node: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Node,
    Pod,
    Service,
    EndpointSlice,
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "Node" => Some(Self::Node),
            "Pod" => Some(Self::Pod),
            "Service" => Some(Self::Service),
            "EndpointSlice" => Some(Self::EndpointSlice),
            _ => None,
        }
    }

    /// Its API group's path, and its name in URLs and RBAC rules.
    pub fn resource(self) -> (&'static str, &'static str) {
        match self {
            Self::Node => ("/api/v1", "nodes"),
            Self::Pod => ("/api/v1", "pods"),
            Self::Service => ("/api/v1", "services"),
            Self::EndpointSlice => ("/apis/discovery.k8s.io/v1", "endpointslices"),
        }
    }
}

/// What is kept of an object.
#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Node,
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
}

#[derive(Clone, Debug, PartialEq)]
pub struct HealthPort {
    pub port: u16,
    pub uid: Box<str>,
    /// For a Service of one IP family, whether that is IPv6.
    pub only_ipv6: Option<bool>,
}

/// The fields that are read, of all four kinds. serde skips the rest without keeping them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Raw {
    pub kind: String,
    #[serde(deserialize_with = "nullable")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "nullable")]
    spec: Spec,
    #[serde(deserialize_with = "nullable")]
    status: PodStatus,
    #[serde(deserialize_with = "nullable")]
    ports: Vec<Port>,
    #[serde(deserialize_with = "nullable")]
    endpoints: Vec<Endpoint>,
    #[serde(rename = "addressType")]
    address_type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    name: String,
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
struct Spec {
    node_name: Option<String>,
    r#type: String,
    external_traffic_policy: String,
    health_check_node_port: u16,
    #[serde(rename = "clusterIP")]
    cluster_ip: Option<String>,
    #[serde(rename = "clusterIPs", deserialize_with = "nullable")]
    cluster_ips: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    ip_families: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    #[serde(deserialize_with = "nullable")]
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
    #[serde(deserialize_with = "nullable")]
    addresses: Vec<String>,
    node_name: Option<String>,
    #[serde(deserialize_with = "nullable")]
    conditions: EndpointConditions,
}

#[derive(Default, Deserialize)]
struct EndpointConditions {
    ready: Option<bool>,
}

/// Go writes an empty list or map as `null`.
fn nullable<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    serde_json::from_slice(json).map_err(|error| {
        // The place would be one within this piece, with its white space gone.
        let message = error.to_string();
        message
            .rsplit_once(" at line ")
            .map_or(&*message, |(cause, _)| cause)
            .into()
    })
}

impl Raw {
    /// `NAMESPACE/NAME`, or a node's name.
    pub fn key(&self, kind: Kind) -> Box<str> {
        match kind {
            Kind::Node => self.metadata.name.as_str().into(),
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
    pub fn trim(&self, query: &Query) -> Option<Object> {
        let is_here = |node: &str| query.node.as_deref().is_none_or(|wanted| wanted == node);
        match query.kind {
            _ if !query.selector.matches(&self.metadata.labels) => None,
            Kind::Node => Some(Object::Node),
            Kind::Pod => {
                let node = self
                    .spec
                    .node_name
                    .as_deref()
                    .filter(|node| is_here(node))?;
                let is_ready = |condition: &Condition| {
                    condition.r#type == "Ready" && condition.status == "True"
                };
                let is_ready = self.status.conditions.iter().any(is_ready)
                    && self.metadata.deletion_timestamp.is_none();
                Some(Object::Pod {
                    node: node.into(),
                    is_ready,
                })
            }
            Kind::Service => self.health_port().map(Object::Service),
            Kind::EndpointSlice if self.address_type == "FQDN" => None,
            Kind::EndpointSlice => {
                self.ports.iter().find(|port| {
                    port.name.is_some() && port.port.is_some_and(|number| number != 0)
                })?;
                let ips: Box<[IpAddr]> = (self.endpoints.iter())
                    .filter(|endpoint| endpoint.node_name.as_deref().is_some_and(is_here))
                    .filter(|endpoint| endpoint.conditions.ready != Some(false))
                    .filter_map(|endpoint| endpoint.addresses.first()?.parse().ok())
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
