//! Resources and their devices, as `--pod-resources` counts them.

use crate::support::assert_mentions;
use crate::support::node::Node;
use crate::support::plugin::Plugin;
use crate::support::pod_resources::{POD_RESOURCES, PodResources};
use crate::support::poll;
use crate::support::process::Outcome;
use crate::support::socket::Listener;

/// A machine that is slow to answer rightly leaves the count unknown.
#[track_caller]
fn check(node: &Node, checks: &str) -> Outcome {
    let line = format!("check {checks} {POD_RESOURCES}");
    poll(|| Some(node.run(&line)).filter(|outcome| !outcome.stdout.contains("unknown: ")))
        .expect(checks)
}

#[test]
fn two_unnamed_checks_take_their_resources_names_and_one_alone_does_not() {
    let node = Node::new();
    let _plugins = ["gpu.sock", "nic.sock"].map(|name| Plugin::device(&node.path(name)));
    let _kubelet = PodResources::start(&node, &[("a.io/gpu", 1), ("a.io/nic", 1)]);
    let (gpu, nic) = (
        "device:gpu.sock,resource=a.io/gpu",
        "device:nic.sock,resource=a.io/nic",
    );
    for (checks, expected) in [
        (gpu.into(), "device: SERVING\n"),
        (format!("{gpu} n={nic}"), "device: SERVING\nn: SERVING\n"),
        (
            format!("{gpu} {nic}"),
            "a.io/gpu: SERVING\na.io/nic: SERVING\n",
        ),
    ] {
        assert_eq!(check(&node, &checks).assert_exit(0).stdout, expected);
    }
    let server = node.serve(&format!("{gpu} {nic},min=2 {POD_RESOURCES}"));
    server.await_failure("a.io/nic", "no-devices");
    assert_eq!(server.get("/healthz/a.io/gpu").status, 200);
}

#[test]
fn min_is_for_the_require_before_it() {
    let node = Node::new();
    let _kubelet = PodResources::start(&node, &[("a.io/gpu", 4), ("a.io/nic", 1)]);
    check(&node, "plugins:require=a.io/gpu,min=4,require=a.io/nic").assert_serving();
    let short = check(&node, "plugins:require=a.io/gpu,require=a.io/nic,min=4");
    assert_mentions(
        &short.assert_exit(4).stdout,
        &["gpu: SERVING", "nic: NOT_SERVING: no-devices", "least 4"],
    );
    (node.run("check plugins:min=4,require=a.io/gpu")).assert_refused(&["min should follow"]);
}

#[test]
fn to_require_a_resource_with_no_source_names_the_flags() {
    let outcome = Node::new().run("check plugins:require=a.io/gpu");
    assert_mentions(
        &outcome.assert_exit(2).stdout,
        &["--cluster-view", "--pod-resources"],
    );
}

#[test]
fn a_resource_that_loses_its_devices_fails_though_nobody_requires_it() {
    let node = Node::new();
    let _plugin = Plugin::device(&node.path("device-plugins/gpu.sock"));
    let kubelet = PodResources::start(&node, &[("a.io/gpu", 4)]);
    let server = node.serve(&format!("plugins: {POD_RESOURCES} --interval 50ms"));
    server.await_pass("a.io/gpu");
    kubelet.set(&[]);
    server.await_failure("a.io/gpu", "no-devices");
    server.check("liveness").assert_serving();

    let _new_kubelet = Listener::silent(node.socket("device-plugins/kubelet.sock"));
    server.await_unknown("a.io/gpu", "the kubelet has just started");
    kubelet.set(&[("a.io/gpu", 1)]);
    server.await_pass("a.io/gpu");
}
