//! The status-file check: its verdicts, and what the path may turn out to be.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::node::Node;
use crate::support::process::{Outcome, run};
use crate::support::{assert_mentions, os};

const CHECK: &str = "status-file:$ROOT/nodes.yaml";

fn entry(name: &str, restarted: bool) -> String {
    format!("- node_name: {name}\n  kube_scheduler: scheduler-{name}\n  restarted: {restarted}\n")
}

fn file(entries: &[(&str, bool)]) -> String {
    let entries = entries.iter().map(|&(name, done)| entry(name, done));
    format!("nodes:\n{}", entries.collect::<String>())
}

#[track_caller]
pub fn check_file(contents: &str) -> Outcome {
    let node = Node::new();
    node.write("nodes.yaml", contents);
    node.run(&format!("check {CHECK} --node-name cp-1 --timeout 30s"))
}

#[test]
fn this_nodes_first_entry_decides() {
    let outcome = check_file(&file(&[("cp-2", false), ("cp-1", true), ("cp-1", false)]));
    assert_eq!(outcome.assert_exit(0).stdout, "status-file: SERVING\n");

    let outcome = check_file(&file(&[("cp-2", true), ("cp-1", false), ("cp-1", true)]));
    let expected = "kube-scheduler scheduler-cp-1 is not restarted after patching";
    assert_eq!(outcome.assert_fails("not-ready"), expected);
}

#[test]
fn a_node_that_is_not_listed_is_not_ready() {
    for contents in [file(&[("cp-10", true)]), String::new()] {
        let expected = "node cp-1 is not found in extenders status list";
        assert_eq!(check_file(&contents).assert_fails("not-ready"), expected);
    }
}

#[test]
fn a_malformed_file_is_reported_with_its_place() {
    let outcome = check_file("nodes:\n- node_name: cp-1\n  restarted: maybe\n");
    let words = ["nodes.yaml", "line 3", "column"];
    assert_mentions(&outcome.assert_fails("bad-file"), &words);
}

#[test]
fn an_absent_or_unreadable_file_is_a_bad_file() {
    let node = Node::new();
    let mut command = node.command(&format!("check {CHECK} --node-name cp-1"));
    os::obey_file_modes(&mut command);
    assert_mentions(&run(&mut command).assert_fails("bad-file"), &["nodes.yaml"]);

    let path = node.write("nodes.yaml", file(&[("cp-1", true)]));
    run(&mut command).assert_serving();
    fs::set_permissions(path, Permissions::from_mode(0o200)).unwrap();
    run(&mut command).assert_fails("bad-file");
}

#[test]
fn switched_off_it_passes_without_the_file() {
    let node = Node::new();
    node.run(&format!("check {CHECK},enabled=false --node-name cp-1"))
        .assert_serving();
    node.run(&format!("check {CHECK},enabled=true --node-name cp-1"))
        .assert_fails("bad-file");
}

#[test]
fn the_node_name_comes_from_the_flag_and_then_the_two_variables() {
    let node = Node::new();
    node.write("nodes.yaml", file(&[("right", true)]));
    let run_with = |flag, kube_node_name, node_name| {
        run(node
            .command(&format!("check {CHECK} {flag}"))
            .env("KUBE_NODE_NAME", kube_node_name)
            .env("NODE_NAME", node_name))
    };
    run_with("--node-name right", "wrong", "wrong").assert_serving();
    run_with("", "right", "wrong").assert_serving();
    run_with("", "", "right").assert_serving();
    run_with("", "", "").assert_refused(&["--node-name"]);
}

#[test]
fn a_config_maps_symlink_swap_shows_at_the_next_check() {
    let node = Node::new();
    node.write("..ready/nodes.yaml", file(&[("cp-1", true)]));
    node.write("..waiting/nodes.yaml", file(&[("cp-1", false)]));
    symlink("..data/nodes.yaml", node.path("nodes.yaml")).unwrap();
    let publish = |directory| {
        symlink(directory, node.path("..new")).unwrap();
        fs::rename(node.path("..new"), node.path("..data")).unwrap();
    };

    let server = node.serve(&format!("{CHECK} --node-name cp-1"));
    server.check("").assert_fails("bad-file");
    for _ in 0..3 {
        publish("..waiting");
        server.check("").assert_fails("not-ready");
        publish("..ready");
        server.check("").assert_serving();
    }
}

#[test]
fn a_fifo_a_device_or_a_directory_never_blocks_the_loop() {
    let node = Node::new();
    os::make_fifo(&node.path("fifo"));
    let checks = "fifo=status-file:$ROOT/fifo device=status-file:/dev/zero dir=status-file:$ROOT";
    let server = node.serve(&format!("{checks} --node-name cp-1"));
    for name in ["fifo", "device", "dir"] {
        assert_mentions(&server.check(name).assert_fails("bad-file"), &["regular"]);
    }
}
