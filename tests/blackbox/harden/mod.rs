//! Limits, overload and faults, all on sockets that the tests own and bounded in count and time.

mod busy_nodes;
mod crowded_nodes;
mod crowds;
mod faulty_plugins;
mod floods;
mod half_closed;
mod hang_ups;
mod limits;
mod speeches;
mod standard_error;

use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::DRA;
use crate::support::call::Call;
use crate::support::node::{Node, binary_is_release};
use crate::support::plugin::{DRIVER, PREPARE, Plugin};
use crate::support::server::{Server, listeners};
use crate::support::socket::Address;
use crate::support::{millis, os};

/// A server beside a healthy plugin, for a test that is too heavy to run beside another such.
struct Target {
    server: Server,
    /// The server's second listener.
    unix: Address,
    plugin: Plugin,
    idle_kib: u64,
    node: Node,
    _turn: MutexGuard<'static, ()>,
}

fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    os::raise_descriptor_limit();
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Target {
    fn start(options: &str) -> Self {
        Self::start_with(options, |command| command)
    }

    fn start_with(options: &str, adjust: fn(&mut Command) -> &mut Command) -> Self {
        let turn = take_turn();
        let node = Node::new();
        let plugin = node.plugin();
        let arguments = format!("{DRA} --listen unix:$ROOT/health.sock {options}");
        let server = Server::start(adjust(&mut node.serve_command(&arguments)));
        Self {
            unix: listeners(&server.process, 2).remove(1),
            idle_kib: server.process.resident_kib(),
            server,
            plugin,
            node,
            _turn: turn,
        }
    }

    /// Probes three times. Each must pass, and since a kubelet acts on three misses in a row,
    /// a release binary must answer one at least within its second. Gives the number of runs that
    /// the plugin saw meanwhile.
    #[track_caller]
    fn assert_kubelet_is_served(&self) -> usize {
        let before = self.plugin.count(PREPARE);
        let times = [(); 3].map(|()| self.time_a_passing_probe());
        let is_prompt = times.iter().any(|&time| time < millis(1000));
        assert!(is_prompt || !binary_is_release(), "{times:?}");
        self.plugin.count(PREPARE) - before
    }

    /// In a crowd a new connection has only so long to ask. If a starved machine made us miss
    /// that we dial again, but being dropped without that time is a failure.
    #[track_caller]
    fn time_a_passing_probe(&self) -> Duration {
        for _ in 0..3 {
            let start = Instant::now();
            match Call::check(DRIVER).send(&self.server.address) {
                Ok(answer) => {
                    answer.verdict().assert_serving();
                    return start.elapsed();
                }
                Err(error) => assert!(start.elapsed() > millis(100), "dropped at once: {error}"),
            }
        }
        panic!("dropped three times in a row");
    }

    /// The loop rests, memory has stayed bounded, and the log has stayed short.
    #[track_caller]
    fn assert_unharmed(&self) {
        let process = &self.server.process;
        process.assert_comes_to_rest();
        process.assert_within_memory_limit(self.idle_kib);
        assert!(process.log().lines().count() < 20);
    }
}
