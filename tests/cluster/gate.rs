//! Agents as checks of `check` and `wait`.

use crate::api::{Api, status};
use crate::objects::{node, pod};
use crate::support::node::Node;
use crate::support::plugin::{CSI_PROBE, Plugin};
use crate::support::process::run;
use crate::support::socket::closed_port;
use crate::support::{assert_mentions, eventually, leave_time};
use crate::{AGENT, FILE};

const HERE: &str = "--node-name n1";

#[test]
fn check_passes_only_if_the_agent_is_ready_on_this_node_now() {
    let host = Node::new();
    let check = |items: &[_]| {
        host.set_objects(items);
        host.run(&format!("check {FILE} {AGENT} {HERE}"))
    };
    assert_eq!(
        check(&[pod("cni", "n1", true)]).assert_exit(0).stdout,
        "cni: SERVING\n"
    );
    let unready = check(&[node("n1"), pod("cni", "n1", false)]);
    assert_mentions(&unready.assert_fails("not-ready"), &["NotReady", "n1"]);
    let absent = check(&[node("n1"), pod("cni", "n2", true), pod("log", "n1", true)]);
    assert_mentions(
        &absent.assert_fails("not-ready"),
        &["NotFound", "n1", "app=cni"],
    );
}

#[test]
fn agents_stand_beside_other_checks() {
    let host = Node::new();
    let _plugin = Plugin::csi(&host.path("csi.sock"), Some(true));
    host.set_objects(&[pod("cni", "n1", true)]);
    let line = format!("check --json csi:$ROOT/csi.sock {FILE} {AGENT} --agent log=app=log");
    let outcome = run(host.command(&line).env("NODE_NAME", "n1"));
    let report = outcome.assert_exit(4).json();
    let checks = report["checks"].as_array().unwrap().iter();
    let rows: Vec<_> = checks
        .map(|check| format!("{} {}", check["name"], check["status"]))
        .collect();
    assert_eq!(
        rows,
        [
            r#""csi" "SERVING""#,
            r#""cni" "SERVING""#,
            r#""log" "NOT_SERVING""#
        ]
    );
}

#[test]
fn check_reads_only_this_nodes_pods() {
    let api = Api::tls();
    let check = api.node.spawn(&format!(
        "check {} {AGENT} {HERE} --timeout 1m",
        api.flags()
    ));
    let list = api.next_list("/api/v1/pods");
    assert_eq!(list.query("fieldSelector"), Some("spec.nodeName=n1"));
    assert_eq!(list.query("labelSelector"), Some("app=cni"));
    list.page(&[], "10", "more");
    api.next("pods").page(&[pod("cni", "n1", true)], "10", "");
    check.finish().assert_serving();
    assert!(api.take("nodes").is_none());
}

#[test]
fn check_says_why_it_cannot_know() {
    let api = Api::tls();
    let spawn = |flags: &str, timeout| {
        (api.node).spawn(&format!("check {flags} {AGENT} {HERE} --timeout {timeout}"))
    };
    let check = spawn(&api.flags(), "1m");
    api.next("pods").refuse(403, "pods is forbidden");
    assert_mentions(
        &check.finish().assert_fails("denied"),
        &["pods is forbidden"],
    );

    let (_reserved, closed) = closed_port();
    let refused = spawn(&format!("--api-server http://{closed}"), "1m").finish();
    assert_mentions(&refused.assert_fails("refused"), &[&closed.to_string()]);

    spawn(&api.flags(), "300ms")
        .finish()
        .assert_fails("timeout");
}

#[test]
fn wait_rides_out_errors_and_execs_once_the_agent_is_ready() {
    let api = Api::tls();
    let line = format!("wait {} {AGENT} {HERE} -- /bin/echo through", api.flags());
    let mut wait = api.node.spawn(&line);
    api.next("pods").refuse(500, "not yet");
    api.sync("pods", &[]).error(status(410, "too old"));
    let pods = api.sync("pods", &[pod("cni", "n1", false)]);
    wait.await_log("NotReady");
    leave_time();
    assert!(wait.is_running());

    pods.event("MODIFIED", pod("cni", "n1", true), "11");
    assert_eq!(wait.finish().assert_exit(0).stdout, "through\n");
}

#[test]
fn wait_follows_a_file_and_gives_up_at_its_deadline() {
    let host = Node::new();
    host.set_objects(&[pod("cni", "n1", false)]);
    let wait = host.spawn(&format!("wait {FILE} {AGENT} {HERE}"));
    let impatient = host.run(&format!("wait {FILE} {AGENT} {HERE} --deadline 2s"));
    assert_mentions(&impatient.assert_exit(4).stderr, &["cni", "not-ready"]);

    wait.await_log("NotReady");
    host.set_objects(&[pod("cni", "n1", true)]);
    wait.finish().assert_exit(0);
}

#[test]
fn wait_does_not_open_on_the_state_from_before_an_outage() {
    let api = Api::tls();
    let line = format!("wait {} {AGENT} {HERE} csi:$ROOT/csi.sock", api.flags());
    let mut wait = api.node.spawn(&line);
    let pods = api.sync("pods", &[pod("cni", "n1", true)]);
    pods.error(status(429, "away"));
    wait.await_log("away");
    (api.next_watch("pods", "10").stream()).error(status(410, "too old"));
    let list = api.next_list("pods");
    let _plugin = Plugin::csi(&api.node.path("csi.sock"), Some(true));
    leave_time();
    assert!(wait.is_running());

    list.page(&[pod("cni", "n1", false)], "20", "");
    let pods = api.next_watch("pods", "20").stream();
    wait.await_log("NotReady");
    pods.event("MODIFIED", pod("cni", "n1", true), "21");
    wait.finish().assert_exit(0);
}

#[test]
fn a_pass_that_waited_for_a_slow_list_does_not_outlast_it() {
    let api = Api::tls();
    let flags = format!(
        "{} {AGENT} {HERE} --timeout 1m --interval 20ms",
        api.flags()
    );
    let mut wait = api.node.spawn(&format!("wait {flags} csi:$ROOT/csi.sock"));
    let first = api.next_list("pods");
    wait.await_log("waiting for cni");
    first.page(&[pod("cni", "n1", true)], "10", "");
    let pods = api.next_watch("pods", "10").stream();
    leave_time();
    pods.error(status(410, "too old"));
    let second = api.next_list("pods");
    eventually("the pass has ended", || {
        wait.log().matches("waiting for cni").count() > 1
    });
    let plugin = Plugin::csi(&api.node.path("csi.sock"), Some(true));
    plugin.await_calls(CSI_PROBE, 3);
    assert!(wait.is_running());

    // After a failure only a watch makes the objects current, so it is sure to be asked for.
    second.refuse(500, "away");
    let _pods = api.sync("pods", &[pod("cni", "n1", true)]);
    wait.finish().assert_exit(0);
}

#[test]
fn wait_opens_only_if_the_agent_still_holds_when_a_slow_check_passes() {
    let api = Api::tls();
    let plugin = Plugin::csi(&api.node.path("csi.sock"), Some(true));
    plugin.hold(CSI_PROBE);
    let flags = format!("{} {AGENT} {HERE} --timeout 1m", api.flags());
    let mut wait = api.node.spawn(&format!("wait {flags} csi:$ROOT/csi.sock"));
    let pods = api.sync("pods", &[pod("cni", "n1", true)]);
    plugin.await_calls(CSI_PROBE, 1);
    leave_time();
    pods.event("MODIFIED", pod("cni", "n1", false), "11");
    wait.await_log("NotReady");
    plugin.release(CSI_PROBE);
    plugin.await_calls(CSI_PROBE, 3);
    assert!(wait.is_running());

    pods.event("MODIFIED", pod("cni", "n1", true), "12");
    wait.finish().assert_exit(0);
}
