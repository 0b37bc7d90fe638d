//! The `csi`, `device`, `grpc`, `http`, `unix` and `file` checks.

use std::fs::File;
use std::io::{BufReader, Write};
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use prost::Message;
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus;

use crate::CSI;
use crate::support::client::health_request;
use crate::support::http::read_head;
use crate::support::node::Node;
use crate::support::peer::Script;
use crate::support::plugin::{
    CSI_PROBE, DEVICE_OPTIONS, HEALTH_CHECK, Plugin, health_response, health_server,
};
use crate::support::socket::{
    Address, Listener, can_test_ipv6, closed_port, leave_stale, loopback, read_until_closed,
};
use crate::support::{PATIENCE, assert_mentions};

#[test]
fn csi_passes_unless_it_says_not_ready() {
    let node = Node::new();
    let line = format!("check {CSI}");
    for ready in [None, Some(true)] {
        let plugin = Plugin::csi(&node.path("csi.sock"), ready);
        assert_eq!(node.run(&line).assert_exit(0).stdout, "csi: SERVING\n");
        assert_eq!(plugin.methods(), [CSI_PROBE]);
    }
    let plugin = Plugin::csi(&node.path("csi.sock"), Some(false));
    assert_mentions(&node.run(&line).assert_fails("not-ready"), &["csi.sock"]);
    plugin.fail(CSI_PROBE, Code::FailedPrecondition, "no iscsid");
    let text = node.run(&line).assert_fails("rpc-error");
    assert_mentions(&text, &["Probe", "FailedPrecondition", "no iscsid"]);
}

#[test]
fn a_socket_is_a_path_or_a_unix_url() {
    let node = Node::new();
    let _plugin = Plugin::csi(&node.path("csi.sock"), None);
    for prefix in ["", "$ROOT/", "unix:", "unix:$ROOT/", "unix://$ROOT/"] {
        node.run(&format!("check csi:{prefix}csi.sock"))
            .assert_serving();
    }
}

#[test]
fn device_asks_only_for_the_options() {
    let node = Node::new();
    let script = Script::answering(DEVICE_OPTIONS, true);
    let plugin = Plugin::at(script, &[&node.path("gpu.sock")]);
    let outcome = node.run("check device:$ROOT/gpu.sock");
    assert_eq!(outcome.assert_exit(0).stdout, "device: SERVING\n");
    assert_eq!(plugin.methods(), [DEVICE_OPTIONS]);

    let _other = Plugin::csi(&node.path("gpu.sock"), None);
    let outcome = node.run("check device:$ROOT/gpu.sock");
    assert_mentions(&outcome.assert_fails("rpc-error"), &["Unimplemented"]);
}

#[test]
fn every_kind_on_a_socket_tells_why_it_cannot_be_reached() {
    let node = Node::new();
    node.write("file", "");
    leave_stale(&node.path("stale"));
    let _silent = Listener::silent(node.socket("silent"));
    let cases = [
        ("absent", "missing", "10s"),
        ("file", "not-a-socket", "10s"),
        ("stale", "refused", "10s"),
        ("silent", "timeout", "100ms"),
    ];
    for kind in ["csi:", "device:", "grpc:unix:"] {
        for (name, code, timeout) in cases {
            let outcome = node.run(&format!("check {kind}$ROOT/{name} --timeout {timeout}"));
            assert_mentions(&outcome.assert_fails(code), &[&format!("/{name}")]);
        }
    }
}

#[test]
fn grpc_takes_every_form_of_address() {
    let node = Node::new();
    let (script, tcp) = health_server(ServingStatus::Serving);
    let _unix = script.listen(node.socket("health.sock"));
    let ipv6 = can_test_ipv6().then(|| script.listen(Address::parse("[::1]:0")));
    let port = tcp.address.port();
    let mut addresses = vec![
        format!("127.0.0.1:{port}"),
        format!("localhost:{port}"),
        format!(":{port}"),
        "unix:health.sock".into(),
        "unix:$ROOT/health.sock".into(),
        "unix://$ROOT/health.sock".into(),
    ];
    addresses.extend(ipv6.iter().map(|listener| listener.address.to_string()));
    for address in addresses {
        let outcome = node.run(&format!("check grpc:{address}"));
        assert_eq!(outcome.assert_exit(0).stdout, "grpc: SERVING\n");
    }
}

#[test]
fn grpc_asks_for_the_service_and_needs_serving() {
    let node = Node::new();
    let (script, listener) = health_server(ServingStatus::Serving);
    let line = format!("check grpc:{},service=shop.Cart", listener.address);
    node.run(&line).assert_serving();
    let expected = health_request("shop.Cart").encode_to_vec();
    assert_eq!(script.received()[0].message, expected);

    for status in [ServingStatus::NotServing, ServingStatus::Unknown] {
        script.answer(HEALTH_CHECK, health_response(status));
        let text = node.run(&line).assert_fails("not-ready");
        assert_mentions(&text, &[status.as_str_name()]);
    }
    script.fail(HEALTH_CHECK, Code::NotFound, "unknown service");
    let text = node.run(&line).assert_fails("rpc-error");
    assert_mentions(&text, &["NotFound", "unknown service"]);
}

#[test]
fn a_closed_port_is_refused_and_a_silent_one_times_out() {
    let node = Node::new();
    let (_reserved, closed) = closed_port();
    let silent = Listener::silent(loopback());
    for kind in ["grpc:", "http://"] {
        let text = node
            .run(&format!("check {kind}{closed}"))
            .assert_fails("refused");
        assert_mentions(&text, &[&closed.to_string()]);
        node.run(&format!("check {kind}{} --timeout 100ms", silent.address))
            .assert_fails("timeout");
    }
}

/// Answers each request with these bytes, and passes on the request's head.
fn web_server(response: &str) -> (Listener, mpsc::Receiver<String>) {
    let (sender, heads) = mpsc::channel();
    let response = response.to_owned();
    let listener = Listener::talking(loopback(), move |socket| {
        let _ = sender.send(read_head(&mut BufReader::new(&*socket))?);
        socket.write_all(response.as_bytes())
    });
    (listener, heads)
}

#[test]
fn http_sends_a_get_with_the_path_and_host() {
    let node = Node::new();
    let (web, heads) = web_server("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok");
    for (path, target) in [("/ready?full=1", "/ready?full=1"), ("", "/")] {
        let outcome = node.run(&format!("check http://{}{path}", web.address));
        assert_eq!(outcome.assert_exit(0).stdout, "http: SERVING\n");
        let head = heads.recv_timeout(PATIENCE).unwrap();
        assert!(head.starts_with(&format!("GET {target} HTTP/1.1\r\n")));
        assert_mentions(&head.to_lowercase(), &[&format!("host: {}", web.address)]);
    }
}

#[test]
fn http_passes_from_200_to_399() {
    let node = Node::new();
    for status in [200, 204, 302, 399, 400, 404, 503] {
        let (web, _) = web_server(&format!("HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n"));
        let outcome = node.run(&format!("check http://{}/", web.address));
        match status {
            ..400 => outcome.assert_serving(),
            _ => assert_mentions(&outcome.assert_fails("not-ready"), &[&status.to_string()]),
        }
    }
}

#[test]
fn http_takes_any_valid_framing() {
    let node = Node::new();
    for response in [
        "HTTP/1.0 200 OK\r\n\r\nuntil closed",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
        "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n",
    ] {
        let (web, _) = web_server(response);
        node.run(&format!("check http://{}/", web.address))
            .assert_serving();
    }
}

#[test]
fn http_does_not_wait_for_a_server_to_close() {
    let web = Listener::talking(loopback(), |socket| {
        socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")?;
        read_until_closed(socket);
        Ok(())
    });
    let line = format!("check http://{}/ --timeout 1h", web.address);
    Node::new().run(&line).assert_serving();
}

#[test]
fn http_from_something_else_is_a_protocol_failure() {
    let node = Node::new();
    for response in ["", "SSH-2.0-OpenSSH\r\n", "HTTP/1.1 2"] {
        let (web, _) = web_server(response);
        node.run(&format!("check http://{}/", web.address))
            .assert_fails("protocol");
    }
}

#[test]
fn unix_needs_only_a_listener() {
    let node = Node::new();
    let _silent = Listener::silent(node.socket("app.sock"));
    for path in ["app.sock", "$ROOT/app.sock", "//$ROOT/app.sock", "a*.sock"] {
        let outcome = node.run(&format!("check unix:{path}"));
        assert_eq!(outcome.assert_exit(0).stdout, "unix: SERVING\n");
    }
    node.write("file", "");
    leave_stale(&node.path("stale"));
    for (name, code) in [
        ("absent", "missing"),
        ("file", "not-a-socket"),
        ("stale", "refused"),
    ] {
        let text = node.run(&format!("check unix:{name}")).assert_fails(code);
        assert_mentions(&text, &[name]);
    }
}

#[test]
fn a_file_must_be_there_and_no_further_from_now_than_its_max_age() {
    let node = Node::new();
    let text = node.run("check file:beat").assert_fails("bad-file");
    assert_mentions(&text, &["beat", "no such file"]);
    let file = File::open(node.write("beat", "")).unwrap();
    node.run("check file:beat,max-age=1h").assert_serving();
    let (now, two_hours) = (SystemTime::now(), Duration::from_secs(7200));
    for time in [now - two_hours, now + two_hours] {
        file.set_modified(time).unwrap();
        let outcome = node.run("check file:beat,max-age=1h");
        assert_mentions(&outcome.assert_fails("not-ready"), &["beat", "max-age"]);
        node.run("check file:beat,max-age=3h").assert_serving();
        node.run("check file:beat").assert_serving();
    }
    (node.run("check file:beat,max-age=0")).assert_refused(&["above zero"]);
}
