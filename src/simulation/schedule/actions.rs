//! What happens to the node in a schedule, and who asks.

use super::truth::ClusterTruth;
use super::{Caller, Schedule};
use crate::engine::{Gate, Scope};
use crate::simulation::{Mode, SECOND, millis};
use crate::verdict::Code;

const FAULTS: [Mode; 6] = [
    Mode::Busy,
    Mode::Busy,
    Mode::Erring,
    Mode::Frozen,
    Mode::Dead,
    Mode::Absent,
];
const CLUSTER_FAULTS: [ClusterTruth; 3] = [
    ClusterTruth::Away,
    ClusterTruth::PodCrashes,
    ClusterTruth::NoDevices,
];

impl Schedule {
    pub fn act(&mut self) {
        let (now, random) = (self.rig.now(), &mut self.rig.node.random);
        let (index, fault) = (
            random.usize(..self.plugins.len()),
            random.choice(FAULTS).unwrap(),
        );
        match random.u8(..40) {
            0..3 => self.set(index, fault),
            3..6 => (0..self.plugins.len()).for_each(|index| self.set(index, Mode::Healthy)),
            6 => self.replace(index),
            7 => {
                let (pause, asks_first) = (millis(random.u64(..3000)), random.bool());
                self.pauses.push((now, pause));
                self.rig.pause(pause);
                // After a pause, a caller may be read before the replies are.
                if asks_first {
                    self.ask();
                }
            }
            8..11 if !self.callers.is_empty() => {
                let caller = self.callers.remove(random.usize(..self.callers.len()));
                self.rig.engine().withdraw(caller.request);
            }
            11 => self
                .subscriptions
                .push(self.rig.subscribe(Scope::Readiness)),
            12 if !self.subscriptions.is_empty() => {
                self.rig
                    .engine()
                    .withdraw(self.subscriptions.remove(0).id());
            }
            13 if index == 0 => self.rig.node.kubelet = None,
            13 => self.restart_kubelet(),
            14 => self.set_registry(index > 0),
            15..19 => self.start_gate(),
            19 => self.set_cluster(CLUSTER_FAULTS[index % CLUSTER_FAULTS.len()]),
            20..22 => self.set_cluster(ClusterTruth::Well),
            22 if self.taint.is_none() => self.taint = Some(self.rig.subscribe(Scope::Readiness)),
            _ => self.ask(),
        }
    }

    /// Once all is well, the gate must open and the taint must go.
    pub fn recover(&mut self) {
        self.set_registry(true);
        self.set_cluster(ClusterTruth::Well);
        self.restart_kubelet();
        (0..self.plugins.len()).for_each(|index| self.replace(index));
        self.start_gate();
        for _ in 0..60 {
            if self.gate.is_none() && self.taint.is_none() {
                return;
            }
            self.pass(SECOND);
        }
        panic!("the gate stays shut, or the taint stays");
    }

    fn set(&mut self, index: usize, mode: Mode) {
        if self.plugins[index]
            .modes
            .0
            .last()
            .is_some_and(|(_, old)| *old != mode)
        {
            self.rig.node.set(&self.plugins[index].plugin, mode);
            self.note(index, mode);
        }
    }

    /// A successor takes the plugin's socket paths.
    fn replace(&mut self, index: usize) {
        self.rig.node.start(&self.plugins[index].plugin);
        self.note(index, Mode::Healthy);
    }

    fn note(&mut self, index: usize, mode: Mode) {
        self.plugins[index].modes.0.push((self.rig.now(), mode));
        self.first_busy.take_if(|_| index == 0);
    }

    /// It deletes the device plugins' sockets, and connects anew to the other plugins.
    fn restart_kubelet(&mut self) {
        self.set(2, Mode::Absent);
        let node = &mut self.rig.node;
        node.kubelet = Some(node.new_inode());
        for socket in node.sockets.values_mut() {
            socket.kubelet_connection = socket.kubelet_connection.map(|inode| inode + 100_000);
        }
    }

    fn set_registry(&mut self, is_readable: bool) {
        self.rig.node.registry_fault = (!is_readable).then_some(Code::Denied);
        (self.is_registry_readable.0).push((self.rig.now(), is_readable));
    }

    fn set_cluster(&mut self, truth: ClusterTruth) {
        if let Some(timeline) = &mut self.cluster {
            timeline.0.push((self.rig.now(), truth));
            self.api.show(truth.verdicts());
        }
    }

    fn start_gate(&mut self) {
        if self.gate.is_none() {
            let gate = Gate::new(self.rig.node.random.u32(1..=2), None, self.rig.now());
            self.gate = Some((gate, self.rig.subscribe(Scope::Readiness)));
        }
    }

    fn ask(&mut self) {
        let random = &mut self.rig.node.random;
        let own = random.bool().then(|| millis(random.u64(1..2500)));
        let services = [
            "liveness",
            "readiness",
            "readiness",
            "plugins",
            "a",
            "g",
            "nic",
        ];
        let service = random.choice(services).unwrap();
        let scope = self.rig.engine().scope(service).unwrap_or(Scope::Readiness);
        self.callers.push(Caller {
            time: self.rig.now(),
            patience: own.map_or(self.timeout, |own| own.min(self.timeout)),
            request: self.rig.request(scope.clone(), own),
            scope,
        });
    }
}
