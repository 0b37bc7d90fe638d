//! `plugins:`, and patterns in socket paths.

use std::fs;

use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus::{NotServing, ServiceUnknown, Serving};

use crate::support::node::Node;
use crate::support::plugin::{CSI_PROBE, DRIVER, GET_INFO, Layout, PREPARE, Plugin};
use crate::support::socket::{Listener, leave_stale};
use crate::support::{assert_mentions, eventually, leave_time, millis};

fn one_of_each(node: &Node) -> [Plugin; 3] {
    [
        node.plugin(),
        Layout::csi(node.root(), "disk.io").start(),
        Plugin::device(&node.path("device-plugins/nic-1767225600.sock")),
    ]
}

#[test]
fn check_names_each_plugin() {
    let node = Node::new();
    let [dra, ..] = &one_of_each(&node);
    let _kubelet = Listener::silent(node.socket("device-plugins/kubelet.sock"));
    assert_eq!(
        node.run("check plugins:").assert_exit(0).stdout,
        "plugins: SERVING\ndisk.io: SERVING\ngpu.example.com: SERVING\nnic: SERVING\n"
    );
    dra.fail(PREPARE, Code::Internal, "broken");
    let document = node.run("check plugins: --json").assert_exit(3).json();
    let failed = &document["checks"][2];
    assert_eq!([&failed["name"], &failed["code"]], [DRIVER, "rpc-error"]);
    node.run("check plugins:exclude=gpu.*").assert_serving();
}

#[test]
fn serve_follows_plugins_as_they_come_and_go_and_stays_alive() {
    let node = Node::new();
    let server = node.serve("plugins: --interval 20ms");
    let up = r#"plugprobe_check_up{check="gpu.example.com"}"#;
    let mut watch = server.client().watch(DRIVER).unwrap();
    assert_eq!(watch.next(), Some(ServiceUnknown));

    let plugin = node.plugin();
    assert_eq!(watch.next(), Some(Serving));
    assert_eq!(server.client().list()[DRIVER], Serving);
    let info = r#"plugprobe_check_info{check="gpu.example.com",type="DRAPlugin"}"#;
    assert_eq!([server.metric(up), server.metric(info)], [Some(1.0); 2]);

    drop(plugin);
    assert_eq!(watch.next(), Some(NotServing));
    server.check(DRIVER).assert_fails("refused");
    server.check("liveness").assert_serving();
    assert_mentions(
        &server.get("/readyz?verbose").body,
        &["[-]gpu.example.com failed"],
    );

    fs::remove_file(node.layout().registration).unwrap();
    eventually("it leaves the metrics", || server.metric(up).is_none());
    server.check("readiness").assert_serving();
    server
        .process
        .await_log("gpu.example.com: no longer on this node");
}

#[test]
fn a_gate_waits_for_those_that_are_required() {
    let node = Node::new();
    node.run("wait plugins:").assert_refused(&["require=NAME"]);
    let gate = node.spawn("wait plugins:require=disk.io,require=gpu.*");
    gate.await_log("waiting for disk.io");
    let _plugins = one_of_each(&node);
    gate.finish().assert_exit(0);
}

#[test]
fn a_required_pattern_is_met_only_by_a_plugin_that_has_answered() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = node.serve("plugins:require=nic* --timeout 1h --interval 20ms");
    let mut readiness = server.client().watch("readiness").unwrap();
    assert_eq!(readiness.next(), Some(NotServing));
    let mut gate = node.spawn("wait plugins:require=nic* --timeout 1h --interval 20ms");
    gate.await_log("is required");

    let silent = Listener::silent(node.socket("device-plugins/nic-1767225600.sock"));
    plugin.await_calls(PREPARE, plugin.count(PREPARE) + 4);
    assert!(gate.is_running());
    assert!(!server.process.log().contains("no longer"));

    let _nic = Plugin::device(&node.path("device-plugins/nic-1767225601.sock"));
    gate.finish().assert_exit(0);
    assert_eq!(readiness.next(), Some(Serving));
    drop(silent);
}

#[test]
fn a_plugins_pass_does_not_stand_for_a_successor_of_another_name() {
    let node = Node::new();
    let layout = Layout::plain(node.root(), "gpu1.io");
    let first = layout.start();
    first.delay(PREPARE, millis(600));
    let mut gate =
        node.spawn("wait plugins:require=gpu* csi:$ROOT/csi.sock --timeout 1h --interval 20ms");
    first.await_calls(PREPARE, 2);

    let second = Layout::plain(node.root(), "gpu2.io").start();
    second.hold(PREPARE);
    fs::remove_file(&layout.registration).unwrap();
    second.await_calls(PREPARE, 1);
    let csi = Plugin::csi(&node.path("csi.sock"), Some(true));
    csi.await_calls(CSI_PROBE, 3);
    assert!(gate.is_running());
    second.release(PREPARE);
    gate.finish().assert_exit(0);
}

#[test]
fn a_leftover_fails_the_node_until_it_may_be_forgotten() {
    let node = Node::new();
    leave_stale(&node.path("plugins_registry/old.io-reg.sock"));
    assert_mentions(
        &node.run("check plugins:").assert_exit(2).stdout,
        &["old.io: NOT_SERVING"],
    );
    eventually("it is forgotten", || {
        node.run("check plugins:forget=200ms").status.success()
    });
    node.run("check plugins:").assert_exit(2);
    node.run("check plugins:forget=1ms,require=old.io")
        .assert_exit(2);
}

#[test]
fn a_plugin_that_hangs_keeps_its_name_and_delays_no_other() {
    let node = Node::new();
    let [dra, csi, _] = &one_of_each(&node);
    dra.hold(PREPARE);
    let server = node.serve("plugins:probe=* --timeout 1h");
    eventually("it is found", || server.client().check("disk.io").is_ok());
    server.check("disk.io").assert_serving();
    csi.set_ready(false);
    server.check("disk.io").assert_fails("not-ready");

    dra.hold(GET_INFO);
    let table = node.run("list --timeout 1s").stdout;
    let row = |name| {
        table
            .lines()
            .find(|line| line.starts_with(name))
            .expect(name)
    };
    assert_mentions(row(DRIVER), &["NOT_SERVING"]);
    assert_mentions(row("nic"), &["DevicePlugin", " SERVING"]);
}

#[test]
fn a_plugin_that_goes_is_missed_at_once_though_another_hangs() {
    let node = Node::new();
    let [dra, ..] = &one_of_each(&node);
    let server = node.serve("plugins: --timeout 1h --interval 20ms");
    server.check("readiness").assert_serving();
    dra.hold(PREPARE);
    let mut watch = server.client().watch("nic").unwrap();
    assert_eq!(watch.next(), Some(Serving));
    fs::remove_file(node.path("device-plugins/nic-1767225600.sock")).unwrap();
    assert_eq!(watch.next(), Some(ServiceUnknown));
}

#[test]
fn asking_for_one_plugin_calls_no_other() {
    let node = Node::new();
    let [dra, csi, nic] = &one_of_each(&node);
    let server = node.serve("plugins: --interval 1h");
    server.check("readiness").assert_serving();
    leave_time();
    let calls = || [dra, csi, nic].map(|plugin| plugin.received().len());
    let before = calls();
    server.check(DRIVER).assert_serving();
    assert_eq!(calls(), [before[0] + 2, before[1], before[2]]);
    fs::remove_file(node.layout().registration).unwrap();
    server.check(DRIVER).assert_fails("missing");
    assert!(server.client().check(DRIVER).is_err());
    server.check("nic").assert_serving();
}

#[test]
fn a_gate_opens_on_plugins_of_different_speeds() {
    let node = Node::new();
    let _plugins = [0, 150, 700].map(|delay| {
        let plugin = Layout::plain(node.root(), &format!("p{delay}.io")).start();
        plugin.delay(PREPARE, millis(delay));
        plugin
    });
    node.run("wait plugins:require=p*").assert_exit(0);
}

#[test]
fn a_slow_get_info_is_slow_and_keeps_its_name() {
    let node = Node::new();
    let plugin = Layout::named(node.root(), DRIVER, "custom.sock", "dra.sock").start();
    // Far over the second, as time in which plugprobe does not run is taken off.
    plugin.delay(GET_INFO, millis(3000));
    for (line, key) in [
        ("list --json", "plugins"),
        ("check plugins: --json", "checks"),
    ] {
        let document = node.run(line).json();
        let entry = document[key].as_array().unwrap().last().unwrap();
        assert_eq!([&entry["name"], &entry["code"]], [DRIVER, "slow"]);
    }
    let text = node
        .run(&format!("check dra:{DRIVER}"))
        .assert_fails("missing");
    assert_mentions(&text, &["custom.sock"]);
}

#[test]
fn a_plugins_name_stays_text_and_takes_no_other_checks_place() {
    let node = Node::new();
    let names = [
        "readiness",
        "plugins",
        "plugins.readiness",
        "plugprobe/self",
        "a\"b\\\n} 1",
    ];
    let _plugins = names.map(|name| {
        let mut layout = Layout::plain(node.root(), &format!("p{}", name.len()));
        layout.registration.set_file_name(format!(
            "{}.sock",
            name.len() + 100 * name.matches(' ').count()
        ));
        layout.info.name = name.into();
        layout.start()
    });
    let server = node.serve("plugins:");
    server.check("readiness");
    let text = server.get("/metrics").body;
    assert_mentions(
        &text,
        &["\"plugins.readiness\"", "\"plugins.plugins\"", r#""a\"b\\"#],
    );
    assert_eq!(text.matches("\nplugprobe_check_up{").count(), 6);
    assert_eq!(server.get("/ping").status, 200);
    assert!(
        text.lines().all(|line| line.starts_with(['#', 'p'])),
        "{text}"
    );
}

#[test]
fn a_pattern_finds_a_socket_that_changes_its_name() {
    let node = Node::new();
    let line = "check device:$ROOT/d/gdp-*.sock csi:$ROOT/d/*-csi";
    fs::create_dir(node.path("d")).unwrap();
    let stdout = node.run(line).assert_exit(2).stdout.clone();
    assert_eq!(stdout.matches("no socket matches").count(), 2);
    leave_stale(&node.path("d/gdp-1.sock"));
    let _other = Plugin::device(&node.path("d/other.sock"));
    let _csi = Plugin::csi(&node.path("d/a-csi"), None);
    assert_mentions(
        &node.run(line).assert_exit(2).stdout,
        &["refused: ", "gdp-1.sock"],
    );
    let _device = Plugin::device(&node.path("d/gdp-2.sock"));
    node.run(line).assert_serving();
}
