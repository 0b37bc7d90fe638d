//! More Services, callers, nodes and array elements than fit at once.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpListener;

use http::Method;
use serde_json::{Value, json};

use crate::api::Api;
use crate::objects::{Edit, document, endpoint, free_port, node, service, slice, slice_of};
use crate::observe::{V4, ask, at, await_loss, await_port, await_source, logged};
use crate::support::call::Call;
use crate::support::http::{Connection, request};
use crate::support::node::Node;
use crate::support::server::Server;
use crate::support::{assert_mentions, eventually, leave_time, os};
use crate::{AGENT, FILE, SERVICES};

fn services(ports: &[u16]) -> Vec<Value> {
    let named = |port: &u16| service(&format!("s{port}"), *port);
    ports.iter().map(named).collect()
}

#[test]
fn with_few_descriptors_probes_and_some_ports_are_answered_and_the_rest_reported() {
    let (api, ports) = (Api::tls(), [(); 100].map(|()| free_port()));
    let mut command = api
        .node
        .serve_command(&format!("{} {SERVICES}", api.flags()));
    let server = Server::start(os::limit_descriptors(&mut command, 64));
    let watch = api.sync("services", &services(&ports));
    let _slices = api.sync("endpointslices", &[]);
    eventually("the rest are reported", || {
        logged(&server, "ulimit -n") == 76
    });
    let open: Vec<_> = ports
        .iter()
        .filter(|port| ask(V4, **port).is_some())
        .collect();
    assert_eq!(open.len(), 24);

    let _crowd: Vec<_> = (0..100).map(|_| at(V4, *open[0]).connect()).collect();
    watch.cut();
    let watch = api.next_watch("services", "10").stream();
    await_source(&server);
    watch.event("DELETED", service(&format!("s{}", open[1]), *open[1]), "11");
    server.process.await_log("opened port");
}

#[test]
fn each_port_that_cannot_be_bound_gets_its_event() {
    os::raise_descriptor_limit();
    let (api, ports) = (Api::tls(), [(); 110].map(|()| free_port()));
    let _holders = ports.map(|port| TcpListener::bind((V4, port)).unwrap());
    let _server = api.serve(SERVICES);
    let _services = api.sync("services", &services(&ports));
    let _slices = api.sync("endpointslices", &[]);
    let regarding = |_| {
        let post = api.next("events");
        let event: Value = serde_json::from_slice(&post.body).unwrap();
        post.respond(201, &[], "{}");
        event["regarding"]["name"].to_string()
    };
    assert_eq!(BTreeSet::from(ports.map(regarding)).len(), ports.len());
}

#[test]
fn balancers_take_no_place_from_a_probe_and_all_are_answered() {
    os::raise_descriptor_limit();
    let (host, port) = (Node::new(), free_port());
    let server = host.serve_objects(SERVICES, &[service("web", port), slice_of("web", 1)]);
    await_port(port, "web", 1);
    // The longest idle of all, so the first to go if places were shared.
    let mut probe = Connection::open(&server.address);
    let mut ask_probe = || {
        probe.send(&request("GET", "/livez"));
        assert_eq!(probe.receive().status, 200);
    };
    ask_probe();
    let before = server.process.descriptors();
    let mut kept = Vec::new();
    for _ in 0..27 {
        let join = |_| {
            let mut balancer = Connection::open(&at(V4, port));
            balancer.send(&request("GET", "/"));
            balancer
        };
        let mut wave: Vec<_> = (0..100).map(join).collect();
        server.check("liveness").assert_serving();
        assert!(
            wave.iter_mut()
                .all(|balancer| balancer.receive().status == 200)
        );
        kept.extend(wave);
    }
    ask_probe();
    assert!(server.process.descriptors() <= before + 256 + 4);
}

#[test]
fn large_pages_reach_many_slow_readers_whole_and_in_bounded_memory() {
    const NODES: usize = 5000;
    let host = Node::new();
    let nodes: Vec<_> = (0..NODES)
        .map(|number| node(&format!("{number:0>200}")))
        .collect();
    let agents = format!("{AGENT} --agent b=app=b --agent c=app=c");
    let server = host.serve_objects(&agents, &nodes);
    let before = server.process.peak_resident_kib();
    std::thread::scope(|scope| {
        for (path, mark) in [("/agents", "\"node\""), ("/metrics", "nodeName=")].repeat(4) {
            let address = &server.address;
            scope.spawn(move || {
                let mut reader = Connection::open(address);
                reader.send(&request("GET", path));
                let head = reader.receive_head();
                leave_time();
                let body = String::from_utf8(reader.receive_body(&head)).unwrap();
                assert_eq!(body.matches(mark).count(), NODES * 3, "{path}");
                reader.send(&(request("HEAD", path) + &request("GET", "/livez")));
                reader.receive_head();
                assert_eq!(reader.receive().body, "ok");
            });
        }
    });
    assert!(server.process.peak_resident_kib() < before + 2048);

    let (mut old, mut text) = (server.address.connect(), String::new());
    old.write_all(b"GET /agents HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
        .unwrap();
    old.read_to_string(&mut text).unwrap();
    let table: Value = serde_json::from_str(text.split_once("\r\n\r\n").unwrap().1).unwrap();
    assert_eq!(table["agents"].as_array().unwrap().len(), NODES * 3);
}

#[test]
fn a_page_of_several_pieces_is_whole_over_http2() {
    let host = Node::new();
    let nodes: Vec<_> = (0..500).map(|number| node(&format!("n{number}"))).collect();
    let server = host.serve_objects(AGENT, &nodes);
    let call = Call::new("/agents").header("content-type", "text/plain");
    let answer = (call.method(Method::GET).body(Vec::new())).send(&server.address);
    let table: Value = serde_json::from_slice(&answer.unwrap().body).unwrap();
    assert_eq!(table["agents"].as_array().unwrap().len(), nodes.len());
}

#[test]
fn memory_follows_what_is_kept_of_an_object_whatever_its_shape() {
    let many = |element: &str| element.repeat(2_000_000 / element.len());
    let labels: String = (0..200_000).map(|key| format!("\"{key}\":\"\",")).collect();
    for (place, filler) in [
        ("\"endpoints\":[", many("{},")),
        ("\"ports\":[", many("{},")),
        ("\"addresses\":[\"10.244.0.1\"", many(",\"\"")),
        ("\"labels\":{\"k", labels),
    ] {
        let (host, port) = (Node::new(), free_port());
        let server = host.serve_objects(SERVICES, &[service("web", port)]);
        let before = server.process.peak_resident_kib();
        let text = document(&[slice_of("web", 1), service("web", port)]).to_string();
        let filled = match place.strip_suffix("\"k") {
            Some(start) => format!("{start}{filler}\"k"),
            None => format!("{place}{filler}"),
        };
        assert!(text.contains(place));
        host.replace("objects.json", text.replacen(place, &filled, 1));
        await_port(port, "web", 1);
        assert!(
            server.process.peak_resident_kib() < before + 10 * 1024,
            "{place}"
        );
    }
}

#[test]
fn too_many_elements_that_count_are_refused() {
    let host = Node::new();
    let server = host.serve_objects(SERVICES, &[]);
    let one = endpoint("10.0.0.1").with("/conditions", json!({}));
    host.set_objects(&[slice("web", &vec![one; 20_001])]);
    assert_mentions(&await_loss(&server, "bad-file"), &["20,000"]);
}

#[test]
fn thousands_of_failing_ports_disturb_no_other_and_are_forgotten_with_their_services() {
    let (host, ports) = (Node::new(), [(); 3].map(|()| free_port()));
    // All but three want a port that is taken, and are tried again and again.
    let mut items = services(&ports);
    items.extend((0..2000).map(|number| service(&format!("t{number}"), ports[0])));
    host.set_objects(&items);
    let server = host.serve(&format!("{FILE} {SERVICES}"));
    for port in ports {
        await_port(port, &format!("s{port}"), 0);
    }
    host.set_objects(&items[1..4]);
    await_port(ports[0], "t0", 0);
    server.process.assert_comes_to_rest();
}
