//! What the program says of its own command line: help, hints and warnings.

use crate::support::assert_mentions;
use crate::support::node::Node;
use crate::support::plugin::{Layout, Plugin};
use crate::support::process::run;
use crate::support::socket::closed_port;
use crate::{CSI, DRA};

/// The lines of the log that say that something has no effect.
fn idle_warnings(log: &str) -> Vec<&str> {
    (log.lines().filter(|line| line.contains("no effect"))).collect()
}

#[test]
fn the_help_has_each_flag_once_under_the_heading_of_its_job() {
    let help = Node::new().run("serve --help").stdout;
    for (heading, flag) in [
        ("What to check:", "--driver-name DRIVER"),
        ("Time:", "--interval TIME"),
        ("Time:", "--grace TIME"),
        ("The server:", "--listen ADDRESS"),
        ("The kubelet's directories:", "--kubelet-root DIR"),
        ("Evidence from the kubelet:", "--pod-resources DIR"),
    ] {
        let row = format!("\n  {flag}");
        let groups = help.split("\n\n").filter(|group| group.contains(&row));
        let headings: Vec<_> = groups.flat_map(|group| group.lines().next()).collect();
        assert_eq!(headings, [heading], "{flag}");
    }
}

#[test]
fn the_help_of_a_command_that_ends_gives_all_its_exit_codes() {
    for command in ["check", "wait", "status"] {
        let help = Node::new().run(&format!("{command} --help")).stdout;
        let (_, codes) = help.split_once("Exit codes: ").expect(command);
        assert_mentions(codes, &["0 ", "1 ", "2 ", "3 ", "4 "]);
    }
}

#[test]
fn no_arguments_give_the_usage() {
    let node = Node::new();
    let outcome = node.run("");
    assert_eq!(outcome.assert_exit(1).stdout, "");
    assert_mentions(
        &outcome.stderr,
        &["Usage:", "serve", "status", "--csi-address"],
    );
    (node.run("check")).assert_refused(&["plugprobe check CHECK...", "KIND:TARGET", "dra, csi"]);
}

#[test]
fn a_word_that_is_no_check_gets_a_likely_spelling_and_the_kinds() {
    let node = Node::new();
    for (word, hint) in [
        ("/run/csi.sock", "csi:/run/csi.sock"),
        ("gpu.example.com", "dra:gpu.example.com"),
        ("localhost:8080", "tcp://HOST:PORT"),
        ("HTTP://localhost/", "did you mean \"http\"?"),
        ("redis://localhost", "unknown kind \"redis\""),
    ] {
        (node.run(&format!("check {word}"))).assert_refused(&[hint, "dra, csi, device"]);
    }
}

#[test]
fn checks_of_one_kind_are_named_by_their_targets() {
    let node = Node::new();
    let ((_first, one), (_second, two)) = (closed_port(), closed_port());
    let checks = format!(
        "csi:a.example.com csi:b.example.com tcp://{one} tcp://{two} grpc:{one},service=a grpc:{one},service=b \
         http://{one}/a?token=s3cret http://{one}/c file:a/b file:c unix:alone"
    );
    let document = node.run(&format!("check --json {checks}")).json();
    let names = document["checks"].as_array().unwrap().iter();
    let names: Vec<_> = names.map(|check| check["name"].as_str().unwrap()).collect();
    assert_eq!(
        names.join(" "),
        format!(
            "a.example.com b.example.com {one} {two} {one}/a {one}/b {one}/a?... {one}/c a/b c unix"
        )
    );
}

#[test]
fn a_pod_resources_folder_that_is_not_there_is_a_failure_that_names_it() {
    let node = Node::new();
    let _plugin = Plugin::device(&node.path("device-plugins/gpu.sock"));
    let device = "device:device-plugins/gpu.sock";
    for check in [
        "plugins:exclude=*",
        device,
        &format!("{device},resource=a.io/gpu"),
    ] {
        let outcome = node.run(&format!("check {check} --pod-resources nowhere"));
        assert_mentions(
            &outcome.assert_fails("missing"),
            &["--pod-resources", "nowhere"],
        );
    }
}

#[test]
fn a_node_name_is_trimmed() {
    let node = Node::new();
    node.write("status.yaml", "nodes: [{node_name: cp-1, restarted: true}]");
    run(node
        .command("check status-file:status.yaml")
        .env("NODE_NAME", "cp-1\n"))
    .assert_serving();
}

#[test]
fn a_kind_without_its_colon_gets_the_right_spelling() {
    let node = Node::new();
    (node.run("check plugins")).assert_refused(&["colon", "write plugins:"]);
    (node.run("wait dra")).assert_refused(&["colon", "write dra:DRIVER"]);
}

#[test]
fn list_says_in_a_sentence_that_there_is_no_plugin_and_where_it_looked() {
    let outcome = Node::new().run("list");
    let text = outcome.assert_exit(0).stdout.to_lowercase();
    assert_eq!(text.lines().count(), 1, "{text}");
    assert_mentions(&text, &["no plugin", "plugins_registry"]);
}

#[test]
fn a_flag_or_option_that_can_have_no_effect_gets_one_warning() {
    let node = Node::new();
    for (arguments, word) in [
        ("plugins: --grace 1m", "--grace"),
        ("plugins:grace=1m", "grace"),
        ("csi:a csi2=csi:b --busy-grace 1m", "--busy-grace"),
        ("csi:$ROOT/a,busy-grace=1m", "busy-grace"),
        ("csi:$ROOT/a --kubelet-sockets table", "--kubelet-sockets"),
        ("dra:a --pod-resources dir", "--pod-resources"),
        ("dra:a,deep-interval=5m", "deep-interval"),
        ("dra:a,deep=false,deep-grace=5m", "deep-grace"),
        ("dra:a,min=2", "min"),
        ("plugins:require=a,min=2,require=b,min=2", "min"),
    ] {
        let log = node.serve(arguments).stop().stderr;
        let warnings = idle_warnings(&log);
        assert_eq!(warnings.len(), 1, "{arguments}: {log}");
        assert_mentions(warnings[0], &[&format!("{word} has no effect")]);
    }
}

#[test]
fn a_flag_that_serves_one_check_of_several_gets_no_warning() {
    let node = Node::new();
    for arguments in [
        "plugins: dra:a --grace 1m --busy-grace 1m",
        "unix:a --grace 1m",
        "--driver-name a --grace 1m --busy-grace 1m --kubelet-version 1.34",
        "dra:a,deep=true,deep-interval=5m,deep-grace=5m",
        "plugins:deep=a,deep-interval=5m,require=a.io/gpu,min=2 --pod-resources dir",
    ] {
        let log = node.serve(arguments).stop().stderr;
        assert_eq!(idle_warnings(&log), [""; 0], "{arguments}");
    }
}

#[test]
fn only_serve_has_graces() {
    let node = Node::new();
    for command in ["check", "wait --deadline 300ms"] {
        (node.run(&format!("{command} {DRA} --grace 1h"))).assert_refused(&["only for serve"]);
        let outcome = node.run(&format!("{command} {DRA},grace=1h"));
        assert_ne!(outcome.status.code(), Some(0));
        assert_ne!(outcome.status.code(), Some(1), "{outcome:?}");
        assert_eq!(idle_warnings(&outcome.stderr).len(), 1, "{outcome:?}");
    }
}

#[test]
fn with_exit_one_the_failures_come_first() {
    let node = Node::new();
    let _dra = node.plugin();
    let _unready = Plugin::csi(&node.path("csi.sock"), Some(false));
    let _healthy = Layout::csi(node.root(), "disk.io").start();
    let names = |flags: &str| {
        let line = format!("check {DRA} {CSI} disk=csi:disk.io device:gone {flags}");
        let text = node.run(&line).stdout;
        let names = text.lines().map(|line| line.split_once(':').unwrap().0);
        names.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names(""), "gpu.example.com csi disk device");
    assert_eq!(names("--exit-one"), "csi device gpu.example.com disk");
}
