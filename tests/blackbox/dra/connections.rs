//! A connection's own fate is not the plugin's, either way.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use super::check;
use crate::DRA;
use crate::support::node::Node;
use crate::support::plugin::{GET_INFO, HEALTH_CHECK, PREPARE, SERVICE};
use crate::support::socket::{Address, Listener, Socket};
use crate::support::wire::{GOAWAY, SERVING, SETTINGS, Wire, frame};
use crate::support::{eventually, millis};

/// Stands before the plugin's service socket, and hands each new connection to `front` first.
fn intercept(
    node: &Node,
    front: impl Fn(usize, &mut Socket) -> io::Result<()> + Clone + Send + 'static,
) -> Listener {
    std::fs::rename(node.path(SERVICE), node.path("behind.sock")).unwrap();
    let (behind, count): (Address, _) = (node.socket("behind.sock"), Arc::new(AtomicUsize::new(0)));
    Listener::talking(node.socket(SERVICE), move |socket| {
        front(count.fetch_add(1, Ordering::Relaxed), socket)?;
        let mut plugin = behind.connect();
        let (mut from, mut to) = (plugin.try_clone()?, socket.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        io::copy(socket, &mut plugin)?;
        plugin.shutdown(Shutdown::Both)
    })
}

#[test]
fn a_kept_connection_does_not_hide_a_closed_listener() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = node.serve(DRA);
    for _ in 0..3 {
        server.check("").assert_serving();
    }
    plugin.stop_listening();
    check(&node).assert_fails("refused");
    // Callers come so fast that a connection would never be idle.
    for _ in 0..20 {
        server.check("");
        thread::sleep(millis(100));
    }
    server.check("").assert_fails("refused");
}

#[test]
fn a_kept_connection_does_not_hide_a_plugin_that_accepts_no_more() {
    let node = Node::new();
    let _plugin = node.plugin();
    let accepts = Arc::new(AtomicBool::new(true));
    let switch = Arc::clone(&accepts);
    let _front = intercept(&node, move |_, socket| {
        match accepts.load(Ordering::Relaxed) {
            true => Ok(()),
            false => io::copy(socket, &mut io::sink()).and(Err(io::ErrorKind::Other.into())),
        }
    });
    let server = node.serve(DRA);
    for _ in 0..2 {
        server.check("").assert_serving();
    }
    switch.store(false, Ordering::Relaxed);
    for _ in 0..20 {
        server.check_within("", millis(100));
        thread::sleep(millis(100));
    }
    server.check_within("", millis(500)).assert_fails("timeout");
}

#[test]
fn a_goodbye_or_a_half_close_before_our_call_earns_one_more_try() {
    let hello = frame(SETTINGS, 0, 0, &[]);
    let goodbye = [hello.clone(), frame(GOAWAY, 0, 0, &[0; 8])].concat();
    for (speech, closes) in [(goodbye, false), (hello, true)] {
        for (rude, passes) in [(1, true), (usize::MAX, false)] {
            let (node, speech) = (Node::new(), speech.clone());
            let _plugin = node.plugin();
            let _front = intercept(&node, move |number, socket| {
                if number >= rude {
                    return Ok(());
                }
                socket.write_all(&speech)?;
                if closes {
                    socket.shutdown(Shutdown::Write)?;
                }
                socket.read_to_end(&mut Vec::new())?;
                Err(io::ErrorKind::Other.into())
            });
            match passes {
                true => check(&node).assert_serving(),
                false => drop(check(&node).assert_fails("protocol")),
            }
        }
    }
}

#[test]
fn a_reply_that_came_while_we_were_stopped_counts() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = node.serve(&format!("{DRA} --timeout 1.5s"));
    for method in [GET_INFO, PREPARE] {
        plugin.forget_calls();
        plugin.hold(method);
        let mut wire = Wire::connect(&server.address);
        let streams = wire.call(HEALTH_CHECK, 1);
        plugin.await_calls(method, 1);
        server.process.signal(libc::SIGSTOP);
        eventually("stopped", || server.process.is_stopped());
        plugin.release(method);
        thread::sleep(millis(2000));
        server.process.signal(libc::SIGCONT);
        assert_eq!(wire.first_messages(&streams), [Some(SERVING.to_vec())]);
    }
}

#[test]
fn a_plugin_that_accepts_no_more_is_not_just_busy() {
    let node = Node::new();
    let plugin = node.plugin();
    let _front = intercept(&node, |number, socket| match number {
        0 => Ok(()),
        _ => io::copy(socket, &mut io::sink()).and(Err(io::ErrorKind::Other.into())),
    });
    plugin.hold(PREPARE);
    let outcome = node.run(&format!("check {DRA} --timeout 3s"));
    assert!(outcome.assert_fails("timeout").contains("a new connection"));
}
