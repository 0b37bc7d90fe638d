//! HTTP callers that are not a plain GET over HTTP/1.1.

use http::Method;

use crate::CSI;
use crate::support::call::Call;
use crate::support::http::{Connection, request};
use crate::support::node::Node;
use crate::support::plugin::Plugin;

fn over_http2(method: Method, path: &str) -> Call {
    let call = Call::new(path).header("content-type", "text/plain");
    call.method(method).body(Vec::new())
}

#[test]
fn cleartext_http2_and_any_method_get_the_same_answers() {
    let node = Node::new();
    let plugin = Plugin::csi(&node.path("csi.sock"), None);
    let server = node.serve(CSI);
    for (is_ready, health) in [(true, 200), (false, 503)] {
        plugin.set_ready(is_ready);
        for (method, path, status) in [
            (Method::GET, "/healthz", health),
            (Method::GET, "/readyz?verbose", health),
            (Method::OPTIONS, "/healthz", health),
            (Method::POST, "/healthz/csi", health),
            (Method::GET, "/nothing", 404),
            (Method::DELETE, "/metrics", 405),
        ] {
            let mut connection = Connection::open(&server.address);
            connection.send(&request(method.as_str(), path));
            let old = connection.receive();
            let new = over_http2(method, path).send(&server.address).unwrap();
            assert_eq!((old.status, new.http_status), (status, status), "{path}");
            assert_eq!(new.body, old.body.as_bytes(), "{path}");
            for name in ["content-type", "allow", "grpc-status"] {
                let value = new.fields.get(name).map(|value| value.to_str().unwrap());
                assert_eq!(value, old.header(name), "{path}");
            }
        }
        let head = over_http2(Method::HEAD, "/healthz")
            .send(&server.address)
            .unwrap();
        assert_eq!((head.http_status, head.body.len()), (health, 0));
    }
    let metrics = over_http2(Method::GET, "/metrics")
        .send(&server.address)
        .unwrap();
    assert!(metrics.body.starts_with(b"# HELP plugprobe_check_up"));
}
