//! Kubernetes objects as the API server prints them, and the file that holds them.

use std::fs;
use std::net::UdpSocket;

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::FILE;
use crate::observe::await_source;
use crate::support::node::Node;
use crate::support::server::Server;

pub trait Edit {
    /// Sets the field at a JSON pointer, whose parent must exist.
    fn with(self, pointer: &str, value: impl Into<Value>) -> Self;
    fn without(self, pointer: &str) -> Self;
    fn labelled(self, key: &str, value: &str) -> Self;
}

impl Edit for Value {
    fn with(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        self.pointer_mut(parent).expect(pointer)[key] = value.into();
        self
    }

    fn without(mut self, pointer: &str) -> Self {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        let parent = self.pointer_mut(parent).and_then(Value::as_object_mut);
        parent.expect(pointer).remove(key).expect(pointer);
        self
    }

    fn labelled(mut self, key: &str, value: &str) -> Self {
        self["metadata"]["labels"][key] = value.into();
        self
    }
}

pub fn node(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "uid": format!("uid-{name}"), "resourceVersion": "1"},
        "spec": {}, "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// A pod labelled `app=APP`, and named after that and its node.
pub fn pod(app: &str, node: &str, ready: bool) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": metadata(&format!("{app}-{node}"), json!({"app": app})),
        "spec": {"nodeName": node, "containers": [{"name": app}]},
        "status": {
            "phase": "Running",
            "conditions": [
                {"type": "Initialized", "status": "True"},
                {"type": "Ready", "status": if ready { "True" } else { "False" }},
            ],
            "containerStatuses": [{"name": app, "ready": ready}],
        },
    })
}

/// An IPv4 Service that asks for a health port.
pub fn service(name: &str, port: u16) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": metadata(name, json!({})),
        "spec": {
            "type": "LoadBalancer", "externalTrafficPolicy": "Local", "healthCheckNodePort": port,
            "clusterIP": "10.96.0.9", "clusterIPs": ["10.96.0.9"], "ipFamilies": ["IPv4"],
            "ports": [{"name": "http", "port": 80, "protocol": "TCP"}],
        },
    })
}

pub fn slice(service: &str, endpoints: &[Value]) -> Value {
    let labels = json!({"kubernetes.io/service-name": service});
    json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": metadata(&format!("{service}-1"), labels),
        "addressType": "IPv4",
        "ports": [{"name": "http", "port": 8080, "protocol": "TCP"}],
        "endpoints": endpoints,
    })
}

/// A slice with this many ready endpoints on `n1`.
pub fn slice_of(service: &str, count: u8) -> Value {
    let one = |host| endpoint(&format!("10.244.0.{host}"));
    slice(service, &(1..=count).map(one).collect::<Vec<_>>())
}

pub fn endpoint(address: &str) -> Value {
    json!({
        "addresses": [address], "nodeName": "n1",
        "conditions": {"ready": true, "serving": true, "terminating": false},
    })
}

/// Grows an object with an annotation until its compact JSON has exactly `size` bytes.
pub fn padded(object: Value, size: usize) -> Value {
    let object = object.with("/metadata/annotations", json!({"padding": ""}));
    let padding = "x".repeat(size - object.to_string().len());
    object.with("/metadata/annotations/padding", padding)
}

fn metadata(name: &str, labels: Value) -> Value {
    json!({
        "name": name, "namespace": "shop", "uid": format!("uid-{name}"),
        "resourceVersion": "1", "labels": labels,
    })
}

/// What `kubectl get -o json` prints, in which `items` comes before `kind`.
pub fn document(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": ""}})
}

impl Node {
    pub fn set_objects(&self, items: &[Value]) {
        self.replace("objects.json", document(items).to_string());
    }

    /// Replaces a file in one step.
    pub fn replace(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::rename(self.write("next", contents), self.path(name)).unwrap();
    }

    /// `serve`, once it has read these objects.
    #[track_caller]
    pub fn serve_objects(&self, arguments: &str, items: &[Value]) -> Server {
        self.set_objects(items);
        let server = self.serve(&format!("{FILE} {arguments}"));
        await_source(&server);
        server
    }
}

/// A TCP port that is free and stays so: it lies below the range that the kernel hands out, and
/// the UDP port of the same number, held until exit, tells other tests that it is taken.
pub fn free_port() -> u16 {
    let claim = |port: &u16| {
        let claim = UdpSocket::bind(("127.0.0.1", *port));
        // It never listens, so a copy in a half-started child is in nobody's way.
        let trial = TcpSocket::new_v4().unwrap();
        trial.set_reuseaddr(true).unwrap();
        let free = claim.is_ok() && trial.bind(([0; 4], *port).into()).is_ok();
        std::mem::forget(claim);
        free
    };
    let start = fastrand::u16(20_000..28_000);
    (start..30_000).find(claim).expect("no free port")
}
