//! A log that cannot be written neither stops nor stalls `serve`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;

use crate::CSI;
use crate::support::node::Node;
use crate::support::plugin::Plugin;
use crate::support::process::Process;
use crate::support::server::Server;
use crate::support::{eventually, os};

/// Starts a server that logs wherever `redirect` says, and gives it a lot to log.
#[track_caller]
fn log_a_lot(node: &Node, redirect: impl FnOnce(&mut Command) -> &mut Command) -> Server {
    let mut command = node.command(&format!("serve {CSI} -v --listen unix:$ROOT/health.sock"));
    let process = Process::adopt(redirect(&mut command).spawn().unwrap());
    let address = node.socket("health.sock");
    eventually("a listener", || address.try_connect().is_ok());

    let server = Server {
        process,
        address,
        root: None,
    };
    let plugin = Plugin::csi(&node.path("csi.sock"), None);
    let client = server.client();
    for _ in 0..100 {
        plugin.set_ready(true);
        client.check("").unwrap().assert_serving();
        plugin.set_ready(false);
        client.check("").unwrap().assert_fails("not-ready");
    }
    server.process.assert_comes_to_rest();
    server
}

#[test]
fn closed() {
    log_a_lot(&Node::new(), os::close_stderr).stop();
}

#[test]
fn a_pipe_whose_reader_has_gone() {
    let (_, writer) = io::pipe().unwrap();
    log_a_lot(&Node::new(), |command| command.stderr(writer)).stop();
}

#[test]
fn a_full_disk() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    log_a_lot(&Node::new(), |command| command.stderr(full)).stop();
}

#[test]
fn a_socket_that_nobody_reads() {
    let (_journal, mut writer) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    while writer.write(&[b'\n'; 4096]).is_ok() {}
    writer.set_nonblocking(false).unwrap();
    let writer = std::os::fd::OwnedFd::from(writer);
    log_a_lot(&Node::new(), |command| command.stderr(writer)).stop();
}

#[test]
fn a_full_pipe_and_the_log_resumes_once_it_is_read() {
    let (mut reader, mut writer) = io::pipe().unwrap();
    let mut filling = vec![b'\n'; os::shrink_pipe(&writer)];
    writer.write_all(&filling).unwrap();
    let node = Node::new();
    let server = log_a_lot(&node, |command| command.stderr(writer));

    reader.read_exact(&mut filling).unwrap();
    let log = std::thread::spawn(|| io::read_to_string(reader).unwrap());
    server.check("").assert_fails("refused");
    server.stop();
    assert!(log.join().unwrap().contains("refused: "));
}

#[test]
fn a_full_pipe_keeps_no_command_from_exiting_with_its_code() {
    let (_reader, mut writer) = io::pipe().unwrap();
    let filling = vec![b'\n'; os::shrink_pipe(&writer)];
    writer.write_all(&filling).unwrap();
    let node = Node::new();
    let runs = [
        (format!("wait {CSI} --deadline 50ms"), 2),
        (format!("serve {CSI} --listen unix:$ROOT/absent/a.sock"), 1),
        ("serve --no-such-flag".into(), 1),
        ("probe -no-such-flag".into(), 1),
        ("probe -v -addr=unix:absent -connect-timeout=50ms".into(), 2),
    ];
    let started = runs.map(|(line, code)| {
        let mut command = node.command(&line);
        command.env("RUST_LOG", "plugprobe=no-such-level");
        let child = command.stderr(writer.try_clone().unwrap()).spawn().unwrap();
        (Process::adopt(child), line, code)
    });
    for (process, line, code) in started {
        assert_eq!(process.finish().status.code(), Some(code), "{line}");
    }
}
