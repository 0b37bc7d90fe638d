//! When `--node-condition` changes: its grace, its rounds, and a restart of plugprobe.

use std::fs;

use serde_json::json;

use crate::NO_TIME_TO_START;
use crate::node_api::NodeApi;
use crate::objects::{Edit, node};
use crate::observe::logged;
use crate::support::plugin::{CSI_PROBE, DRIVER, Layout, PREPARE, Plugin};
use crate::support::socket::leave_stale;
use crate::support::{assert_mentions, eventually, leave_time, os};

const CONDITION: &str = "--node-condition Ok";
const CSI: &str = "csi:$ROOT/csi.sock --node-condition Ok --interval 50ms";

#[test]
fn within_the_grace_it_stays_true_while_readiness_and_the_metrics_do_not() {
    let api = NodeApi::start(&[node("n1")]);
    let plugin = Plugin::csi(&api.host().path("csi.sock"), Some(true));
    let server = api.serve(&format!("{CSI} --condition-grace 1h"));
    api.await_condition("True");
    plugin.set_ready(false);
    server.check("readiness").assert_fails("not-ready");
    assert_eq!(
        server.metric(r#"plugprobe_check_up{check="csi"}"#),
        Some(0.0)
    );
    plugin.await_calls(CSI_PROBE, plugin.count(CSI_PROBE) + 10);
    assert_eq!(api.statuses(), ["True"]);
    assert!(api.state().events.iter().all(|own| own["type"] == "Normal"));
}

#[test]
fn a_failure_that_outlasts_the_grace_turns_it_false_and_a_pass_that_lasts_true() {
    let api = NodeApi::start(&[node("n1")]);
    let plugin = Plugin::csi(&api.host().path("csi.sock"), Some(true));
    let _server = api.serve(&format!("{CSI} --condition-grace 500ms"));
    api.await_condition("True");
    plugin.set_ready(false);
    api.await_condition("False");
    plugin.set_ready(true);
    api.await_condition("True");
    assert_eq!(api.statuses(), ["True", "False", "True"]);
}

#[test]
fn the_grace_never_makes_it_true() {
    let was_false = json!([{"type": "Ok", "status": "False", "message": "earlier"}]);
    for (conditions, status, reason) in [
        (json!([]), "Unknown", "WithinGrace"),
        (was_false, "False", "CheckFailed"),
    ] {
        let api = NodeApi::start(&[node("n1").with("/status/conditions", conditions)]);
        let _server = api.serve(&format!("{CSI} --condition-grace 1h"));
        assert_eq!(api.await_condition(status)["reason"], reason);
        assert_eq!(api.statuses(), [status]);
    }
}

#[test]
fn a_round_in_which_one_plugin_is_refused_and_another_times_out_is_one_patch_and_one_event() {
    let api = NodeApi::start(&[node("n1")]);
    let dying = api.host().plugin();
    let hanging = Layout::csi(api.host().root(), "disk.io").start();
    let server = api.serve(&format!(
        "plugins:probe=* {CONDITION} --interval 3s --timeout 2s"
    ));
    api.await_condition("True");
    // A slow start may have written Unknown first.
    let before = api.statuses().len();
    eventually("its Event", || api.state().events.len() == before);
    let patches = api.state().conditions.len();

    // Both faults must begin between the same two rounds, however slow this thread is.
    server.process.signal(libc::SIGSTOP);
    eventually("it has stopped", || server.process.is_stopped());
    hanging.hold(CSI_PROBE);
    drop(dying);
    server.process.signal(libc::SIGCONT);

    assert_mentions(
        api.await_condition("False")["message"].as_str().unwrap(),
        &["disk.io: timeout", "gpu.example.com: refused"],
    );
    eventually("its Event", || api.state().events.len() > before);
    hanging.await_calls(CSI_PROBE, hanging.count(CSI_PROBE) + 1);
    leave_time();
    assert_eq!(api.state().conditions.len(), patches + 1);
    assert_eq!(api.state().events.len(), before + 1);
}

#[test]
fn a_restart_does_not_take_a_failing_plugins_socket_for_a_leftover() {
    let api = NodeApi::start(&[node("n1")]);
    let (dying, socket) = (api.host().plugin(), api.host().layout().registration);
    let healthy = Layout::plain(api.host().root(), "other.io").start();
    let arguments =
        format!("plugins: {CONDITION} --plugin-pods {NO_TIME_TO_START} --interval 50ms");
    let first = api.serve(&arguments);
    api.await_condition("True");
    drop(dying);
    let since = api.await_condition("False")["lastTransitionTime"].clone();
    first.stop();

    let leftover = api.host().path("plugins_registry/old.io-reg.sock");
    leave_stale(&leftover);
    os::backdate(&socket);
    os::backdate(&leftover);
    api.state().conditions.clear();
    let second = api.serve(&format!("{arguments} --condition-grace 1s"));
    assert_eq!(api.await_condition("False")["lastTransitionTime"], since);
    healthy.await_calls(PREPARE, healthy.count(PREPARE) + 10);
    second.check(DRIVER).assert_fails("refused");
    assert!(second.entry("old.io").is_null());
    assert!(api.statuses().iter().all(|status| status == "False"));

    fs::remove_file(socket).unwrap();
    api.await_condition("True");
}

#[test]
fn a_ledger_that_cannot_be_read_gets_one_warning_that_names_the_cause() {
    for (ledger, cause) in [("{", "EOF"), (r#"{"version": 2}"#, "it has version 2")] {
        let annotations = json!({"ledger.plugprobe/Ok": ledger});
        let api = NodeApi::start(&[node("n1").with("/metadata/annotations", annotations)]);
        let plugin = Plugin::csi(&api.host().path("csi.sock"), Some(true));
        let server = api.serve(CSI);
        api.await_condition("True");
        server.process.await_log(cause);
        plugin.await_calls(CSI_PROBE, plugin.count(CSI_PROBE) + 5);
        assert_eq!(logged(&server, "ledger.plugprobe/Ok cannot be read"), 1);
    }
}

#[test]
fn a_node_that_cannot_be_read_gets_one_warning() {
    let api = NodeApi::start(&[node("n1")]);
    api.refuse("nodes", 403);
    let plugin = Plugin::csi(&api.host().path("csi.sock"), Some(true));
    let server = api.serve(CSI);
    server.process.await_log("cannot write to the Node yet");
    plugin.await_calls(CSI_PROBE, plugin.count(CSI_PROBE) + 5);
    assert_eq!(logged(&server, "cannot write to the Node yet"), 1);
}
