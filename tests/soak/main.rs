//! Many checks that pass, fail and are cancelled, across many restarts of the plugin. No verdict
//! may be wrong, and memory and descriptors must stay flat.
//!
//! `SOAK_CHECKS` and `SOAK_RESTARTS` set the size; `make soak` sets a million and a thousand.

#[path = "../support/mod.rs"]
#[allow(dead_code, reason = "only the black-box suite uses all of it")]
mod support;

use std::{env, fs};

use fastrand::Rng;
use tonic::Code;

use support::eventually;
use support::node::Node;
use support::plugin::{DRIVER, HEALTH_CHECK, PREPARE, REGISTRATION};
use support::server::{Server, listeners};
use support::socket::Address;
use support::wire::{self, NOT_SERVING, SERVING, Wire};

/// What the allocator may still claim after the warm-up. Over a million checks, a leak of one
/// byte each exceeds it.
const GROWTH_LIMIT_KIB: u64 = 512;

#[test]
fn soak() {
    let checks = setting("SOAK_CHECKS", 20_000);
    let restarts = setting("SOAK_RESTARTS", 40).max(2);
    let node = Node::new();
    let server = node.serve(&format!("dra:{DRIVER} --listen unix:$ROOT/health.sock"));
    let process = &server.process;
    let (idle_kib, idle_descriptors) = (process.resident_kib(), process.descriptors());
    let mut callers = Callers::new(&server);

    let mut warm_kib = 0;
    for life in 1..=restarts {
        let due = (checks * life).div_ceil(restarts);
        let share = due.saturating_sub(callers.checks);
        live_and_die(&node, &mut callers, share);
        if life == restarts.div_ceil(5) {
            warm_kib = process.resident_kib();
        }
    }

    let (made, cancelled) = (callers.checks, callers.cancelled);
    let end_kib = process.resident_kib();
    println!("{made} checks, {cancelled} of them cancelled, and {restarts} restarts");
    println!("RSS: {idle_kib} KiB idle, {warm_kib} KiB warm, {end_kib} KiB at the end");
    assert!(made >= checks);
    assert!(end_kib <= warm_kib + GROWTH_LIMIT_KIB);
    process.assert_within_memory_limit(idle_kib);
    drop(callers);
    eventually("every descriptor is given back", || {
        process.descriptors() <= idle_descriptors + 2
    });
    println!(
        "descriptors: {idle_descriptors} idle, {} at the end",
        process.descriptors()
    );
    server.stop();
}

fn setting(name: &str, default: usize) -> usize {
    env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// One life of the plugin, with at least `checks` checks: healthy, failing, healthy, and dead.
fn live_and_die(node: &Node, callers: &mut Callers, checks: usize) {
    let tenth = checks.div_ceil(10);
    let plugin = node.plugin();
    callers.expect(None, 4 * tenth);
    plugin.fail(PREPARE, Code::Internal, "a bad day");
    callers.expect(Some("rpc-error"), tenth);
    plugin.answer(PREPARE, ());
    callers.expect(None, 4 * tenth);

    if callers.random.bool() {
        drop(plugin);
        callers.expect(Some("refused"), tenth);
    } else {
        fs::remove_file(node.path(REGISTRATION)).unwrap();
        callers.expect(Some("missing"), tenth);
    }
}

/// Sends checks in bursts of hand-made frames, which cost far less than the server's answers.
struct Callers<'a> {
    server: &'a Server,
    unix: Address,
    /// Lasts through the whole soak, so that a leak per stream shows too.
    kept: Wire,
    random: Rng,
    checks: usize,
    cancelled: usize,
}

impl<'a> Callers<'a> {
    fn new(server: &'a Server) -> Self {
        Self {
            server,
            // New connections come here, where closed ones tie up no port.
            unix: listeners(&server.process, 2).remove(1),
            kept: Wire::connect(&server.address),
            random: Rng::with_seed(1),
            checks: 0,
            cancelled: 0,
        }
    }

    /// Makes at least `count` checks, which must all pass or all fail with `code`.
    fn expect(&mut self, code: Option<&str>, count: usize) {
        let due = self.checks + count;
        self.ask_alone(code);
        while self.checks < due {
            self.burst(if code.is_some() { NOT_SERVING } else { SERVING });
        }
        // Also waits out any run that a cancelled check left behind, before the plugin changes.
        self.ask_alone(code);
    }

    fn ask_alone(&mut self, code: Option<&str>) {
        let verdict = self.server.check("liveness");
        match code {
            Some(code) => drop(verdict.assert_fails(code)),
            None => verdict.assert_serving(),
        }
        self.checks += 1;
    }

    fn burst(&mut self, expected: [u8; 7]) {
        let (count, cancelled) = (self.random.usize(1..=40), self.random.usize(0..=4));
        let mut fresh = self.random.bool().then(|| Wire::connect(&self.unix));
        let wire = fresh.as_mut().unwrap_or(&mut self.kept);

        let streams = wire.call(HEALTH_CHECK, cancelled + count);
        let (abandoned, awaited) = streams.split_at(cancelled);
        let resets = abandoned.iter().flat_map(|&stream| wire::cancel(stream));
        wire.send(&resets.collect::<Vec<_>>());
        for message in wire.first_messages(awaited) {
            assert_eq!(message, Some(expected.to_vec()), "check {}", self.checks);
        }
        self.checks += streams.len();
        self.cancelled += cancelled;

        // The other way to cancel: hang up without waiting.
        if let Some(mut wire) = fresh.filter(|_| cancelled == 0) {
            wire.call(HEALTH_CHECK, 1);
            self.kept.round_trip();
            self.checks += 1;
            self.cancelled += 1;
        }
    }
}
