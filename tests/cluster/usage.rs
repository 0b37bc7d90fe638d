//! Mistakes on the command line: exit 1, and one line that says what to fix.

use crate::support::assert_mentions;
use crate::support::node::Node;
use crate::support::process::run;
use crate::{AGENT, FILE, SERVICES};

#[test]
fn version_and_help_name_the_build() {
    let node = Node::new();
    assert_mentions(&node.run("--version").stdout, &["cluster"]);
    let flags = [
        "--service-health",
        "--agent-grace",
        "--api-server",
        "--objects",
    ];
    assert_mentions(&node.run("serve --help").stdout, &flags);
    assert_mentions(&node.run("wait --help").stdout, &["--agent"]);
}

#[test]
fn a_bad_selector_is_named() {
    let node = Node::new();
    let long = format!("app={}", "x".repeat(64));
    for selector in [
        "app in x",
        "app in (x",
        "=x",
        "app=x y",
        "app=x,",
        "a/b/c",
        "rank>x",
        "!app=x",
        "-app",
        &long,
    ] {
        let mut command = node.serve_command(FILE);
        let outcome = run(command.args(["--agent", &format!("cni={selector}")]));
        outcome.assert_refused(&["--agent", &selector[..selector.len().min(20)]]);
        let mut command = node.serve_command(&format!("{FILE} {AGENT}"));
        let outcome = run(command.arg(format!("--node-selector={selector}")));
        outcome.assert_refused(&["--node-selector"]);
    }
}

#[test]
fn serve_refuses_what_cannot_work() {
    let node = Node::new();
    node.write("empty.crt", "");
    let https = "--api-server https://127.0.0.1:1";
    for (arguments, word) in [
        (format!("{FILE} --service-health"), "--node-name"),
        (
            format!("{FILE} {SERVICES} --nodeport-addresses 192.0.2.0/33"),
            "192.0.2.0/33",
        ),
        (
            format!("{FILE} {SERVICES} --nodeport-addresses eth0"),
            "eth0",
        ),
        (
            format!("{FILE} {SERVICES} --nodeport-addresses="),
            "--nodeport-addresses",
        ),
        (
            format!("{FILE} {AGENT} --nodeport-addresses ::/0"),
            "--service-health",
        ),
        (format!("{FILE} --agent cni"), "cni"),
        (format!("{FILE} --agent a/b=app=x"), "a/b"),
        (format!("{FILE} {AGENT} {AGENT}"), "cni"),
        (format!("{FILE} {AGENT} --agent-grace dns=1m"), "dns"),
        (format!("{FILE} {AGENT} --agent-grace soon"), "soon"),
        (format!("{FILE} {AGENT} cluster=csi:a.sock"), "cluster"),
        (format!("{FILE} {AGENT} {https}"), "--objects"),
        (format!("{FILE} csi:a.sock"), "--objects"),
        (format!("{AGENT} --api-server ftp://127.0.0.1"), "https://"),
        (
            format!("{AGENT} {https} --ca-file absent.crt"),
            "absent.crt",
        ),
        (format!("{AGENT} {https} --ca-file empty.crt"), "empty.crt"),
        // The environment is empty, so this is no pod.
        (AGENT.into(), "--api-server"),
    ] {
        println!("serve {arguments}");
        run(&mut node.serve_command(&arguments)).assert_refused(&[word]);
    }
}

#[test]
fn check_and_wait_refuse_what_only_serve_does() {
    let node = Node::new();
    for command in ["check", "wait"] {
        for (arguments, word) in [
            (AGENT.into(), "--node-name"),
            (SERVICES.into(), "--service-health"),
            (format!("{AGENT} --node-name n1 cni=csi:a.sock"), "cni"),
        ] {
            let outcome = node.run(&format!("{command} {FILE} {arguments}"));
            outcome.assert_refused(&[word]);
        }
    }
}

#[test]
fn a_flag_that_can_have_no_effect_gets_one_warning() {
    let host = Node::new();
    host.set_objects(&[]);
    for flag in [
        "--plugin-pods",
        "--plugin-pod-start 1m",
        "--condition-grace 1m",
    ] {
        let server = host.serve(&format!(
            "dra:a --cluster-view --node-name n1 {FILE} {flag}"
        ));
        let log = server.stop().stderr;
        assert_eq!(log.matches("has no effect").count(), 1, "{log}");
        assert_mentions(&log, &[flag.trim_end_matches(" 1m")]);
    }
}
