//! What the full watch of one node costs that node and the API server.

use serde_json::{Value, json};

use crate::node_api::NodeApi;
use crate::node_objects::{
    DEVICE_PLUGINS, REGISTRY, csi_node_with, node_with, plugin_pod, slice_with, tainted,
};
use crate::objects::Edit;
use crate::support::node::Node;
use crate::support::plugin::{Layout, PREPARE, Plugin};
use crate::support::{eventually, leave_time};

const FULL_WATCH: &str = "plugins:require=dra0.io,require=a.io/gpu --cluster-view --plugin-pods \
    --node-condition Ok --condition-grace 90s --remove-taint ours --interval 200ms";

/// Gives the pod the environment and the managed fields that make a real one about 12 KiB.
fn full_size(mut pod: Value) -> Value {
    let (mut variables, mut fields) = (Vec::new(), json!({}));
    for number in 0..70 {
        let name = format!("SERVICE_SETTING_{number}");
        fields[format!("k:{{\"name\":\"{name}\"}}")] =
            json!({".": {}, "f:name": {}, "f:value": {}});
        variables
            .push(json!({"name": name, "value": "https://service.example.com:8443/a/long/path"}));
    }
    pod["spec"]["containers"][0]["env"] = variables.into();
    let managed = json!([{"manager": "kube-controller-manager", "fieldsV1": {"f:env": fields}}]);
    pod.with("/metadata/managedFields", managed)
}

/// 20 plugins of all three types, each with its pod, and their objects.
fn install_plugins(api: &NodeApi) -> Vec<Plugin> {
    let (host, mut plugins, mut csi_names) = (api.host(), Vec::new(), Vec::new());
    for number in 0..20 {
        let kind = ["dra", "csi", "device"][number % 3];
        let name = format!("{kind}{number}.io");
        plugins.push(match kind {
            "dra" => {
                api.set(slice_with(&name, 8));
                Layout::plain(host.root(), &name).start()
            }
            "csi" => {
                csi_names.push(name.clone());
                Layout::csi(host.root(), &name).start()
            }
            _ => Plugin::device(&host.path(&format!("device-plugins/{name}.sock"))),
        });
        let folder = host.path(&format!("plugins/{name}"));
        api.set(full_size(match kind {
            "device" => plugin_pod(&name, &[DEVICE_PLUGINS]),
            _ => plugin_pod(&name, &[REGISTRY, folder.to_str().unwrap()]),
        }));
    }
    api.set(csi_node_with(&csi_names));
    plugins
}

fn full_node() -> (NodeApi, Vec<Plugin>) {
    let api = NodeApi::start(&[tainted(node_with(&[("a.io/gpu", "8", "8")]))]);
    let plugins = install_plugins(&api);
    (api, plugins)
}

#[test]
fn at_rest_there_is_one_watch_of_each_kind_by_this_nodes_name_and_no_request() {
    let (api, plugins) = full_node();
    let _server = api.serve(FULL_WATCH);
    api.await_condition("True");
    eventually("the taint is lifted", || api.taints() == ["theirs"]);
    let kinds = ["csinodes", "nodes", "pods", "resourceslices"];
    eventually("all are watched", || api.watches() == kinds);
    eventually("the requests end", || {
        let before = api.state().requests.len();
        plugins[0].await_calls(PREPARE, plugins[0].count(PREPARE) + 10);
        api.state().requests.len() == before
    });

    let mut reads = api.state().requests.clone();
    reads.retain(|request| request.starts_with("LIST") || request.starts_with("WATCH"));
    reads.sort();
    let selected = [
        "csinodes metadata.name=n1",
        "nodes metadata.name=n1",
        "pods spec.nodeName=n1",
        "resourceslices spec.nodeName=n1",
    ];
    let expected = ["LIST", "WATCH"].map(|verb| selected.map(|rest| format!("{verb} {rest}")));
    assert_eq!(reads, expected.concat());
}

#[test]
fn with_250_pods_and_20_plugins_it_stays_under_8_mib() {
    let idle = Node::new().serve("plugins:").process.resident_kib();
    let (api, _plugins) = full_node();
    let app = |number| full_size(plugin_pod(&format!("app-{number}"), &["/var/log"]));
    assert!(app(0).to_string().len() > 11 * 1024);
    (0..230).for_each(|number| api.set(app(number)));
    let server = api.serve(FULL_WATCH);
    api.await_condition("True");

    // Every pod changes, and the last event shows that all have been read.
    (0..230).for_each(|number| api.set(app(number).labelled("version", "2")));
    api.set(plugin_pod("last", &[REGISTRY]));
    server.await_pass("pod/sys/last");
    // The argument itself, the plugins, their pods, the resource and the last pod.
    let checks = server.status()["checks"].as_array().unwrap().len();
    assert_eq!(checks, 1 + 20 + 20 + 1 + 1);
    assert_eq!(server.get("/metrics").status, 200);
    leave_time();
    server.process.assert_peak_under(8 * 1024, idle);
}
