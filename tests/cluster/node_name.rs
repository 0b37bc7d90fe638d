//! `--node-name` as people type it.

use crate::api::Api;
use crate::objects::{free_port, node, service, slice_of};
use crate::observe::{await_port, await_source, logged};
use crate::support::node::Node;
use crate::support::server::Server;
use crate::support::{assert_mentions, leave_time};
use crate::{FILE, SERVICES};

#[test]
fn case_and_white_space_do_not_matter() {
    for name in ["N1", "n1 ", " N1\r\n"] {
        let (host, port) = (Node::new(), free_port());
        host.set_objects(&[node("n1"), service("web", port), slice_of("web", 2)]);
        let mut command = host.serve_command(&format!("{FILE} --service-health"));
        let server = Server::start(command.env("NODE_NAME", name));
        await_port(port, "web", 2);
        assert_eq!(logged(&server, "no Node"), 0);
    }
}

#[test]
fn a_name_that_no_node_has_is_logged() {
    let host = Node::new();
    let server = host.serve_objects(SERVICES, &[node("n1.example.com")]);
    assert_mentions(&server.process.await_log("no Node is named"), &["\"n1\""]);

    let api = Api::tls();
    let server = api.serve(SERVICES);
    let _watches = ["services", "endpointslices"].map(|resource| api.sync(resource, &[]));
    api.next("/api/v1/nodes/n1").refuse(404, "not found");
    assert_mentions(&server.process.await_log("no Node is named"), &["\"n1\""]);
}

#[test]
fn the_right_to_ask_is_optional_and_a_node_with_endpoints_does_not_ask() {
    for slices in [vec![], vec![slice_of("web", 1)]] {
        let api = Api::tls();
        let server = api.serve(SERVICES);
        let _watches = [
            api.sync("services", &[]),
            api.sync("endpointslices", &slices),
        ];
        if slices.is_empty() {
            api.next("/api/v1/nodes/n1").refuse(403, "forbidden");
        }
        await_source(&server);
        leave_time();
        assert!(api.take("").is_none());
        assert_eq!(logged(&server, "WARN"), 0);
    }
}
