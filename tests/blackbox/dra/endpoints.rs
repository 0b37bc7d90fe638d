//! What the kubelet would refuse in GetInfo, or could not dial.

use tonic::Code;

use super::check;
use crate::DRA;
use crate::support::assert_mentions;
use crate::support::node::Node;
use crate::support::plugin::{Layout, PREPARE, REGISTRATION, SERVICE};

#[test]
fn what_the_kubelet_refuses_fails_all_but_liveness() {
    type Spoil = fn(&mut Layout);
    let cases: [(Spoil, &str); 4] = [
        (|plugin| plugin.info.versions.clear(), "no API version"),
        (
            |plugin| plugin.info.endpoint = "dra.sock".into(),
            "endpoint",
        ),
        (
            |plugin| plugin.info.endpoint.insert_str(0, "unix://"),
            "endpoint",
        ),
        (
            |plugin| plugin.info.endpoint.insert_str(0, &"/.".repeat(54)),
            "107 bytes",
        ),
    ];
    for (spoil, words) in cases {
        let node = Node::new();
        let mut layout = node.layout();
        spoil(&mut layout);
        let plugin = layout.start();
        assert_mentions(&check(&node).assert_fails("mismatch"), &["kubelet", words]);
        let server = node.serve(DRA);
        server.check("readiness").assert_fails("mismatch");
        server.check("liveness").assert_serving();
        assert_eq!(plugin.count(PREPARE), 0);
    }
}

#[test]
fn an_endpoint_is_sought_under_our_mount_of_its_directory_and_then_as_given() {
    let node = Node::new();
    let with_endpoint = |endpoint: &str| {
        let mut layout = node.layout();
        layout.info.endpoint = endpoint.replace("$ROOT", node.root().to_str().unwrap());
        let _plugin = layout.start();
        check(&node)
    };
    with_endpoint(&format!("$ROOT/var/lib/k0s/{SERVICE}")).assert_serving();
    for elsewhere in ["$ROOT/plugins/other/dra.sock", "$ROOT/host/dra.sock"] {
        let text = with_endpoint(elsewhere).assert_fails("missing");
        assert_mentions(&text, &[&elsewhere[5..]]);
    }

    let mut layout = node.layout();
    layout.service = node.path("host/dra.sock");
    layout.info.endpoint = layout.service.display().to_string();
    let _plugin = layout.start();
    check(&node).assert_serving();
}

#[test]
fn with_no_endpoint_prepare_goes_to_the_registration_socket_alone() {
    let node = Node::new();
    let usual = node.plugin();
    let mut layout = node.layout();
    layout.info.endpoint.clear();
    layout.service = node.path(REGISTRATION);
    let combined = layout.start();
    check(&node).assert_serving();
    combined.fail(PREPARE, Code::Unimplemented, "unknown service");
    assert_mentions(
        &check(&node).assert_fails("mismatch"),
        &["endpoint is empty"],
    );
    assert_eq!(usual.count(PREPARE), 0);
}
