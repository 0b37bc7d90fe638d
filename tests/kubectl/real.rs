//! `why` and `nodes` on trimmed copies of the cluster that `real-kubelet` makes.

use serde_json::Value;

use crate::run::{on, on_bytes};

const OBJECTS: &str = include_str!("objects/real.json");
/// The objects that changed when plugprobe was installed, and a driver then froze.
const LATER: &str = include_str!("objects/real-with-plugprobe.json");

/// Each pod's name, exit status and code, and words of its answer.
fn answers() -> impl Iterator<Item = (&'static str, i32, &'static str, &'static str)> {
    let lines = include_str!("answers.txt")
        .lines()
        .filter(|line| line.starts_with(char::is_alphabetic));
    lines.map(|line| {
        let (name, rest) = line.split_once(' ').unwrap();
        let (status, rest) = rest.trim().split_once(' ').unwrap();
        let (code, words) = rest.split_once(' ').unwrap();
        (name, status.parse().unwrap(), code, words.trim())
    })
}

fn finding<'a>(json: &'a Value, name: &str) -> Option<&'a Value> {
    json["pods"]
        .as_array()
        .unwrap()
        .iter()
        .find(|pod| pod["pod"] == format!("shop/{name}"))
}

#[test]
fn each_pod_gets_its_answer() {
    for (name, status, _, words) in answers() {
        on_bytes(&format!("why {name}"), OBJECTS.as_bytes()).is(status, &[words]);
    }
}

#[test]
fn each_pod_has_its_code_with_plugprobe_or_without() {
    for objects in [OBJECTS.into(), [OBJECTS, LATER].concat()] {
        let json = on_bytes("why -n shop -o json", objects.as_bytes()).json();
        for (name, status, code, _) in answers() {
            assert_eq!(
                finding(&json, name).map(|pod| pod["code"].as_str().unwrap()),
                (status != 0).then_some(code),
                "{name}"
            );
        }
    }
}

#[test]
fn a_real_ledger_shows_a_frozen_driver() {
    let objects = [OBJECTS, LATER].concat();
    on_bytes("why driver-frozen", objects.as_bytes())
        .is(2, &["it does not answer (timeout)", "pod drivers/frozen-"]);
    on_bytes("nodes", objects.as_bytes()).is(2, &["frozen.example.com fails on 1 node"]);
}

#[test]
fn with_any_kind_left_out_a_verdict_stays_or_becomes_cannot_tell() {
    let file: Value = serde_json::from_str(OBJECTS).unwrap();
    let objects = file["items"].as_array().unwrap();
    let mut kinds: Vec<&Value> = objects.iter().map(|object| &object["kind"]).collect();
    kinds.dedup();
    let mut wrong = Vec::new();
    for kind in kinds {
        let is_kept = |object: &&Value| {
            object["kind"] != *kind || (*kind == "Pod" && object["metadata"]["namespace"] == "shop")
        };
        let json = on(
            "why -n shop -o json",
            &objects.iter().filter(is_kept).cloned().collect::<Vec<_>>(),
        )
        .json();
        for (name, status, ..) in answers() {
            let verdict =
                finding(&json, name).map_or("not-stuck", |pod| pod["verdict"].as_str().unwrap());
            if !matches!(
                (status, verdict),
                (0, "not-stuck") | (2, "plugin") | (3, "no-plugin") | (2.., "cannot-tell")
            ) {
                wrong.push(format!("{name} without {kind}: {verdict}"));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn the_manual_has_every_code() {
    for (_, _, code, _) in answers() {
        assert!(
            include_str!("../../docs/kubectl.md").contains(&format!("`{code}`")),
            "{code}"
        );
    }
}
