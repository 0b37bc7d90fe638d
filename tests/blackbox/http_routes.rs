//! HTTP/1.1 on the health port.

use std::net::Shutdown;

use crate::support::assert_mentions;
use crate::support::http::{Connection, request};
use crate::support::node::Node;
use crate::support::plugin::{CSI_PROBE, Plugin};
use crate::support::server::Server;
use crate::{CSI, DRA};

fn healthy(node: &Node) -> (Plugin, Server) {
    (Plugin::csi(&node.path("csi.sock"), None), node.serve(CSI))
}

#[test]
fn each_route_is_ok_or_503_with_the_reason() {
    let node = Node::new();
    let (plugin, server) = healthy(&node);
    for route in [
        "/healthz",
        "/livez",
        "/readyz",
        "/healthz/csi",
        "/livez?a=b",
    ] {
        plugin.set_ready(true);
        let response = server.get(route);
        assert_eq!((response.status, response.body.as_str()), (200, "ok"));
        assert_mentions(response.header("content-type").unwrap(), &["text/plain"]);

        plugin.set_ready(false);
        let response = server.get(route);
        assert_eq!(response.status, 503);
        assert_mentions(&response.body, &[server.check("csi").reason()]);
    }
}

#[test]
fn a_named_route_judges_only_that_check() {
    let node = Node::new();
    let _plugin = node.plugin();
    let server = node.serve(&format!("{DRA} {CSI}"));
    assert_eq!(server.get("/healthz/gpu.example.com").status, 200);
    assert_eq!(server.get("/healthz/csi").status, 503);
    assert_mentions(&server.get("/healthz").body, &["csi: missing: "]);
}

#[test]
fn verbose_lists_every_check_with_its_last_failure() {
    let node = Node::new();
    let _dra = node.plugin();
    let server = node.serve(&format!("{DRA} {CSI}"));
    let response = server.get("/readyz?verbose");
    assert_eq!(response.status, 503);
    let lines = ["[+]gpu.example.com ok\n", "[-]csi failed", "missing: "];
    assert_mentions(&response.body, &lines);

    let _csi = Plugin::csi(&node.path("csi.sock"), None);
    for route in ["/healthz?verbose", "/livez?a=b&verbose=1"] {
        let response = server.get(route);
        assert_eq!(response.status, 200);
        assert_mentions(&response.body, &["[+]csi ok", "missing: ", " ago"]);
    }
}

#[test]
fn other_routes_and_methods_are_refused_and_run_nothing() {
    let node = Node::new();
    let (plugin, server) = healthy(&node);
    for route in ["/nothing", "/healthz/other", "/healthzz", "/metrics/x"] {
        assert_eq!(server.get(route).status, 404, "{route}");
    }
    for method in ["POST", "PUT", "DELETE"] {
        let mut connection = Connection::open(&server.address);
        connection.send(&request(method, "/metrics"));
        let response = connection.receive();
        assert_eq!(response.status, 405);
        assert_mentions(response.header("allow").unwrap(), &["GET", "HEAD"]);
    }
    assert_eq!(plugin.count(CSI_PROBE), 0);
}

#[test]
fn a_connection_is_kept_and_head_has_no_body() {
    let node = Node::new();
    let (plugin, server) = healthy(&node);
    let mut connection = Connection::open(&server.address);
    for _ in 0..3 {
        connection.send(&request("HEAD", "/healthz"));
        let response = connection.receive_head();
        assert_eq!(response.status, 200);
        assert_eq!(response.header("content-length"), Some("2"));
        connection.send(&request("GET", "/healthz"));
        assert_eq!(connection.receive().body, "ok");
    }
    assert_eq!(plugin.count(CSI_PROBE), 6);
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let node = Node::new();
    let (_plugin, server) = healthy(&node);
    let mut connection = Connection::open(&server.address);
    let routes = ["/healthz", "/nothing", "/readyz"];
    connection.send(&routes.map(|route| request("GET", route)).concat());
    assert_eq!(routes.map(|_| connection.receive().status), [200, 404, 200]);
}

#[test]
fn http_1_0_and_connection_close_end_the_connection() {
    let node = Node::new();
    let (_plugin, server) = healthy(&node);
    for text in [
        "GET /healthz HTTP/1.0\r\n\r\n",
        "GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: Close\r\n\r\n",
    ] {
        let mut connection = Connection::open(&server.address);
        connection.send(text);
        assert_eq!(connection.receive().body, "ok");
        connection.assert_closes();
    }
}

#[test]
fn a_client_that_has_closed_its_sending_side_is_answered() {
    let node = Node::new();
    let (_plugin, server) = healthy(&node);
    let mut connection = Connection::open(&server.address);
    connection.send(&request("GET", "/healthz"));
    connection.socket().shutdown(Shutdown::Write).unwrap();
    assert_eq!(connection.receive().body, "ok");
    connection.assert_closes();
}

#[test]
fn a_request_body_is_never_taken_for_a_request() {
    let node = Node::new();
    let (_plugin, server) = healthy(&node);
    let mut connection = Connection::open(&server.address);
    let body = request("GET", "/healthz");
    let length = body.len();
    connection.send(&format!(
        "POST /healthz HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n{body}"
    ));
    assert_eq!(connection.receive().body, "ok");
    connection.socket().shutdown(Shutdown::Write).ok();
    connection.assert_closes();
}

#[test]
fn nonsense_is_a_bad_request() {
    let server = Node::new().serve(CSI);
    for text in ["hello there\r\n\r\n", "GET / HTTP/1.1\r\nno colon\r\n\r\n"] {
        let mut connection = Connection::open(&server.address);
        connection.send(text);
        assert_eq!(connection.receive().status, 400);
        connection.assert_closes();
    }
}

#[test]
fn ping_answers_for_the_process_alone() {
    let node = Node::new();
    let plugin = Plugin::csi(&node.path("csi.sock"), Some(false));
    let server = node.serve(CSI);
    assert_eq!(server.get("/ping").status, 200);
    server.check("plugprobe/self").assert_serving();
    assert!(plugin.methods().is_empty());
}

#[test]
fn a_whole_url_is_taken_for_its_path() {
    let node = Node::new();
    let (_plugin, server) = healthy(&node);
    assert_eq!(server.get("http://node:80/healthz").body, "ok");
}
