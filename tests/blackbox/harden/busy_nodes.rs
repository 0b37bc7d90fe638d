//! Nodes with hundreds of live plugins or thousands of devices, and many callers.

use std::thread;

use prost::Message;

use super::take_turn;
use crate::support::client::{Verdict, health_request};
use crate::support::http::{Connection, request};
use crate::support::node::{Node, binary_is_release};
use crate::support::plugin::{GET_INFO, HEALTH_CHECK, Layout, PREPARE, Plugin};
use crate::support::pod_resources::{POD_RESOURCES, PodResources};
use crate::support::wire::Wire;
use crate::support::{assert_mentions, millis};

/// Named `p0.io`, `p1.io` and so on.
fn plugins(node: &Node, count: usize) -> Vec<Plugin> {
    let start = |number| Layout::plain(node.root(), &format!("p{number}.io")).start();
    (0..count).map(start).collect()
}

#[test]
fn a_thousand_checks_that_wait_on_one_slow_plugin_share_their_answer() {
    let (_turn, node) = (take_turn(), Node::new());
    let idle = node.serve("plugins:").process.resident_kib();
    let plugins = plugins(&node, 300);
    plugins[0].hold(PREPARE);
    let server = node.serve("plugins: --timeout 1m --interval 1h");
    let readiness = health_request("readiness").encode_to_vec();
    let ask = |_| {
        let mut wire = Wire::connect(&server.address);
        let streams = wire.call_with(HEALTH_CHECK, &readiness, 100);
        wire.settle();
        (wire, streams)
    };
    let callers: Vec<_> = (0..10).map(ask).collect();
    (plugins.iter()).for_each(|plugin| plugin.await_calls(PREPARE, 1));
    plugins[0].release(PREPARE);
    for (mut wire, streams) in callers {
        // Under this load the stand-ins may be too slow for a pass, but each caller gets a verdict.
        let answers = wire.first_messages(&streams);
        assert_eq!(answers.iter().flatten().count(), 100);
    }
    server.process.assert_within_memory_limit(idle);
}

#[test]
fn callers_that_pile_up_behind_a_hung_plugin_fail_no_healthy_one() {
    let (_turn, node) = (take_turn(), Node::new());
    let idle = node.serve("plugins:").process.resident_kib();
    let plugins = plugins(&node, 400);
    plugins[0].hold(PREPARE);
    let server = node.serve("plugins: --timeout 1m --interval 1h");
    (plugins.iter()).for_each(|plugin| plugin.await_calls(PREPARE, 1));
    plugins[0].hold(GET_INFO);
    // Nine a second, so each is too late to join the runs of the one before.
    let ask = |_| {
        thread::sleep(millis(111));
        let mut caller = Connection::open(&server.address);
        caller.send(&request("GET", "/readyz"));
        caller
    };
    let mut waiting: Vec<_> = (0..36).map(ask).collect();
    let verdicts = ["p1.io", "p399.io", "p99.io"].map(|name| {
        waiting.extend((0..9).map(ask));
        server.check_within(name, millis(1000))
    });
    // A kubelet acts on three misses in a row. Only a binary that ships is held to its second.
    let is_prompt = verdicts.contains(&Verdict::Serving);
    assert!(is_prompt || !binary_is_release(), "{verdicts:?}");
    server.check("p1.io").assert_serving();
    server.process.assert_within_memory_limit(idle);
}

#[test]
fn sixty_thousand_devices_are_counted_without_holding_the_reply() {
    let (_turn, node) = (take_turn(), Node::new());
    let kubelet = PodResources::start(&node, &[("a.io/nic", 2)]);
    let check = "plugins:require=a.io/gpu,min=60001";
    let server = node.serve(&format!("{check} {POD_RESOURCES} --interval 200ms"));
    server.await_pass("a.io/nic");
    let before = server.process.peak_resident_kib();

    // That makes a reply of over 3 MiB.
    kubelet.set(&[("a.io/gpu", 60_000), ("a.io/nic", 2)]);
    let entry = server.await_entry("a.io/gpu", |entry| {
        entry["reason"].to_string().contains("has 60000 healthy")
    });
    assert_mentions(&entry["reason"].to_string(), &["no-devices", "60001"]);
    server.await_pass("a.io/nic");
    let peak = server.process.peak_resident_kib();
    println!("peak RSS {peak} KiB, before {before} KiB");
    assert!(peak < before + 1024);
}
