//! What a kind of object must tell the API client, and which objects of that kind are wanted.

use serde::de::DeserializeOwned;

use crate::objects::json::Labels;
use crate::objects::metadata::Metadata;
use crate::objects::selector::Selector;

/// The path of the API's core group.
pub const CORE: &[&str] = &["/api/v1"];

/// What is kept of one Kubernetes object.
pub trait Object: Clone + PartialEq + 'static {
    const KIND: Kind;

    /// The fields that are read. serde skips the rest without keeping them.
    type Json: DeserializeOwned;

    fn header(json: &Self::Json) -> Header<'_>;

    /// `None` if the object has no bearing on any verdict.
    fn trim(json: Self::Json, query: &Query) -> Option<Self>;
}

#[derive(Clone, Copy)]
pub struct Kind {
    /// As in an object's `kind`.
    pub name: &'static str,
    /// Its name in URLs and RBAC rules.
    pub resource: &'static str,
    /// The paths of the API versions that may have it, newest first.
    pub groups: &'static [&'static str],
    pub is_namespaced: bool,
    /// The field by which the server can select one node's objects, if it can.
    pub node_field: Option<&'static str>,
    /// The server is asked to send nothing but the metadata.
    pub is_metadata_only: bool,
}

/// What the client reads of any object.
pub struct Header<'a> {
    pub name: &'a str,
    pub namespace: Option<&'a str>,
    pub resource_version: &'a str,
    pub labels: &'a Labels,
}

#[derive(Clone, Default)]
pub struct Query {
    pub selector: Selector,
    /// The node whose objects count; `None` for all.
    pub node: Option<String>,
}

impl Kind {
    pub const NODE: Self = Self {
        name: "Node",
        resource: "nodes",
        groups: CORE,
        is_namespaced: false,
        node_field: Some("metadata.name"),
        is_metadata_only: false,
    };

    pub const POD: Self = Self {
        name: "Pod",
        resource: "pods",
        is_namespaced: true,
        node_field: Some("spec.nodeName"),
        ..Self::NODE
    };
}

impl Query {
    pub fn on_node(node: &str) -> Self {
        Self {
            node: Some(node.into()),
            ..Self::default()
        }
    }

    pub fn includes_node(&self, node: &str) -> bool {
        self.node.as_deref().is_none_or(|wanted| wanted == node)
    }
}

impl<'a> From<&'a Metadata> for Header<'a> {
    fn from(metadata: &'a Metadata) -> Self {
        Self {
            name: &metadata.name,
            namespace: metadata.namespace.as_deref(),
            resource_version: &metadata.resource_version,
            labels: &metadata.labels,
        }
    }
}
