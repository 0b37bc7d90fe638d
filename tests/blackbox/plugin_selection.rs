//! Which sockets count under `plugins:`: `require`, `exclude`, `forget` and `skip-probe`.

use std::fs;

use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus::Serving;

use crate::support::node::Node;
use crate::support::plugin::{
    CSI_INFO, CSI_PROBE, DEVICE_OPTIONS, DRIVER, Layout, PREPARE, Plugin,
};
use crate::support::process::run;
use crate::support::socket::leave_stale;
use crate::support::{assert_mentions, eventually, leave_time};

#[test]
fn a_leftover_does_not_restart_the_count_of_successes() {
    let node = Node::new();
    let _plugin = node.plugin();
    for leftover in [
        "plugins_registry/old.io-reg.sock",
        "device-plugins/old.sock",
    ] {
        leave_stale(&node.path(leftover));
    }
    for options in ["", ",forget=1ms", ",exclude=old*"] {
        (node.run(&format!(
            "wait plugins:require=gpu.*{options} --successes 3"
        )))
        .assert_exit(0);
    }
}

#[test]
fn a_dead_plugin_that_matches_a_required_pattern_is_never_forgotten() {
    let node = Node::new();
    let start = |name| Plugin::device(&node.path(&format!("device-plugins/{name}.sock")));
    let [_alive, required, optional] = ["gdp-a", "gdp-b", "other"].map(start);
    let server = node.serve("plugins:require=gdp-*,forget=1ms --interval 20ms");
    server.check("readiness").assert_serving();
    drop((required, optional));
    server.process.await_log("other: no longer on this node");
    leave_time();
    assert_mentions(server.check("readiness").reason(), &["gdp-b: refused"]);
}

#[test]
fn a_required_plugin_is_not_replaced_by_one_of_its_name_and_another_type() {
    let node = Node::new();
    let _dra = Layout::named(node.root(), DRIVER, "dra-reg.sock", "dra.sock").start();
    let layout = Layout::csi(node.root(), DRIVER);
    let csi = layout.start();
    let server = node.serve(&format!(
        "plugins:require={DRIVER},forget=1ms --interval 20ms"
    ));
    server.check("readiness").assert_serving();
    drop(csi);
    server.await_failure(DRIVER, "refused");
    leave_time();
    server.check(DRIVER).assert_fails("refused");
    fs::remove_file(&layout.registration).unwrap();
    // A run that listed the socket just before it went says only that it is missing.
    server.await_entry(DRIVER, |entry| {
        entry["code"] == "missing" && entry["reason"].to_string().contains("CSIPlugin")
    });
    let _csi = layout.start();
    server.await_pass(DRIVER);
}

#[test]
fn require_beats_exclude_whatever_the_sockets_name() {
    for socket in ["gpu.example.com-reg.sock", "custom.sock"] {
        let node = Node::new();
        let _required = Layout::named(node.root(), DRIVER, socket, "dra.sock").start();
        let excluded = Layout::csi(node.root(), "disk.io").start();
        let outcome = node.run(&format!("check plugins:require={DRIVER},exclude=*"));
        assert_eq!(
            outcome.assert_exit(0).stdout,
            "plugins: SERVING\ngpu.example.com: SERVING\n"
        );
        assert_eq!(excluded.count(CSI_PROBE), 0);
    }
}

#[test]
fn a_plugin_that_takes_over_an_excluded_ones_path_is_checked() {
    let node = Node::new();
    let at_one_path = |name| Layout::named(node.root(), name, "shared.sock", "dra.sock").start();
    let excluded = at_one_path("old.io");
    let server = node.serve("plugins:exclude=old.io --interval 20ms");
    server.check("readiness").assert_serving();
    assert!(server.entry("old.io").is_null());
    let successor = at_one_path("new.io");
    drop(excluded);
    successor.fail(PREPARE, Code::Internal, "broken");
    server.await_failure("new.io", "rpc-error");
}

#[test]
fn a_death_is_reported_once_even_if_nobody_looks_until_after_forget() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = node.serve("plugins:forget=100ms --interval 1h");
    server.check("readiness").assert_serving();
    leave_time();
    drop(plugin);
    leave_time();
    assert_mentions(server.check("readiness").reason(), &["refused"]);
    eventually("it is forgotten", || server.get("/readyz").status == 200);
}

#[test]
fn no_plugin_is_called_gone_while_the_registry_cannot_be_read() {
    let node = Node::new();
    let _plugins = (node.plugin(), Layout::csi(node.root(), "disk.io").start());
    let server = node.serve(&format!("plugins:require={DRIVER} --interval 20ms"));
    server.check("readiness").assert_serving();
    let (registry, away) = (node.path("plugins_registry"), node.path("away"));
    fs::rename(&registry, &away).unwrap();
    for name in ["plugins", DRIVER, "disk.io"] {
        server.await_entry(name, |entry| {
            (entry["reason"].to_string()).contains("plugins_registry: no such directory")
        });
        assert_eq!(server.get(&format!("/healthz/{name}")).status, 503);
    }
    fs::rename(away, registry).unwrap();
    server.await_pass(DRIVER);
    assert!(!server.process.log().contains("no longer"));
}

#[test]
fn a_required_plugin_that_is_missing_says_whether_it_was_ever_seen() {
    let node = Node::new();
    let server = node.serve(&format!("plugins:require={DRIVER} --interval 20ms"));
    assert_mentions(&server.await_failure(DRIVER, "missing"), &["not been seen"]);
    let _plugin = node.plugin();
    server.await_pass(DRIVER);
    fs::remove_file(node.layout().registration).unwrap();
    server.await_entry(DRIVER, |entry| {
        entry["reason"].to_string().contains("last seen")
    });
}

#[test]
fn white_space_around_a_required_name_is_not_part_of_it() {
    let node = Node::new();
    let _plugin = node.plugin();
    for space in [" ", "\n", "\r\n"] {
        let check = format!("plugins:require={DRIVER}{space}");
        assert_eq!(
            run(node.command("check").arg(check)).assert_exit(0).stdout,
            "plugins: SERVING\ngpu.example.com: SERVING\n"
        );
    }
}

#[test]
fn watches_that_open_together_each_get_a_status_at_once() {
    let node = Node::new();
    let _plugin = node.plugin();
    let nic = Plugin::device(&node.path("device-plugins/nic.sock"));
    let server = node.serve("plugins: --interval 1h");
    nic.await_calls(DEVICE_OPTIONS, 1);
    let client = server.client();
    for _ in 0..3 {
        let names = ["readiness", "readiness", "nic", "plugins"];
        for mut watch in names.map(|name| client.watch(name).unwrap()) {
            assert_eq!(watch.next(), Some(Serving));
        }
    }
}

#[test]
fn only_the_drivers_that_probe_names_get_that_call_and_the_rest_another() {
    let node = Node::new();
    let [array, disk] = ["array.io", "disk.io"].map(|name| Layout::csi(node.root(), name).start());
    array.hold(CSI_PROBE);
    node.run("check plugins:").assert_serving();
    for driver in [&array, &disk] {
        assert_eq!([driver.count(CSI_PROBE), driver.count(CSI_INFO)], [0, 1]);
        driver.forget_calls();
    }
    let line = "check plugins:probe=*,skip-probe=array.*";
    node.run(line).assert_serving();
    assert_eq!([array.count(CSI_PROBE), array.count(CSI_INFO)], [0, 1]);
    assert_eq!([disk.count(CSI_PROBE), disk.count(CSI_INFO)], [1, 0]);

    array.fail(CSI_INFO, Code::Internal, "broken");
    assert_mentions(
        &node.run(line).assert_exit(3).stdout,
        &["array.io: NOT_SERVING: rpc-error"],
    );
}
