//! An API server that throttles, breaks off, talks nonsense or dies.

use std::time::Instant;

use crate::api::{Api, Request, Stream, event, page, status};
use crate::list_watch::Scene;
use crate::objects::node;
use crate::observe::{await_loss, await_source, logged};
use crate::support::{assert_mentions, eventually, leave_time, millis};

#[test]
fn a_throttled_list_or_watch_waits_as_told() {
    Scene::on_both_transports(|scene| {
        let throttle = |request: Request| {
            let start = Instant::now();
            // Priority and fairness answers in plain text.
            request.respond(429, &[("retry-after", "4")], "Too many requests\n");
            start + millis(4000)
        };
        let earliest = throttle(scene.api.next_list("nodes"));
        let list = scene.api.next_list("nodes");
        assert!(list.arrived >= earliest);
        list.page(&[node("a")], "10", "");

        let earliest = throttle(scene.api.next_watch("nodes", "10"));
        let watch = scene.api.next_watch("nodes", "10");
        assert!(watch.arrived >= earliest);
        let _nodes = watch.stream();
        await_source(&scene.server);
        scene.assert_nodes(&["a"]);
    });
}

#[test]
fn failures_back_off_and_are_logged_once() {
    let scene = Scene::new(Api::tls());
    let mut request = scene.api.next("nodes");
    for least in [800, 1600, 3200] {
        let start = Instant::now();
        request.refuse(500, "etcd is away");
        request = scene.api.next_list("nodes");
        assert!(request.arrived >= start + millis(least));
    }
    assert_mentions(
        &await_loss(&scene.server, "rpc-error"),
        &["nodes", "500", "etcd is away"],
    );
    assert_eq!(logged(&scene.server, "etcd is away"), 1);

    request.page(&[], "10", "");
    let _nodes = scene.api.next_watch("nodes", "10").stream();
    await_source(&scene.server);
}

#[test]
fn a_watch_that_ends_at_once_or_always_expires_is_not_hammered() {
    let endings: [fn(Stream); 2] = [drop, |watch| watch.error(status(410, "too old"))];
    for end in endings {
        let scene = Scene::new(Api::tls());
        let mut watch = scene.sync(&[]);
        let start = Instant::now();
        for _ in 0..3 {
            end(watch);
            let mut request = scene.api.next("nodes");
            if request.query("watch").is_none() {
                request.page(&[], "10", "");
                request = scene.api.next_watch("nodes", "10");
            }
            watch = request.stream();
        }
        assert!(start.elapsed() >= millis(800));
    }
}

#[test]
fn a_cut_watch_resumes_after_its_last_whole_event() {
    for cut in [Stream::cut, Stream::reset, drop] {
        Scene::on_both_transports(|scene| {
            let nodes = scene.sync(&["a"]);
            nodes.send(event("ADDED", node("b"), "11") + &event("DELETED", node("a"), "12")[..150]);
            scene.await_nodes(&["a", "b"]);
            cut(nodes);

            let nodes = scene.api.next_watch("nodes", "11").stream();
            scene.assert_nodes(&["a", "b"]);
            nodes.event("ADDED", node("c"), "13");
            scene.await_nodes(&["a", "b", "c"]);
            await_source(&scene.server);
        });
    }
}

#[test]
fn a_cut_list_replaces_nothing() {
    for cut in [Stream::cut, Stream::reset, drop] {
        Scene::on_both_transports(|scene| {
            scene.sync(&["a"]).error(status(410, "too old"));
            let list = scene.api.next_list("nodes").stream();
            let whole = page(&[node("half")], "20", "");
            list.send(whole.strip_suffix("]}\n").unwrap().to_owned());
            leave_time();
            cut(list);

            await_loss(&scene.server, "protocol");
            scene.assert_nodes(&["a"]);
            scene.sync(&["b"]);
        });
    }
}

#[test]
fn a_reply_that_is_no_list_replaces_nothing() {
    for body in [
        "<html>Sign in</html>",
        "",
        "{}",
        r#"{"kind":"Status","metadata":{}}"#,
    ] {
        let scene = Scene::new(Api::plain());
        scene.sync(&["a"]).error(status(410, "too old"));
        scene.api.next_list("nodes").respond(200, &[], body);
        await_loss(&scene.server, "protocol");
        scene.assert_nodes(&["a"]);
    }
}

#[test]
fn an_error_or_nonsense_within_a_watch_is_a_loss() {
    let scene = Scene::new(Api::tls());
    scene.sync(&["a"]).error(status(500, "storage\nfailed"));
    assert_mentions(
        &await_loss(&scene.server, "rpc-error"),
        &["storage", "failed"],
    );
    assert!(!scene.server.process.log().contains("\nfailed"));

    let scene = Scene::new(Api::tls());
    let nodes = scene.sync(&["a"]);
    nodes.send("{\"type\": nonsense}\n");
    await_loss(&scene.server, "protocol");
    eventually("the watch is dropped", || nodes.is_abandoned());
    scene.assert_nodes(&["a"]);
}

#[test]
fn a_server_that_has_gone_leaves_the_last_state() {
    Scene::on_both_transports(|scene| {
        let _nodes = scene.sync(&["a"]);
        let address = scene.api.listener.address.to_string();
        drop(scene.api.listener);
        // Or another test's server could be given the port.
        let placeholder = tokio::net::TcpSocket::new_v4().unwrap();
        placeholder.set_reuseaddr(true).unwrap();
        let _ = placeholder.bind(address.parse().unwrap());
        assert_mentions(&await_loss(&scene.server, "refused"), &[&address]);
        scene.server.check("node/a").assert_serving();
        scene.server.stop();
    });
}

#[test]
fn a_resumed_watch_that_says_200_and_then_expires_never_makes_it_ready() {
    let scene = Scene::new(Api::tls());
    scene.sync(&["a"]).cut();
    await_loss(&scene.server, "protocol");
    let resumed = scene.api.next_watch("nodes", "10").stream();
    resumed.error(status(410, "too old"));
    let list = scene.api.next_list("nodes");
    assert_eq!(list.query("resourceVersion"), Some("10"));
    await_loss(&scene.server, "not-ready");

    list.page(&[node("b")], "20", "");
    let _nodes = scene.api.next_watch("nodes", "20").stream();
    await_source(&scene.server);
    scene.assert_nodes(&["b"]);
}

#[test]
fn page_tokens_that_go_round_are_a_failure() {
    let scene = Scene::new(Api::tls());
    scene.sync(&["a"]).error(status(410, "too old"));
    for token in ["x", "y", "x", "y"] {
        scene.api.next("nodes").page(&[], "20", token);
    }
    assert_mentions(&await_loss(&scene.server, "protocol"), &["same pages"]);
    scene.sync(&["b"]);
}

#[test]
fn where_every_watch_fails_it_lists_again_and_says_so_once() {
    let scene = Scene::new(Api::tls());
    let mut watch = scene.sync(&["a"]);
    for name in ["b", "c"] {
        watch.error(status(500, "no watch"));
        scene.api.next_list("nodes").page(&[node(name)], "10", "");
        scene.await_nodes(&[name]);
        await_loss(&scene.server, "rpc-error");
        watch = scene.api.next_watch("nodes", "10").stream();
    }
    assert_eq!(logged(&scene.server, "no watch"), 1);
}
