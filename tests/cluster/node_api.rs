//! An API server that holds the objects of the node `n1` and answers by itself, for tests in which
//! the order of the requests does not matter.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread;

use serde_json::Value;

use crate::api::{Api, Request, Stream, event, status};
use crate::objects::Edit;
use crate::support::node::Node;
use crate::support::server::Server;
use crate::support::{millis, poll};

pub struct NodeApi {
    api: Arc<Api>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// By resource and name.
    objects: BTreeMap<(String, String), Value>,
    /// Every change, with its resource. The count of changes is the resource version.
    changes: Vec<(String, String)>,
    watches: Vec<(String, Stream)>,
    /// The status with which each resource's lists and watches are refused.
    refusals: BTreeMap<String, u16>,
    /// Each request as `VERB RESOURCE`, and then its field selector if it has one.
    pub requests: Vec<String>,
    /// Each condition that was written.
    pub conditions: Vec<Value>,
    pub events: Vec<Value>,
}

impl NodeApi {
    pub fn start(objects: &[Value]) -> Self {
        let (api, state) = (Arc::new(Api::tls()), Arc::<Mutex<State>>::default());
        let this = Self { api, state };
        objects.iter().for_each(|object| this.set(object.clone()));
        let (api, state) = (Arc::downgrade(&this.api), this.state.clone());
        thread::spawn(move || answer_until_dropped(&api, &state));
        this
    }

    pub fn host(&self) -> &Node {
        &self.api.node
    }

    pub fn flags(&self) -> String {
        format!("{} --node-name n1", self.api.flags())
    }

    #[track_caller]
    pub fn serve(&self, arguments: &str) -> Server {
        self.host().serve(&format!("{} {arguments}", self.flags()))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn set(&self, object: Value) {
        self.state().set(object);
    }

    pub fn delete(&self, object: &Value) {
        let mut state = self.state();
        let old = state.objects.remove(&key(object)).unwrap();
        state.announce("DELETED", old);
    }

    /// Ends the resource's watches, and refuses its lists and watches until [`Self::allow`].
    pub fn refuse(&self, resource: &str, code: u16) {
        let mut state = self.state();
        state.refusals.insert(resource.into(), code);
        for (_, watch) in state.watches.extract_if(.., |(own, _)| own == resource) {
            watch.error(status(code, "not now"));
        }
    }

    pub fn allow(&self, resource: &str) {
        self.state().refusals.remove(resource);
    }

    /// The resource of each watch that is open, sorted.
    pub fn watches(&self) -> Vec<String> {
        let state = self.state();
        let open = state.watches.iter().filter(|own| !own.1.is_abandoned());
        let mut resources: Vec<_> = open.map(|own| own.0.clone()).collect();
        resources.sort();
        resources
    }

    /// The keys of the Node's taints.
    pub fn taints(&self) -> Vec<String> {
        let node = self.state().node();
        let taints = node["spec"]["taints"].as_array().into_iter().flatten();
        (taints.map(|taint| taint["key"].as_str().unwrap().into())).collect()
    }

    /// The condition's status at each change. A write for the ledger alone repeats the status.
    pub fn statuses(&self) -> Vec<String> {
        let status = |condition: &Value| condition["status"].as_str().unwrap().into();
        let mut statuses: Vec<_> = self.state().conditions.iter().map(status).collect();
        statuses.dedup();
        statuses
    }

    /// Waits until the last condition that was written has this status, and returns it.
    #[track_caller]
    pub fn await_condition(&self, status: &str) -> Value {
        let last = || self.state().conditions.last().cloned();
        match poll(|| last().filter(|last| last["status"] == status)) {
            Some(condition) => condition,
            None => panic!("never {status}: {:?}", last()),
        }
    }
}

fn answer_until_dropped(api: &Weak<Api>, state: &Mutex<State>) {
    while let Some(request) = api.upgrade().map(|api| api.take("")) {
        match request {
            Some(request) => state.lock().unwrap().answer(request),
            None => thread::sleep(millis(5)),
        }
    }
}

fn key(object: &Value) -> (String, String) {
    let resource = object["kind"].as_str().unwrap().to_lowercase() + "s";
    let name = object["metadata"]["name"].as_str().unwrap();
    (resource, name.into())
}

impl State {
    pub fn node(&self) -> Value {
        self.objects[&("nodes".into(), "n1".into())].clone()
    }

    fn set(&mut self, object: Value) {
        let old = self.objects.insert(key(&object), object.clone());
        self.announce(old.map_or("ADDED", |_| "MODIFIED"), object);
    }

    fn announce(&mut self, kind: &str, object: Value) {
        let (resource, _) = key(&object);
        let line = event(kind, object, &(self.changes.len() + 1).to_string());
        for (_, watch) in self.watches.iter().filter(|(own, _)| *own == resource) {
            watch.send(line.clone());
        }
        self.changes.push((resource, line));
    }

    fn answer(&mut self, request: Request) {
        let resource = request.path().rsplit('/').next().unwrap().to_owned();
        let verb = match (request.head.method.as_str(), request.query("watch")) {
            ("GET", Some(_)) => "WATCH",
            ("GET", None) if resource != "n1" && !request.path().contains("/daemonsets/") => "LIST",
            (method, _) => method,
        };
        let selector = request.query("fieldSelector").unwrap_or("");
        let line = format!("{verb} {resource} {selector}");
        self.requests.push(line.trim_end().into());
        let body = serde_json::from_slice(&request.body).unwrap_or_default();
        match (verb, self.refusals.get(&resource)) {
            (_, Some(code)) => request.refuse(*code, "not now"),
            ("LIST", _) => {
                let own = self.objects.iter().filter(|(key, _)| key.0 == resource);
                let items: Vec<_> = own.map(|(_, object)| object.clone()).collect();
                request.page(&items, &self.changes.len().to_string(), "");
            }
            ("WATCH", _) => {
                let seen = request.query("resourceVersion").unwrap().parse().unwrap();
                let watch = request.stream();
                let missed = self.changes.iter().skip(seen);
                (missed.filter(|own| own.0 == resource)).for_each(|own| watch.send(own.1.clone()));
                self.watches.push((resource, watch));
            }
            ("POST", _) => {
                self.events.push(body);
                request.respond(201, &[], "{}");
            }
            ("PATCH", _) => match self.patched(&body) {
                Some(node) => {
                    request.respond(200, &[], &node.to_string());
                    self.set(node);
                }
                None => request.refuse(422, "a test of the patch has failed"),
            },
            _ if resource == "n1" => request.respond(200, &[], &self.node().to_string()),
            _ => match self.objects.get(&("daemonsets".into(), resource)) {
                Some(daemon_set) => request.respond(200, &[], &daemon_set.to_string()),
                None => request.respond(
                    404,
                    &[],
                    &status(404, "not found")
                        .with("/reason", "NotFound")
                        .to_string(),
                ),
            },
        }
    }

    /// The Node after a merge of one condition and its ledger, or after a JSON patch of tests and removals.
    fn patched(&mut self, patch: &Value) -> Option<Value> {
        let mut node = self.node();
        if let Some(new) = patch.pointer("/status/conditions/0") {
            let conditions = node["status"]["conditions"].as_array_mut()?;
            conditions.retain(|old| old["type"] != new["type"]);
            conditions.push(new.clone());
            self.conditions.push(new.clone());
            node["metadata"]["annotations"] = patch["metadata"]["annotations"].clone();
        }
        for step in patch.as_array().into_iter().flatten() {
            let path = step["path"].as_str()?;
            if step["op"] == "test" {
                node.pointer(path).filter(|own| **own == step["value"])?;
            } else {
                let (list, index) = path.rsplit_once('/')?;
                let list = node.pointer_mut(list)?.as_array_mut()?;
                list.remove(index.parse().ok()?);
            }
        }
        Some(node)
    }
}
