//! What the program says of its own command line: help, hints and warnings.

use crate::support::assert_mentions;
use crate::support::node::Node;
use crate::support::plugin::{Layout, Plugin};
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
fn no_command_names_the_commands_and_the_flag_of_livenessprobe() {
    (Node::new().run("")).assert_refused(&["no command", "serve", "status", "--csi-address"]);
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
        "--driver-name a --grace 1m --busy-grace 1m --kubelet-version 1.34",
        "dra:a,deep=true,deep-interval=5m,deep-grace=5m",
        "plugins:deep=a,deep-interval=5m,require=a.io/gpu,min=2 --pod-resources dir",
    ] {
        let log = node.serve(arguments).stop().stderr;
        assert_eq!(idle_warnings(&log), [""; 0], "{arguments}");
    }
}

#[test]
fn check_and_wait_take_a_grace_in_either_form_and_give_none() {
    let node = Node::new();
    for command in ["check", "wait --deadline 300ms"] {
        for grace in [" --grace 1h", ",grace=1h"] {
            let outcome = node.run(&format!("{command} {DRA}{grace}"));
            assert_ne!(outcome.status.code(), Some(0));
            assert_ne!(outcome.status.code(), Some(1), "{outcome:?}");
            assert_eq!(idle_warnings(&outcome.stderr).len(), 1, "{outcome:?}");
        }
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
