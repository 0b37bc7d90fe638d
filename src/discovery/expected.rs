//! What the node should have, beyond the sockets that are there.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::sockets::Sockets;
use crate::check::Gap;
use crate::resource::Resource;
use crate::verdict::Verdict;

/// Remembers what has worked on the node. `resources.rs` has the one that needs no API server, and
/// `node/inventory.rs` the one that keeps a ledger.
pub trait Inventory {
    /// `counts` are the pod-resources API's, if that is asked and has answered.
    fn expect(&mut self, sockets: &Sockets, counts: Option<&[Resource]>, now: Instant) -> Expected;
}

#[derive(Default)]
pub struct Expected {
    pub named: Vec<Rc<Expectation>>,
    /// For a DRA or CSI driver that is not among those.
    pub other_driver: Rc<Expectation>,
    /// For a device plugin or a resource that is not among those.
    pub other_device: Rc<Expectation>,
    /// The node's pods are known, so a dead socket that nothing expects is a leftover.
    pub knows_pods: bool,
    /// Why this may be incomplete.
    pub gap: Option<Gap>,
}

/// What is known of one name, apart from its sockets.
#[derive(Clone, Default)]
pub struct Expectation {
    pub name: Rc<str>,
    pub kind: SubjectKind,
    pub standing: Standing,
    /// The type of a driver of this name that should have a live socket, and has none.
    pub lost_type: Option<String>,
    /// It has had a usable device here, so having none is a failure.
    pub has_had_devices: bool,
    /// For how long a resource has been gone altogether.
    pub gone_for: Duration,
    /// Some pod on this node could run it.
    pub has_owner: bool,
    /// One of those pods is not running and ready.
    pub has_broken_owner: bool,
    /// `NAMESPACE/NAME` of the pod that runs it, if that is certain.
    pub pod: Option<Rc<str>>,
    /// For the end of a failure's text. It begins with a semicolon.
    pub advice: String,
    /// Further names by which `exclude` can leave it out.
    pub aliases: Vec<String>,
}

/// What a subject is judged by if it has no socket.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum SubjectKind {
    #[default]
    Plugin,
    Resource,
    /// A plugin's pod, or a DaemonSet that has none here. Its standing is its verdict.
    Workload,
}

/// What it means if the subject is absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Standing {
    /// That is a failure.
    #[default]
    Due,
    /// That is unknown for a while, since a pod that could own it is starting.
    #[cfg_attr(
        not(feature = "cluster"),
        allow(dead_code, reason = "only the API server knows of pods")
    )]
    Starting,
    /// That gets this verdict.
    Known(Verdict),
    /// That is as it should be: its workload has been uninstalled.
    Removed,
}

impl Expected {
    pub fn find(&self, name: &str) -> Option<&Rc<Expectation>> {
        self.named
            .iter()
            .find(|expectation| *expectation.name == *name)
    }

    pub fn other(&self, is_device: bool) -> &Rc<Expectation> {
        if is_device {
            &self.other_device
        } else {
            &self.other_driver
        }
    }
}
