//! At the kubelet's pace, a check finds what a new connection would, whatever the old ones do.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use super::check;
use crate::DRA;
use crate::support::millis;
use crate::support::node::Node;
use crate::support::plugin::{GET_INFO, PREPARE, REGISTRATION, SERVICE};
use crate::support::server::Server;
use crate::support::socket::{Address, Listener, Socket};
use crate::support::wire::{GOAWAY, SETTINGS, frame};

/// Stands before one of the plugin's sockets. Connections are numbered as they come.
struct Front {
    state: Arc<State>,
    _listener: Listener,
}

#[derive(Default)]
struct State {
    accepted: AtomicUsize,
    /// Those before this one pass nothing on.
    first_alive: AtomicUsize,
    /// Those from this one on are not passed to the plugin.
    first_refused: AtomicUsize,
}

impl Front {
    /// `refusal` is all that a refused connection hears. It is closed once it has spoken.
    fn new(node: &Node, socket: &str, refusal: Vec<u8>) -> Self {
        let hidden = format!("behind-{}", socket.replace('/', "-"));
        std::fs::rename(node.path(socket), node.path(&hidden)).unwrap();
        let (behind, state) = (node.socket(&hidden), Arc::new(State::default()));
        state.first_refused.store(usize::MAX, Relaxed);
        let shared = Arc::clone(&state);
        let listener = Listener::talking(node.socket(socket), move |socket| {
            let number = shared.accepted.fetch_add(1, Relaxed);
            if number < shared.first_refused.load(Relaxed) {
                return shared.relay(number, socket, &behind);
            }
            socket.write_all(&refusal)?;
            socket.read(&mut [0]).map(drop)
        });
        Self {
            state,
            _listener: listener,
        }
    }

    fn refuse_new_connections(&self) {
        (self.state.first_refused).store(self.state.accepted.load(Relaxed), Relaxed);
    }

    fn kill_old_connections(&self) {
        (self.state.first_alive).store(self.state.accepted.load(Relaxed), Relaxed);
    }
}

impl State {
    fn relay(&self, number: usize, socket: &mut Socket, behind: &Address) -> io::Result<()> {
        let mut space = [0; 4096];
        let mut count = socket.read(&mut space)?;
        let mut plugin = behind.connect();
        let (mut from, mut to) = (plugin.try_clone()?, socket.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        while count > 0 {
            if number >= self.first_alive.load(Relaxed) {
                plugin.write_all(&space[..count])?;
            }
            count = socket.read(&mut space)?;
        }
        plugin.shutdown(Shutdown::Both)
    }
}

/// A server whose connections to the plugin have been idle for over a second.
fn rested(node: &Node) -> Server {
    let server = node.serve(DRA);
    for _ in 0..2 {
        server.check("").assert_serving();
    }
    thread::sleep(millis(1100));
    server
}

#[test]
fn a_closed_listener_fails_the_next_check() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = rested(&node);
    plugin.stop_listening();
    for _ in 0..2 {
        server.check("").assert_fails("refused");
    }
}

#[test]
fn a_socket_that_serves_no_new_connection_fails_as_it_does_for_a_one_shot() {
    let goodbye = [frame(SETTINGS, 0, 0, &[]), frame(GOAWAY, 0, 0, &[0; 8])].concat();
    let only_a_greeting = frame(SETTINGS, 0, 0, &[]);
    for socket in [REGISTRATION, SERVICE] {
        for refusal in [&goodbye, &only_a_greeting] {
            let node = Node::new();
            let _plugin = node.plugin();
            let front = Front::new(&node, socket, refusal.clone());
            let server = rested(&node);
            front.refuse_new_connections();
            for _ in 0..2 {
                server.check("").assert_fails("protocol");
            }
            check(&node).assert_fails("protocol");
        }
    }
}

#[test]
fn a_dead_connection_to_a_healthy_plugin_is_no_failure() {
    for sockets in [&[REGISTRATION][..], &[SERVICE], &[REGISTRATION, SERVICE]] {
        let node = Node::new();
        let plugin = node.plugin();
        let fronts = sockets
            .iter()
            .map(|socket| Front::new(&node, socket, Vec::new()));
        let fronts: Vec<_> = fronts.collect();
        let server = rested(&node);
        fronts.iter().for_each(Front::kill_old_connections);
        plugin.forget_calls();
        server.check("readiness").assert_serving();
        assert_eq!(plugin.methods(), [GET_INFO, PREPARE]);
    }
}
