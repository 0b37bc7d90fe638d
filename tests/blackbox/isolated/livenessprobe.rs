//! plugprobe in the place of the CSI livenessprobe. `make interop` compares it with the real one.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use prost::Message;
use tonic::Code;

use super::isolated;
use crate::support::node::{Node, binary, binary_is_wrapper};
use crate::support::peer::Script;
use crate::support::plugin::CSI_PROBE;
use crate::support::server::Server;
use crate::support::socket::loopback;
use crate::support::{assert_mentions, os};

const PLUGIN_INFO: &str = "/csi.v1.Identity/GetPluginInfo";

#[derive(Message)]
struct PluginInfo {
    #[prost(string, tag = "1")]
    name: String,
}

fn driver(name: &str) -> Script {
    let script = Script::answering(PLUGIN_INFO, PluginInfo { name: name.into() });
    script.answer(CSI_PROBE, ());
    script
}

#[test]
fn under_that_name_it_needs_no_flag() {
    isolated(|node| {
        let _listener = driver("disk.example.com").listen(node.socket("run/csi/socket"));
        os::bind_mount(&node.path("run"), Path::new("/run"));
        symlink(binary(), node.path("livenessprobe")).unwrap();
        let mut command = Command::new(node.path("livenessprobe"));
        // A wrapper would not pass its own name on.
        command
            .env_clear()
            .args(binary_is_wrapper().then_some("--v=0"));
        let server = Server::start(&mut command);
        assert_eq!(server.address.port(), 9808);
        crate::support::eventually("a pass", || server.get("/healthz").body == "ok");
        assert_eq!(server.get("/metrics").status, 404);
    });
}

#[test]
fn a_driver_fails_until_it_has_given_its_name_which_stays_text() {
    let (node, script) = (Node::new(), driver(""));
    let _listener = script.listen(node.socket("csi.sock"));
    let line = "--csi-address=$ROOT/csi.sock --http-endpoint=127.0.0.1:0 --probe-timeout=1m";
    let server = Server::start(&mut node.command(line));
    assert_eq!(server.get("/healthz").status, 500);
    script.fail(PLUGIN_INFO, Code::Internal, "starting");
    assert_eq!(
        server.get("/healthz").body,
        "rpc error: code = Internal desc = starting"
    );
    script.answer(
        PLUGIN_INFO,
        PluginInfo {
            name: "a\"\nb".into(),
        },
    );
    assert_eq!(
        [server.get("/healthz").body, server.get("/healthz").body],
        ["ok"; 2]
    );
    assert_eq!(script.count(PLUGIN_INFO), 3);
    assert_mentions(
        &server.get("/metrics").body,
        &[r#"{driver_name="a\"\\nb","#],
    );
}

#[test]
fn a_command_word_keeps_its_own_errors() {
    let node = Node::new();
    node.run("-v serve dra:a")
        .assert_refused(&["unknown command"]);
    node.run("--healthcheck-port=0")
        .assert_refused(&["unknown command"]);
}

#[test]
fn the_csi_check_takes_a_tcp_address_and_sends_its_deadline() {
    let (node, script) = (Node::new(), driver("disk.example.com"));
    let listener = script.listen(loopback());
    for scheme in ["", "tcp://", "dns:///"] {
        let line = format!("check csi:{scheme}{},timeout=42s", listener.address);
        node.run(&line).assert_serving();
        let probe = script.received().pop().unwrap();
        assert_eq!(probe.metadata.get("grpc-timeout").unwrap(), "42000000u");
    }
}
