//! The table of node by agent, and every way to read it.

use serde_json::{Value, json};
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus;

use crate::api::Api;
use crate::objects::{Edit, node, pod};
use crate::observe::{agent_table, await_source, await_table};
use crate::support::node::Node;
use crate::support::server::Server;
use crate::support::{assert_mentions, leave_time};
use crate::{AGENT, FILE};

/// `cni` has no grace and `log` the default. On `n1` both work, on `n2` neither, `n3` has only `cni`.
fn serve_three_nodes(host: &Node) -> Server {
    let mut items = ["n1", "n2", "n3"].map(node).to_vec();
    items.extend([pod("cni", "n1", true), pod("log", "n1", true)]);
    items.extend([pod("cni", "n2", false), pod("cni", "n3", true)]);
    let arguments = format!("{AGENT} --agent log=app=log --agent-grace cni=0");
    let server = host.serve_objects(&arguments, &items);
    await_table(
        &server,
        &[
            "n1 cni Ready SERVING",
            "n1 log Ready SERVING",
            "n2 cni NotReady NOT_SERVING",
            "n2 log NotFound SERVING",
            "n3 cni Ready SERVING",
            "n3 log NotFound SERVING",
        ],
    );
    server
}

#[test]
fn grpc_and_http_name_each_node_and_agent() {
    let host = Node::new();
    let server = serve_three_nodes(&host);
    for name in ["node/n1", "node/n1/cni", "node/n2/log", "node/n3"] {
        server.check(name).assert_serving();
        let answer = server.get(&format!("/healthz/{name}"));
        assert_eq!((answer.status, answer.body.trim()), (200, "ok"));
    }
    server.check("node/n2/cni").assert_fails("not-ready");
    for name in ["node/n2", "node/n2/cni"] {
        let verdict = server.check(name);
        assert_mentions(verdict.reason(), &["not-ready: ", "cni", "n2", "NotReady"]);
        let answer = server.get(&format!("/healthz/{name}"));
        assert_eq!(answer.status, 503);
        assert_mentions(&answer.body, &["not-ready: ", "cni", "n2", "NotReady"]);
    }
    for name in [
        "node/n4",
        "node/n4/cni",
        "node/n1/dns",
        "node/n1/cni/x",
        "node/",
        "node",
    ] {
        let status = server.client().check(name).unwrap_err();
        assert_eq!(status.code(), Code::NotFound, "{name}");
        assert_eq!(server.get(&format!("/healthz/{name}")).status, 404);
    }
    let content_type = server
        .get("/agents")
        .header("content-type")
        .map(String::from);
    assert_eq!(content_type.as_deref(), Some("application/json"));
}

#[test]
fn a_sick_agent_is_not_the_servers_own_sickness() {
    let host = Node::new();
    let server = serve_three_nodes(&host);
    server.check("liveness").assert_serving();
    server.check("readiness").assert_serving();
}

#[test]
fn metrics_count_nodes_and_forget_the_mended() {
    let host = Node::new();
    let server = serve_three_nodes(&host);
    let series = || {
        let text = server.get("/metrics").body;
        let ours = text.lines().filter(|line| line.starts_with("agent_"));
        let mut lines: Vec<_> = ours.map(String::from).collect();
        lines.sort();
        lines
    };
    let expected = [
        r#"agent_not_found_total{agentName="cni"} 0"#,
        r#"agent_not_found_total{agentName="log"} 2"#,
        r#"agent_not_found{agentName="log",nodeName="n2"} 1"#,
        r#"agent_not_found{agentName="log",nodeName="n3"} 1"#,
        r#"agent_not_ready_total{agentName="cni"} 1"#,
        r#"agent_not_ready_total{agentName="log"} 0"#,
        r#"agent_not_ready{agentName="cni",nodeName="n2"} 1"#,
        r#"agent_ready_total{agentName="cni"} 2"#,
        r#"agent_ready_total{agentName="log"} 1"#,
    ];
    assert_eq!(series(), expected);

    host.set_objects(&[node("n2"), pod("cni", "n2", true), pod("log", "n2", true)]);
    await_table(&server, &["n2 cni Ready SERVING", "n2 log Ready SERVING"]);
    assert!(!series().concat().contains("nodeName"), "{:?}", series());
    assert_eq!(
        server.metric(r#"agent_ready_total{agentName="cni"}"#),
        Some(1.0)
    );
}

#[test]
fn ready_takes_one_pod_with_the_condition_that_is_not_being_deleted() {
    let ready = |node| pod("cni", node, true);
    let twin = |node, name: &str, ready| pod("cni", node, ready).with("/metadata/name", name);
    let mut items = vec![
        ready("deleting").with("/metadata/deletionTimestamp", "2026-01-01T00:00:00Z"),
        // Its containers are ready, but a readiness gate or a lost node says otherwise.
        ready("gated").with("/status/conditions/1/status", "False"),
        ready("lost").with("/status/conditions/1/status", "Unknown"),
        ready("other-app").labelled("app", "dns"),
        ready("other-space").with("/metadata/namespace", "kube-system"),
        ready("pending").with("/status", json!({"phase": "Pending"})),
        twin("two", "a", false),
        twin("two", "b", true),
        twin("two", "c", false),
        ready("unbound").without("/spec/nodeName"),
        ready("no-such-node"),
    ];
    let expected = [
        "deleting cni NotReady SERVING",
        "gated cni NotReady SERVING",
        "lost cni NotReady SERVING",
        "other-app cni NotFound SERVING",
        "other-space cni Ready SERVING",
        "pending cni NotReady SERVING",
        "two cni Ready SERVING",
        "unbound cni NotFound SERVING",
    ];
    items.extend(expected.map(|row| node(row.split(' ').next().unwrap())));
    let host = Node::new();
    let server = host.serve_objects(AGENT, &items);
    assert_eq!(agent_table(&server), expected);
    assert_eq!(
        server.metric(r#"agent_not_ready_total{agentName="cni"}"#),
        Some(4.0)
    );
}

#[test]
fn selectors_match_as_the_api_servers_do() {
    let host = Node::new();
    let ranked = |name, zone, rank| {
        node(name)
            .labelled("a.io/zone", zone)
            .labelled("rank", rank)
    };
    host.set_objects(&[
        ranked("a", "east", "1"),
        ranked("b", "west", "10"),
        ranked("c", "", "x"),
        node("d"),
    ]);
    for (selector, expected) in [
        ("a.io/zone=east", "a"),
        ("a.io/zone == west", "b"),
        ("a.io/zone=", "c"),
        ("a.io/zone!=east", "bcd"),
        ("a.io/zone in (east, west)", "ab"),
        ("a.io/zone notin (east,west)", "cd"),
        ("a.io/zone", "abc"),
        ("!a.io/zone", "d"),
        ("rank>2", "b"),
        ("rank<10", "a"),
        ("a.io/zone in (east,west),rank!=1", "b"),
        ("", "abcd"),
    ] {
        let mut command = host.serve_command(&format!("{FILE} {AGENT}"));
        let server = Server::start(command.args(["--node-selector", selector]));
        await_source(&server);
        let names: String = agent_table(&server).iter().map(|row| &row[..1]).collect();
        assert_eq!(names, expected, "{selector}");
    }
}

#[test]
fn a_watcher_follows_a_node_from_unknown_to_deleted() {
    let api = Api::tls();
    let server = api.serve(&format!("{AGENT} --agent-grace 0"));
    let client = server.client();
    let mut watches = ["node/n1", "node/n1/cni"].map(|name| client.watch(name).unwrap());
    let mut expect = |status| {
        watches
            .iter_mut()
            .for_each(|w| assert_eq!(w.next(), Some(status)))
    };
    expect(ServingStatus::ServiceUnknown);

    let nodes = api.sync("nodes", &[node("n1")]);
    let pods = api.sync("pods", &[pod("cni", "n1", true)]);
    expect(ServingStatus::Serving);
    pods.event("MODIFIED", pod("cni", "n1", false), "11");
    expect(ServingStatus::NotServing);
    pods.event("DELETED", pod("cni", "n1", false), "12");
    pods.event("ADDED", pod("cni", "n1", true), "13");
    expect(ServingStatus::Serving);
    nodes.event("DELETED", node("n1"), "14");
    expect(ServingStatus::ServiceUnknown);
    assert!(watches[0].is_quiet());
}

#[test]
fn every_node_is_unknown_until_all_lists_are_complete() {
    let api = Api::tls();
    let server = api.serve(&format!("{AGENT} --agent-grace 0"));
    let _nodes = api.sync("nodes", &[node("n1")]);
    leave_time();
    assert_eq!(server.get("/healthz/node/n1").status, 404);
    assert_eq!(agent_table(&server), [""; 0]);
    assert_eq!(server.get("/readyz").status, 503);
}

#[test]
fn pods_are_remembered_whichever_watch_speaks_first() {
    let api = Api::tls();
    let server = api.serve(AGENT);
    let nodes = api.sync("nodes", &[node("n2")]);
    let pods = api.sync("pods", &[pod("cni", "n1", true), pod("cni", "n2", true)]);
    await_table(&server, &["n2 cni Ready SERVING"]);

    // A pod that comes back under its old name may land on another node.
    pods.event(
        "MODIFIED",
        pod("cni", "n2", true).with("/spec/nodeName", "n3"),
        "11",
    );
    await_table(&server, &["n2 cni NotFound SERVING"]);
    nodes.event("DELETED", node("n2"), "12");
    nodes.event("ADDED", node("n1"), "13");
    nodes.event("ADDED", node("n3"), "14");
    await_table(&server, &["n1 cni Ready SERVING", "n3 cni Ready SERVING"]);
}

#[test]
fn a_table_of_thousands_arrives_whole() {
    let host = Node::new();
    let items: Vec<Value> = (0..5000).map(|n| node(&format!("node-{n}"))).collect();
    let server = host.serve_objects(AGENT, &items);
    assert_eq!(agent_table(&server).len(), 5000);
    assert_eq!(
        server.get("/metrics").body.matches("nodeName=").count(),
        5000
    );
}
