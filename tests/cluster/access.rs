//! Who may ask and whom to believe: tokens, permissions and certificates.

use std::fs;
use std::os::unix::fs::symlink;

use crate::AGENT;
use crate::api::{Api, TOKEN};
use crate::certificates::{Authority, Identity};
use crate::list_watch::Scene;
use crate::objects::node;
use crate::observe::{await_loss, await_source, logged};
use crate::support::assert_mentions;

#[test]
fn every_request_carries_the_token_of_the_moment() {
    let scene = Scene::new(Api::tls());
    let host = &scene.api.node;
    let list = scene.api.next_list("nodes");
    assert_eq!(list.head.version, http::Version::HTTP_2);
    assert_eq!(list.header("authorization"), Some("Bearer first-secret"));

    // The kubelet rotates a token by swapping a link.
    symlink(
        host.write("rotated", " second-secret\r\n"),
        host.path("link"),
    )
    .unwrap();
    fs::rename(host.path("link"), host.path("token")).unwrap();
    list.page(&[], "10", "more");
    let list = scene.api.next("nodes");
    assert_eq!(list.header("authorization"), Some("Bearer second-secret"));

    host.replace("token", "third-secret");
    list.refuse(401, "Unauthorized");
    assert_mentions(&await_loss(&scene.server, "denied"), &["401", "token"]);
    let list = scene.api.next("nodes");
    assert_eq!(list.header("authorization"), Some("Bearer third-secret"));
}

#[test]
fn the_token_shows_nowhere_even_when_it_is_malformed_or_echoed() {
    let api = Api::tls();
    let server = api.serve(&format!("{AGENT} -v -v"));
    let _pods = api.sync("pods", &[]);
    api.next("nodes")
        .refuse(401, &format!("no such token: {TOKEN}"));
    await_loss(&server, "denied");
    let mut shown = server.get("/readyz?verbose").body + &server.get("/metrics").body;
    shown += &server.stop().stderr;

    api.node.replace("token", format!("{TOKEN}\nsecond line"));
    let outcome = (api.node).run(&format!("check -v {} {AGENT} --node-name n1", api.flags()));
    assert!(!outcome.status.success());
    let said = outcome.stdout + &outcome.stderr;
    assert_mentions(&said, &[api.node.path("token").to_str().unwrap()]);
    shown += &said;
    assert!(!shown.contains(TOKEN), "{shown}");
}

#[test]
fn a_plain_server_gets_no_token_and_a_warning_says_so() {
    let api = Api::plain();
    let server = api.serve(&format!("{AGENT} --token-file $ROOT/token"));
    let list = api.next("nodes");
    assert_eq!(list.head.version, http::Version::HTTP_11);
    assert_eq!(
        list.header("host"),
        Some(&*api.listener.address.to_string())
    );
    assert!(!format!("{:?}", list.head).contains(TOKEN));
    assert_mentions(&server.process.await_log("token"), &["WARN", "http://"]);
}

#[test]
fn a_redirect_is_not_followed() {
    let (scene, elsewhere) = (Scene::new(Api::tls()), Api::plain());
    let location = format!("{}/api/v1/nodes", elsewhere.url());
    scene
        .api
        .next("nodes")
        .respond(307, &[("location", &location)], "");
    assert_mentions(&await_loss(&scene.server, "rpc-error"), &["307"]);
    scene.api.next("nodes");
    assert!(elsewhere.take("").is_none());
}

#[test]
fn a_url_may_have_a_host_name_and_a_path_and_needs_no_token() {
    let authority = Authority::new("cluster");
    for (path, expected) in [
        ("/", "/api/v1/nodes"),
        ("/k8s/c-1", "/k8s/c-1/api/v1/nodes"),
    ] {
        let api = Api::presenting(&authority.issue("localhost"), &authority.pem());
        let url = api.url().replace("127.0.0.1", "localhost");
        let _server = (api.node).serve(&format!(
            "{AGENT} --api-server {url}{path} --ca-file ca.crt"
        ));
        let list = api.next("nodes");
        assert_eq!(
            (list.path(), list.header("authorization")),
            (expected, None)
        );
    }
}

#[test]
fn a_missing_permission_is_one_line_and_mends_without_a_restart() {
    let scene = Scene::new(Api::tls());
    let message =
        r#"nodes is forbidden: User "system:serviceaccount:a:b" cannot list resource "nodes""#;
    for _ in 0..2 {
        scene.api.next_list("nodes").refuse(403, message);
    }
    let words = [
        "nodes is forbidden",
        "system:serviceaccount:a:b",
        "list",
        "watch",
    ];
    assert_mentions(&await_loss(&scene.server, "denied"), &words);
    scene.sync(&["a"]);
    assert_eq!(logged(&scene.server, "forbidden"), 1);
}

#[test]
fn leave_to_list_but_not_to_watch_does_not_pass_for_ready() {
    let scene = Scene::new(Api::tls());
    scene.api.next_list("nodes").page(&[node("a")], "10", "");
    scene.api.next("nodes").refuse(403, "cannot watch nodes");
    await_loss(&scene.server, "denied");
    let _unanswered = scene.api.next("nodes");
    scene.server.check("cluster").assert_fails("denied");
}

#[test]
fn a_certificate_that_does_not_verify_gets_no_request() {
    let (ours, theirs) = (Authority::new("ours"), Authority::new("theirs"));
    for (identity, words) in [
        (theirs.issue("127.0.0.1"), &["certificate", "ca.crt"][..]),
        (Identity::self_signed("127.0.0.1"), &["certificate"]),
        (ours.issue("other.test"), &["certificate", "127.0.0.1"]),
        (ours.issue_expired("127.0.0.1"), &["certificate", "expired"]),
    ] {
        let api = Api::presenting(&identity, &ours.pem());
        let server = api.serve(AGENT);
        assert_mentions(&await_loss(&server, "protocol"), words);
        assert!(api.take("").is_none());
        server.process.await_log("certificate");
        assert_eq!(logged(&server, "certificate"), 1);
    }
}

#[test]
fn any_authority_of_a_bundle_will_do() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let bundle = old.pem() + &new.pem();
    Scene::new(Api::presenting(&new.issue("127.0.0.1"), &bundle)).sync(&["a"]);
}

#[test]
fn a_certificate_that_is_its_own_authority_is_trusted_for_its_own_names() {
    let own = |host| {
        let identity = Identity::self_signed(host);
        Api::presenting(&identity, &identity.certificate.pem())
    };
    Scene::new(own("127.0.0.1")).sync(&["a"]);
    let misnamed = own("other.test");
    await_loss(&misnamed.serve(AGENT), "protocol");
}

#[test]
fn the_wrong_scheme_is_a_protocol_failure() {
    let (tls, plain) = (Api::tls(), Api::plain());
    for url in [
        tls.url().replace("https", "http"),
        plain.url().replace("http", "https"),
    ] {
        let ca = if url.starts_with("https") {
            "--ca-file ca.crt"
        } else {
            ""
        };
        await_loss(
            &tls.node.serve(&format!("{AGENT} --api-server {url} {ca}")),
            "protocol",
        );
    }
}

#[test]
fn a_token_that_appears_late_is_picked_up() {
    let api = Api::tls();
    let server = api.serve(AGENT);
    let _pods = api.sync("pods", &[]);
    let list = api.next("nodes");
    fs::remove_file(api.node.path("token")).unwrap();
    list.refuse(401, "Unauthorized");
    server
        .process
        .await_log(api.node.path("token").to_str().unwrap());

    api.node.replace("token", TOKEN);
    let _nodes = api.sync("nodes", &[]);
    await_source(&server);
}
