//! The service `startup`, and mistakes in plugprobe's own set-up.

use std::fs;

use tonic_health::pb::health_check_response::ServingStatus::{NotServing, Serving};

use crate::support::assert_mentions;
use crate::support::node::Node;
use crate::support::plugin::{Layout, Plugin};
use crate::support::server::Server;
use crate::{CSI, DRA};

/// Readiness fails with `code`, and nothing that restarts a plugin does. Gives the reason's TEXT.
#[track_caller]
fn assert_restarts_nothing(server: &Server, code: &str) -> String {
    server.check("liveness").assert_serving();
    server.check("startup").assert_serving();
    assert_eq!(server.get("/startupz").status, 200);
    server.check("readiness").assert_fails(code)
}

#[test]
fn it_has_no_grace_and_follows_each_life_of_the_plugin() {
    let node = Node::new();
    let server = node.serve(&format!("{DRA} --grace 1h --interval 20ms"));
    let mut watch = server.client().watch("startup").unwrap();
    assert_eq!(watch.next(), Some(NotServing));
    server.check("liveness").assert_serving();
    server.check("startup").assert_fails("missing");
    assert_eq!(server.client().list()["startup"], NotServing);
    let response = server.get("/startupz?verbose");
    assert_eq!(response.status, 503);
    assert_mentions(
        &response.body,
        &["failed: missing: ", "startupz check failed"],
    );

    let plugin = node.plugin();
    assert_eq!(watch.next(), Some(Serving));
    assert_eq!(server.get("/startupz").status, 200);
    drop(plugin);
    server.check("startup").assert_fails("refused");
}

#[test]
fn a_csi_driver_that_has_never_answered_fails_it_but_a_lost_registrar_does_not() {
    let node = Node::new();
    let server = node.serve("csi:disk.example.com");
    server.check("liveness").assert_serving();
    server.check("startup").assert_fails("unregistered");

    let layout = Layout::csi(node.root(), "disk.example.com");
    let plugin = layout.start();
    server.check("startup").assert_serving();
    fs::remove_file(&layout.registration).unwrap();
    assert_restarts_nothing(&server, "unregistered");
    plugin.set_ready(false);
    server.check("startup").assert_fails("not-ready");
}

#[test]
fn it_ignores_a_fault_that_no_restart_cures() {
    let node = Node::new();
    let _refused = Layout::csi(node.root(), "disk.io")
        .versions(&["0.3.0"])
        .start();
    assert_restarts_nothing(&node.serve("csi:disk.io"), "mismatch");
    let server = node.serve("plugins:require=absent.io");
    server.check("startup").assert_serving();
}

#[test]
fn a_check_called_startup_keeps_its_name_and_the_route_stays_the_services() {
    let node = Node::new();
    let _plugin = Plugin::csi(&node.path("csi.sock"), None);
    let server = node.serve(&format!("startup={CSI} {DRA}"));
    server.check("startup").assert_serving();
    assert_eq!(server.get("/healthz/startup").status, 200);
    assert_eq!(server.get("/startupz").status, 503);
}

#[test]
fn a_folder_of_the_kubelets_that_is_not_mounted_restarts_nothing() {
    let node = Node::new();
    fs::remove_dir(node.path("plugins_registry")).unwrap();
    fs::remove_dir(node.path("device-plugins")).unwrap();
    for check in [
        DRA,
        "csi:disk.example.com",
        "device:$ROOT/device-plugins/gpu.sock",
    ] {
        let text = assert_restarts_nothing(&node.serve(check), "missing");
        assert_mentions(&text, &["is it mounted?"]);
    }
    assert_restarts_nothing(&node.serve("device:$ROOT/device-plugins/*.sock"), "missing");
}

#[test]
fn the_missing_folder_of_an_ordinary_service_still_fails_liveness() {
    let node = Node::new();
    for check in ["unix:$ROOT/run/app.sock", "csi:$ROOT/run/csi.sock"] {
        node.serve(check).check("liveness").assert_fails("missing");
    }
}
