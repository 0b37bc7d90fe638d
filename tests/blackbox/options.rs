//! Flags, variables, help and usage errors.

use std::time::Instant;

use crate::support::assert_mentions;
use crate::support::node::Node;
use crate::support::plugin::{DRIVER, GET_INFO, Layout, Plugin};
use crate::support::process::run;
use crate::support::server::Server;
use crate::{CSI, DRA};

const COMMANDS: [&str; 7] = [
    "serve", "check", "wait", "status", "list", "probe", "install",
];

#[test]
fn help_lists_the_commands_and_each_has_examples() {
    let node = Node::new();
    assert_mentions(&node.run("--help").assert_exit(0).stdout, &COMMANDS);
    for command in COMMANDS {
        let outcome = node.run(&format!("{command} --help"));
        // `probe` keeps the habits of Go's flags: help is on standard error.
        if command != "probe" {
            assert_eq!(outcome.assert_exit(0).stderr, "");
        }
        let help = (outcome.stdout + &outcome.stderr).to_lowercase();
        assert_mentions(&help, &[&format!("plugprobe {command}"), "example"]);
    }
}

#[test]
fn version_names_the_version_and_features() {
    let outcome = Node::new().run("--version");
    let start = concat!("plugprobe ", env!("CARGO_PKG_VERSION"));
    assert!(outcome.assert_exit(0).stdout.starts_with(start));
    if std::env::var_os("PLUGPROBE_BIN").is_none() {
        let has_cluster = outcome.stdout.contains("cluster");
        assert_eq!(has_cluster, cfg!(feature = "cluster"), "{outcome:?}");
    }
}

#[test]
fn a_usage_error_is_one_line_that_names_the_bad_word() {
    let node = Node::new();
    let cases = [
        ("frobnicate", "frobnicate"),
        ("check dra:d --frobnicate", "--frobnicate"),
        ("check frobnicate:x", "frobnicate"),
        ("check nonsense", "nonsense"),
        ("check dra:", "dra"),
        ("check dra:d,colour=red", "colour"),
        ("check dra:d --timeout", "--timeout"),
        ("check dra:d --timeout soon", "soon"),
        ("check dra:d --timeout=5parsecs", "5parsecs"),
        ("check dra:d --timeout=-1s", "-1s"),
        ("check dra:d --json=yes", "--json"),
        ("check grpc:localhost", "localhost"),
        ("check grpc:localhost:70000", "70000"),
        ("check status-file:x,enabled=maybe --node-name n", "enabled"),
        ("serve dra:d --listen nowhere", "nowhere"),
        ("serve dra:d --healthcheck-port 65536", "65536"),
        ("serve dra:d --healthcheck-port http", "http"),
        ("wait dra:d --successes 0", "--successes"),
        ("wait dra:d --successes many", "many"),
        ("list surplus", "surplus"),
        ("install one surplus", "surplus"),
    ];
    for (line, word) in cases {
        node.run(line).assert_refused(&[word]);
    }
}

#[test]
fn a_near_miss_gets_the_nearest_valid_word() {
    let node = Node::new();
    let cases = [
        ("chekc dra:d", ["chekc", "check"]),
        ("check dra:d --timeuot 1s", ["--timeuot", "--timeout"]),
        ("serve dra:d --expain", ["--expain", "--explain"]),
        ("check devise:x", ["devise", "device"]),
        ("check grpc:unix:x,servise=s", ["servise", "service"]),
    ];
    for (line, words) in cases {
        node.run(line).assert_refused(&words);
    }
}

#[test]
fn something_to_do_is_required() {
    let node = Node::new();
    node.run("").assert_exit(1);
    for line in ["check", "wait", "serve --listen 127.0.0.1:0", "install"] {
        node.run(line).assert_refused(&[]);
    }
}

#[test]
fn clashing_and_reserved_names_suggest_naming_the_check() {
    let node = Node::new();
    let cases = [
        ("csi:same csi:same", "same"),
        ("dra:twin --driver-name twin", "twin"),
        ("twin=csi:a twin=device:b", "twin"),
        ("liveness=csi:a", "liveness"),
        ("dra:readiness", "readiness"),
    ];
    for (checks, name) in cases {
        node.run(&format!("check {checks}"))
            .assert_refused(&[name, "NAME="]);
    }
}

#[test]
fn the_default_build_says_which_build_has_the_cluster_flags() {
    let node = Node::new();
    if node.run("--version").stdout.contains("cluster") {
        return;
    }
    node.run("check https://localhost:1/")
        .assert_refused(&["https", "cluster"]);
    for flag in ["--service-health", "--agent a=b", "--objects file"] {
        let name = flag.split(' ').next().unwrap();
        run(&mut node.serve_command(flag)).assert_refused(&[name, "cluster"]);
    }
}

#[test]
fn the_driver_variable_counts_only_when_no_check_is_given() {
    let node = Node::new();
    let _plugins = (node.plugin(), Plugin::csi(&node.path("csi.sock"), None));
    let stdout = |line: &str, driver| run(node.command(line).env("DRIVER_NAME", driver)).stdout;
    let serving = "gpu.example.com: SERVING\n";
    assert_eq!(stdout("check", DRIVER), serving);
    assert_eq!(stdout("check --driver-name gpu.example.com", "x"), serving);
    assert_eq!(stdout("check --driver-name=gpu.example.com", ""), serving);
    assert_eq!(stdout(&format!("check {CSI}"), DRIVER), "csi: SERVING\n");
    run(node.command("check").env("DRIVER_NAME", "")).assert_refused(&[]);
}

/// The check passes only with `right` for this option, given in each of the ways.
#[track_caller]
fn assert_flag_beats_variable(node: &Node, flag: &str, variable: &str, right: &str, wrong: &str) {
    let passes = |flags: String, value| {
        let mut command = node.command(&format!("check {DRA} {flags}"));
        run(command.env(variable, value)).status.success()
    };
    assert!(passes(String::new(), right), "{variable}");
    assert!(!passes(String::new(), wrong), "{variable}");
    assert!(passes(format!("{flag} {right}"), wrong), "{flag}");
    assert!(passes(format!("{flag}={right}"), wrong), "{flag}");
    assert!(!passes(format!("{flag}={wrong}"), right), "{flag}");
}

#[test]
fn the_kubelet_root_option() {
    let node = Node::new();
    let _plugin = Layout::plain(&node.path("k0s"), DRIVER).start();
    assert_flag_beats_variable(&node, "--kubelet-root", "KUBELET_ROOT", "k0s", "wrong");
}

#[test]
fn the_registrar_directory_option() {
    let node = Node::new();
    let mut layout = node.layout();
    layout.registration = node.path("registry/gpu.example.com-reg.sock");
    let _plugin = layout.start();
    let flag = "--kubelet-registrar-directory-path";
    let variable = "KUBELET_REGISTRAR_DIRECTORY_PATH";
    assert_flag_beats_variable(&node, flag, variable, "registry", "wrong");
}

#[test]
fn the_plugins_directory_option() {
    let node = Node::new();
    let mut layout = node.layout();
    layout.service = node.path("mounted/gpu.example.com/dra.sock");
    let _plugin = layout.start();
    let flag = "--kubelet-plugins-directory-path";
    let variable = "KUBELET_PLUGINS_DIRECTORY_PATH";
    assert_flag_beats_variable(&node, flag, variable, "mounted", "wrong");
}

#[test]
fn the_pod_uid_option() {
    let node = Node::new();
    let uid = "aaaaaaaa-2222-3333-4444-555555555555";
    let (registration, service) = (
        format!("{DRIVER}-{uid}-reg.sock"),
        format!("dra-{uid}.sock"),
    );
    let _plugin = Layout::named(node.root(), DRIVER, &registration, &service).start();
    assert_flag_beats_variable(&node, "--pod-uid", "POD_UID", uid, &uid.replace('a', "b"));
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let node = Node::new();
    let _plugin = node.plugin();
    let variables = [
        "KUBELET_REGISTRAR_DIRECTORY_PATH",
        "KUBELET_PLUGINS_DIRECTORY_PATH",
        "POD_UID",
        "HEALTHCHECK_PORT",
        "RUST_LOG",
    ];
    let mut command = node.serve_command(DRA);
    let server = Server::start(command.envs(variables.map(|v| (v, ""))));
    server.check("").assert_serving();
}

#[test]
fn durations_are_spelled_as_in_go_or_in_bare_seconds() {
    let node = Node::new();
    let plugin = node.plugin();
    for long in ["20", "20.5", "1m30s", "0.5h", "20000ms", "20000000us"] {
        node.run(&format!("check {DRA} --timeout {long}"))
            .assert_serving();
    }
    plugin.hold(GET_INFO);
    for short in ["0.2", "200ms", "0m0.2s", "200000µs", "200000000ns"] {
        let start = Instant::now();
        node.run(&format!("check {DRA} --timeout={short}"))
            .assert_fails("timeout");
        assert!(start.elapsed().as_millis() >= 200, "{short}");
    }
}

#[test]
fn more_log_comes_with_the_flag_or_the_variable() {
    let node = Node::new();
    let _plugin = node.plugin();
    let log = |flag, level| {
        let mut command = node.command(&format!("check {DRA} {flag}"));
        run(command.env("RUST_LOG", level)).stderr
    };
    assert_eq!(log("", ""), "");
    assert_mentions(&log("-v", ""), &["DEBUG "]);
    assert_mentions(&log("", "debug"), &["DEBUG "]);
    assert_mentions(&log("-v", "error"), &["DEBUG "]);
    assert_mentions(&log("", "plugprobe=loud"), &["WARN RUST_LOG is ignored"]);
}
