//! Each way in which the check fails, with its code, its exit status and what its line says.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use tonic::Code;

use super::check;
use crate::DRA;
use crate::support::node::Node;
use crate::support::plugin::{GET_INFO, PREPARE, REGISTRATION, SERVICE};
use crate::support::process::run;
use crate::support::server::Server;
use crate::support::socket::{Listener, leave_stale};
use crate::support::{assert_mentions, os};

/// Spoils each of a healthy plugin's sockets in turn. The reason must name that socket.
#[track_caller]
fn assert_either_socket_fails<T>(code: &str, options: &str, spoil: impl Fn(&Node, &str) -> T) {
    for socket in [REGISTRATION, SERVICE] {
        let node = Node::new();
        let _plugin = node.plugin();
        fs::remove_file(node.path(socket)).unwrap();
        let _kept = spoil(&node, socket);
        let outcome = node.run(&format!("check {DRA} {options}"));
        assert_mentions(&outcome.assert_fails(code), &[socket]);
    }
}

#[test]
fn missing() {
    assert_either_socket_fails("missing", "", |_, _| ());
}

#[test]
fn not_a_socket() {
    assert_either_socket_fails("not-a-socket", "", |node, path| node.write(path, "text"));
    assert_either_socket_fails("not-a-socket", "", |node, path| {
        fs::create_dir(node.path(path)).unwrap();
    });
}

#[test]
fn refused() {
    assert_either_socket_fails("refused", "", |node, path| leave_stale(&node.path(path)));
}

#[test]
fn protocol() {
    assert_either_socket_fails("protocol", "", |node, path| {
        Listener::talking(node.socket(path), |socket| {
            socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        })
    });
}

#[test]
fn denied_shows_our_uid_and_the_files_owner_and_mode() {
    for socket in [REGISTRATION, SERVICE] {
        let node = Node::new();
        let _plugin = node.plugin();
        fs::set_permissions(node.path(socket), Permissions::from_mode(0o554)).unwrap();
        let mut command = node.command(&format!("check {DRA}"));
        let text = run(os::obey_file_modes(&mut command)).assert_fails("denied");
        assert_mentions(&text, &[socket, "554", &format!("uid {}", os::uid())]);
    }
}

#[test]
fn denied_restarts_nothing() {
    let node = Node::new();
    let _plugin = node.plugin();
    fs::set_permissions(node.layout().registration, Permissions::from_mode(0o000)).unwrap();
    let server = Server::start(os::obey_file_modes(&mut node.serve_command(DRA)));
    server.check("readiness").assert_fails("denied");
    server.check("liveness").assert_serving();
    server.check("startup").assert_serving();
}

#[test]
fn denied_by_the_registry_directory() {
    let node = Node::new();
    let _plugin = node.plugin();
    let registry = node.path("plugins_registry");
    fs::set_permissions(&registry, Permissions::from_mode(0o200)).unwrap();
    let mut command = node.command(&format!("check {DRA}"));
    let outcome = run(os::obey_file_modes(&mut command));
    fs::set_permissions(&registry, Permissions::from_mode(0o700)).unwrap();
    assert_mentions(&outcome.assert_fails("denied"), &["plugins_registry"]);
}

#[test]
fn timeout_names_the_step() {
    let node = Node::new();
    let plugin = node.plugin();
    plugin.hold(GET_INFO);
    let outcome = node.run(&format!("check {DRA} --timeout 300ms"));
    assert_mentions(&outcome.assert_fails("timeout"), &["GetInfo", REGISTRATION]);
}

#[test]
fn rpc_error_has_the_step_the_code_and_the_message() {
    let node = Node::new();
    let plugin = node.plugin();
    plugin.fail(PREPARE, Code::Unavailable, "GPU 3 is 100% gone");
    let words = ["Prepare", SERVICE, "Unavailable", "GPU 3 is 100% gone"];
    assert_mentions(&check(&node).assert_fails("rpc-error"), &words);
}

#[test]
fn mismatch_says_what_was_offered() {
    let node = Node::new();
    let [mut driver, mut kind] = [node.layout(), node.layout()];
    driver.info.name = "nic.example.com".into();
    kind.info.kind = "CSIPlugin".into();
    let cases = [
        (driver, "nic.example.com"),
        (kind, "CSIPlugin"),
        (node.layout().versions(&["v7.DRAPlugin"]), "v7.DRAPlugin"),
        (
            node.layout().versions(&["v1.DRAResourceHealth"]),
            "v1.DRAResourceHealth",
        ),
    ];
    for (layout, offered) in cases {
        let plugin = layout.start();
        assert_mentions(&check(&node).assert_fails("mismatch"), &[offered]);
        assert!(plugin.methods().iter().all(|method| method == GET_INFO));
    }
}

#[test]
fn one_line_appears_everywhere() {
    let node = Node::new();
    let plugin = node.plugin();
    plugin.fail(PREPARE, Code::Internal, "no driver loaded");
    let line = format!("rpc-error: {}", check(&node).assert_fails("rpc-error"));

    let json = node.run(&format!("check --json {DRA}")).json();
    let reason = json["checks"][0]["reason"].as_str().unwrap();
    assert_eq!(reason, line);
    let server = node.serve(DRA);
    assert_eq!(server.check("").reason(), line);
    assert_mentions(&server.get("/healthz").body, &[&line]);
    server.process.await_log(&line);
}

#[test]
fn a_plugins_text_is_cut_and_escaped() {
    let node = Node::new();
    let plugin = node.plugin();
    let text = format!("start\r\nINFO forged \x1b[2J\0\"\\ {}", "é".repeat(1500));
    plugin.fail(PREPARE, Code::Internal, &text);

    let server = node.serve(DRA);
    let json = node.run(&format!("check --json {DRA}")).json();
    let shown = [
        check(&node).assert_fails("rpc-error"),
        json["checks"][0]["reason"].as_str().unwrap().into(),
        server.check("").assert_fails("rpc-error"),
        server.get("/healthz").body.trim_end().into(),
        server.process.await_log("rpc-error"),
    ];
    for text in shown {
        assert_mentions(&text, &["start", "forged"]);
        assert!(!text.contains(char::is_control), "{text:?}");
        assert!(text.chars().count() < 1500, "{text}");
    }
}
