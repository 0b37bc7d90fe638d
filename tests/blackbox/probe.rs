//! The `probe` command: grpc_health_probe's flags, lines and exit statuses.

use std::os::unix::fs::symlink;
use std::process::Command;

use prost::Message;
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus;

use crate::support::assert_mentions;
use crate::support::client::health_request;
use crate::support::node::{Node, binary, binary_is_wrapper};
use crate::support::plugin::{HEALTH_CHECK, health_response, health_server};
use crate::support::process::{Outcome, Process, run};
use crate::support::socket::{Listener, closed_port};

/// The defaults of one second are too short for an overloaded machine.
const PATIENT: &str = "-connect-timeout=20s -rpc-timeout=20s";

#[track_caller]
fn probe(node: &Node, flags: &str) -> Outcome {
    node.run(&format!("probe {PATIENT} {flags}"))
}

#[track_caller]
fn assert_says(outcome: &Outcome, status: i32, line: &str) {
    assert_eq!(outcome.assert_exit(status).stdout, "");
    assert_eq!(outcome.stderr, format!("{line}\n"));
}

#[test]
fn each_answer_has_its_line_and_status() {
    let node = Node::new();
    let (script, server) = health_server(ServingStatus::Serving);
    let flags = format!("-addr={}", server.address);
    assert_says(&probe(&node, &flags), 0, "status: SERVING");

    for status in [ServingStatus::NotServing, ServingStatus::Unknown] {
        script.answer(HEALTH_CHECK, health_response(status));
        let line = format!(
            "service unhealthy (responded with {:?})",
            status.as_str_name()
        );
        assert_says(&probe(&node, &flags), 4, &line);
    }
    script.fail(HEALTH_CHECK, Code::NotFound, "who?");
    let line = "error: health rpc failed: rpc error: code = NotFound desc = who?";
    assert_says(&probe(&node, &flags), 3, line);

    script.fail(HEALTH_CHECK, Code::Unimplemented, "never");
    let line = "error: this server does not implement the grpc health protocol \
                (grpc.health.v1.Health): never";
    assert_says(&probe(&node, &flags), 3, line);

    script.hold(HEALTH_CHECK);
    let outcome = probe(&node, &format!("{flags} -rpc-timeout 0.25s"));
    let line = "timeout: health rpc did not complete within 250ms";
    assert_says(&outcome, 3, line);
}

#[test]
fn a_refused_or_silent_server_is_a_connect_timeout() {
    let node = Node::new();
    let (_reserved, closed) = closed_port();
    let silent = Listener::silent(node.socket("silent.sock"));
    for address in [&closed, &silent.address, &node.socket("absent.sock")] {
        let outcome = probe(&node, &format!("-addr {address} -connect-timeout 200ms"));
        let line = format!("timeout: failed to connect service \"{address}\" within 200ms");
        assert_says(&outcome, 2, &line);
    }
}

#[test]
fn it_keeps_dialling_until_the_server_is_there() {
    let node = Node::new();
    let process = node.spawn(&format!("probe {PATIENT} -v -addr unix:$ROOT/late.sock"));
    process.await_log("establishing connection");
    let (script, _tcp) = health_server(ServingStatus::Serving);
    let _late = script.listen(node.socket("late.sock"));
    let lines = [
        "parsed options:\n",
        "conn_timeout=20s rpc_timeout=20s\n",
        "> tls=false\n",
        "connection established (took ",
        "time elapsed: connect=",
        "status: SERVING\n",
    ];
    assert_mentions(&process.finish().assert_exit(0).stderr, &lines);
}

#[test]
fn flags_and_addresses_are_spelled_as_in_go() {
    let node = Node::new();
    let (script, server) = health_server(ServingStatus::Serving);
    let _unix = script.listen(node.socket("h.sock"));
    let port = server.address.port();
    for flags in [
        format!("-addr :{port}"),
        format!("--addr=localhost:{port}"),
        format!("--addr dns:///127.0.0.1:{port}"),
        "-addr=unix://$ROOT/h.sock -tls=false -v=0".into(),
        "-addr=unix:absent -addr=unix:h.sock".into(),
        "-addr=unix:$ROOT/h.sock ignored -addr=unix:absent".into(),
        "-addr=unix:h.sock -- -nonsense".into(),
    ] {
        assert_says(&probe(&node, &flags), 0, "status: SERVING");
    }
}

#[test]
fn the_service_user_agent_and_headers_are_sent() {
    let node = Node::new();
    let (script, server) = health_server(ServingStatus::Serving);
    let line = format!("probe {PATIENT} -addr {}", server.address);
    node.run(&line).assert_exit(0);
    let mut command = node.command(&format!("{line} -service cart -user-agent mine"));
    command.args(["-rpc-header", "X-One:  a: b", "-rpc-header=x-two:2"]);
    run(&mut command).assert_exit(0);

    let calls = script.received();
    let field = |call: usize, name| calls[call].metadata.get(name).unwrap().to_str().unwrap();
    assert!(field(0, "user-agent").starts_with("grpc_health_probe"));
    assert!(field(1, "user-agent").starts_with("mine"));
    assert_eq!((field(1, "x-one"), field(1, "x-two")), ("a: b", "2"));
    assert_eq!(calls[1].message, health_request("cart").encode_to_vec());
}

#[test]
fn bad_flags_are_exit_1() {
    let node = Node::new();
    assert_says(&node.run("probe"), 1, "error: -addr not specified");
    for (flag, word) in [
        ("-nonsense", "-nonsense"),
        ("-rpc-timeout=5", "-rpc-timeout"),
        ("-rpc-timeout=0", "-rpc-timeout"),
        ("-connect-timeout=-1s", "-connect-timeout"),
        ("-rpc-header=no-colon", "rpc-header"),
        ("-rpc-header=Connection:close", "HTTP/2 forbids"),
        ("-service", "-service"),
    ] {
        let outcome = node.run(&format!("probe -addr=unix:absent {flag}"));
        assert_mentions(&outcome.assert_exit(1).stderr, &[word]);
    }
}

#[test]
fn what_it_cannot_do_is_refused_and_never_ignored() {
    let node = Node::new();
    let (script, server) = health_server(ServingStatus::Serving);
    let mut flags = vec!["-alts", "-spiffe", "-gzip", "-tls-no-verify"];
    if !node.run("--version").stdout.contains("cluster") {
        flags.push("-tls");
    }
    for flag in flags {
        probe(&node, &format!("-addr={} {flag}", server.address)).assert_refused(&[flag]);
    }
    assert_eq!(script.methods().len(), 0);
}

#[test]
fn version_goes_to_standard_output() {
    let outcome = Node::new().run("probe -version");
    assert_mentions(&outcome.assert_exit(0).stdout, &[env!("CARGO_PKG_VERSION")]);
}

#[test]
fn the_name_grpc_health_probe_chooses_it() {
    // A wrapper would not pass its own name on.
    if binary_is_wrapper() {
        return;
    }
    let node = Node::new();
    let (_script, server) = health_server(ServingStatus::Serving);
    let link = node.path("grpc_health_probe");
    symlink(binary(), &link).unwrap();
    let mut command = Command::new(link);
    command.env_clear().args(PATIENT.split(' '));
    let process = Process::spawn(command.arg(format!("-addr={}", server.address)));
    assert_says(&process.finish(), 0, "status: SERVING");
}
