//! Defaults and host names, tested with a loopback and mounts of their own so that they reach
//! nothing of the machine's. They are skipped where no namespace can be made.

use std::net::UdpSocket;
use std::path::Path;
use std::{fs, thread};

use tonic_health::pb::health_check_response::ServingStatus;

use crate::DRA;
use crate::support::node::Node;
use crate::support::plugin::{DRIVER, Layout, Plugin, health_server};
use crate::support::server::Server;
use crate::support::{PATIENCE, assert_mentions, millis, os};

mod hints;
mod https;
mod livenessprobe;

fn isolated(test: impl FnOnce(&Node) + Send) {
    let node = Node::new();
    let body = || {
        if !os::isolate_thread() {
            return;
        }
        for (name, contents) in [
            ("hosts", "127.0.0.1 localhost\n"),
            ("resolv.conf", "nameserver 127.0.0.1\noptions timeout:30\n"),
            ("nsswitch.conf", "hosts: files dns\n"),
        ] {
            let target = Path::new("/etc").join(name);
            if target.exists() {
                os::bind_mount(&node.write(name, contents), &target);
            }
        }
        test(&node);
    };
    thread::scope(|scope| scope.spawn(body).join().unwrap());
}

#[test]
fn the_default_port_and_kubelet_root() {
    isolated(|node| {
        let _plugin = Layout::plain(&node.path("var-lib/kubelet"), DRIVER).start();
        os::bind_mount(&node.path("var-lib"), Path::new("/var/lib"));
        let mut command = node.command(&format!("serve {DRA}"));
        // A second start must not be kept off the port by the first one's closed connections.
        for _ in 0..2 {
            let server = Server::start(command.env("KUBELET_ROOT", ""));
            assert_eq!(server.address.port(), 51515);
            let client = server.client();
            client.check("").unwrap().assert_serving();
            assert_mentions(&node.run("status").assert_exit(0).stdout, &[DRIVER]);
            server.stop();
        }
    });
}

#[test]
fn device_plugins_are_in_the_usual_place_if_the_kubelets_root_has_none() {
    isolated(|node| {
        let _plugin = Plugin::device(&node.path("var-lib/kubelet/device-plugins/nic.sock"));
        os::bind_mount(&node.path("var-lib"), Path::new("/var/lib"));
        assert_eq!(node.run("check plugins:").stdout, "plugins: SERVING\n");
        fs::remove_dir(node.path("device-plugins")).unwrap();
        assert_eq!(
            node.run("check plugins:").stdout,
            "plugins: SERVING\nnic: SERVING\n"
        );
    });
}

#[test]
fn a_socket_that_connects_to_itself_is_refused() {
    isolated(|node| {
        // With one source port to pick from, every dial of that port meets itself.
        if let Err(error) = fs::write("/proc/sys/net/ipv4/ip_local_port_range", "50052 50052") {
            return crate::support::skip(&format!("cannot narrow the port range: {error}"));
        }
        for kind in ["tcp://", "grpc:", "http://", "csi:tcp://"] {
            for host in ["127.0.0.1", "[::1]", "localhost"] {
                let outcome = node.run(&format!("check {kind}{host}:50052"));
                let reason = outcome.assert_fails("refused");
                // A machine may have no IPv6.
                assert!(
                    host == "[::1]" || reason.contains("connection refused"),
                    "{reason}"
                );
            }
        }
        let outcome = node.run("probe -v -addr=127.0.0.1:50052 -connect-timeout=200ms");
        assert_mentions(&outcome.assert_exit(2).stderr, &["connection refused"]);
        if node.run("--version").stdout.contains("cluster") {
            let line = "check --agent a=b --node-name n --api-server http://127.0.0.1:50052";
            assert_mentions(
                &node.run(line).assert_fails("refused"),
                &["connection refused"],
            );
        }
        std::net::TcpListener::bind("127.0.0.1:50052").unwrap();
    });
}

/// Answers each question with NXDOMAIN. A closed port would not do: musl waits out its time-out.
fn start_name_server_that_knows_nothing() {
    let socket = UdpSocket::bind("127.0.0.1:53").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    thread::spawn(move || {
        let mut message = [0; 512];
        while let Ok((length, asker)) = socket.recv_from(&mut message) {
            message[2..4].copy_from_slice(&[0x81, 0x83]);
            socket.send_to(&message[..length], asker).unwrap();
        }
    });
}

#[test]
fn a_name_that_does_not_resolve_is_missing_and_wait_retries_it() {
    isolated(|node| {
        start_name_server_that_knows_nothing();
        let (_script, target) = health_server(ServingStatus::Serving);
        let port = target.address.port();
        for kind in ["grpc:", "http://"] {
            let outcome = node.run(&format!("check {kind}late.test:{port}"));
            assert_mentions(&outcome.assert_fails("missing"), &["late.test"]);
        }
        let process = node.spawn(&format!("wait grpc:late.test:{port}"));
        process.await_log("missing: ");
        // Nothing listens on the first address, so the second must be tried too.
        fs::write(node.path("hosts"), "::1 late.test\n127.0.0.1 late.test\n").unwrap();
        process.finish().assert_exit(0);
    });
}

#[test]
fn a_silent_name_server_stalls_no_other_check_and_no_exit() {
    isolated(|node| {
        let name_server = UdpSocket::bind("127.0.0.1:53").unwrap();
        name_server.set_read_timeout(Some(PATIENCE)).unwrap();
        let _plugin = node.plugin();
        let server = node.serve(&format!("grpc:slow.test:1 {DRA} --timeout 1h"));
        let verdict = server.check_within("grpc", millis(200));
        assert_mentions(&verdict.assert_fails("timeout"), &["slow.test"]);
        name_server.recv(&mut [0; 512]).unwrap();
        server.check(DRIVER).assert_serving();
        server.stop();
    });
}

#[test]
fn runs_that_time_out_do_not_pile_up_lookups() {
    isolated(|node| {
        let _name_server = UdpSocket::bind("127.0.0.1:53").unwrap();
        let server = node.serve("grpc:slow.test:1 --timeout 20ms");
        for _ in 0..20 {
            server.check("").assert_fails("timeout");
        }
        assert!(server.process.threads() <= 2);
    });
}
