//! Sockets in unusual places: in the registry, beside volumes, or where we cannot see.

use std::fs;

use crate::support::node::Node;
use crate::support::plugin::{CSI_PROBE, Layout, Plugin};
use crate::support::{assert_mentions, os};

const DISK: &str = "disk.io";

/// A CSI driver that serves at `here`, and names `on_host` as its endpoint. Both are relative to
/// the node's directory.
fn driver(node: &Node, here: &str, on_host: &str) -> Plugin {
    let mut layout = Layout::csi(node.root(), DISK);
    layout.service = node.path(here);
    layout.info.endpoint = node.path(on_host).display().to_string();
    layout.start()
}

#[test]
fn a_drivers_own_socket_in_the_registry_is_no_second_plugin() {
    let (node, socket) = (Node::new(), "plugins_registry/disk.io/csi.sock");
    let mut layout = Layout::csi(node.root(), DISK);
    layout.info.endpoint = node.path(socket).display().to_string();
    let _registrar = layout.start();
    let csi = Plugin::csi(&node.path(socket), Some(true));
    assert_eq!(
        node.run("check plugins:probe=*").assert_exit(0).stdout,
        "plugins: SERVING\ndisk.io: SERVING\n"
    );
    let server = node.serve("plugins:probe=* --interval 20ms");
    server.check("readiness").assert_serving();
    csi.set_ready(false);
    server.await_failure(DISK, "not-ready");
    assert_eq!(server.status()["checks"].as_array().unwrap().len(), 2);
}

#[test]
fn a_pattern_and_device_plugins_read_their_directory_alone() {
    for (directory, check, exit_code) in [
        ("csi", "csi:$ROOT/csi/csi-*.sock", 2),
        ("device-plugins", "plugins:", 0),
    ] {
        let node = Node::new();
        let volume = node.path(directory).join("csi-volume.sock");
        let in_volume = Plugin::csi(&volume.join("csi-1.sock"), Some(true));
        // On a mount that is silent, that alone would block for ever.
        let was_opened = os::watch_opening(&volume);
        node.run(&format!("check {check}")).assert_exit(exit_code);
        assert!(!was_opened(), "{check}");
        assert!(in_volume.received().is_empty());
    }
}

#[test]
fn an_endpoint_in_csi_plugins_is_found_under_our_root() {
    let node = Node::new();
    let socket = "csi-plugins/disk.io/csi.sock";
    let plugin = driver(&node, socket, &format!("host/kubelet/{socket}"));
    node.run("check plugins: csi:disk.io").assert_serving();
    assert!(plugin.count(CSI_PROBE) > 0);
}

#[test]
fn an_endpoint_that_we_cannot_see_is_unchecked_and_holds_nothing_back() {
    let node = Node::new();
    let _plugin = driver(&node, "hidden.sock", "host/vendor/csi.sock");
    let document = node.run("check plugins: --json").assert_exit(0).json();
    let advice = format!("mount the host's {}", node.path("host/vendor").display());
    assert_mentions(
        document["checks"][1]["unchecked"].as_str().unwrap(),
        &[&advice],
    );
    let _required = node.plugin();
    node.run("wait plugins:require=gpu.*").assert_exit(0);
    let server = node.serve("plugins:");
    assert_mentions(&server.get("/status?text").body, &["unchecked: ", &advice]);

    let required = node.run("check plugins:require=disk.io");
    assert_mentions(
        &required.assert_exit(2).stdout,
        &["disk.io: NOT_SERVING: missing: ", &advice],
    );
}

#[test]
fn a_folder_that_is_not_mounted_never_restarts_the_driver_but_a_lost_socket_does() {
    for on_host in ["plugins/csi-disk/csi.sock", "host/vendor/csi.sock"] {
        let node = Node::new();
        let _plugin = driver(&node, "hidden.sock", on_host);
        let server = node.serve("csi:disk.io");
        server.check("readiness").assert_fails("missing");
        server.check("liveness").assert_serving();

        fs::create_dir_all(node.path(on_host).parent().unwrap()).unwrap();
        server.check("liveness").assert_fails("missing");
    }
}
