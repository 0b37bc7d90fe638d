//! What the kubelet tells the API server of the plugins, with the delays that a real one has.

use std::collections::BTreeMap;
use std::path::Path;

use super::install::{Conduct, Install, Seconds};
use crate::check::plugin::{CSI, DRA};
use crate::simulation::{FakeNode, Mode};

const STATUS_PERIOD: Seconds = 10;
const CAPACITY_KEPT: Seconds = 300;
/// Slices go this long after their driver, and come back this long after a kubelet's start.
const SLICE_DELAY: Seconds = 30;

#[derive(Default)]
pub struct Kubelet {
    started: Seconds,
    /// When each resource's or DRA driver's plugin was last connected.
    last_heard: BTreeMap<&'static str, Seconds>,
    pub status: Status,
}

#[derive(Clone, Default, PartialEq)]
pub struct Status {
    /// Each with its healthy devices and its capacity.
    pub resources: BTreeMap<&'static str, (u64, u64)>,
    pub csi_drivers: Vec<&'static str>,
    /// By driver: whether its slice's device is tainted.
    pub slices: BTreeMap<&'static str, bool>,
}

impl Kubelet {
    pub fn restart(&mut self, node: &mut FakeNode, time: Seconds) {
        let sockets = node.sockets.keys().filter_map(|path| path.to_str());
        let doomed: Vec<String> = sockets
            .filter(|path| path.contains("/device-plugins/"))
            .map(String::from)
            .collect();
        doomed
            .iter()
            .for_each(|path| node.set_socket(path, Mode::Absent));
        node.listen("/k/device-plugins/kubelet.sock");
        self.started = time;
        self.status.slices.clear();
        for (name, counts) in &mut self.status.resources {
            if self.last_heard.contains_key(name) {
                *counts = (0, 0);
            }
        }
    }

    pub fn step(&mut self, installs: &[Install], node: &FakeNode, time: Seconds) {
        let is_status_due = time.is_multiple_of(STATUS_PERIOD);
        self.status.csi_drivers.clear();
        for install in installs {
            let (Some(pod), Some(process)) = (&install.pod, &install.process) else {
                continue;
            };
            if !node.sockets.contains_key(Path::new(process.socket())) {
                continue;
            }
            let lacks_devices = pod.template.conduct == Conduct::LacksDevices;
            match (pod.template.driver, pod.template.served_resource()) {
                (Some((CSI, name)), _) if !lacks_devices => self.status.csi_drivers.push(name),
                (Some((DRA, name)), _) if time >= self.started + SLICE_DELAY => {
                    self.last_heard.insert(name, time);
                    self.status.slices.insert(name, lacks_devices);
                }
                (_, Some(name)) if is_status_due => {
                    self.last_heard.insert(name, time);
                    self.status
                        .resources
                        .insert(name, (if lacks_devices { 0 } else { 8 }, 8));
                }
                _ => {}
            }
        }
        for (name, heard) in self.last_heard.iter().filter(|(_, heard)| **heard < time) {
            if time >= heard + SLICE_DELAY {
                self.status.slices.remove(name);
            }
            if let Some((healthy, capacity)) = self
                .status
                .resources
                .get_mut(name)
                .filter(|_| is_status_due)
            {
                *healthy = 0;
                if time > heard + CAPACITY_KEPT {
                    *capacity = 0;
                }
            }
        }
    }
}
