//! A run that is stuck must not decide for what has changed since.

use std::io::{BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::mpsc::{Sender, channel};
use std::thread;

use crate::DRA;
use crate::support::assert_mentions;
use crate::support::http::read_head;
use crate::support::node::Node;

/// Answers its first 100 connections with the status that `answer` gives for each, or hangs on `None`.
fn web(mut answer: impl FnMut(usize) -> Option<u16> + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let mut hanging = Vec::new();
        for (number, mut socket) in listener.incoming().flatten().take(100).enumerate() {
            let _ = read_head(&mut BufReader::new(&socket));
            match answer(number) {
                Some(status) => drop(write!(socket, "HTTP/1.1 {status} X\r\n\r\n")),
                None => hanging.push(socket),
            }
        }
    });
    address
}

/// Passes, once the sender is dropped.
fn held_web() -> (SocketAddr, Sender<()>) {
    let (release, released) = channel();
    (
        web(move |_| released.recv().is_err().then_some(200)),
        release,
    )
}

#[test]
fn one_dead_connection_does_not_hold_the_gate() {
    let address = web(|number| (number > 0).then_some(200));
    Node::new()
        .run(&format!("wait http://{address} --timeout 1h"))
        .assert_exit(0);
}

#[test]
fn a_pass_does_not_stand_while_a_slow_check_holds_up_the_round() {
    let (slow, release) = held_web();
    let mut release = Some(release);
    let relapsing = web(move |number| {
        // The slow check passes only once the relapse can have been seen.
        release.take_if(|_| number > 1);
        Some(if number == 0 { 200 } else { 503 })
    });
    let node = Node::new();
    let mut gate = node.spawn(&format!(
        "wait a=http://{relapsing} b=http://{slow} --timeout 1h"
    ));
    gate.await_log("HTTP status 503");
    assert!(gate.is_running());
}

#[test]
fn the_gate_says_what_hangs_before_the_time_is_up() {
    let (hanging, _release) = held_web();
    let node = Node::new();
    node.spawn(&format!("wait http://{hanging} --timeout 1h"))
        .await_log("timeout: GET");
}

#[test]
fn with_a_pod_uid_something_else_in_the_sockets_place_is_still_named() {
    let node = Node::new();
    std::fs::create_dir_all(node.layout().registration).unwrap();
    let outcome = node.run(&format!("check {DRA} --pod-uid a"));
    assert_mentions(&outcome.assert_exit(2).stdout, &["not-a-socket"]);
}
