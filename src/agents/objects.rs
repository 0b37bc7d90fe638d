//! What is kept of the cluster's nodes, and of the agents' pods.

use std::hash::{DefaultHasher, Hasher};

use serde::Deserialize;

use crate::kube::{Header, Kind, Object, Query};
use crate::objects::json::{Keep, kept, nullable};
use crate::objects::metadata::Metadata;

/// A hash of the node's UID, which tells it from an earlier node of its name.
#[derive(Clone, Debug, PartialEq)]
pub struct ListedNode(u64);

#[derive(Clone, Debug, PartialEq)]
pub struct AgentPod {
    pub node: Box<str>,
    pub is_ready: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeJson {
    #[serde(deserialize_with = "nullable")]
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodJson {
    #[serde(deserialize_with = "nullable")]
    metadata: Metadata,
    #[serde(deserialize_with = "nullable")]
    spec: Spec,
    #[serde(deserialize_with = "nullable")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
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

impl Keep for Condition {
    fn is_kept(&self) -> bool {
        self.r#type == "Ready" && self.status == "True"
    }
}

impl Object for ListedNode {
    // A node's status is large, and none of it is read here.
    const KIND: Kind = Kind {
        is_metadata_only: true,
        ..Kind::NODE
    };
    type Json = NodeJson;

    fn header(json: &NodeJson) -> Header<'_> {
        (&json.metadata).into()
    }

    fn trim(json: NodeJson, _: &Query) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        hasher.write(json.metadata.uid.as_bytes());
        Some(Self(hasher.finish()))
    }
}

impl Object for AgentPod {
    const KIND: Kind = Kind::POD;
    type Json = PodJson;

    fn header(json: &PodJson) -> Header<'_> {
        (&json.metadata).into()
    }

    fn trim(json: PodJson, query: &Query) -> Option<Self> {
        let node = json
            .spec
            .node_name
            .filter(|node| query.includes_node(node))?;
        Some(Self {
            node: node.as_str().into(),
            is_ready: !json.status.conditions.is_empty()
                && json.metadata.deletion_timestamp.is_none(),
        })
    }
}
