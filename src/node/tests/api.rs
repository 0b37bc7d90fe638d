//! An API server that holds our Node, takes its patches, and fills the stores from JSON.

use serde_json::{Value, json};

use super::install::{DEVICE_PLUGINS, Install, Pod, REGISTRY, pod_spec};
use super::kubelet::Status;
use crate::kube::unary::{Error, Response};
use crate::kube::{AnyStore, ApiRequest, ApiStatus, SyncState};
use crate::verdict::{Code, Failure};

pub const LEDGER: &str = "ledger.plugprobe/Ok";

pub struct Api {
    pub node: Value,
    pub is_away: bool,
    /// The resource that it answers with 403.
    pub denied: Option<&'static str>,
    /// It applies the next patch, and its answer is lost.
    pub loses_answer: bool,
    /// The taints that another writer sets just before the next patch of the taints.
    pub racing_taints: Option<Value>,
    /// `METHOD RESOURCE` of each request but the lists.
    pub requests: Vec<String>,
    /// Their notes.
    pub events: Vec<String>,
    status: Status,
    pods: Vec<Pod>,
    /// The resources that have changed since they were last listed.
    changed: Vec<&'static str>,
}

impl Api {
    pub fn new() -> Self {
        let mut api = Self {
            node: Value::Null,
            is_away: false,
            denied: None,
            loses_answer: false,
            racing_taints: None,
            requests: Vec::new(),
            events: Vec::new(),
            status: Status::default(),
            pods: Vec::new(),
            changed: Vec::new(),
        };
        api.register_node("first");
        api
    }

    pub fn register_node(&mut self, uid: &str) {
        *self.edit_node() = json!({
            "metadata": {"name": "n1", "uid": uid, "annotations": {}},
            "spec": {"taints": []},
            "status": {"nodeInfo": {"kubeletVersion": "v1.34.3"}},
        });
        self.write_resources();
    }

    pub fn edit_node(&mut self) -> &mut Value {
        self.note_change("nodes");
        &mut self.node
    }

    fn note_change(&mut self, resource: &'static str) {
        if !self.changed.contains(&resource) {
            self.changed.push(resource);
        }
    }

    /// Empty if the Node has no condition.
    pub fn condition(&self, field: &str) -> &str {
        self.node["status"]["conditions"][0][field]
            .as_str()
            .unwrap_or_default()
    }

    pub fn count(&self, request: &str) -> usize {
        self.requests.iter().filter(|made| *made == request).count()
    }

    /// Takes what the kubelet and the controllers have written.
    pub fn update(&mut self, status: &Status, installs: &[Install]) {
        if *status != self.status {
            self.status = status.clone();
            self.write_resources();
            self.note_change("csinodes");
            self.note_change("resourceslices");
        }
        let pods = installs.iter().flat_map(|install| &install.pod);
        if !pods.clone().eq(&self.pods) {
            self.pods = pods.cloned().collect();
            self.note_change("pods");
        }
    }

    fn write_resources(&mut self) {
        for (name, (healthy, capacity)) in self.status.resources.clone() {
            let status = &mut self.edit_node()["status"];
            status["allocatable"][name] = healthy.to_string().into();
            status["capacity"][name] = capacity.to_string().into();
        }
    }

    /// Does the work of a list and a watch. Says whether the store has changed.
    pub fn fill(&mut self, store: &mut AnyStore) -> bool {
        let resource = store.kind.resource;
        let state = match self.refusal(resource) {
            _ if !store.is_wanted() => return false,
            Some(error) => SyncState::Failed(error.failure("listing", "list")),
            None => SyncState::Current,
        };
        let is_stale = state == SyncState::Current && self.changed.contains(&resource);
        if std::mem::replace(&mut store.sync_state, state.clone()) == state && !is_stale {
            return false;
        }
        if state == SyncState::Current {
            self.changed.retain(|changed| *changed != resource);
            store.begin_list();
            for object in self.list(resource) {
                store.stage(object.to_string().as_bytes()).unwrap();
            }
            store.commit_list();
        }
        true
    }

    fn list(&self, resource: &str) -> Vec<Value> {
        match resource {
            "nodes" => vec![self.node.clone()],
            "pods" => self.pods.iter().map(Pod::json).chain([watcher()]).collect(),
            "csinodes" => {
                let drivers = self
                    .status
                    .csi_drivers
                    .iter()
                    .map(|name| json!({"name": name}));
                vec![
                    json!({"metadata": {"name": "n1"}, "spec": {"drivers": drivers.collect::<Value>()}}),
                ]
            }
            _ => self
                .status
                .slices
                .iter()
                .map(|(driver, is_tainted)| slice(driver, *is_tainted))
                .collect(),
        }
    }

    fn refusal(&self, resource: &str) -> Option<Error> {
        if self.is_away {
            return Some(Error::Failed(Failure::new(
                Code::Refused,
                "the API server is away",
            )));
        }
        (self.denied == Some(resource)).then(|| refuse(403, ""))
    }

    pub fn answer(&mut self, request: &ApiRequest, installs: &[Install]) -> Response {
        let (parent, last) = request.target.rsplit_once('/').unwrap();
        let resource = match last {
            "status" => "nodes/status",
            "events" => last,
            _ => parent.rsplit('/').next().unwrap(),
        };
        self.requests.push(format!("{} {resource}", request.method));
        if let Some(error) = self.refusal(resource) {
            return Err(error);
        }
        let body: Value = request
            .body
            .as_ref()
            .map_or(Value::Null, |(_, text)| text.parse().unwrap());
        match resource {
            "daemonsets" => {
                let found = installs
                    .iter()
                    .find(|install| install.name == last)
                    .and_then(Install::daemon_set);
                return found
                    .map(|set| set.to_string().into())
                    .ok_or(refuse(404, "NotFound"));
            }
            "events" => {
                self.events.push(body["note"].as_str().unwrap().into());
                return Ok(Vec::new());
            }
            "nodes" => self.patch_taints(&body)?,
            _ => {
                let node = self.edit_node();
                node["status"]["conditions"] = body["status"]["conditions"].clone();
                node["metadata"]["annotations"] = body["metadata"]["annotations"].clone();
            }
        }
        if std::mem::take(&mut self.loses_answer) {
            return Err(refuse(504, "Timeout"));
        }
        Ok(self.node.to_string().into())
    }

    /// A JSON patch applies whole or not at all.
    fn patch_taints(&mut self, patch: &Value) -> Result<(), Error> {
        if let Some(taints) = self.racing_taints.take() {
            self.edit_node()["spec"]["taints"] = taints;
        }
        let mut node = self.node.clone();
        for step in patch.as_array().unwrap() {
            let path = step["path"].as_str().unwrap();
            if step["op"] == "remove" {
                let index = path.strip_prefix("/spec/taints/").unwrap().parse().unwrap();
                node["spec"]["taints"].as_array_mut().unwrap().remove(index);
            } else if node.pointer(path) != Some(&step["value"]) {
                return Err(refuse(422, "Invalid"));
            }
        }
        *self.edit_node() = node;
        Ok(())
    }
}

fn refuse(code: u16, reason: &str) -> Error {
    let body = json!({"reason": reason}).to_string();
    Error::Refused(ApiStatus::of_response(code, body.as_bytes()), None)
}

fn slice(driver: &str, is_tainted: bool) -> Value {
    let effect = if is_tainted { "NoSchedule" } else { "None" };
    let pool = json!({"name": "n1", "generation": 1, "resourceSliceCount": 1});
    let devices = json!([{"taints": [{"effect": effect}]}]);
    json!({"metadata": {"name": driver}, "spec": {"driver": driver, "nodeName": "n1", "pool": pool, "devices": devices}})
}

/// plugprobe's own pod.
fn watcher() -> Value {
    let mut spec = pod_spec(&[REGISTRY, DEVICE_PLUGINS]);
    spec["nodeName"] = "n1".into();
    json!({"metadata": {"name": "plugprobe", "namespace": "ns", "uid": "ours", "labels": {"plugprobe/watcher": "true"}}, "spec": spec})
}
