//! One plugin's DaemonSet, its pod on our node, and the process in that pod.

use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::check::plugin::{DEVICE, DRA};
use crate::simulation::{FakeNode, FakePlugin, Mode};

/// Since the world began.
pub type Seconds = u64;

pub struct Install {
    /// Of the DaemonSet, which is in the namespace `ns`.
    pub name: &'static str,
    /// What the next pod will be.
    pub template: Template,
    pub is_installed: bool,
    pub selects_node: bool,
    /// A quota, or Pod Security, refuses new pods.
    pub is_blocked: bool,
    /// From a pod's creation to its container's start.
    pub time_to_start: Seconds,
    /// The process does not remove its sockets when it is stopped.
    pub leaves_sockets: bool,
    pub pod: Option<Pod>,
    pub pods_made: u32,
    /// The sockets of the process that is running.
    pub process: Option<FakePlugin>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    /// `None` for a device plugin.
    pub driver: Option<(&'static str, &'static str)>,
    /// A device plugin's resource and the name of its socket.
    pub resource: &'static str,
    pub socket: &'static str,
    pub folders: Vec<&'static str>,
    pub conduct: Conduct,
    /// The kind of its pods' owner, if they have one.
    pub owner: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conduct {
    Works,
    /// Its container is ready, and makes no socket.
    Idles,
    Hangs,
    /// It answers, and has no usable device.
    LacksDevices,
    /// It lives for this long, and is then down for that long.
    Crashes(Seconds, Seconds),
    /// The same for the plugin alone. Its container stays ready.
    Flaps(Seconds, Seconds),
    WaitsAtGate,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    name: String,
    owner: &'static str,
    pub template: Template,
    created: Seconds,
    pub stage: Stage,
    restarts: u32,
    /// The start and the end of the container's last life, and the reason for that end.
    last_life: Option<(Seconds, Seconds, &'static str)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    CreatingUntil(Seconds),
    RunningSince(Seconds),
    BackOffUntil(Seconds),
    /// With the time of its deletion.
    Terminating(Seconds),
    StuckTerminating(Seconds),
    Evicted,
}

pub const REGISTRY: &str = "/var/lib/kubelet/plugins_registry";
pub const DEVICE_PLUGINS: &str = "/var/lib/kubelet/device-plugins";

pub fn date(time: Seconds) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000 + time)
}

pub fn stamp(time: Seconds) -> String {
    humantime::format_rfc3339_seconds(date(time)).to_string()
}

impl Install {
    pub fn driver(
        name: &'static str,
        r#type: &'static str,
        driver: &'static str,
        folder: &'static str,
    ) -> Self {
        let mut install = Self::device(name, "");
        install.template.driver = Some((r#type, driver));
        install.template.folders = vec![REGISTRY, folder];
        install
    }

    pub fn device(name: &'static str, resource: &'static str) -> Self {
        Self {
            name,
            template: Template {
                driver: None,
                resource,
                socket: name,
                folders: vec![DEVICE_PLUGINS],
                conduct: Conduct::Works,
                owner: Some("DaemonSet"),
            },
            is_installed: true,
            selects_node: true,
            is_blocked: false,
            time_to_start: 10,
            leaves_sockets: false,
            pod: None,
            pods_made: 0,
            process: None,
        }
    }

    /// The name that the kubelet's errors use for it.
    pub fn plugin_name(&self) -> &'static str {
        self.template
            .driver
            .map_or(self.template.resource, |(_, driver)| driver)
    }

    pub fn is_wanted(&self) -> bool {
        self.is_installed && self.selects_node
    }

    pub fn roll_out(&mut self, conduct: Conduct, time: Seconds) {
        self.template.conduct = conduct;
        if let Some(pod) = &mut self.pod {
            pod.stage = Stage::Terminating(time);
        }
    }

    /// The pod that is running begins to act so, and so will its successors.
    pub fn turn(&mut self, conduct: Conduct) {
        self.template.conduct = conduct;
        self.pod
            .iter_mut()
            .for_each(|pod| pod.template.conduct = conduct);
    }

    pub fn set_stage(&mut self, stage: Stage) {
        self.pod.as_mut().unwrap().stage = stage;
    }

    /// The container ends for `reason`, and goes on to `next`. Its sockets stay, dead.
    pub fn kill(&mut self, reason: &'static str, next: Stage, node: &mut FakeNode, time: Seconds) {
        if let Some(pod) = &mut self.pod
            && let Stage::RunningSince(since) = pod.stage
        {
            (pod.last_life, pod.stage) = (Some((since, time, reason)), next);
        }
        self.end_process(Mode::Dead, node);
    }

    fn end_process(&mut self, mode: Mode, node: &mut FakeNode) {
        if let Some(plugin) = self.process.take() {
            node.set(&plugin, mode);
        }
    }

    /// What the DaemonSet's controller and the container runtime do at `time`.
    pub fn step(&mut self, is_kept_away: bool, node: &mut FakeNode, time: Seconds) {
        let is_wanted = self.is_wanted();
        if self.pod.is_none() && is_wanted && !self.is_blocked && !is_kept_away {
            self.pods_made += 1;
            self.pod = Some(Pod {
                name: format!("{}-{}", self.name, self.pods_made),
                owner: self.name,
                template: self.template.clone(),
                created: time,
                stage: Stage::CreatingUntil(time + self.time_to_start),
                restarts: 0,
                last_life: None,
            });
        }
        let Some(pod) = &mut self.pod else {
            return;
        };
        match (pod.stage, pod.template.conduct) {
            (Stage::Terminating(since), _) if time > since + 5 => self.pod = None,
            (Stage::Terminating(_) | Stage::StuckTerminating(_), _) => {}
            _ if !is_wanted => pod.stage = Stage::Terminating(time),
            (Stage::CreatingUntil(_), Conduct::WaitsAtGate) => {}
            (Stage::CreatingUntil(end) | Stage::BackOffUntil(end), _) if end <= time => {
                pod.restarts += u32::from(pod.last_life.is_some());
                pod.stage = Stage::RunningSince(time);
            }
            (Stage::RunningSince(since), Conduct::Crashes(life, pause)) if since + life <= time => {
                self.kill("Error", Stage::BackOffUntil(time + pause), node, time);
            }
            _ => {}
        }
        self.run_process(node, time);
    }

    fn run_process(&mut self, node: &mut FakeNode, time: Seconds) {
        let running = self.pod.as_ref().and_then(|pod| match pod.stage {
            // A plugin takes a moment to listen.
            Stage::RunningSince(since) if since < time => Some((&pod.template, time - since)),
            _ => None,
        });
        let Some((template, age)) = running else {
            let mode = if self.leaves_sockets {
                Mode::Dead
            } else {
                Mode::Absent
            };
            return self.end_process(mode, node);
        };
        let mode = match template.conduct {
            Conduct::Idles => return self.end_process(Mode::Absent, node),
            Conduct::Flaps(life, pause) if age % (life + pause) >= life => {
                return self.end_process(Mode::Dead, node);
            }
            Conduct::Hangs => Mode::Frozen,
            _ => Mode::Healthy,
        };
        let plugin = self.process.get_or_insert_with(|| template.plugin());
        // A device plugin makes its socket again when a new kubelet has deleted it.
        if node
            .sockets
            .get(Path::new(plugin.socket()))
            .is_none_or(|socket| socket.mode != mode)
        {
            node.set(plugin, mode);
        }
    }

    /// `None` if there is no such DaemonSet.
    pub fn daemon_set(&self) -> Option<Value> {
        let mut spec = self.template.spec();
        if !self.selects_node {
            spec["nodeSelector"] = json!({"has": "gpus"});
        }
        let metadata = json!({"name": self.name, "namespace": "ns"});
        self.is_installed
            .then(|| json!({"metadata": metadata, "spec": {"template": {"spec": spec}}}))
    }
}

impl Template {
    fn plugin(&self) -> FakePlugin {
        let Some((r#type, driver)) = self.driver else {
            return FakePlugin::device(self.socket);
        };
        let service = if r#type == DRA {
            "dra.sock"
        } else {
            "csi.sock"
        };
        let mut plugin = FakePlugin::registered(
            r#type,
            driver,
            &format!("{}-reg.sock", driver.replace('/', "-")),
            service,
        );
        plugin.info.endpoint = plugin.service.replacen("/k/", "/var/lib/kubelet/", 1);
        plugin
    }

    /// Of a plugin that serves devices by the older API.
    pub fn served_resource(&self) -> Option<&'static str> {
        match self.driver {
            None => Some(self.resource),
            Some((r#type, name)) => (r#type == DEVICE).then_some(name),
        }
    }

    fn spec(&self) -> Value {
        pod_spec(&self.folders)
    }
}

pub fn pod_spec(folders: &[&str]) -> Value {
    let volumes = folders
        .iter()
        .map(|path| json!({"name": path, "hostPath": {"path": path}}));
    let mounts = folders.iter().map(|path| json!({"name": path}));
    json!({
        "volumes": volumes.collect::<Value>(),
        "containers": [{"volumeMounts": mounts.collect::<Value>()}],
    })
}

impl Pod {
    pub fn json(&self) -> Value {
        let is_running = matches!(self.stage, Stage::RunningSince(_));
        let state = match self.stage {
            Stage::RunningSince(since) => json!({"running": {"startedAt": stamp(since)}}),
            Stage::BackOffUntil(_) => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
            _ => json!({"waiting": {"reason": "ContainerCreating"}}),
        };
        let last = self.last_life.map(|(start, end, reason)| {
            json!({"terminated": {"startedAt": stamp(start), "finishedAt": stamp(end), "reason": reason, "exitCode": 2}})
        });
        let ready = if is_running { "True" } else { "False" };
        let owners = self
            .template
            .owner
            .map(|kind| json!([{"kind": kind, "name": self.owner}]));
        let mut pod = json!({
            "metadata": {"name": self.name, "namespace": "ns", "uid": format!("uid-of-{}", self.name), "ownerReferences": owners},
            "spec": self.template.spec(),
            "status": {
                "phase": "Running",
                "startTime": stamp(self.created),
                "conditions": [{"type": "Ready", "status": ready}],
                "containerStatuses": [
                    {"name": "plugin", "ready": is_running, "restartCount": self.restarts, "state": state, "lastState": last},
                ],
            },
        });
        pod["spec"]["nodeName"] = "n1".into();
        match (self.stage, self.template.conduct) {
            (Stage::Terminating(since) | Stage::StuckTerminating(since), _) => {
                pod["metadata"]["deletionTimestamp"] = stamp(since + 30).into();
            }
            (Stage::Evicted, _) => pod["status"] = json!({"phase": "Failed", "reason": "Evicted"}),
            (_, Conduct::WaitsAtGate) => {
                pod["status"]["initContainerStatuses"] =
                    json!([{"name": "plugprobe-gate", "state": {"running": {}}}]);
            }
            _ => {}
        }
        pod
    }
}
