//! Many clients that hold on to something: connections, streams, buffers or descriptors.

use std::io::Write;

use prost::Message;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

use super::Target;
use crate::support::http::request;
use crate::support::plugin::{HEALTH_CHECK, PREPARE};
use crate::support::socket::{Address, Socket};
use crate::support::wire::{
    self, DATA, HEADERS, HEALTH_WATCH, PREFACE, SETTINGS, Wire, frame, greeting, grpc_frame,
};
use crate::support::{eventually, leave_time, millis, os};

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

/// A greeting, and then the frames of as many streams as a connection may have.
fn on_every_stream(frames: impl Fn(u32) -> Vec<u8>) -> Vec<u8> {
    let streams = (1..200).step_by(2).flat_map(frames);
    greeting().into_iter().chain(streams).collect()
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
    let head = format!("GET /healthz HTTP/1.1\r\nX: {}", "x".repeat(16_000));
    assert_harmless(600, head.as_bytes());
}

#[test]
fn half_spoken_header_blocks() {
    let block = wire::header_block(&[("padding", &"x".repeat(60_000))]);
    let mut bytes = greeting();
    for (index, chunk) in block.chunks(16_000).enumerate() {
        let kind = [HEADERS, wire::CONTINUATION][index.min(1)];
        bytes.extend(frame(kind, 0, 1, chunk));
    }
    bytes.pop();
    assert_harmless(300, &bytes);
}

#[test]
fn half_spoken_messages() {
    let fields = wire::request_fields(HEALTH_CHECK);
    let message = grpc_frame(&[0; 4096]);
    let bytes = on_every_stream(|stream| {
        // All of a connection's messages must fit in its first flow-control window.
        let length = if stream < 28 { 4000 } else { 50 };
        let data = frame(DATA, 0, stream, &message[..length]);
        [wire::headers(stream, 0, &fields), data].concat()
    });
    assert_harmless(300, &bytes);
}

#[test]
fn streams_with_large_headers_and_no_message() {
    let padding = "x".repeat(15_000);
    let mut fields = wire::request_fields(HEALTH_CHECK);
    fields.push(("padding", &padding));
    let bytes = on_every_stream(|stream| wire::headers(stream, 0, &fields));
    assert_harmless(300, &bytes);
}

#[test]
fn headers_that_are_small_on_the_wire_and_large_in_memory() {
    // The first request puts a long field in the HPACK table, and each names it again in a byte.
    const FIRST_DYNAMIC_ENTRY: u8 = 0x80 | 62;
    let mut indexed = wire::header_block(&[("padding", &"x".repeat(3500))]);
    indexed[0] = 0x40;
    let bytes = on_every_stream(|stream| {
        let mut block = wire::header_block(&wire::request_fields(HEALTH_CHECK));
        if stream == 1 {
            block.extend(&indexed);
        }
        block.extend([FIRST_DYNAMIC_ENTRY; 3]);
        frame(HEADERS, wire::END_HEADERS, stream, &block)
    });
    assert_harmless(300, &bytes);
}

#[test]
fn http_clients_that_never_read() {
    let requests = request("GET", "/metrics").repeat(400);
    assert_harmless(260, requests.as_bytes());
}

#[test]
fn reflection_clients_that_never_read() {
    let question = MessageRequest::FileContainingSymbol("grpc.health.v1.Health".into());
    let question = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(question),
    };
    let questions = grpc_frame(&question.encode_to_vec()).repeat(20);
    let fields = wire::request_fields("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo");
    let bytes = on_every_stream(|stream| {
        let data = frame(DATA, 0, stream, &questions);
        [wire::headers(stream, 0, &fields), data].concat()
    });
    assert_harmless(30, &bytes);
}

#[test]
fn grpc_clients_that_never_make_room_for_an_answer() {
    let target = Target::start("");
    let fields = wire::request_fields(HEALTH_CHECK);
    let mut bytes = on_every_stream(|stream| wire::request(stream, &fields));
    let no_window = frame(SETTINGS, 0, 0, &[0, 4, 0, 0, 0, 0]);
    bytes.splice(PREFACE.len()..PREFACE.len(), no_window);
    let _crowd = crowd(&target.unix, 300, &bytes);
    target.assert_kubelet_is_served();
    target.assert_unharmed();
    assert_eq!(target.assert_kubelet_is_served(), 3);
    assert!(target.plugin.count(PREPARE) < 1000);
}

#[test]
fn a_client_that_does_not_read_is_closed() {
    let target = Target::start("");
    let requests = request("GET", "/metrics").repeat(2000);
    let stuck = crowd(&target.unix, 1, requests.as_bytes()).remove(0);
    target.assert_kubelet_is_served();
    drop(target._turn);
    eventually("it is closed", || os::is_hung_up(&stuck));
}

#[test]
fn thousands_of_watchers_share_their_runs() {
    let target = Target::start("--interval 100ms");
    let fields = wire::request_fields(HEALTH_WATCH);
    let bytes = on_every_stream(|stream| wire::request(stream, &fields));
    let _crowd = crowd(&target.server.address, 50, &bytes);
    target.assert_kubelet_is_served();
    target.assert_unharmed();

    let (start, before) = (std::time::Instant::now(), target.plugin.count(PREPARE));
    leave_time();
    let runs = target.plugin.count(PREPARE) - before;
    assert!(millis(100) * runs as u32 <= start.elapsed() + millis(200));
    assert!(before < 200, "{before} runs");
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
