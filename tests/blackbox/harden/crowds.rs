//! Many clients that hold on to something: connections, streams, buffers or descriptors.

use std::io::Write;

use super::Target;
use super::speeches::{self, with_no_window};
use crate::support::plugin::{HEALTH_CHECK, PREPARE};
use crate::support::socket::{Address, Socket};
use crate::support::wire::{HEALTH_WATCH, PREFACE, Wire, greeting};
use crate::support::{eventually, leave_time, os};

/// Connections that each say as much of `bytes` as fits without waiting, and never read.
fn crowd(address: &Address, count: usize, bytes: &[u8]) -> Vec<Socket> {
    let join = |_| {
        let mut socket = address.connect();
        socket.set_nonblocking(true).unwrap();
        // The server may rightly have dropped us already.
        let _ = socket.write_all(bytes);
        socket
    };
    (0..count).map(join).collect()
}

/// A crowd that says `bytes` asks for no run, and must cost the kubelet nothing.
#[track_caller]
fn assert_harmless(count: usize, bytes: &[u8]) {
    let target = Target::start("");
    let _crowd = crowd(&target.unix, count, bytes);
    target.assert_kubelet_is_served();
    target.assert_unharmed();
    target.assert_kubelet_is_served();
    assert_eq!(target.plugin.count(PREPARE), 6);
}

#[test]
fn silent_connections() {
    let target = Target::start("");
    let before = target.server.process.descriptors();
    let crowds = [&target.server.address, &target.unix].map(|address| crowd(address, 600, b""));
    assert_eq!(target.assert_kubelet_is_served(), 3);
    target.assert_unharmed();
    assert!(target.server.process.descriptors() < before + 256 + 8);

    drop(crowds);
    eventually("descriptors are given back", || {
        target.server.process.descriptors() < before + 8
    });
}

#[test]
fn idle_connections() {
    assert_harmless(1000, &greeting());
}

#[test]
fn half_spoken_prefaces() {
    assert_harmless(1000, &PREFACE[..12]);
}

#[test]
fn half_spoken_http_heads() {
    assert_harmless(600, &speeches::half_an_http_head());
}

#[test]
fn half_spoken_header_blocks() {
    assert_harmless(300, &speeches::half_a_header_block());
}

#[test]
fn half_spoken_messages() {
    assert_harmless(300, &speeches::half_messages());
}

#[test]
fn streams_with_large_headers_and_no_message() {
    assert_harmless(300, &speeches::large_headers());
}

#[test]
fn headers_that_are_small_on_the_wire_and_large_in_memory() {
    assert_harmless(300, &speeches::headers_that_unpack());
}

#[test]
fn http_clients_that_never_read() {
    assert_harmless(260, &speeches::scrapes(400));
}

#[test]
fn reflection_clients_that_never_read() {
    assert_harmless(30, &speeches::reflection_questions());
}

#[test]
fn reflection_clients_that_never_make_room_for_an_answer() {
    assert_harmless(300, &with_no_window(speeches::reflection_questions()));
}

#[test]
fn grpc_clients_that_never_make_room_for_an_answer() {
    let target = Target::start("");
    let bytes = with_no_window(speeches::requests(HEALTH_CHECK));
    let _crowd = crowd(&target.unix, 300, &bytes);
    target.assert_kubelet_is_served();
    target.assert_unharmed();
    assert_eq!(target.assert_kubelet_is_served(), 3);
    assert!(target.plugin.count(PREPARE) < 1000);
}

#[test]
fn every_kind_of_client_at_once() {
    let target = Target::start("--interval 1h");
    let speeches = [
        speeches::requests(HEALTH_WATCH),
        speeches::half_an_http_head(),
        speeches::half_a_header_block(),
        speeches::half_messages(),
        speeches::headers_that_unpack(),
        speeches::scrapes(100),
        with_no_window(speeches::reflection_questions()),
        with_no_window(speeches::requests(HEALTH_CHECK)),
    ];
    let waves = speeches.iter().cycle().take(4 * speeches.len());
    let _crowds: Vec<_> = waves.map(|bytes| crowd(&target.unix, 10, bytes)).collect();
    target.assert_kubelet_is_served();
    target.assert_unharmed();
}

#[test]
fn a_client_that_does_not_read_is_closed() {
    let target = Target::start("");
    let stuck = crowd(&target.unix, 1, &speeches::scrapes(2000)).remove(0);
    target.assert_kubelet_is_served();
    drop(target._turn);
    eventually("it is closed", || os::is_hung_up(&stuck));
}

#[test]
fn thousands_of_watchers_share_their_runs() {
    let target = Target::start("--interval 1h");
    let _crowd = crowd(
        &target.server.address,
        50,
        &speeches::requests(HEALTH_WATCH),
    );
    target.assert_kubelet_is_served();
    target.assert_unharmed();

    let runs = target.plugin.count(PREPARE);
    assert!(runs < 200, "{runs} runs");
    eventually("no more runs until the next round", || {
        let before = target.plugin.count(PREPARE);
        leave_time();
        target.plugin.count(PREPARE) == before
    });
}

#[test]
fn a_watcher_on_every_connection_does_not_keep_the_kubelet_out() {
    let target = Target::start("--interval 1h");
    let watch = |_| {
        let mut wire = Wire::connect(&target.server.address);
        let streams = wire.call(HEALTH_WATCH, 1);
        assert!(wire.first_messages(&streams)[0].is_some());
        wire
    };
    let _watchers: Vec<_> = (0..300).map(watch).collect();
    assert_eq!(target.assert_kubelet_is_served(), 3);
    target.assert_unharmed();
}

#[test]
fn no_descriptors_left() {
    let target = Target::start_with("", |command| os::limit_descriptors(command, 32));
    let mut crowds = Vec::new();
    for bytes in [Vec::new(), greeting()] {
        crowds.push(crowd(&target.server.address, 100, &bytes));
        // The check needs descriptors of its own, to reach the plugin anew.
        target.plugin.close_connections();
        assert_eq!(target.assert_kubelet_is_served(), 3);
        target.assert_unharmed();
    }
}
