//! What is kept of Services, and of their EndpointSlices.

use std::net::IpAddr;

use serde::Deserialize;

use crate::kube::{CORE, Header, Kind, Object, Query};
use crate::objects::json::{Keep, first, kept, nullable};
use crate::objects::metadata::Metadata;

const SERVICE_NAME: &str = "kubernetes.io/service-name";

/// Of a Service. One that has no health port is not kept.
#[derive(Clone, Debug, PartialEq)]
pub struct HealthPort {
    pub port: u16,
    pub uid: Box<str>,
    /// For a Service of one IP family, whether that is IPv6.
    pub only_ipv6: Option<bool>,
}

/// The ready endpoints that one slice has on this node.
#[derive(Clone, Debug, PartialEq)]
pub struct LocalEndpoints {
    /// `NAMESPACE/NAME`.
    pub service: Box<str>,
    pub ips: Box<[IpAddr]>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ServiceJson {
    #[serde(deserialize_with = "nullable")]
    metadata: Metadata,
    #[serde(deserialize_with = "nullable")]
    spec: ServiceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServiceSpec {
    r#type: String,
    external_traffic_policy: String,
    health_check_node_port: u16,
    #[serde(rename = "clusterIP")]
    cluster_ip: Option<String>,
    #[serde(rename = "clusterIPs", deserialize_with = "kept")]
    cluster_ips: Vec<String>,
    #[serde(deserialize_with = "kept")]
    ip_families: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SliceJson {
    #[serde(deserialize_with = "nullable")]
    metadata: Metadata,
    #[serde(deserialize_with = "kept")]
    ports: Vec<Port>,
    #[serde(deserialize_with = "kept")]
    endpoints: Vec<Endpoint>,
    address_type: String,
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

impl Object for HealthPort {
    const KIND: Kind = Kind {
        name: "Service",
        resource: "services",
        groups: CORE,
        node_field: None,
        ..Kind::POD
    };
    type Json = ServiceJson;

    fn header(json: &ServiceJson) -> Header<'_> {
        (&json.metadata).into()
    }

    fn trim(ServiceJson { metadata, spec }: ServiceJson, _: &Query) -> Option<Self> {
        let is_local_balancer =
            spec.r#type == "LoadBalancer" && spec.external_traffic_policy == "Local";
        let is_headless = matches!(spec.cluster_ip.as_deref(), Some("" | "None"));
        let only_ipv6 = match (spec.ip_families.as_slice(), spec.cluster_ips.len()) {
            ([family], _) => Some(family == "IPv6"),
            ([], 0 | 1) => spec.cluster_ip.as_ref().map(|ip| ip.contains(':')),
            _ => None,
        };
        let (port, uid) = (spec.health_check_node_port, metadata.uid.as_str().into());
        (is_local_balancer && !is_headless && port != 0).then_some(Self {
            port,
            uid,
            only_ipv6,
        })
    }
}

impl Object for LocalEndpoints {
    const KIND: Kind = Kind {
        name: "EndpointSlice",
        resource: "endpointslices",
        groups: &["/apis/discovery.k8s.io/v1"],
        ..HealthPort::KIND
    };
    type Json = SliceJson;

    fn header(json: &SliceJson) -> Header<'_> {
        (&json.metadata).into()
    }

    fn trim(json: SliceJson, query: &Query) -> Option<Self> {
        if json.address_type == "FQDN" || json.ports.is_empty() {
            return None;
        }
        let is_local = |endpoint: &&Endpoint| {
            endpoint
                .node_name
                .as_deref()
                .is_some_and(|node| query.includes_node(node))
        };
        let local = json.endpoints.iter().filter(is_local);
        let ips: Box<[IpAddr]> = local
            .filter_map(|endpoint| endpoint.address.as_ref()?.parse().ok())
            .collect();
        let service = json
            .metadata
            .in_namespace(json.metadata.labels.get(SERVICE_NAME)?);
        (!ips.is_empty()).then(|| Self {
            service: service.as_str().into(),
            ips,
        })
    }
}
