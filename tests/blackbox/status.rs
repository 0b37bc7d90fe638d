//! `status`, and the route that it asks.

use std::io::{BufReader, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;
use tonic::Code;

use crate::support::http::read_head;
use crate::support::node::Node;
use crate::support::plugin::{CSI_PROBE, DEVICE_OPTIONS, DRIVER, Layout, PREPARE, Plugin};
use crate::support::pod_resources::{POD_RESOURCES, PodResources};
use crate::support::process::{Outcome, run};
use crate::support::server::{Server, listeners};
use crate::support::socket::{Listener, closed_port, leave_stale, loopback};
use crate::support::{assert_mentions, eventually, leave_time};
use crate::{CSI, DRA};

#[track_caller]
fn status(node: &Node, server: &Server, flags: &str) -> Outcome {
    node.run(&format!("status {} {flags}", server.address))
}

fn names(document: &Value) -> Vec<&str> {
    let checks = document["checks"].as_array().unwrap().iter();
    checks.map(|own| own["name"].as_str().unwrap()).collect()
}

/// The lines, without how long each verdict has stood.
fn timeless(text: &str) -> Vec<&str> {
    let cut = |line| str::split_once(line, "SERVING for ").map_or(line, |(start, _)| start);
    text.lines().map(cut).collect()
}

#[test]
fn the_text_has_a_summary_and_then_the_failures_with_their_reasons() {
    let node = Node::new();
    let (_dra, csi) = (node.plugin(), Plugin::csi(&node.path("csi.sock"), None));
    let server = node.serve(&format!("{DRA} {CSI}"));
    let socket = format!("  socket   {}", node.layout().registration.display());
    assert_eq!(
        timeless(&status(&node, &server, "").assert_exit(0).stdout),
        [
            "SERVING: 2 of 2 checks pass",
            "gpu.example.com: ",
            &socket,
            "csi: "
        ]
    );

    csi.set_ready(false);
    let outcome = status(&node, &server, "");
    let reason = format!("  reason   {}", server.check("csi").reason());
    assert_eq!(
        timeless(&outcome.assert_exit(4).stdout),
        [
            "NOT_SERVING: 1 of 2 checks fail",
            "csi: NOT_",
            &reason,
            "gpu.example.com: ",
            &socket
        ]
    );
    assert_eq!(outcome.stderr, "");
}

#[test]
fn the_json_is_the_routes_and_since_moves_only_with_the_verdict() {
    let node = Node::new();
    let csi = Plugin::csi(&node.path("csi.sock"), Some(false));
    let server = node.serve(CSI);
    let document = status(&node, &server, "--json").assert_exit(4).json();
    assert_eq!(document["status"], "NOT_SERVING");
    let (printed, served) = (&document["checks"][0], server.entry("csi"));
    for key in ["name", "status", "code", "reason", "pod"] {
        assert_eq!(printed.get(key).expect(key), &served[key]);
    }
    assert_eq!(printed["code"], "not-ready");
    let response = server.get("/status");
    assert_eq!(response.status, 200);
    assert_eq!(response.header("content-type"), Some("application/json"));

    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    let since = || server.entry("csi")["since"].as_f64().unwrap();
    leave_time();
    let between = now().as_secs_f64();
    leave_time();
    assert!(since() < between);
    csi.set_ready(true);
    assert!(since() > between);
}

#[test]
fn the_exit_code_is_that_of_check() {
    let node = Node::new();
    let server = node.serve(&format!("{DRA} {CSI} --grace 1h"));
    let assert_both_give = |code| {
        node.run(&format!("check {DRA} {CSI}")).assert_exit(code);
        for flags in ["", "--json"] {
            status(&node, &server, flags).assert_exit(code);
        }
    };
    let csi = Plugin::csi(&node.path("csi.sock"), Some(false));
    assert_both_give(2);
    let dra = node.plugin();
    assert_both_give(4);
    dra.fail(PREPARE, Code::Internal, "broken");
    assert_both_give(3);
    dra.answer(PREPARE, ());
    csi.set_ready(true);
    assert_both_give(0);
}

#[test]
fn it_shows_what_only_the_server_knows() {
    let node = Node::new();
    let _plugin = node.plugin();
    let server = node.serve("plugins:require=absent.io");
    node.run("check plugins:").assert_serving();
    let document = status(&node, &server, "--json").assert_exit(2).json();
    assert_eq!(names(&document), ["absent.io", "plugins", DRIVER]);
}

#[test]
fn a_pass_that_lacks_evidence_comes_between_the_failures_and_the_rest() {
    let node = Node::new();
    let _plugins = (node.plugin(), Plugin::csi(&node.path("csi.sock"), None));
    let server = node.serve(&format!("{CSI} {DRA} device:gone --kubelet-sockets absent"));
    let document = status(&node, &server, "--json").assert_exit(2).json();
    assert_eq!(names(&document), ["device", DRIVER, "csi"]);
    assert_mentions(&status(&node, &server, "").stdout, &["reason   unknown: "]);
}

#[test]
fn a_plugin_that_hangs_is_named_and_holds_back_no_answer() {
    let node = Node::new();
    let csi = Plugin::csi(&node.path("csi.sock"), None);
    csi.hold(CSI_PROBE);
    let server = node.serve(&format!("{CSI} --timeout 500ms"));
    assert_mentions(
        &status(&node, &server, "").assert_exit(3).stdout,
        &["csi: NOT_SERVING", "timeout: "],
    );
}

#[test]
fn the_address_is_an_argument_or_the_health_port() {
    let node = Node::new();
    let _plugin = node.plugin();
    let server = node.serve(&format!("{DRA} --listen unix:$ROOT/health.sock"));
    let (unix, port) = (&listeners(&server.process, 2)[1], server.address.port());
    let ask = |line: &str, port: &str| run(node.command(line).env("HEALTHCHECK_PORT", port));
    for outcome in [
        ask("status", &port.to_string()),
        ask(&format!("status --healthcheck-port {port}"), "-1"),
        ask(&format!("status {unix}"), "-1"),
    ] {
        assert_mentions(&outcome.assert_exit(0).stdout, &[DRIVER]);
    }
    for port in ["-1", "0"] {
        ask("status", port).assert_refused(&["ADDRESS"]);
    }
    (node.run(&format!("status {unix} {unix}"))).assert_refused(&["does not take"]);
}

#[test]
fn no_server_or_a_silent_one_is_named_on_standard_error() {
    let node = Node::new();
    let ((_reserved, closed), silent) = (closed_port(), Listener::silent(loopback()));
    for (address, flags, exit_code, code) in [
        (&closed, "", 2, "refused: "),
        (&node.socket("absent.sock"), "", 2, "missing: "),
        (&silent.address, "--timeout 200ms", 3, "timeout: "),
    ] {
        let outcome = node.run(&format!("status {address} --json {flags}"));
        assert_eq!(outcome.assert_exit(exit_code).stdout, "");
        let shown = address.to_string().replace("unix:", "");
        assert_mentions(&outcome.stderr, &[&shown, code]);
    }
}

#[track_caller]
fn ask_one_that_answers(answer: &'static str) -> Outcome {
    let server = Listener::talking(loopback(), move |socket| {
        read_head(&mut BufReader::new(&*socket))?;
        socket.write_all(answer.as_bytes())
    });
    Node::new().run(&format!("status {}", server.address))
}

#[test]
fn another_programs_answer_never_passes_and_is_not_printed() {
    for answer in [
        "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok",
        "HTTP/1.1 404 Not Found\r\nContent-Length: 2\r\n\r\nno",
        "220 mail.example.com ready\r\n\r\n",
        "",
    ] {
        let outcome = ask_one_that_answers(answer);
        assert_eq!(outcome.assert_exit(3).stdout, "");
        assert_mentions(&outcome.stderr, &["protocol: "]);
    }
}

#[test]
fn an_answer_that_is_cut_short_does_not_pass() {
    let cut = "HTTP/1.1 200 OK\r\nPlugprobe-Exit-Code: 0\r\nContent-Length: 99\r\n\r\nSERVING";
    ask_one_that_answers(cut).assert_exit(3);
}

#[test]
fn a_page_of_many_pieces_has_each_check_once_and_all_failures_first() {
    let node = Node::new();
    let _healthy = ["a.io", "z.io"].map(|name| Layout::plain(node.root(), name).start());
    let mut expected: Vec<_> = (100..400).map(|number| format!("n{number}.io")).collect();
    for name in &expected {
        leave_stale(&node.path(&format!("plugins_registry/{name}-reg.sock")));
    }
    expected.extend(["plugins", "a.io", "z.io"].map(String::from));
    let server = node.serve("plugins: --timeout 1m --interval 1h");
    let document = status(&node, &server, "--json").assert_exit(2).json();
    assert_eq!(names(&document), expected);

    let text = status(&node, &server, "").stdout;
    assert!(text.len() > 2 * 12 * 1024);
    assert!(text.starts_with("NOT_SERVING: 300 of 303 checks fail\n"));
    let rows = text.lines().skip(1).filter(|line| !line.starts_with(' '));
    let shown: Vec<_> = rows.map(|row| row.split_once(':').unwrap().0).collect();
    expected.retain(|name| name != "plugins");
    assert_eq!(shown, expected);
}

#[test]
fn the_log_names_each_plugin_once_when_it_is_found() {
    let node = Node::new();
    let server = node.serve("plugins: --interval 20ms");
    server.process.await_log("found no plugin on this node yet");
    let first = node.plugin();
    server
        .process
        .await_log("found on this node: gpu.example.com");
    let _second = Layout::csi(node.root(), "disk.io").start();
    server.process.await_log("found on this node: disk.io");
    let calls = first.count(PREPARE);
    eventually("more rounds", || first.count(PREPARE) > calls + 3);
    assert_eq!(server.stop().stderr.matches("found ").count(), 3);
}

#[test]
fn a_large_page_shows_one_moment_though_the_checks_change_while_it_is_read() {
    let node = Node::new();
    // Long names make the page far larger than a socket's buffer.
    let check = |number| format!("{number:0>900}=file:flag\n");
    node.write("checks.conf", (0..600).map(check).collect::<String>());
    let server = node.serve("--config checks.conf --listen unix:$ROOT/health.sock --timeout 1m");
    let mut socket = listeners(&server.process, 2)[1].connect();
    socket.write_all(b"GET /status HTTP/1.0\r\n\r\n").unwrap();
    let mut reader = BufReader::new(socket);
    read_head(&mut reader).unwrap();

    node.write("flag", "");
    server.check("readiness").assert_serving();
    let document: Value = serde_json::from_reader(reader).unwrap();
    let checks = document["checks"].as_array().unwrap();
    assert_eq!(checks.len(), 600);
    assert!(checks.iter().all(|check| check["code"] == "bad-file"));
}

#[test]
fn a_device_plugin_has_one_entry_under_its_resources_name() {
    let node = Node::new();
    let socket = node.path("device-plugins/gdp-ZXhhbXBsZS5jb20vZnBnYQ==-1767225600.sock");
    let plugin = Plugin::device(&socket);
    let _kubelet = PodResources::start(&node, &[("example.com/fpga", 4)]);
    let server = node.serve(&format!("plugins: {POD_RESOURCES} --interval 50ms"));
    let socket_line = format!("  socket   {}", socket.display());
    let expected = [
        "SERVING: 3 of 3 checks pass",
        "example.com/fpga: ",
        &socket_line,
        "  devices  4 of 4 healthy",
    ];
    eventually("one entry", || {
        timeless(&status(&node, &server, "").stdout) == expected
    });

    plugin.fail(DEVICE_OPTIONS, Code::Internal, "broken");
    let entry = server.await_entry("gdp-ZXhhbXBsZS5jb20vZnBnYQ==", |entry| {
        entry["code"] == "rpc-error"
    });
    assert_eq!(entry["socket"], socket.to_str().unwrap());
    server.await_entry("example.com/fpga", |entry| entry["devices"]["healthy"] == 4);
    let text = status(&node, &server, "").stdout;
    assert_mentions(
        &text,
        &[
            "\nexample.com/fpga: NOT_SERVING",
            "\n  reason   rpc-error: ",
        ],
    );
    assert!(!text.contains("\ngdp-"), "{text}");
}
