//! The life of a Service's health port, and what it says on the wire.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::api::Api;
use crate::objects::{free_port, service, slice_of};
use crate::observe::{
    V4, assert_port, at, await_answer, await_closed, await_port, await_source, body, is_closed,
    logged,
};
use crate::support::http::{Connection, request};
use crate::support::node::Node;
use crate::support::plugin::{CSI_PROBE, Plugin};
use crate::support::server::Server;
use crate::support::{assert_mentions, leave_time, millis, os};
use crate::{FILE, SERVICES};

/// A server whose Service `web` has one local endpoint, and its port.
fn serve_web(node: &Node, arguments: &str) -> (Server, u16) {
    let port = free_port();
    let items = [service("web", port), slice_of("web", 1)];
    let server = node.serve_objects(&format!("{SERVICES} {arguments}"), &items);
    (server, port)
}

#[test]
fn any_method_and_path_get_kube_proxys_bytes() {
    let node = Node::new();
    let (_server, port) = serve_web(&node, "");
    await_port(port, "web", 1);

    let mut connection = Connection::open(&at(V4, port));
    for (method, path) in [
        ("GET", "/"),
        ("HEAD", "/x"),
        ("POST", "/metrics"),
        ("OPTIONS", "/a?b"),
    ] {
        connection.send(&request(method, path));
        let answer = match method {
            "HEAD" => connection.receive_head(),
            _ => connection.receive(),
        };
        let date = answer.header("Date").expect("no Date");
        assert!(date.len() == 29 && date.ends_with(" GMT"), "{date}");
        let head = format!(
            "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\
             X-Content-Type-Options: nosniff\r\nX-Load-Balancing-Endpoint-Weight: 1\r\n\
             Date: {date}\r\nContent-Length: 111\r\n\r\n"
        );
        assert_eq!(answer.head, head, "{method}");
        assert!(method == "HEAD" || answer.body == body("web", 1, true));
    }
}

#[test]
fn a_port_opens_follows_its_endpoints_moves_and_closes() {
    let node = Node::new();
    let (first, second) = (free_port(), free_port());
    let _server = node.serve_objects(SERVICES, &[slice_of("web", 2)]);
    assert!(is_closed(V4, first));

    node.set_objects(&[service("web", first), slice_of("web", 2)]);
    await_port(first, "web", 2);
    node.set_objects(&[service("web", first)]);
    await_port(first, "web", 0);

    node.set_objects(&[service("web", second), slice_of("web", 3)]);
    await_port(second, "web", 3);
    assert!(is_closed(V4, first));

    node.set_objects(&[slice_of("web", 3)]);
    await_closed(second);
}

#[test]
fn a_kept_connection_sees_changes_and_ends_with_its_service() {
    let node = Node::new();
    let (_server, port) = serve_web(&node, "");
    await_port(port, "web", 1);
    let mut connection = Connection::open(&at(V4, port));
    connection.send(&request("GET", "/"));
    assert_eq!(connection.receive().status, 200);

    node.set_objects(&[service("web", port)]);
    await_port(port, "web", 0);
    connection.send(&request("GET", "/"));
    assert_eq!(connection.receive().status, 503);

    node.set_objects(&[]);
    connection.assert_closes();
}

#[test]
fn two_services_swap_ports_without_a_failed_bind() {
    let node = Node::new();
    let (first, second) = (free_port(), free_port());
    let items = |a, b| [service("a", a), service("b", b), slice_of("a", 1)];
    let server = node.serve_objects(SERVICES, &items(first, second));
    await_port(first, "a", 1);

    node.set_objects(&items(second, first));
    await_port(first, "b", 0);
    assert_port(second, "a", 1);
    assert_eq!(logged(&server, "in use"), 0);
}

#[test]
fn a_port_passes_to_a_service_that_arrived_before_the_old_one_left() {
    let (api, port) = (Api::tls(), free_port());
    let _server = api.serve(SERVICES);
    let services = api.sync("services", &[service("old", port)]);
    let _slices = api.sync("endpointslices", &[slice_of("new", 1)]);
    await_port(port, "old", 0);

    services.event("ADDED", service("new", port), "11");
    services.event("DELETED", service("old", port), "12");
    await_port(port, "new", 1);
}

#[test]
fn a_failed_bind_is_logged_once_retried_and_disturbs_nobody() {
    let node = Node::new();
    let (taken, free) = (free_port(), free_port());
    let holder = TcpListener::bind((V4, taken)).unwrap();
    let server = node.serve_objects(SERVICES, &[service("a", taken), service("b", free)]);
    let line = server.process.await_log("in use");
    assert_mentions(&line, &["shop/a", &taken.to_string()]);
    await_port(free, "b", 0);
    server.check("readiness").assert_serving();

    // Two retries must pass in silence.
    std::thread::sleep(millis(4500));
    os::shut_down(&holder);
    drop(holder);
    await_port(taken, "a", 0);
    assert_eq!(logged(&server, "in use"), 1);
}

#[test]
fn a_failed_bind_posts_one_warning_event() {
    for api in [Api::tls(), Api::plain()] {
        let port = free_port();
        let _holder = TcpListener::bind((V4, port)).unwrap();
        let _server = api.serve(SERVICES);
        let _services = api.sync("services", &[service("web", port)]);
        let _slices = api.sync("endpointslices", &[]);

        let post = api.next("/apis/events.k8s.io/v1/namespaces/shop/events");
        assert_eq!(post.head.method, "POST");
        assert_eq!(post.header("content-type"), Some("application/json"));
        let event: Value = serde_json::from_slice(&post.body).unwrap();
        for (pointer, expected) in [
            ("/apiVersion", "events.k8s.io/v1"),
            ("/kind", "Event"),
            ("/metadata/namespace", "shop"),
            ("/type", "Warning"),
            ("/reason", "FailedToStartServiceHealthcheck"),
            ("/action", "Listen"),
            ("/regarding/kind", "Service"),
            ("/regarding/namespace", "shop"),
            ("/regarding/name", "web"),
            ("/regarding/uid", "uid-web"),
        ] {
            assert_eq!(event.pointer(pointer), Some(&json!(expected)), "{pointer}");
        }
        let note = format!("node n1 failed to start healthcheck \"shop/web\" on port {port}: ");
        assert_mentions(event["note"].as_str().unwrap(), &[&note, "in use"]);
        let time = event["eventTime"].as_str().unwrap();
        let shape = time.replace(|c: char| c.is_ascii_digit(), "0");
        assert_eq!(shape, "0000-00-00T00:00:00.000000Z");
        post.respond(201, &[], &event.to_string());

        std::thread::sleep(millis(2500));
        assert!(api.take("events").is_none(), "a retry posted again");
    }
}

#[test]
fn a_refused_event_is_logged_and_costs_no_readiness() {
    let (api, port) = (Api::tls(), free_port());
    let _holder = TcpListener::bind((V4, port)).unwrap();
    let server = api.serve(SERVICES);
    let _services = api.sync("services", &[service("web", port)]);
    let _slices = api.sync("endpointslices", &[]);
    await_source(&server);

    api.next("events").refuse(403, "events is forbidden");
    server.process.await_log("grant create on events");
    server.check("readiness").assert_serving();
}

#[test]
fn no_port_opens_before_both_lists_are_complete() {
    let (api, port) = (Api::tls(), free_port());
    let server = api.serve(SERVICES);
    let _services = api.sync("services", &[service("web", port)]);
    leave_time();
    assert!(is_closed(V4, port));
    assert_eq!(server.get("/readyz").status, 503);
    server.check("liveness").assert_serving();

    let _slices = api.sync("endpointslices", &[slice_of("web", 1)]);
    await_port(port, "web", 1);
}

#[test]
fn proxy_health_follows_the_given_checks_unasked() {
    let node = Node::new();
    let plugin = Plugin::csi(&node.path("csi.sock"), Some(true));
    plugin.hold(CSI_PROBE);
    let (_server, port) = serve_web(&node, "--interval 50ms --timeout 1m csi:$ROOT/csi.sock");
    await_answer(V4, port, "web", 1, false);

    plugin.release(CSI_PROBE);
    await_answer(V4, port, "web", 1, true);
    plugin.set_ready(false);
    await_answer(V4, port, "web", 1, false);
    plugin.set_ready(true);
    await_answer(V4, port, "web", 1, true);
}

#[test]
fn proxy_health_is_liveness_so_grace_applies() {
    let node = Node::new();
    let (server, port) = serve_web(&node, "--interval 50ms --grace 1h csi:$ROOT/absent.sock");
    assert_mentions(server.check("readiness").reason(), &["missing"]);
    await_answer(V4, port, "web", 1, true);
}

#[test]
fn more_ports_open_than_the_soft_descriptor_limit_allows() {
    let node = Node::new();
    let ports: Vec<_> = (0..100).map(|_| free_port()).collect();
    let named = |port: &u16| service(&format!("s{port}"), *port);
    node.set_objects(&ports.iter().map(named).collect::<Vec<_>>());
    let serve = node.serve_command(&format!("{FILE} {SERVICES}"));
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "ulimit -Sn 40 && exec \"$@\"", "sh"]);
    let _server = Server::start(shell.arg(serve.get_program()).args(serve.get_args()));
    for port in ports {
        await_port(port, &format!("s{port}"), 0);
    }
}

#[test]
fn sigterm_ends_it_despite_a_kept_connection_and_a_successor_binds_at_once() {
    let node = Node::new();
    let (server, port) = serve_web(&node, "");
    await_port(port, "web", 1);
    let mut connection = Connection::open(&at(V4, port));
    connection.send(&request("GET", "/"));
    connection.receive();
    server.stop();

    let successor = node.serve(&format!("{FILE} {SERVICES}"));
    await_port(port, "web", 1);
    assert_eq!(logged(&successor, "in use"), 0);
}
