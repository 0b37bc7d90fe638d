//! Lists and watches that go as they should, over both transports.

use serde_json::{Value, json};

use crate::api::{Api, Stream, event, page, status};
use crate::objects::{Edit, free_port, node, padded, service, slice_of};
use crate::objects_file::OBJECT_LIMIT;
use crate::observe::{
    agent_table, assert_port, await_closed, await_loss, await_port, await_source, await_table,
    logged,
};
use crate::support::server::Server;
use crate::support::{assert_mentions, leave_time, millis};
use crate::{AGENT, SERVICES};

/// A server with an agent that has no pods, so that its table shows which nodes it knows.
pub struct Scene {
    pub server: Server,
    pub api: Api,
    _pods: Stream,
}

impl Scene {
    pub fn on_both_transports(test: impl Fn(Self) + Sync) {
        std::thread::scope(|scope| {
            for start in [Api::tls, Api::plain] {
                let test = &test;
                scope.spawn(move || test(Self::new(start())));
            }
        });
    }

    pub fn new(api: Api) -> Self {
        let server = api.serve(AGENT);
        let _pods = api.sync("pods", &[]);
        Self { server, api, _pods }
    }

    /// Lists these nodes, and gives the watch once the server knows them.
    #[track_caller]
    pub fn sync(&self, names: &[&str]) -> Stream {
        let nodes: Vec<_> = names.iter().map(|name| node(name)).collect();
        let watch = self.api.sync("nodes", &nodes);
        self.await_nodes(names);
        await_source(&self.server);
        watch
    }

    #[track_caller]
    pub fn await_nodes(&self, names: &[&str]) {
        let rows = rows(names);
        await_table(
            &self.server,
            &rows.iter().map(|row| &**row).collect::<Vec<_>>(),
        );
    }

    #[track_caller]
    pub fn assert_nodes(&self, names: &[&str]) {
        assert_eq!(agent_table(&self.server), rows(names));
    }
}

fn rows(names: &[&str]) -> Vec<String> {
    let row = |name| format!("{name} cni NotFound SERVING");
    names.iter().map(row).collect()
}

#[test]
fn a_list_goes_on_through_short_and_empty_pages() {
    Scene::on_both_transports(|scene| {
        let mut request = scene.api.next_list("/api/v1/nodes");
        assert_eq!(request.query("resourceVersion"), Some("0"));
        for (items, token) in [(vec![], "a+/="), (vec![node("a")], "b&c"), (vec![], "d")] {
            assert_eq!(request.query("limit"), Some("500"));
            // Of a node, the metadata is enough, but an old server must be free to send it all.
            let accept = request.header("accept").unwrap();
            assert_mentions(
                accept,
                &["as=PartialObjectMetadataList", ",application/json"],
            );
            request.page(&items, "10", token);
            request = scene.api.next("nodes");
            assert_eq!(request.query("continue"), Some(token));
            assert_eq!(request.query("resourceVersion"), None);
            scene.assert_nodes(&[]);
        }
        request.page(&[node("b")], "10", "");

        let watch = scene.api.next_watch("nodes", "10");
        assert_eq!(watch.query("allowWatchBookmarks"), Some("true"));
        assert_eq!(
            (watch.query("limit"), watch.query("continue")),
            (None, None)
        );
        let seconds: u32 = watch.query("timeoutSeconds").unwrap().parse().unwrap();
        assert!((300..=600).contains(&seconds));
        scene.await_nodes(&["a", "b"]);
    });
}

#[test]
fn null_items_and_metadata_at_the_end_are_a_list_too() {
    Scene::on_both_transports(|scene| {
        let body = r#"{"items":null,"metadata":{"continue":"","resourceVersion":"7"}}"#;
        scene.api.next_list("nodes").respond(200, &[], body);
        let _nodes = scene.api.next_watch("nodes", "7").stream();
        await_source(&scene.server);
    });
}

#[test]
fn chunks_need_not_end_where_objects_do() {
    Scene::on_both_transports(|scene| {
        let awkward = |name| node(name).with("/metadata/annotations", json!({"é": "\\\"}\n"}));
        let trickle = |stream: &Stream, text: String| {
            for byte in text.bytes() {
                stream.send(vec![byte]);
                std::thread::sleep(millis(1));
            }
        };
        trickle(
            &scene.api.next_list("nodes").stream(),
            page(&[awkward("a")], "10", ""),
        );
        let nodes = scene.api.next_watch("nodes", "10").stream();
        trickle(&nodes, event("ADDED", awkward("b"), "11"));
        nodes.send(event("ADDED", node("c"), "12") + &event("DELETED", node("a"), "13"));
        scene.await_nodes(&["b", "c"]);
    });
}

#[test]
fn a_watch_resumes_from_its_last_event_or_bookmark() {
    Scene::on_both_transports(|scene| {
        scene.sync(&["a"]).event("ADDED", node("b"), "opaque/+11");
        let nodes = scene.api.next_watch("nodes", "opaque/+11").stream();
        nodes.event("BOOKMARK", json!({"kind": "Node", "metadata": {}}), "9");
        drop(nodes);
        let _resumed = scene.api.next_watch("nodes", "9").stream();
        scene.assert_nodes(&["a", "b"]);
        await_source(&scene.server);
        assert_eq!(logged(&scene.server, "NOT_SERVING"), 0);
    });
}

#[test]
fn a_watch_outlasts_the_flow_control_window() {
    Scene::on_both_transports(|scene| {
        let nodes = scene.sync(&["a"]);
        for _ in 0..100 {
            nodes.event("MODIFIED", padded(node("a"), 50_000), "11");
        }
        nodes.event("ADDED", node("b"), "12");
        scene.await_nodes(&["a", "b"]);
    });
}

#[test]
fn an_expired_version_relists_in_either_form_and_is_not_current_meanwhile() {
    let forms: [fn(&Api, Stream); 2] = [
        |_, watch| watch.error(status(410, "too old").with("/reason", "Expired")),
        |api, watch| {
            watch.event("MODIFIED", node("a"), "11");
            drop(watch);
            api.next_watch("nodes", "11").refuse(410, "too old");
        },
    ];
    for expire in forms {
        Scene::on_both_transports(|scene| {
            expire(&scene.api, scene.sync(&["a", "b"]));
            scene
                .api
                .next_list("nodes")
                .page(&[node("c")], "20", "more");
            let last = scene.api.next("nodes");
            scene.assert_nodes(&["a", "b"]);
            assert_mentions(&await_loss(&scene.server, "not-ready"), &["up to date"]);

            last.page(&[node("b")], "20", "");
            scene.await_nodes(&["b", "c"]);
            let _nodes = scene.api.next_watch("nodes", "20").stream();
            await_source(&scene.server);
            assert_eq!(logged(&scene.server, "rpc-error"), 0);
        });
    }
}

#[test]
fn an_expired_continue_token_starts_the_list_over() {
    Scene::on_both_transports(|scene| {
        scene
            .api
            .next_list("nodes")
            .page(&[node("gone")], "5", "stale");
        scene.api.next("nodes").refuse(410, "the token is too old");
        scene.sync(&["a"]);
    });
}

#[test]
fn a_version_from_the_future_relists() {
    let details = json!({"causes": [{"reason": "ResourceVersionTooLarge"}]});
    let too_large = status(504, "Too large resource version").with("/details", details);
    Scene::on_both_transports(|scene| {
        scene.sync(&["a"]).error(too_large.clone());
        scene.sync(&["b"]).event("MODIFIED", node("b"), "11");
        let watch = scene.api.next_watch("nodes", "11");
        watch.respond(504, &[], &too_large.to_string());
        scene.sync(&["c"]);
    });
}

#[test]
fn an_object_may_have_8_mib_and_no_more() {
    let big = |name, size| padded(node(name), size);
    let scene = Scene::new(Api::tls());
    let nodes = scene.sync(&["a"]);
    let exact = big("b", OBJECT_LIMIT);
    nodes.event("ADDED", exact, "2");
    scene.await_nodes(&["a", "b"]);

    nodes.event("ADDED", big("c", OBJECT_LIMIT + 1024), "3");
    assert_mentions(&await_loss(&scene.server, "protocol"), &["8 MiB"]);
    scene.assert_nodes(&["a", "b"]);
}

#[test]
fn services_and_slices_follow_their_events() {
    let (api, first, second) = (Api::tls(), free_port(), free_port());
    let _server = api.serve(SERVICES);
    let services = api.sync(
        "/api/v1/services",
        &[service("a", first), service("b", second)],
    );
    let slices = api.sync(
        "/apis/discovery.k8s.io/v1/endpointslices",
        &[slice_of("a", 1)],
    );
    await_port(first, "a", 1);

    let twin = || slice_of("a", 3).with("/metadata/name", "twin");
    slices.event("ADDED", twin(), "11");
    await_port(first, "a", 3);
    slices.event(
        "MODIFIED",
        twin().labelled("kubernetes.io/service-name", "b"),
        "12",
    );
    await_port(second, "b", 3);
    assert_port(first, "a", 1);
    slices.event(
        "MODIFIED",
        slice_of("a", 1).with("/endpoints/0/nodeName", "n2"),
        "13",
    );
    await_port(first, "a", 0);

    services.event(
        "MODIFIED",
        service("b", second).with("/spec/type", "ClusterIP"),
        "14",
    );
    await_closed(second);
    services.event("MODIFIED", service("b", second), "15");
    await_port(second, "b", 3);
    slices.event("DELETED", twin(), "16");
    await_port(second, "b", 0);
}

#[test]
fn a_relist_of_slices_never_shows_half_a_count() {
    let (api, port) = (Api::tls(), free_port());
    let _server = api.serve(SERVICES);
    let _services = api.sync("services", &[service("web", port)]);
    let slices = api.sync("endpointslices", &[slice_of("web", 2)]);
    await_port(port, "web", 2);

    slices.error(status(410, "too old"));
    let renamed = slice_of("web", 3).with("/metadata/name", "new");
    api.next_list("endpointslices")
        .page(&[renamed], "20", "more");
    let last = api.next("endpointslices");
    assert_port(port, "web", 2);
    last.page(&[], "20", "");
    await_port(port, "web", 3);
}

#[test]
fn selectors_go_to_the_server_with_every_request() {
    let api = Api::tls();
    let mut command = api
        .node
        .serve_command(&format!("{} {SERVICES}", api.flags()));
    command.args([
        "--agent",
        "cni=a.io/app in (x,y),!z",
        "--node-selector",
        "pool!=spot",
    ]);
    let _server = Server::start(&mut command);
    for (resource, terms) in [
        ("nodes", "pool!=spot"),
        ("pods", "a.io/app in (x,y),!z"),
        ("services", "!service.kubernetes.io/service-proxy-name"),
        ("endpointslices", "!service.kubernetes.io/headless"),
    ] {
        for more in ["more", "", "unused"] {
            let request = api.next(resource);
            assert_mentions(request.query("labelSelector").expect(resource), &[terms]);
            request.page(&[] as &[Value], "10", more);
        }
    }
}

#[test]
fn each_job_asks_only_for_what_it_needs() {
    for (job, needed) in [
        (AGENT, ["nodes", "pods"]),
        (SERVICES, ["services", "endpointslices"]),
    ] {
        let api = Api::tls();
        let server = api.serve(job);
        let _watches = needed.map(|resource| api.sync(resource, &[]));
        await_source(&server);
        if job == SERVICES {
            api.next("/nodes/n1")
                .respond(200, &[], &node("n1").to_string());
        }
        leave_time();
        assert!(api.take("").is_none());
        server.process.assert_comes_to_rest();
        server.stop();
    }
}
