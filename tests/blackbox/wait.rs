//! The `wait` command: the gate of an initContainer.

use std::process::Command;
use std::time::Instant;

use tonic::Code;

use crate::support::node::Node;
use crate::support::plugin::{CSI_PROBE, DRIVER, GET_INFO, Layout, PREPARE, Plugin};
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

#[test]
fn a_timeout_with_no_deadline_is_warned_of_at_once() {
    let node = Node::new();
    let process = node.spawn(&format!("wait {DRA} --timeout 1s"));
    assert_mentions(&process.await_log("--timeout"), &["WARN", "--deadline"]);
    let outcome = node.run(&format!("wait {DRA} --timeout 1s --deadline 100ms"));
    assert!(!outcome.stderr.contains("WARN"), "{outcome:?}");
}

#[test]
fn a_passing_check_is_asked_once_a_second_and_again_before_the_gate_opens() {
    let node = Node::new();
    let passing = Plugin::csi(&node.path("csi.sock"), None);
    let late = Plugin::csi(&node.path("late.sock"), Some(false));
    let start = Instant::now();
    let mut process = node.spawn(&format!("wait {CSI} late=csi:late.sock --interval 20ms"));
    late.await_calls(CSI_PROBE, 30);
    assert!(passing.count(CSI_PROBE) as u64 <= 1 + start.elapsed().as_secs());

    // A pass may be acted on for half a second, and the next run is due after a whole one.
    passing.await_calls(CSI_PROBE, passing.count(CSI_PROBE) + 1);
    std::thread::sleep(millis(600));
    passing.set_ready(false);
    late.set_ready(true);
    process.await_log("waiting for csi");
    assert!(process.is_running());
    passing.set_ready(true);
    process.finish().assert_exit(0);
}

#[test]
fn a_reason_that_changes_only_its_text_is_not_logged_at_each_try() {
    let node = Node::new();
    let plugin = Plugin::csi(&node.path("csi.sock"), None);
    plugin.fail(CSI_PROBE, Code::Internal, "request 0");
    let start = Instant::now();
    let process = node.spawn(&format!("wait {CSI} --interval 5ms"));
    for number in 1..20 {
        plugin.await_calls(CSI_PROBE, plugin.count(CSI_PROBE) + 2);
        plugin.fail(CSI_PROBE, Code::Internal, &format!("request {number}"));
    }
    let lines = process.log().matches("request ").count() as u64;
    assert!(
        (1..=1 + start.elapsed().as_secs() / 10).contains(&lines),
        "{}",
        process.log()
    );
}

#[test]
fn an_inherited_pod_uid_does_not_shut_it_but_the_flag_counts() {
    let node = Node::new();
    let (uid, other) = (
        "aaaaaaaa-2222-3333-4444-555555555555",
        "bbbbbbbb-2222-3333-4444-555555555555",
    );
    let (registration, service) = (
        format!("{DRIVER}-{uid}-reg.sock"),
        format!("dra-{uid}.sock"),
    );
    let _plugin = Layout::named(node.root(), DRIVER, &registration, &service).start();
    run(node.command(&format!("wait {DRA}")).env("POD_UID", other)).assert_exit(0);
    node.spawn(&format!("wait {DRA} --pod-uid {other}"))
        .await_log("another pod's");
}

#[test]
fn it_can_ask_a_nodes_plugprobe_for_one_plugin_by_name() {
    let node = Node::new();
    let other = Layout::plain(node.root(), "other.io").start();
    other.fail(GET_INFO, Code::Internal, "not this pod's concern");
    let server = node.serve("plugins: --interval 20ms");
    let process = node.spawn(&format!("wait grpc:{},service={DRIVER}", server.address));
    assert_mentions(&process.await_log("no plugin named"), &[DRIVER]);

    let mut layout = node.layout();
    layout.info.versions = vec!["v9.DRAPlugin".into()];
    let refused = layout.start();
    assert_mentions(
        &process.await_log("NOT_SERVING"),
        &["mismatch: ", "v9.DRAPlugin"],
    );
    drop(refused);
    let _plugin = node.plugin();
    process.finish().assert_exit(0);
}

#[test]
fn what_the_other_plugprobe_does_not_know_keeps_it_shut() {
    let node = Node::new();
    let _plugin = node.plugin();
    let server = node.serve(&format!("{DRA} --kubelet-sockets absent-table"));
    let address = &server.address;
    for check in [
        format!("grpc:{address},service={DRIVER}"),
        format!("http://{address}/readyz"),
    ] {
        let line = node.spawn(&format!("wait {check}")).await_log("unknown: ");
        assert_mentions(&line, &["absent-table"]);
    }
    node.run(&format!("wait grpc:{address},service=liveness"))
        .assert_exit(0);
}
