//! An agent's grace. Times are only ever lower bounds, which a slow machine cannot break.

use std::time::Instant;

use tonic_health::pb::health_check_response::ServingStatus;

use crate::AGENT;
use crate::api::{Api, Stream, status};
use crate::objects::{Edit, node, pod};
use crate::observe::{agent_rows, agent_table, await_loss, await_table};
use crate::support::client::Verdict;
use crate::support::node::Node;
use crate::support::server::Server;
use crate::support::{eventually, millis};

/// A server whose agent is Ready on `n1`, with its watches of nodes and pods.
fn serve(api: &Api, grace: &str) -> (Server, Stream, Stream) {
    let server = api.serve(&format!("{AGENT} --agent-grace {grace}"));
    let nodes = api.sync("nodes", &[node("n1")]);
    let pods = api.sync("pods", &[pod("cni", "n1", true)]);
    await_table(&server, &["n1 cni Ready SERVING"]);
    (server, nodes, pods)
}

#[test]
fn a_watcher_is_told_when_grace_runs_out_and_ready_renews_it() {
    let api = Api::tls();
    let (server, _nodes, pods) = serve(&api, "1s");
    let mut watch = server.client().watch("node/n1").unwrap();
    for _ in 0..2 {
        assert_eq!(watch.next(), Some(ServingStatus::Serving));
        let start = Instant::now();
        pods.event("MODIFIED", pod("cni", "n1", false), "11");
        assert_eq!(watch.next(), Some(ServingStatus::NotServing));
        assert!(start.elapsed() >= millis(1000));
        pods.event("MODIFIED", pod("cni", "n1", true), "12");
    }
}

#[test]
fn an_agents_own_grace_beats_the_general_one_in_either_order() {
    for graces in [
        "1h --agent-grace log=1ms",
        "log=1ms --agent-grace 1h",
        "cni=1h --agent-grace 0",
    ] {
        let host = Node::new();
        let arguments = format!("--agent-grace {graces} {AGENT} --agent log=app=log");
        let server = host.serve_objects(&arguments, &[node("n1")]);
        await_table(
            &server,
            &["n1 cni NotFound SERVING", "n1 log NotFound NOT_SERVING"],
        );
    }
}

#[test]
fn a_pod_that_keeps_being_recreated_still_runs_out_of_grace() {
    let api = Api::tls();
    let (server, _nodes, pods) = serve(&api, "2s");
    eventually("grace runs out", || {
        pods.event("DELETED", pod("cni", "n1", false), "11");
        let verdict = server.check("node/n1");
        pods.event("ADDED", pod("cni", "n1", false), "12");
        verdict != Verdict::Serving
    });
}

#[test]
fn a_reused_node_name_starts_afresh() {
    let api = Api::tls();
    let (server, nodes, pods) = serve(&api, "1s");
    pods.event("DELETED", pod("cni", "n1", true), "11");
    await_table(&server, &["n1 cni NotFound NOT_SERVING"]);
    nodes.event("DELETED", node("n1"), "12");
    await_table(&server, &[]);

    let start = Instant::now();
    nodes.event("ADDED", node("n1"), "13");
    await_table(&server, &["n1 cni NotFound NOT_SERVING"]);
    assert!(start.elapsed() >= millis(1000));
}

#[test]
fn a_relist_restarts_no_clock() {
    let api = Api::tls();
    let (server, nodes, pods) = serve(&api, "2s");
    pods.event("MODIFIED", pod("cni", "n1", false), "11");
    await_table(&server, &["n1 cni NotReady NOT_SERVING"]);

    nodes.error(status(410, "too old"));
    pods.error(status(410, "too old"));
    let _nodes = api.sync("nodes", &[node("n1")]);
    let _pods = api.sync("pods", &[pod("cni", "n1", false)]);
    assert_eq!(agent_table(&server), ["n1 cni NotReady NOT_SERVING"]);
    assert!(agent_rows(&server)[0]["seconds"].as_f64().unwrap() >= 2.0);
}

#[test]
fn a_node_that_is_replaced_between_two_lists_starts_afresh() {
    let api = Api::tls();
    let (server, nodes, pods) = serve(&api, "1s");
    pods.event("DELETED", pod("cni", "n1", true), "11");
    await_table(&server, &["n1 cni NotFound NOT_SERVING"]);

    nodes.error(status(410, "too old"));
    let successor = node("n1").with("/metadata/uid", "another");
    // The table shows when the list has come. With no live watch of pods, no grace runs.
    pods.error(status(500, "away"));
    await_loss(&server, "rpc-error");
    let _nodes = api.sync("nodes", &[successor]);
    await_table(&server, &["n1 cni NotFound SERVING"]);
}

#[test]
fn grace_stands_still_while_a_list_hangs() {
    let api = Api::tls();
    let (server, nodes, pods) = serve(&api, "300ms");
    nodes.error(status(410, "too old"));
    let list = api.next_list("nodes");
    assert_eq!(server.get("/readyz").status, 503);
    pods.event("MODIFIED", pod("cni", "n1", false), "11");
    eventually("more than the grace has passed", || {
        let row = &agent_rows(&server)[0];
        row["state"] == "NotReady" && row["seconds"].as_u64() >= Some(1)
    });
    assert_eq!(agent_table(&server), ["n1 cni NotReady SERVING"]);

    list.page(&[node("n1")], "20", "");
    let _nodes = api.next_watch("nodes", "20").stream();
    await_table(&server, &["n1 cni NotReady NOT_SERVING"]);
}
