//! Which certificates the `https` check accepts. `web.test` stands for another host.

use std::fs;
use std::io::{BufReader, Write};
use std::sync::{Arc, mpsc};

use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, Stream};

use super::isolated;
use crate::support::assert_mentions;
use crate::support::http::read_head;
use crate::support::node::Node;
use crate::support::process::run;
use crate::support::socket::{Address, Listener, loopback};

/// Its certificate is for `web.test`, and is written to `web.crt`. It reports each request.
fn tls_server(node: &Node, address: Address) -> (Listener, mpsc::Receiver<String>) {
    let identity = rcgen::generate_simple_self_signed(["web.test".into()]).unwrap();
    node.write("web.crt", identity.cert.pem());
    let key = identity.signing_key.serialize_der().try_into().unwrap();
    #[allow(deprecated, reason = "tests need no post-quantum key exchange")]
    let config = ServerConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key);
    let (config, (sender, heads)) = (Arc::new(config.unwrap()), mpsc::channel());
    let listener = Listener::talking(address, move |socket| {
        let mut connection = ServerConnection::new(config.clone()).unwrap();
        let mut tls = Stream::new(&mut connection, socket);
        let _ = sender.send(read_head(&mut BufReader::new(&mut tls))?);
        tls.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
    });
    (listener, heads)
}

fn with_tls(test: impl FnOnce(&Node) + Send) {
    isolated(|node| {
        if node.run("--version").stdout.contains("cluster") {
            let hosts = "127.0.0.1 localhost web.test other.test\n";
            fs::write(node.path("hosts"), hosts).unwrap();
            let other = rcgen::generate_simple_self_signed(["other.test".into()]).unwrap();
            node.write("other.crt", other.cert.pem());
            test(node);
        }
    });
}

#[test]
fn another_host_gets_no_header_until_it_is_trusted() {
    with_tls(|node| {
        let (web, heads) = tls_server(node, loopback());
        let port = web.address.port();
        let check = |host: &str, options: &str, system_file: &str| {
            let line = format!("check https://{host}:{port}/,header=Authorization:a{options}");
            run(node.command(&line).env("SSL_CERT_FILE", system_file))
        };
        for outcome in [
            check("web.test", "", "other.crt"),
            check("web.test", ",ca=other.crt", "web.crt"),
            check("other.test", ",ca=web.crt", "web.crt"),
        ] {
            let words = ["certificate", "ca=FILE", "insecure=true"];
            assert_mentions(&outcome.assert_fails("protocol"), &words);
        }
        let outcome = check("web.test", ",ca=absent.crt", "web.crt");
        assert_mentions(&outcome.assert_fails("bad-file"), &["absent.crt"]);
        assert!(heads.try_recv().is_err());

        check("web.test", "", "web.crt").assert_serving();
        check("web.test", ",ca=web.crt", "other.crt").assert_serving();
        check("web.test", ",insecure=true", "other.crt").assert_serving();
        assert_mentions(&heads.recv().unwrap(), &["Authorization: a"]);
        check("web.test", ",ca=web.crt,insecure=true", "").assert_refused(&["exclude"]);
    });
}

#[test]
fn this_host_is_verified_only_against_a_given_ca() {
    with_tls(|node| {
        let (web, _heads) = tls_server(node, loopback());
        let _unix = tls_server(node, node.socket("web.sock"));
        for target in [
            format!("{}/", web.address),
            format!("localhost:{}/", web.address.port()),
            "web.test/,socket=web.sock".into(),
        ] {
            node.run(&format!("check https://{target}"))
                .assert_serving();
            node.run(&format!("check https://{target},ca=other.crt"))
                .assert_fails("protocol");
        }
    });
}

#[test]
fn a_certificate_that_is_not_trusted_restarts_nothing() {
    with_tls(|node| {
        let (web, _heads) = tls_server(node, loopback());
        let port = web.address.port();
        let server = node.serve(&format!("https://web.test:{port}/,ca=other.crt"));
        server.check("readiness").assert_fails("protocol");
        server.check("liveness").assert_serving();
        drop(web);
        server.check("liveness").assert_fails("refused");
    });
}
