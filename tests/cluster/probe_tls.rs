//! `probe` with the `-tls*` flags of grpc_health_probe.

use tokio_rustls::TlsAcceptor;
use tonic_health::pb::health_check_response::ServingStatus;

use crate::certificates::{Authority, Identity};
use crate::support::node::Node;
use crate::support::plugin::health_server;
use crate::support::process::{Outcome, run};
use crate::support::socket::{Address, Bound, Listener, into_async, loopback};
use crate::support::{RUNTIME, assert_mentions, os};

/// A health server behind TLS, and a node that has `ca.crt`, `client.crt` and `client.key`.
struct Target {
    node: Node,
    front: Listener,
    plain: Listener,
}

impl Target {
    fn named(host: &str) -> Self {
        Self::new(ServingStatus::Serving, |ca| ca.issue(host).acceptor(None))
    }

    fn new(status: ServingStatus, acceptor: impl Fn(&Authority) -> TlsAcceptor) -> Self {
        let (node, authority) = (Node::new(), Authority::new("ours"));
        node.write("ca.crt", authority.pem());
        write_identity(&node, "client", &authority.issue("client"));
        let (_, plain) = health_server(status);
        let front = terminate_tls(acceptor(&authority), plain.address.clone());
        Self { node, front, plain }
    }

    #[track_caller]
    fn passes(&self, flags: &str) {
        let outcome = self.probe(&format!("-connect-timeout=20s {flags}"));
        assert_eq!(outcome.assert_exit(0).stderr, "status: SERVING\n");
    }

    #[track_caller]
    fn cannot_connect(&self, flags: &str) {
        let outcome = self.probe(flags);
        assert_mentions(
            &outcome.assert_exit(2).stderr,
            &["failed to connect service"],
        );
    }

    #[track_caller]
    fn probe(&self, flags: &str) -> Outcome {
        let address = &self.front.address;
        (self.node).run(&format!("probe -addr={address} -rpc-timeout=20s {flags}"))
    }
}

fn write_identity(node: &Node, name: &str, identity: &Identity) {
    node.write(&format!("{name}.crt"), identity.certificate.pem());
    node.write(&format!("{name}.key"), identity.key.serialize_pem());
}

fn terminate_tls(acceptor: TlsAcceptor, backend: Address) -> Listener {
    Listener::accept(Bound::new(loopback()), move |socket| {
        let (acceptor, backend) = (acceptor.clone(), backend.connect());
        RUNTIME.spawn(async move {
            let handle = socket.try_clone().unwrap();
            if let Ok(mut tls) = acceptor.accept(into_async(socket)).await {
                // grpc-go hangs up on a client that does not ask for h2.
                if tls.get_ref().1.alpn_protocol() == Some(b"h2") {
                    let _ = tokio::io::copy_bidirectional(&mut tls, &mut into_async(backend)).await;
                }
            }
            os::shut_down(&handle);
        });
    })
}

#[test]
fn the_server_is_verified_against_the_given_authority() {
    let target = Target::named("127.0.0.1");
    target.passes("-tls -tls-ca-cert=ca.crt");
    target
        .node
        .write("other.crt", Authority::new("other").pem());
    target.cannot_connect("-tls -tls-ca-cert=other.crt");
}

#[test]
fn without_an_authority_the_systems_are_used() {
    let target = Target::named("127.0.0.1");
    target.cannot_connect("-tls");
    let address = &target.front.address;
    let line = format!("probe -addr={address} -tls -connect-timeout=20s -rpc-timeout=20s");
    run(target.node.command(&line).env("SSL_CERT_FILE", "ca.crt")).assert_exit(0);
}

#[test]
fn the_name_must_match_unless_another_is_given() {
    let target = Target::named("plugin.test");
    target.cannot_connect("-tls -tls-ca-cert=ca.crt");
    target.cannot_connect("-tls -tls-ca-cert=ca.crt -tls-server-name=other.test");
    target.passes("-tls -tls-ca-cert=ca.crt -tls-server-name=plugin.test");
}

#[test]
fn no_verify_accepts_any_certificate() {
    let expired = |ca: &Authority| ca.issue_expired("plugin.test").acceptor(None);
    let target = Target::new(ServingStatus::Serving, expired);
    target.cannot_connect("-tls -tls-ca-cert=ca.crt -tls-server-name=plugin.test");
    target.passes("-tls -tls-no-verify");
}

#[test]
fn a_client_certificate_is_presented() {
    let mutual = |ca: &Authority| ca.issue("127.0.0.1").acceptor(Some(ca));
    let target = Target::new(ServingStatus::Serving, mutual);
    write_identity(
        &target.node,
        "stranger",
        &Authority::new("other").issue("client"),
    );
    let flags = |name| {
        format!("-tls -tls-ca-cert=ca.crt -tls-client-cert={name}.crt -tls-client-key={name}.key")
    };
    target.passes(&flags("client"));
    target.cannot_connect(&flags("stranger"));
    target.cannot_connect("-tls -tls-ca-cert=ca.crt");
}

#[test]
fn an_unhealthy_server_is_exit_4_over_tls_too() {
    let acceptor = |ca: &Authority| ca.issue("127.0.0.1").acceptor(None);
    let target = Target::new(ServingStatus::NotServing, acceptor);
    let outcome = target.probe("-tls -tls-ca-cert=ca.crt -connect-timeout=20s");
    assert_mentions(&outcome.assert_exit(4).stderr, &["NOT_SERVING"]);
}

#[test]
fn neither_side_falls_back_to_plain_text() {
    let target = Target::named("127.0.0.1");
    target.cannot_connect("");
    target.cannot_connect(&format!(
        "-tls -tls-no-verify -addr={}",
        target.plain.address
    ));
}

#[test]
fn flags_that_contradict_and_files_that_are_wrong_are_exit_1() {
    let target = Target::named("127.0.0.1");
    target.node.write("empty.crt", "");
    for (flags, word) in [
        ("-tls-no-verify", "-tls-no-verify"),
        ("-tls-ca-cert=ca.crt", "-tls-ca-cert"),
        ("-tls-server-name=a", "-tls-server-name"),
        (
            "-tls-client-cert=client.crt -tls-client-key=client.key",
            "-tls-client-cert",
        ),
        ("-tls -tls-client-cert=client.crt", "-tls-client-key"),
        ("-tls -tls-client-key=client.key", "-tls-client-cert"),
        ("-tls -tls-no-verify -tls-ca-cert=ca.crt", "-tls-ca-cert"),
        ("-tls -tls-no-verify -tls-server-name=a", "-tls-server-name"),
        ("-tls -alts", "-alts"),
        ("-tls -tls-ca-cert=absent.crt", "absent.crt"),
        ("-tls -tls-ca-cert=empty.crt", "empty.crt"),
        (
            "-tls -tls-client-cert=client.crt -tls-client-key=ca.crt",
            "ca.crt",
        ),
    ] {
        target.probe(flags).assert_refused(&[word]);
    }
}
