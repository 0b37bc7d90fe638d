//! Finding the registration socket, and from it the service socket.

use std::fs;

use tonic::Code;

use super::check;
use crate::DRA;
use crate::support::node::Node;
use crate::support::plugin::{DRIVER, GET_INFO, Layout, PREPARE, REGISTRATION, SERVICE};
use crate::support::socket::{Listener, leave_stale};
use crate::support::{assert_mentions, eventually};

const OUR_UID: &str = "11111111-2222-3333-4444-555555555555";
const OTHER_UID: &str = "00000000-6666-7777-8888-999999999999";

fn pod(node: &Node, registration: &str, uid: &str) -> Layout {
    let service = format!("dra-{uid}.sock");
    Layout::named(node.root(), DRIVER, registration, &service)
}

fn rolling(node: &Node, uid: &str) -> Layout {
    pod(node, &format!("{DRIVER}-{uid}-reg.sock"), uid)
}

fn as_our_pod(command: &str) -> String {
    format!("{command} {DRA} --pod-uid {OUR_UID}")
}

#[test]
fn custom_names_are_found_by_get_info() {
    for name in ["gpu.example.com.sock", "no-suffix", "vendor/nested.sock"] {
        let node = Node::new();
        let plugin = Layout::named(node.root(), DRIVER, name, "plugin.sock").start();
        check(&node).assert_serving();
        assert_eq!(plugin.count(PREPARE), 1, "{name}");
    }
}

#[test]
fn hidden_sockets_do_not_count_as_the_kubelet_skips_them() {
    let node = Node::new();
    let _plugin = Layout::named(node.root(), DRIVER, ".hidden.sock", "dra.sock").start();
    check(&node).assert_fails("missing");
}

#[test]
fn neighbours_are_left_alone_when_the_usual_name_answers() {
    let node = Node::new();
    let _plugin = node.plugin();
    let neighbour = Layout::plain(node.root(), "a.example.com").start();
    // If the machine makes the answer slow, looking elsewhere is right.
    eventually("a check that asks no neighbour", || {
        let before = neighbour.count(GET_INFO);
        check(&node).assert_serving();
        neighbour.count(GET_INFO) == before
    });
}

#[test]
fn stale_and_silent_neighbours_neither_hide_nor_delay_the_plugin() {
    let node = Node::new();
    let mut silent = Vec::new();
    for index in 0..12 {
        for prefix in ["a", "z"] {
            let name = format!("plugins_registry/{prefix}{index}");
            leave_stale(&node.path(&format!("{name}-stale-reg.sock")));
            silent.push(Listener::silent(node.socket(&format!("{name}-reg.sock"))));
        }
    }
    node.write("plugins_registry/notes.txt", "not a socket");
    let neighbour = Layout::plain(node.root(), "b.example.com").start();
    let _plugin = Layout::named(node.root(), DRIVER, "m.sock", "dra.sock").start();

    // Waiting out any one of them would outlast the test's patience.
    node.run(&format!("check {DRA} --timeout 1h"))
        .assert_serving();
    assert_eq!(neighbour.count(PREPARE), 0);
}

#[test]
fn another_drivers_plugin_does_not_count() {
    let node = Node::new();
    let neighbour = Layout::plain(node.root(), "gpu.example.com.cn").start();
    leave_stale(&node.path("plugins_registry/old.example.com-reg.sock"));
    check(&node).assert_fails("missing");
    assert_eq!(neighbour.count(PREPARE), 0);
}

#[test]
fn without_a_uid_any_live_instance_counts() {
    let node = Node::new();
    leave_stale(&node.path(REGISTRATION));
    drop(rolling(&node, OTHER_UID).start());
    let _live = rolling(&node, OUR_UID).start();
    check(&node).assert_serving();
}

#[test]
fn a_rolling_update_judges_each_pod_by_its_own_sockets() {
    let node = Node::new();
    let old = rolling(&node, OTHER_UID).start();
    let server = node.serve(&as_our_pod(""));
    server.check("").assert_fails("missing");

    let new = rolling(&node, OUR_UID).start();
    server.check("").assert_serving();
    new.fail(PREPARE, Code::Internal, "bad release");
    server.check("").assert_fails("rpc-error");
    drop(new);
    server.check("").assert_fails("refused");
    assert_eq!(old.count(PREPARE), 0);
}

#[test]
fn hashed_names_are_matched_to_their_pod() {
    let driver = "gpu.nvidia.com";
    let names = [
        (
            "gpu.nvidia.com-Zm_2zKpbPAc-reg.sock",
            "gpu.nvidia.com-AAAAAAAAAAA-reg.sock",
        ),
        (
            "dra-Y90G2uOt8D2wlmZAiO4qbQ-reg.sock",
            "dra-AAAAAAAAAAAAAAAAAAAAAA-reg.sock",
        ),
    ];
    for (our_name, other_name) in names {
        let node = Node::new();
        let start = |name, uid| {
            Layout::named(node.root(), driver, name, &format!("dra-{uid}.sock")).start()
        };
        let line = format!("check dra:{driver} --pod-uid {OUR_UID}");
        let other = start(other_name, OTHER_UID);
        node.run(&line).assert_fails("missing");
        let ours = start(our_name, OUR_UID);
        node.run(&line).assert_serving();
        drop(ours);
        node.run(&line).assert_fails("refused");
        assert_eq!(other.count(PREPARE), 0);
        node.run(&format!("check dra:{driver}")).assert_serving();
    }
}

#[test]
fn a_new_pod_does_not_pass_on_the_old_pods_hashed_sockets() {
    let node = Node::new();
    let start = |hash: &str| {
        let registration = format!("{DRIVER}-{hash}-reg.sock");
        Layout::named(node.root(), DRIVER, &registration, &format!("dra-{hash}")).start()
    };
    let old = start("AAAAAAAAAAA");
    let server = node.serve(&as_our_pod(""));
    assert_mentions(&server.check("").assert_fails("missing"), &["another pod"]);
    let _new = start("Zm_2zKpbPAc");
    server.check("").assert_serving();
    assert_eq!(old.count(PREPARE), 0);
}

#[test]
fn a_name_that_only_looks_like_another_pods_is_asked() {
    for name in ["Production4-reg.sock", &format!("{}.sock", "0a".repeat(16))] {
        let node = Node::new();
        let name = format!("{DRIVER}-{name}");
        let _plugin = Layout::named(node.root(), DRIVER, &name, "dra.sock").start();
        node.run(&as_our_pod("check")).assert_serving();
    }
}

#[test]
fn the_endpoint_tells_the_pod_when_the_name_does_not() {
    let node = Node::new();
    let _other = pod(&node, "first.sock", OTHER_UID).start();
    node.run(&as_our_pod("check")).assert_fails("missing");
    let ours = pod(&node, "second.sock", OUR_UID).start();
    node.run(&as_our_pod("check")).assert_serving();
    assert_eq!(ours.count(PREPARE), 1);
}

#[test]
fn the_plain_names_count_only_while_none_carries_our_uid() {
    let node = Node::new();
    let plain = node.plugin();
    let server = node.serve(&as_our_pod(""));
    server.check("").assert_serving();

    let ours = rolling(&node, OUR_UID).start();
    server.check("").assert_serving();
    assert_eq!(ours.count(PREPARE), 1);
    drop(ours);
    server.check("").assert_fails("refused");
    assert_eq!(plain.count(PREPARE), 1);
}

#[test]
fn a_plain_name_that_leads_to_another_pod_does_not_pass() {
    let node = Node::new();
    let other = pod(&node, "gpu.example.com-reg.sock", OTHER_UID).start();
    assert!(!node.run(&as_our_pod("check")).status.success());
    assert_eq!(other.count(PREPARE), 0);
}

#[test]
fn paths_on_both_sides_of_107_bytes_connect() {
    let node = Node::new();
    let usual = node.path(REGISTRATION).as_os_str().len();
    for length in [107usize, 108, 109, 300] {
        let root = node.path(&"d".repeat(length.saturating_sub(usual + 1).max(1)));
        let mut layout = Layout::plain(&root, DRIVER);
        // On the host the path is short enough for the kubelet.
        layout.info.endpoint = format!("/k/{SERVICE}");
        let _plugin = layout.start();
        node.run(&format!("check {DRA} --kubelet-root {}", root.display()))
            .assert_serving();
    }
}

#[test]
fn a_socket_whose_name_alone_is_too_long_connects() {
    let node = Node::new();
    let name = format!("{}.sock", "n".repeat(120));
    let _plugin = Layout::named(node.root(), DRIVER, &name, "dra.sock").start();
    check(&node).assert_serving();
}

#[test]
fn the_directories_may_appear_after_serve_has_started() {
    let node = Node::new();
    fs::remove_dir(node.path("plugins_registry")).unwrap();
    fs::remove_dir(node.path("plugins")).unwrap();
    let server = node.serve(DRA);
    let text = server.check("readiness").assert_fails("missing");
    assert!(text.contains("plugins_registry"), "{text}");
    let _plugin = node.plugin();
    server.check("readiness").assert_serving();
}
