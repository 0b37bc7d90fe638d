//! Failures whose cause lies in the host's settings, and what is said of them.

use std::fs::{self, Permissions};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread;

use tonic_health::pb::health_check_response::ServingStatus;

use super::isolated;
use crate::CSI;
use crate::support::plugin::{Plugin, health_server};
use crate::support::process::run;
use crate::support::server::Server;
use crate::support::{PATIENCE, assert_mentions, os};

#[test]
fn a_taken_port_names_the_ephemeral_range_only_if_it_lies_there() {
    isolated(|node| {
        // This network namespace has a range of its own.
        fs::write("/proc/sys/net/ipv4/ip_local_port_range", "50000 52000").unwrap();
        let _taken = ["127.0.0.1:51515", "127.0.0.1:9808"].map(|at| TcpListener::bind(at).unwrap());
        let inside = node.run(&format!("serve {CSI}"));
        inside.assert_refused(&[":51515", "in use", "ephemeral range 50000-52000"]);
        let outside = node.run(&format!("serve {CSI} --healthcheck-port=9808"));
        outside.assert_refused(&[":9808", "in use"]);
        assert!(!outside.stderr.contains("ephemeral"), "{outside:?}");
    });
}

#[test]
fn a_service_link_is_one_warning_and_the_default_port() {
    isolated(|node| {
        let mut command = node.command(&format!("serve {CSI}"));
        let server = Server::start(command.env("HEALTHCHECK_PORT", "tcp://127.0.0.1:80"));
        assert_eq!(server.address.port(), 51515);
        let log = server.stop().stderr;
        assert_eq!(log.matches("WARN").count(), 1, "{log}");
        assert_mentions(&log, &["WARN HEALTHCHECK_PORT is ignored", "Service"]);
    });
}

#[test]
fn denied_names_selinux_only_when_it_is_on() {
    isolated(|node| {
        let _plugin = Plugin::csi(&node.path("csi.sock"), None);
        fs::set_permissions(node.path("csi.sock"), Permissions::from_mode(0o400)).unwrap();
        fs::create_dir_all(node.path("proc/self/attr")).unwrap();
        os::bind_mount(&node.path("proc"), Path::new("/proc"));
        for (label, is_on) in [
            ("system_u:system_r:container_t:s0:c1,c2\0", true),
            ("cri-containerd.apparmor.d (enforce)\n", false),
            ("kernel\0", false),
        ] {
            node.write("proc/self/attr/current", label);
            let mut command = node.command(&format!("check {CSI}"));
            let text = run(os::obey_file_modes(&mut command)).assert_fails("denied");
            assert_mentions(&text, &["has owner", "mode 0400"]);
            let note = "SELinux is on, and this process has the label system_u:system_r";
            assert_eq!(text.contains(note), is_on, "{text}");
        }
    });
}

/// Knows `web.test` as 127.0.0.1, and answers any other question with "no data".
fn start_name_server_with_no_data() {
    let socket = UdpSocket::bind("127.0.0.1:53").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    thread::spawn(move || {
        let mut question = [0; 512];
        while let Ok((length, asker)) = socket.recv_from(&mut question) {
            let mut answer = question[..length].to_vec();
            answer[2..4].copy_from_slice(&[0x81, 0x80]);
            if answer[12..] == *b"\x03web\x04test\0\0\x01\0\x01" {
                answer[7] = 1;
                answer.extend(b"\xc0\x0c\0\x01\0\x01\0\0\0\x01\0\x04\x7f\0\0\x01");
            }
            socket.send_to(&answer, asker).unwrap();
        }
    });
}

#[test]
fn a_search_domain_with_no_data_is_passed_or_named() {
    isolated(|node| {
        let settings = "nameserver 127.0.0.1\nsearch empty.test\noptions ndots:5 timeout:30\n";
        node.write("resolv.conf", settings);
        start_name_server_with_no_data();
        let (_script, target) = health_server(ServingStatus::Serving);
        let port = target.address.port();
        // glibc goes on to the bare name, and musl does not.
        let outcome = node.run(&format!("check grpc:web.test:{port}"));
        if !outcome.status.success() {
            let words = ["search domain", "no data", "trailing dot"];
            assert_mentions(&outcome.assert_fails("missing"), &words);
        }
        node.run(&format!("check grpc:web.test.:{port}"))
            .assert_serving();
    });
}
