//! Which calls a check makes, and on which API version.

use tonic::Code;

use super::check;
use crate::DRA;
use crate::support::assert_mentions;
use crate::support::node::Node;
use crate::support::plugin::{GET_INFO, PREPARE, PREPARE_ALPHA, PREPARE_BETA};

#[test]
fn check_makes_the_two_calls_in_order() {
    let node = Node::new();
    let plugin = node.plugin();
    let outcome = check(&node);
    outcome.assert_exit(0);
    assert_eq!(outcome.stdout, "gpu.example.com: SERVING\n");
    assert_eq!(plugin.methods(), [GET_INFO, PREPARE]);
}

#[test]
fn every_request_makes_both_calls() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = node.serve(DRA);
    for _ in 0..10 {
        server.check("liveness").assert_serving();
        assert_eq!(server.get("/healthz").status, 200);
    }
    assert_eq!(plugin.methods(), [GET_INFO, PREPARE].repeat(20));
}

#[test]
fn a_failed_get_info_is_not_followed_by_prepare() {
    let node = Node::new();
    let plugin = node.plugin();
    plugin.fail(GET_INFO, Code::Internal, "out of order");
    let text = check(&node).assert_fails("rpc-error");
    assert_mentions(&text, &["GetInfo", "Internal", "out of order"]);
    assert_eq!(plugin.count(PREPARE), 0);
}

#[test]
fn the_first_known_version_advertised_is_called() {
    let cases: [(&[&str], &str); 8] = [
        (&["v1.DRAPlugin"], PREPARE),
        (&["v1.DRAPlugin", "v1beta1.DRAPlugin"], PREPARE),
        (&["v1beta1.DRAPlugin"], PREPARE_BETA),
        (&["v1beta1.DRAPlugin", "v1.DRAPlugin"], PREPARE_BETA),
        (&["v1alpha3.NodeService"], PREPARE_ALPHA),
        (&["1.0.0"], PREPARE_ALPHA),
        (&["v1alpha1.DRAResourceHealth", "v1.DRAPlugin"], PREPARE),
        (&["v9.DRAPlugin", "v1beta1.DRAPlugin"], PREPARE_BETA),
    ];
    for (versions, method) in cases {
        let node = Node::new();
        let plugin = node.layout().versions(versions).start();
        check(&node).assert_serving();
        assert_eq!(plugin.methods(), [GET_INFO, method], "{versions:?}");
    }
}

#[test]
fn an_upgrade_to_another_version_is_followed() {
    let node = Node::new();
    let plugin = node.layout().versions(&["v1beta1.DRAPlugin"]).start();
    let server = node.serve(DRA);
    server.check("").assert_serving();
    plugin.answer(GET_INFO, node.layout().info);
    server.check("").assert_serving();
    let expected = [GET_INFO, PREPARE_BETA, GET_INFO, PREPARE];
    assert_eq!(plugin.methods(), expected);
}

#[test]
fn unknown_fields_in_a_reply_are_ignored() {
    let node = Node::new();
    let plugin = node.plugin();
    let mut info = prost::Message::encode_to_vec(&node.layout().info);
    prost::encoding::string::encode(15, &"from the future".into(), &mut info);
    plugin.set(GET_INFO, Ok(info));
    check(&node).assert_serving();
}
