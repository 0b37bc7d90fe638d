//! How kubectl is run. A script stands in for it here, and `real-kubelet` uses the real one.

#![cfg(unix)]

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::objects::*;
use crate::run::{Answer, list, program, run};

/// `replies` are a pattern of the arguments, the objects to print, and the errors to end with.
fn with_kubectl(words: &str, replies: &[(&str, &[Value], &str)]) -> (Answer, Vec<String>) {
    let folder = TempDir::new().unwrap();
    let mut script = String::from("echo \"$*\" >>runs\ncase \"$*\" in\n");
    for (number, (pattern, objects, errors)) in replies.iter().enumerate() {
        fs::write(folder.path().join(format!("{number}.json")), list(objects)).unwrap();
        fs::write(folder.path().join(format!("{number}.errors")), errors).unwrap();
        script += &format!(
            "{pattern}) cat {number}.json; cat {number}.errors >&2; test ! -s {number}.errors;;\n"
        );
    }
    // The shell runs the file that its first argument names, and that is "get".
    fs::write(folder.path().join("get"), script + "esac\n").unwrap();
    let mut command: Command = program();
    let answer = run(command
        .env("KUBECTL_PATH", "/bin/sh")
        .current_dir(&folder)
        .args(words.split(' ')));
    let runs = fs::read_to_string(folder.path().join("runs")).unwrap();
    (answer, runs.lines().map(String::from).collect())
}

fn forbidden(resource: &str) -> String {
    format!(
        "Error from server (Forbidden): {resource} is forbidden: User \"u\" cannot list resource \"{resource}\" in API group \"\"\n"
    )
}

#[test]
fn a_running_pod_takes_one_run_which_gets_the_flags() {
    let pod = running("shop/app", "a", uses_volume());
    let (answer, runs) = with_kubectl(
        "why app --context c --kubeconfig k --request-timeout 5s",
        &[("*", &[pod], "")],
    );
    answer.is(0, &["is not stuck"]);
    assert_eq!(
        runs,
        [
            "pods app --ignore-not-found --context=c --kubeconfig=k --request-timeout=5s --output=json"
        ]
    );
}

#[test]
fn a_suggested_command_goes_to_the_same_cluster() {
    let pod = crashing(running("shop/app", "a", uses_volume()));
    with_kubectl("why app --context c", &[("*", &[pod], "")])
        .0
        .is(3, &["--previous --context=c"]);
}

#[test]
fn a_cluster_that_cannot_be_read_is_exit_1_with_kubectls_last_word() {
    let (answer, _) = with_kubectl(
        "nodes",
        &[("*", &[], "E0101 retrying\nThe connection was refused\n")],
    );
    assert_eq!(
        (answer.status, answer.errors.as_str()),
        (
            1,
            "kubectl plugprobe: cannot read the cluster: The connection was refused\n"
        )
    );
}

#[test]
fn a_forbidden_kind_is_not_taken_for_an_empty_one() {
    let pod = [unscheduled(
        uses_volume(),
        "pod has unbound immediate PersistentVolumeClaims",
    )];
    let why =
        |errors: &str| with_kubectl("why app", &[("pods*", &pod, ""), ("events*", &[], errors)]).0;
    why(&forbidden("persistentvolumeclaims")).is(4, &["persistentvolumeclaims (forbidden)"]);
    why("Unable to connect to the server\n").is(4, &["Unable to connect"]);
    why(&forbidden("events")).is(3, &["there is no PersistentVolumeClaim \"data\""]);
}

#[test]
fn a_kind_that_is_not_served_is_said_to_be() {
    let pod = [unscheduled(uses_claim(), "cannot allocate all claims")];
    let error = "error: the server doesn't have a resource type \"resourceclaims\"\n";
    with_kubectl(
        "why app",
        &[
            ("pods*", &pod, ""),
            ("resourceclaims.resource.k8s.io*", &[], error),
            ("nodes*", &[node("a")], ""),
        ],
    )
    .0
    .is(4, &["resourceclaims (not served)"]);
}

#[test]
fn many_pods_take_no_more_runs_than_a_few() {
    let runs = |count: usize| {
        let pod = |number| {
            creating(&format!("n{number}"), uses_volume())
                .with(serde_json::json!({"metadata": {"name": format!("p{number}")}}))
        };
        let pods: Vec<Value> = (0..count).map(pod).collect();
        with_kubectl(
            "why -A",
            &[
                ("pods*", &pods, ""),
                ("events*", &[claim(DISK)], ""),
                ("persistentvolumes*", &[volume(DISK)], ""),
            ],
        )
        .1
    };
    assert_eq!(runs(200), runs(2));
}
