//! How the API client follows our node's objects.

use std::rc::Rc;

use crate::kube::{Header, Kind, Object, Query};
use crate::objects::csi_node::{CsiNode, CsiNodeJson};
use crate::objects::node::{Node, NodeJson};
use crate::objects::plugin_pod::{PluginPod, PodJson};
use crate::objects::slices::{ResourceSlice, ResourceSliceJson};

impl Object for Rc<Node> {
    const KIND: Kind = Kind::NODE;
    type Json = NodeJson;

    fn header(NodeJson { metadata, .. }: &NodeJson) -> Header<'_> {
        Header {
            name: &metadata.name,
            namespace: None,
            resource_version: &metadata.resource_version,
            labels: &metadata.labels,
        }
    }

    fn trim(json: NodeJson, query: &Query) -> Option<Self> {
        query
            .includes_node(&json.metadata.name)
            .then(|| Rc::new(json.into()))
    }
}

impl Object for Rc<PluginPod> {
    const KIND: Kind = Kind::POD;
    type Json = PodJson;

    fn header(json: &PodJson) -> Header<'_> {
        (&json.metadata).into()
    }

    fn trim(json: PodJson, query: &Query) -> Option<Self> {
        PluginPod::from_json(json)
            .filter(|pod| pod.node == query.node)
            .map(Rc::new)
    }
}

impl Object for CsiNode {
    const KIND: Kind = Kind {
        name: "CSINode",
        resource: "csinodes",
        groups: &["/apis/storage.k8s.io/v1"],
        ..Kind::NODE
    };
    type Json = CsiNodeJson;

    fn header(json: &CsiNodeJson) -> Header<'_> {
        (&json.metadata).into()
    }

    fn trim(json: CsiNodeJson, query: &Query) -> Option<Self> {
        query
            .includes_node(&json.metadata.name)
            .then(|| json.into())
    }
}

impl Object for ResourceSlice {
    const KIND: Kind = Kind {
        name: "ResourceSlice",
        resource: "resourceslices",
        groups: &[
            "/apis/resource.k8s.io/v1",
            "/apis/resource.k8s.io/v1beta2",
            "/apis/resource.k8s.io/v1beta1",
        ],
        node_field: Some("spec.nodeName"),
        ..Kind::NODE
    };
    type Json = ResourceSliceJson;

    fn header(json: &ResourceSliceJson) -> Header<'_> {
        (&json.metadata).into()
    }

    fn trim(json: ResourceSliceJson, query: &Query) -> Option<Self> {
        Some(Self::from(json)).filter(|slice| slice.node == query.node)
    }
}
