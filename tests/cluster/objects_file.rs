//! `--objects`: a file that changes, breaks and mends.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::api::status;
use crate::objects::{Edit, document, free_port, node, padded, pod, service, slice_of};
use crate::observe::{assert_port, await_loss, await_port, await_source, await_table, logged};
use crate::support::node::Node;
use crate::support::process::Outcome;
use crate::support::{assert_mentions, millis, os};
use crate::{AGENT, FILE, SERVICES};

pub const OBJECT_LIMIT: usize = 8 << 20;

fn check(host: &Node) -> Outcome {
    host.run(&format!("check {FILE} {AGENT} --node-name n1"))
}

#[test]
fn one_file_feeds_both_jobs_and_other_kinds_are_ignored() {
    let (host, port) = (Node::new(), free_port());
    let foreign = json!({"kind": "Widget", "metadata": {"name": "w"}, "spec": 3, "ports": "all"});
    let items = [
        foreign,
        pod("cni", "n1", true),
        slice_of("web", 2),
        node("n1"),
        service("web", port),
    ];
    let server = host.serve_objects(&format!("{SERVICES} {AGENT}"), &items);
    await_port(port, "web", 2);
    await_table(&server, &["n1 cni Ready SERVING"]);
}

#[test]
fn layout_and_awkward_strings_do_not_matter() {
    let host = Node::new();
    let awkward = json!({"items": "\"}]}, \\", "kind": "Node", "é": "\u{1f600}\n[{"});
    let pod = pod("cni", "n1", true).with("/metadata/annotations", awkward);
    let list = document(&[pod]);
    let pretty = format!("{list:#}\n");
    let escaped = pretty.replace("\"n1\"", "\"\\u006e1\"");
    let windows = format!("\u{feff}{}", pretty.replace('\n', "\r\n"));
    for text in [list.to_string(), escaped, pretty, windows] {
        host.write("objects.json", text);
        check(&host).assert_serving();
    }
}

#[test]
fn one_object_alone_or_several_lists_in_a_row_will_do() {
    let (host, pod) = (Node::new(), pod("cni", "n1", true));
    let empty = document(&[]).with("/items", json!(null));
    for text in [pod.to_string(), format!("{}\n{empty}\n", document(&[pod]))] {
        host.write("objects.json", text);
        check(&host).assert_serving();
    }
}

#[test]
fn an_absent_file_fails_readiness_until_it_appears() {
    let host = Node::new();
    let server = host.serve(&format!("{FILE} {AGENT}"));
    assert_mentions(&await_loss(&server, "bad-file"), &["objects.json"]);
    host.set_objects(&[node("n1")]);
    await_source(&server);
    server.check("readiness").assert_serving();
}

#[test]
fn a_broken_file_keeps_the_last_good_state() {
    let (host, port) = (Node::new(), free_port());
    let good = [service("web", port), slice_of("web", 1)];
    let server = host.serve_objects(SERVICES, &good);
    await_port(port, "web", 1);

    let next = document(&[slice_of("web", 2), service("web", port)]).to_string();
    let between_items = &next[..=next.find("},{\"apiVersion").unwrap()];
    let refusal = status(403, "forbidden").to_string();
    for broken in [
        "",
        between_items,
        &next[..next.len() - 1],
        &refusal,
        "{}",
        "items: []\n",
    ] {
        host.replace("objects.json", broken);
        assert_mentions(&await_loss(&server, "bad-file"), &["objects.json"]);
        assert_port(port, "web", 1);
        host.set_objects(&good);
        await_source(&server);
    }
}

#[test]
fn a_removed_file_is_logged_once() {
    let (host, port) = (Node::new(), free_port());
    let server = host.serve_objects(SERVICES, &[service("web", port)]);
    fs::remove_file(host.path("objects.json")).unwrap();
    await_loss(&server, "bad-file");
    // Several looks at the file must pass in silence.
    std::thread::sleep(millis(2500));
    assert_eq!(logged(&server, "bad-file"), 1);
    assert_port(port, "web", 0);
}

#[test]
fn a_rewrite_in_place_and_a_swapped_link_are_both_noticed() {
    let (host, port) = (Node::new(), free_port());
    let text = |name| document(&[service(name, port)]).to_string();
    let _server = host.serve_objects(SERVICES, &[service("aaa", port)]);
    host.write("objects.json", text("bbb"));
    await_port(port, "bbb", 0);

    // This is how the kubelet updates a ConfigMap.
    for name in ["ccc", "ddd"] {
        symlink(host.write(name, text(name)), host.path("link")).unwrap();
        fs::rename(host.path("link"), host.path("objects.json")).unwrap();
        await_port(port, name, 0);
    }
}

#[test]
fn a_syntax_error_names_its_line_or_the_end_of_its_object() {
    let host = Node::new();
    let text = format!("{:#}", document(&[node("n1"), pod("cni", "n1", true)]));
    let line = 1 + text.lines().position(|l| l.contains("Running")).unwrap();
    let pod_end = line + 2;
    for (phase, line) in [("\"Running", line), ("Running", pod_end)] {
        host.write("objects.json", text.replace("\"Running\"", phase));
        let reason = check(&host).assert_fails("bad-file");
        assert_mentions(&reason, &["objects.json", &format!("line {line},")]);
    }
}

#[test]
fn a_pipe_or_a_directory_is_refused_without_blocking() {
    for make in [os::make_fifo, |path: &_| fs::create_dir(path).unwrap()] {
        let host = Node::new();
        make(&host.path("objects.json"));
        assert_mentions(&check(&host).assert_exit(4).stdout, &["bad-file"]);
    }
}

#[test]
fn an_object_may_have_8_mib_and_no_more() {
    let host = Node::new();
    let big = |size| padded(pod("cni", "n1", true), size);
    let run = || host.run(&format!("check {FILE} {AGENT} --node-name n1 --timeout 1m"));
    host.set_objects(&[padded(node("n1"), OBJECT_LIMIT), big(OBJECT_LIMIT)]);
    run().assert_serving();
    host.set_objects(&[big(OBJECT_LIMIT + 1)]);
    assert_mentions(&run().assert_exit(4).stdout, &["bad-file", "8 MiB"]);
}
