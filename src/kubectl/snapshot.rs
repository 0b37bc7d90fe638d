//! The objects that have been read, and what is known about those that have not.
//!
//! An object that is here is evidence. That one is absent is evidence only if a query that would have found it has been
//! answered. A look-up that lacks such a query notes it, so that the caller can read it and ask again.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::kinds::Kind;
use crate::kinds::dra::{DeviceClass, ResourceClaim};
use crate::kinds::event::Event;
use crate::kinds::meta::{full_name, split};
use crate::kinds::pod::Pod;
use crate::kinds::program::Program;
use crate::kinds::storage::{
    CsiDriver, PersistentVolume, StorageClass, VolumeAttachment, VolumeClaim,
};
use crate::kinds::workload::Workload;
use crate::objects::csi_node::{CsiNode, CsiNodeJson};
use crate::objects::json::{nullable, parse};
use crate::objects::ledger::Ledger;
use crate::objects::metadata::Timestamp;
use crate::objects::node::{Node, NodeJson};
use crate::objects::slices::{ResourceSlice, ResourceSliceJson};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub kind: Kind,
    pub scope: Scope,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    All,
    Namespace(String),
    /// Those whose `spec.nodeName` is this.
    Node(String),
    Name(String),
}

/// How many pods are asked about. For many, one list is cheaper than a query for each.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Breadth {
    #[default]
    Pod,
    Namespace,
    Cluster,
}

pub enum Lookup<'a, T> {
    Found(&'a T),
    Absent,
    Unknown,
}

pub struct Listing<'a, T> {
    pub items: Vec<&'a T>,
    pub is_complete: bool,
}

/// Names, by another name. With these, asking about every pod does not take a pass over all nodes for each.
pub type Index = BTreeMap<String, BTreeSet<String>>;

/// Each kind's objects, by name or by `NAMESPACE/NAME`.
#[derive(Default)]
pub struct Snapshot {
    pub pods: BTreeMap<String, Pod>,
    pub nodes: BTreeMap<String, Node>,
    csi_nodes: BTreeMap<String, CsiNode>,
    csi_drivers: BTreeMap<String, CsiDriver>,
    volume_claims: BTreeMap<String, VolumeClaim>,
    volumes: BTreeMap<String, PersistentVolume>,
    storage_classes: BTreeMap<String, StorageClass>,
    attachments: BTreeMap<String, VolumeAttachment>,
    resource_claims: BTreeMap<String, ResourceClaim>,
    slices: BTreeMap<String, ResourceSlice>,
    device_classes: BTreeMap<String, DeviceClass>,
    workloads: BTreeMap<Kind, BTreeMap<String, Workload>>,
    /// By the full name of their subject, and then by their own.
    events: BTreeMap<String, BTreeMap<String, Event>>,
    pods_by_node: Index,
    attachments_by_volume: Index,
    /// For each CSI driver, the nodes that have registered it.
    pub registrations: Index,
    /// For each driver or resource, the nodes whose ledger expects it.
    pub expectations: Index,
    /// For each driver or resource, the workloads that a ledger says run it.
    pub runners: Index,
    /// The latest time in any object.
    pub newest_time: Timestamp,
    /// The objects are from a file with no Node. With no heartbeat, it may be much newer than its newest time.
    pub lacks_clock: bool,
    pub breadth: Breadth,
    /// Each query that was made, with the cause if it failed.
    pub outcomes: BTreeMap<Query, Result<(), String>>,
    unanswered: RefCell<Vec<Query>>,
}

pub trait Object: Sized {
    const KIND: Kind;
    fn table(snapshot: &Snapshot) -> &BTreeMap<String, Self>;
}

macro_rules! objects {
    ($($type:ident: $kind:ident in $table:ident,)*) => {$(
        impl Object for $type {
            const KIND: Kind = Kind::$kind;
            fn table(snapshot: &Snapshot) -> &BTreeMap<String, Self> {
                &snapshot.$table
            }
        }
    )*};
}

objects! {
    Pod: Pod in pods,
    Node: Node in nodes,
    CsiNode: CsiNode in csi_nodes,
    CsiDriver: CsiDriver in csi_drivers,
    VolumeClaim: VolumeClaim in volume_claims,
    PersistentVolume: PersistentVolume in volumes,
    StorageClass: StorageClass in storage_classes,

    ResourceClaim: ResourceClaim in resource_claims,
    ResourceSlice: ResourceSlice in slices,
    DeviceClass: DeviceClass in device_classes,
}

/// What says which object a piece of JSON is.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Header {
    pub api_version: String,
    pub kind: String,
    #[serde(deserialize_with = "nullable")]
    pub metadata: HeaderMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HeaderMetadata {
    pub name: String,
    pub namespace: String,
    creation_timestamp: Option<String>,
}

impl HeaderMetadata {
    /// Other times that cannot be read are passed over. This one shows whether a tool has rewritten them all.
    fn created(&self) -> Result<Timestamp, String> {
        let read = |text: &String| {
            humantime::parse_rfc3339(text)
                .map_err(|_| format!("the time {text} is not in the form 2006-01-02T15:04:05Z"))
        };
        Ok(Timestamp(
            self.creation_timestamp.as_ref().map(read).transpose()?,
        ))
    }
}

impl Snapshot {
    pub fn add(&mut self, kind: Kind, header: &HeaderMetadata, json: &[u8]) -> Result<(), String> {
        let key = if kind.is_namespaced() {
            full_name(&header.namespace, &header.name)
        } else {
            header.name.clone()
        };
        let mut newest = header.created()?;
        match kind {
            Kind::Pod => {
                let pod = Pod::parse(json)?;
                newest = newest.max(pod.newest_time());
                if let Some(node) = &pod.node {
                    index(&mut self.pods_by_node, node, &key);
                }
                self.pods.insert(key, pod);
            }
            Kind::Event => {
                let event = Event::parse(json)?;
                newest = newest.max(event.time);
                let subject = full_name(&header.namespace, &event.subject.name);
                self.events.entry(subject).or_default().insert(key, event);
            }
            Kind::Node => {
                let node = Node::from(parse::<NodeJson>(json)?);
                let heartbeats = node
                    .conditions
                    .iter()
                    .map(|condition| condition.last_heartbeat_time);
                newest = heartbeats.fold(newest, Timestamp::max);
                self.index_ledgers(&node);
                self.nodes.insert(key, node);
            }
            Kind::DaemonSet | Kind::Deployment | Kind::StatefulSet => {
                self.workloads
                    .entry(kind)
                    .or_default()
                    .insert(key, Workload::parse(kind, json)?);
            }
            Kind::CsiNode => {
                let node = CsiNode::from(parse::<CsiNodeJson>(json)?);
                for driver in &node.drivers {
                    index(&mut self.registrations, driver, &key);
                }
                self.csi_nodes.insert(key, node);
            }
            Kind::CsiDriver => _ = self.csi_drivers.insert(key, parse(json)?),
            Kind::VolumeClaim => _ = self.volume_claims.insert(key, parse(json)?),
            Kind::PersistentVolume => _ = self.volumes.insert(key, parse(json)?),
            Kind::StorageClass => _ = self.storage_classes.insert(key, parse(json)?),
            Kind::VolumeAttachment => {
                let attachment: VolumeAttachment = parse(json)?;
                if let Some(volume) = &attachment.spec.source.persistent_volume_name {
                    index(&mut self.attachments_by_volume, volume, &key);
                }
                self.attachments.insert(key, attachment);
            }
            Kind::ResourceClaim => _ = self.resource_claims.insert(key, parse(json)?),
            Kind::ResourceSlice => {
                _ = self
                    .slices
                    .insert(key, parse::<ResourceSliceJson>(json)?.into())
            }
            Kind::DeviceClass => _ = self.device_classes.insert(key, parse(json)?),
        }
        self.newest_time = self.newest_time.max(newest);
        Ok(())
    }

    fn index_ledgers(&mut self, node: &Node) {
        for ledger in node
            .ledgers
            .iter()
            .filter_map(|(_, text)| Ledger::read(text).ok())
        {
            for entry in ledger
                .drivers
                .iter()
                .chain(&ledger.resources)
                .filter(|entry| entry.excused_by.is_empty())
            {
                index(&mut self.expectations, &entry.name, &node.name);
                if let Some(workload) = &entry.workload {
                    index(&mut self.runners, &entry.name, workload);
                }
            }
            for check in &ledger.failing {
                index(&mut self.expectations, &check.name, &node.name);
            }
        }
    }

    /// Whether every object of the kind has been read.
    pub fn has_all(&self, kind: Kind) -> bool {
        self.knows(kind, Scope::All)
    }

    pub fn get<T: Object>(&self, name: &str) -> Lookup<'_, T> {
        if let Some(object) = T::table(self).get(name) {
            return Lookup::Found(object);
        }
        let scope = match T::KIND {
            Kind::Node | Kind::CsiNode | Kind::PersistentVolume => Scope::Name(name.into()),
            kind if kind.is_namespaced() => Scope::Namespace(split(name).0.into()),
            _ => Scope::All,
        };
        if self.knows(T::KIND, scope) {
            Lookup::Absent
        } else {
            Lookup::Unknown
        }
    }

    pub fn all<T: Object>(&self) -> Listing<'_, T> {
        self.listing(T::KIND, Scope::All, T::table(self).values())
    }

    pub fn in_namespace<T: Object>(&self, namespace: &str) -> Listing<'_, T> {
        let prefix = format!("{namespace}/");
        let entries = T::table(self)
            .range(prefix.clone()..)
            .take_while(|(name, _)| name.starts_with(&prefix));
        self.listing(
            T::KIND,
            Scope::Namespace(namespace.into()),
            entries.map(|(_, object)| object),
        )
    }

    /// The names of those that have been read so far, for finding a near match.
    pub fn names<'a, T: Object + 'a>(&'a self) -> impl Iterator<Item = &'a str> {
        T::table(self).keys().map(|key| split(key).1)
    }

    /// The provisioners of the StorageClasses that have been read so far.
    pub fn provisioners(&self) -> impl Iterator<Item = &str> {
        self.storage_classes.values().map(StorageClass::provisioner)
    }

    /// The programs of the workloads that have been read so far, and that could be a plugin or its controller.
    pub fn plugin_programs(&self) -> impl Iterator<Item = &Program> {
        let workloads = self.workloads.values().flat_map(BTreeMap::values);
        workloads
            .filter(|own| own.folders.can_run_plugin() || own.program.may_be_controller())
            .map(|own| &own.program)
    }

    pub fn pods_on(&self, node: &str) -> Listing<'_, Pod> {
        let names = self.pods_by_node.get(node).into_iter().flatten();
        let pods = names
            .filter_map(|name| self.pods.get(name))
            .filter(|pod| pod.node.as_deref() == Some(node));
        self.listing(Kind::Pod, Scope::Node(node.into()), pods)
    }

    pub fn attachments_of(&self, volume: &str) -> Listing<'_, VolumeAttachment> {
        let names = self.attachments_by_volume.get(volume).into_iter().flatten();
        self.listing(
            Kind::VolumeAttachment,
            Scope::All,
            names.filter_map(|name| self.attachments.get(name)),
        )
    }

    pub fn slices_on(&self, node: &str) -> Listing<'_, ResourceSlice> {
        let slices = self
            .slices
            .values()
            .filter(|slice| slice.node.as_deref() == Some(node));
        self.listing(Kind::ResourceSlice, Scope::Node(node.into()), slices)
    }

    pub fn workloads(&self, kind: Kind) -> Listing<'_, Workload> {
        self.listing(
            kind,
            Scope::All,
            self.workloads
                .get(&kind)
                .into_iter()
                .flat_map(BTreeMap::values),
        )
    }

    /// An object's Events, the latest first. Those of an earlier object of that name are left out.
    pub fn events(&self, kind: Kind, name: &str, uid: &str) -> Listing<'_, Event> {
        let events = self.events.get(name).into_iter().flat_map(BTreeMap::values);
        let events = events.filter(|Event { subject, .. }| {
            subject.kind == kind.name()
                && (subject.uid == uid || subject.uid.is_empty() || uid.is_empty())
        });
        let mut listing = self.listing(Kind::Event, Scope::Namespace(split(name).0.into()), events);
        listing.items.sort_by_key(|event| event.time);
        listing.items.reverse();
        listing
    }

    /// The queries that look-ups have lacked since the last call, in their order.
    pub fn take_unanswered(&self) -> Vec<Query> {
        self.unanswered.take()
    }

    fn listing<'a, T>(
        &self,
        kind: Kind,
        scope: Scope,
        items: impl Iterator<Item = &'a T>,
    ) -> Listing<'a, T> {
        Listing {
            is_complete: self.knows(kind, scope),
            items: items.collect(),
        }
    }

    fn knows(&self, kind: Kind, scope: Scope) -> bool {
        let is_answered = |scope| self.outcomes.get(&Query { kind, scope }) == Some(&Ok(()));
        if is_answered(Scope::All) || is_answered(scope.clone()) {
            return true;
        }
        let scope = match (self.breadth, scope) {
            (Breadth::Pod, scope) | (Breadth::Namespace, scope @ Scope::Namespace(_)) => scope,
            _ => Scope::All,
        };
        let (query, mut unanswered) = (Query { kind, scope }, self.unanswered.borrow_mut());
        if !unanswered.contains(&query) {
            unanswered.push(query);
        }
        false
    }
}

fn index(index: &mut Index, key: &str, name: &str) {
    index.entry(key.into()).or_default().insert(name.into());
}

impl<'a, T> Lookup<'a, T> {
    pub fn found(self) -> Option<&'a T> {
        match self {
            Self::Found(object) => Some(object),
            _ => None,
        }
    }
}

impl<'a, T> Listing<'a, T> {
    pub fn complete(self) -> Option<Vec<&'a T>> {
        self.is_complete.then_some(self.items)
    }
}
