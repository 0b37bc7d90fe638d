//! Which Services get a port, and which endpoints count.

use serde_json::{Value, json};

use crate::SERVICES;
use crate::objects::{Edit, endpoint, free_port, service, slice, slice_of};
use crate::observe::{V4, V6, await_answer, await_port, is_closed};
use crate::support::node::Node;
use crate::support::socket::can_test_ipv6;

const A: &str = "10.244.0.1";
const B: &str = "10.244.0.2";

#[test]
fn an_endpoint_counts_if_it_is_local_and_not_unready() {
    let conditions = |value| endpoint(A).with("/conditions", value);
    let draining = json!({"ready": false, "serving": true, "terminating": true});
    let published = json!({"ready": true, "serving": false, "terminating": true});
    let one = |name, endpoint, count| (name, vec![slice(name, &[endpoint])], count);
    assert_counts(&[
        one("ready", endpoint(A), 1),
        one("unready", conditions(json!({"ready": false})), 0),
        one("ready-absent", conditions(json!({"serving": false})), 1),
        one("ready-null", conditions(json!({"ready": null})), 1),
        one("no-conditions", endpoint(A).without("/conditions"), 1),
        one("draining", conditions(draining), 0),
        one("published", conditions(published), 1),
        one("remote", endpoint(A).with("/nodeName", "n10"), 0),
        one("nowhere", endpoint(A).without("/nodeName"), 0),
        one("two-addresses", endpoint(A).with("/addresses", [A, B]), 1),
        one("no-address", endpoint(A).with("/addresses", json!([])), 0),
    ]);
}

#[test]
fn a_slice_counts_if_it_is_the_services_and_has_a_usable_port() {
    let with = |name, pointer, value: Value, count| {
        (name, vec![slice_of(name, 1).with(pointer, value)], count)
    };
    let labelled = |name, key| (name, vec![slice_of(name, 1).labelled(key, "")], 0);
    let mixed = json!([{"name": "all"}, {"name": "http", "port": 80}]);
    assert_counts(&[
        ("no-slice", vec![], 0),
        with("elsewhere", "/metadata/namespace", "other".into(), 0),
        with("unlabelled", "/metadata/labels", Value::Null, 0),
        with("empty-name", "/ports/0/name", "".into(), 1),
        with("null-name", "/ports/0/name", Value::Null, 0),
        with("null-number", "/ports/0/port", Value::Null, 0),
        with("zero", "/ports/0/port", 0.into(), 0),
        with("no-ports", "/ports", json!([]), 0),
        with("null-ports", "/ports", Value::Null, 0),
        with("one-usable", "/ports", mixed, 1),
        with("null-endpoints", "/endpoints", Value::Null, 0),
        with("fqdn", "/addressType", "FQDN".into(), 0),
        labelled("headless", "service.kubernetes.io/headless"),
    ]);
}

#[test]
fn an_address_counts_once_over_all_slices_and_ports() {
    let second = |name, endpoints: &[Value]| {
        slice(name, endpoints).with("/metadata/name", format!("{name}-2"))
    };
    let ports = json!([{"name": "a", "port": 1}, {"name": "b", "port": 2}]);
    let overlap = second("overlap", &[endpoint(B), endpoint("10.244.0.3")]);
    assert_counts(&[
        ("twice", vec![slice("twice", &vec![endpoint(A); 2])], 1),
        ("overlap", vec![slice_of("overlap", 2), overlap], 3),
        ("ports", vec![slice_of("ports", 2).with("/ports", ports)], 2),
        ("many", vec![slice_of("many", 250)], 250),
    ]);
}

#[test]
fn only_a_local_load_balancer_of_the_default_proxy_gets_a_port() {
    let edits: [fn(Value) -> Value; 7] = [
        |service| service.with("/spec/type", "NodePort"),
        |service| service.with("/spec/externalTrafficPolicy", "Cluster"),
        |service| service.without("/spec/healthCheckNodePort"),
        |service| service.labelled("service.kubernetes.io/service-proxy-name", "other"),
        |service| service.labelled("service.kubernetes.io/headless", ""),
        |service| (service.with("/spec/clusterIP", "None")).with("/spec/clusterIPs", ["None"]),
        |service| (service.with("/spec/clusterIP", "")).without("/spec/clusterIPs"),
    ];
    let ports = edits.map(|_| free_port());
    let edited =
        |(edit, port): (&fn(Value) -> Value, u16)| edit(service(&format!("s{port}"), port));
    let mut items: Vec<_> = edits.iter().zip(ports).map(edited).collect();
    let good = free_port();
    items.extend([service("zero", 0), service("web", good)]);

    let node = Node::new();
    let _server = node.serve_objects(SERVICES, &items);
    await_port(good, "web", 0);
    assert_eq!(ports.map(|port| is_closed(V4, port)), [true; 7]);
}

#[test]
fn each_family_is_counted_apart() {
    let [dual, four, six] = [(); 3].map(|()| free_port());
    let families = |service: Value, names: &[&str], addresses: &[&str]| {
        (service.with("/spec/ipFamilies", names))
            .with("/spec/clusterIPs", addresses)
            .with("/spec/clusterIP", addresses[0])
    };
    let both = ["10.96.0.9", "fd00::9"];
    let mut items = vec![
        families(service("dual", dual), &["IPv4", "IPv6"], &both),
        service("four", four),
        families(service("six", six), &["IPv6"], &both[1..]),
    ];
    for name in ["dual", "four", "six"] {
        // The first two are one address.
        let endpoints = ["fd00::1", "fd00:0::1", "fd00::2"].map(endpoint);
        let slice = slice(name, &endpoints).with("/addressType", "IPv6");
        let slice = slice.with("/metadata/name", format!("{name}-6"));
        items.extend([slice_of(name, 1), slice]);
    }
    let node = Node::new();
    let _server = node.serve_objects(SERVICES, &items);

    for (port, name, over_v4, over_v6) in [
        (dual, "dual", 1, 2),
        (four, "four", 1, 1),
        (six, "six", 2, 2),
    ] {
        await_port(port, name, over_v4);
        if can_test_ipv6() {
            await_answer(V6, port, name, over_v6, true);
        }
    }
}

/// Serves one Service for each case of name, slices and expected count.
#[track_caller]
fn assert_counts(cases: &[(&str, Vec<Value>, usize)]) {
    let ports: Vec<_> = cases.iter().map(|_| free_port()).collect();
    let mut items = Vec::new();
    for ((name, slices, _), port) in cases.iter().zip(&ports) {
        items.extend_from_slice(slices);
        items.push(service(name, *port));
    }
    let node = Node::new();
    let _server = node.serve_objects(SERVICES, &items);
    for ((name, _, count), port) in cases.iter().zip(ports) {
        await_port(port, name, *count);
    }
}
