//! The `wait` command: the gate of an initContainer.

use std::process::Command;
use std::time::Instant;

use tonic::Code;

use crate::support::node::Node;
use crate::support::plugin::{CSI_PROBE, GET_INFO, PREPARE, Plugin};
use crate::support::process::{Process, run};
use crate::support::socket::Listener;
use crate::support::{assert_mentions, eventually, leave_time, millis};
use crate::{CSI, DRA};

#[test]
fn it_opens_only_after_a_full_pass_and_says_each_reason_once() {
    let node = Node::new();
    let process = node.spawn(&format!("wait {DRA} --interval 5ms"));
    assert_mentions(&process.await_log("missing: "), &["gpu.example.com"]);

    // The registration socket comes first, and alone is not enough.
    let mut layout = node.layout();
    layout.service = layout.registration.clone();
    let half = layout.start();
    half.await_calls(GET_INFO, 20);
    half.fail(GET_INFO, Code::Internal, "still starting");
    process.await_log("still starting");
    half.await_calls(GET_INFO, half.count(GET_INFO) + 20);
    assert!(process.log().matches("still starting").count() <= 2);

    let plugin = node.plugin();
    process.finish().assert_exit(0);
    assert_eq!(plugin.count(PREPARE), 1);
}

#[test]
fn all_checks_must_pass_together() {
    let node = Node::new();
    let dra = node.plugin();
    let csi = Plugin::csi(&node.path("csi.sock"), Some(false));
    let mut process = node.spawn(&format!("wait {DRA} {CSI} --interval 5ms"));
    dra.await_calls(PREPARE, 1);
    dra.fail(PREPARE, Code::Internal, "relapse");
    process.await_log("relapse");
    csi.set_ready(true);
    csi.await_calls(CSI_PROBE, csi.count(CSI_PROBE) + 3);
    assert!(process.is_running());
    dra.answer(PREPARE, ());
    process.finish().assert_exit(0);
}

#[test]
fn successes_are_an_interval_apart() {
    let node = Node::new();
    let plugin = node.plugin();
    let start = Instant::now();
    node.run(&format!("wait {DRA} --successes 4"))
        .assert_exit(0);
    assert!(start.elapsed() >= millis(300));
    assert_eq!(plugin.count(PREPARE), 4);

    node.run(&format!("wait {DRA} --interval 1h"))
        .assert_exit(0);
}

#[test]
fn a_failure_restarts_the_count_of_successes() {
    let node = Node::new();
    let passing = Plugin::csi(&node.path("csi.sock"), None);
    passing.hold(CSI_PROBE);
    let process = node.spawn(&format!("wait {CSI} --successes 3 --interval 5ms"));
    passing.await_calls(CSI_PROBE, 1);
    let _failing = Plugin::csi(&node.path("csi.sock"), Some(false));
    passing.release(CSI_PROBE);
    process.await_log("not-ready: ");
    let recovered = Plugin::csi(&node.path("csi.sock"), None);
    process.finish().assert_exit(0);
    assert_eq!(recovered.count(CSI_PROBE), 3);
}

#[test]
fn the_deadline_gives_the_last_reason_and_its_exit_status() {
    let node = Node::new();
    let line = format!("wait {CSI} --interval 1h --deadline 300ms -- /bin/echo opened");
    let gives_up_with = |status, reason| {
        let start = Instant::now();
        let outcome = node.run(&line);
        assert!(start.elapsed() >= millis(300));
        assert_eq!(outcome.stdout, "");
        let last = outcome.stderr.lines().last().unwrap();
        outcome.status.code() == Some(status) && last.contains(reason)
    };
    // On a slow machine the deadline may come before the first verdict.
    eventually("missing", || gives_up_with(2, "missing: "));
    let _starting = Plugin::csi(&node.path("csi.sock"), Some(false));
    eventually("not-ready", || gives_up_with(4, "not-ready: "));
}

#[test]
fn the_deadline_holds_against_a_silent_peer() {
    let node = Node::new();
    let _silent = Listener::silent(node.socket("csi.sock"));
    let outcome = node.run(&format!("wait {CSI} --timeout 1h --deadline 200ms"));
    assert_mentions(&outcome.assert_exit(3).stderr, &["timeout: "]);
}

#[test]
fn the_command_takes_its_place_with_its_arguments_and_environment() {
    let node = Node::new();
    let _plugin = node.plugin();
    let mut command = node.command(&format!("wait {DRA} -- sh -c"));
    command.args(["echo $$ $GREETING $0 $1; exit 7", "--help", "-v"]);
    let process = Process::spawn(command.env("PATH", "/bin").env("GREETING", "hello"));
    let expected = format!("{} hello --help -v\n", process.pid());
    assert_eq!(process.finish().assert_exit(7).stdout, expected);
}

#[test]
fn the_command_starts_with_signals_at_their_defaults() {
    let node = Node::new();
    let _plugin = node.plugin();
    let outcome = node.run(&format!("wait {DRA} -- /bin/cat /proc/self/status"));
    let mask = |field| {
        let digits = outcome
            .stdout
            .lines()
            .find_map(|line| line.strip_prefix(field));
        u128::from_str_radix(digits.unwrap().trim(), 16).unwrap()
    };
    assert_eq!(mask("SigBlk:"), 0);
    // Others may be ignored by whoever runs the tests, and are rightly passed on.
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGPIPE] {
        assert_eq!(mask("SigIgn:") & 1 << (signal - 1), 0, "signal {signal}");
    }
}

#[test]
fn the_command_inherits_no_descriptors() {
    let node = Node::new();
    let _plugin = node.plugin();
    let direct = run(Command::new("/bin/ls").arg("/proc/self/fd"));
    let gated = node.run(&format!("wait {DRA} -- /bin/ls /proc/self/fd"));
    assert_eq!(gated.assert_exit(0).stdout, direct.stdout);
}

#[test]
fn a_command_that_cannot_run_gives_the_shells_statuses() {
    let node = Node::new();
    let _plugin = node.plugin();
    node.write("plain-file", "");
    for (name, status) in [("absent", 127), ("plain-file", 126)] {
        let outcome = node.run(&format!("wait {DRA} -- $ROOT/{name}"));
        assert_mentions(&outcome.assert_exit(status).stderr, &[name]);
    }
}

#[test]
fn a_signal_ends_it_without_opening_the_gate_as_process_1_too() {
    let node = Node::new();
    let silent = Listener::silent(node.socket("csi.sock"));
    let line = format!("wait {CSI} --timeout 1h -- /bin/echo opened");
    let plain: fn(&mut _) -> _ = |command| Some(Process::spawn(command));
    for spawn in [plain, Process::spawn_as_init] {
        for (signal, status) in [(libc::SIGTERM, 143), (libc::SIGINT, 130)] {
            silent.close_connections();
            let Some(process) = spawn(&mut node.command(&line)) else {
                return;
            };
            eventually("a connection", || silent.has_callers());
            assert_eq!(process.stop(signal).assert_exit(status).stdout, "");
        }
    }
}

#[test]
fn it_does_not_spin_while_it_waits() {
    let node = Node::new();
    let plugin = Plugin::csi(&node.path("csi.sock"), Some(false));
    let process = node.spawn(&format!("wait {CSI} --interval 1h"));
    process.await_log("not-ready: ");
    leave_time();
    process.assert_comes_to_rest();
    assert_eq!(plugin.count(CSI_PROBE), 1);
}
