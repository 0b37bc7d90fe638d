//! The command line, files as users save them, and text that must stay text.

use serde_json::{Value, json};

use crate::objects::*;
use crate::run::{list, on, on_bytes, program, run};

fn failing_with(error: &str) -> Vec<Value> {
    let pod = creating("a", uses_volume());
    vec![
        mount_event(&pod, &format!("rpc error: code = Internal desc = {error}")),
        pod,
        claim(DISK),
        volume(DISK),
        node("a"),
    ]
}

#[test]
fn a_usage_error_is_one_line_and_exit_1() {
    for (words, cause) in [
        ("wyh app", "did you mean \"why\"?"),
        ("why app --namespce x", "did you mean \"--namespace\"?"),
        ("why app -o yaml", "-o takes only json"),
        ("why deployment/app", "is not a pod's name"),
        ("why a b", "give one pod"),
        ("why app -n", "missing argument"),
        (
            "why app --objects x --context y",
            "cannot go with --context",
        ),
        (
            "why app --objects /nonexistent/x",
            "/nonexistent/x: no such file",
        ),
        ("why app", "put kubectl on the PATH"),
    ] {
        let answer = run(program().args(words.split(' ')));
        answer.is(1, &[cause]);
        assert_eq!(
            (answer.output.as_str(), answer.errors.lines().count()),
            ("", 1)
        );
    }
    run(&mut program()).is(0, &["Usage:"]);
    run(program().arg("--version")).is(0, &[env!("CARGO_PKG_VERSION")]);
}

#[test]
fn kubectls_spellings_all_work() {
    let objects = failing_with("no");
    let plain = on("why app", &objects);
    for words in [
        "why pod/app",
        "why pods app",
        "-n shop why app",
        "why app -nshop",
        "why app -n=shop",
        "why app --namespace=shop",
        "why app -A",
    ] {
        assert_eq!(on(words, &objects), plain, "{words}");
    }
    assert_eq!(
        on("why app -ojson", &objects).json()["pods"][0]["code"],
        "driver-error"
    );
    on("why app -n other", &objects).is(1, &["no pod app in the namespace other"]);
    on("why apps", &objects).is(1, &["did you mean app?"]);
    on(
        "why app",
        &[&objects[..], &[running("web/app", "a", json!({}))]].concat(),
    )
    .is(1, &["shop/app, web/app"]);
}

#[test]
fn a_file_gives_the_same_answer_however_it_was_saved() {
    let objects = failing_with("échec");
    let text = list(&objects);
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let custom = json!({"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": {"name": "a"}, "status": {"conditions": 7}});
    for bytes in [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        format!("\n\n{}", text.replace('\n', "\n\n").replace("  ", "\t")).into_bytes(),
        objects
            .iter()
            .map(Value::to_string)
            .collect::<String>()
            .into_bytes(),
        [list(&objects[..2]), list(&objects[2..]), list(&[custom])]
            .concat()
            .into_bytes(),
    ] {
        assert_eq!(
            on_bytes("why app", &bytes),
            *on("why app", &objects).is(2, &["échec"])
        );
    }
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let text = list(&failing_with("no"));
    for (bytes, cause) in [
        ("", "holds no pod"),
        (
            &text.replace(":00Z", ":00+01:00"),
            "the time 2026-06-01T11:48:00+01:00 is not in the form",
        ),
        (r#"{"kind": "Status"}"#, "holds no pod"),
        ("apiVersion: v1\n", "line 1: this is not a JSON object"),
        (&text[..text.rfind(']').unwrap()], "ends early"),
        (
            "{\"items\": [\n{\"kind\": \"Pod\", \"spec\": 7}]}",
            "line 2: in the object that ends here: invalid type",
        ),
        (r#"{"items": [{"metadata": {}}]}"#, "it has no kind"),
        (
            &format!("{{\"a\": \"{}\"}}", "x".repeat(9 << 20)),
            "over the limit of 8 MiB",
        ),
    ] {
        on_bytes("why app", bytes.as_bytes()).is(1, &[cause]);
    }
}

#[test]
fn text_from_the_cluster_stays_text() {
    let error = "a\n\x1b[2Jb\u{9b}c\u{202e}d\x7f";
    let is_plain = |text: &str| {
        text.chars()
            .all(|letter| letter == '\n' || letter == ' ' || letter.is_ascii_graphic())
    };
    let answer = on("why app", &failing_with(error));
    assert!(is_plain(&answer.is(2, &[r"a\n\u{1b}[2Jb"]).output));
    let answer = on("why app -o json", &failing_with(error));
    assert!(is_plain(&answer.output));
    assert_eq!(
        answer.json()["pods"][0]["cause"],
        format!("Internal: {error}")
    );

    let pod = crashing(running("shop/app", "a", json!({})));
    let pod: Value = serde_json::from_str(&pod.to_string().replace("main", "it's $(x)")).unwrap();
    on("why app", &[pod]).is(3, &[r"logs app -c 'it'\''s $(x)' --previous"]);
}
