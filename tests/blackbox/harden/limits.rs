//! Each documented limit: at it, and one past it.

use std::io::Write;
use std::thread;
use std::time::Instant;

use prost::Message;
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus;

use super::Target;
use crate::DRA;
use crate::status_file::check_file;
use crate::support::call::Call;
use crate::support::http::{Connection, request};
use crate::support::node::Node;
use crate::support::plugin::{GET_INFO, HEALTH_CHECK, PREPARE};
use crate::support::socket::read_until_closed;
use crate::support::wire::{self, HEADERS, HEALTH_WATCH, PREFACE, SERVING, Wire, frame};
use crate::support::{assert_mentions, eventually, millis, os};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// Opens `count` streams on a new connection.
fn open_streams(target: &Target, path: &str, count: usize) -> (Wire, Vec<u32>) {
    let mut wire = Wire::connect(&target.server.address);
    wire.round_trip();
    let streams = wire.call(path, count);
    (wire, streams)
}

fn count_serving((wire, streams): &mut (Wire, Vec<u32>)) -> usize {
    let messages = wire.first_messages(streams).into_iter().flatten();
    messages.filter(|message| *message == SERVING).count()
}

#[test]
fn connection_257_takes_the_place_of_the_longest_idle() {
    let target = Target::start("");
    let connect = || {
        let mut wire = Wire::connect(&target.server.address);
        assert_eq!(wire.check().unwrap(), SERVING);
        wire
    };
    let mut wires: Vec<_> = (0..256).map(|_| connect()).collect();
    // In its first second a connection is a newcomer, which has rules of its own.
    thread::sleep(millis(1000));
    assert_eq!(wires[0].check().unwrap(), SERVING);
    assert!(!wires.iter().any(|wire| os::is_hung_up(wire.socket())));

    wires.push(connect());
    let longest_idle = wires.remove(1);
    eventually("eviction", || os::is_hung_up(longest_idle.socket()));
    assert!(!wires.iter().any(|wire| os::is_hung_up(wire.socket())));
    target.assert_unharmed();
}

#[test]
fn stream_101_of_a_connection_is_refused() {
    let target = Target::start("--timeout 1m");
    target.plugin.hold(GET_INFO);
    let (mut wire, mut streams) = open_streams(&target, HEALTH_CHECK, 101);
    assert_eq!(wire.first_messages(&streams.split_off(100)), [None]);
    target.plugin.release(GET_INFO);
    assert_eq!(count_serving(&mut (wire, streams)), 100);
}

#[test]
fn stream_1025_is_refused_unless_it_is_a_connections_first() {
    let target = Target::start("--timeout 1m");
    let client = target.server.client();
    let mut watch = client.watch("other").unwrap();
    assert_eq!(watch.next(), Some(ServingStatus::ServiceUnknown));
    let fill = || {
        // A run that has just begun could be joined, and may be past GetInfo.
        crate::support::leave_time();
        target.plugin.hold(GET_INFO);
        let mut crowd: Vec<_> = (0..11)
            .map(|_| open_streams(&target, HEALTH_CHECK, 93))
            .collect();
        for (wire, _) in &mut crowd {
            wire.settle();
        }
        crowd
    };
    let release = |mut crowd: Vec<_>| {
        target.plugin.release(GET_INFO);
        crowd.iter_mut().map(count_serving).sum::<usize>()
    };

    let crowd = fill();
    let status = client.check("").unwrap_err();
    assert_eq!(status.code(), Code::ResourceExhausted);
    assert_eq!(release(crowd), 1023);
    assert!(target.plugin.count(PREPARE) <= 2);

    let _crowd = fill();
    let mut kubelet = open_streams(&target, HEALTH_CHECK, 1);
    kubelet.0.settle();
    assert_eq!(release(vec![kubelet]), 1);
    target.assert_unharmed();
}

#[test]
fn watcher_91_of_a_connection_is_refused_and_a_check_still_fits() {
    let target = Target::start("");
    let client = target.server.client();
    let mut watches: Vec<_> = (0..90).map(|_| client.watch("").unwrap()).collect();
    let status = client.watch("").err().unwrap();
    assert_eq!(status.code(), Code::ResourceExhausted);
    client.check("").unwrap().assert_serving();

    watches.pop();
    eventually("room again", || client.watch("").is_ok());
}

#[test]
fn watcher_769_is_refused_and_a_check_still_fits() {
    let target = Target::start("");
    let mut crowd: Vec<_> = (0..12)
        .map(|_| open_streams(&target, HEALTH_WATCH, 64))
        .collect();
    assert_eq!(crowd.iter_mut().map(count_serving).sum::<usize>(), 768);
    let client = target.server.client();
    let status = client.watch("").err().unwrap();
    assert_eq!(status.code(), Code::ResourceExhausted);
    client.check("").unwrap().assert_serving();

    crowd.pop();
    eventually("room again", || client.watch("").is_ok());
}

#[test]
fn grpc_headers_of_16_kib() {
    let node = Node::new();
    let _plugin = node.plugin();
    let server = node.serve(DRA);
    let is_served = |size: usize| {
        let mut fields = wire::request_fields(HEALTH_CHECK);
        fields.push(("padding", ""));
        // HTTP/2 counts 32 bytes on top of each field.
        let used = fields
            .iter()
            .map(|(name, value)| name.len() + value.len() + 32);
        let padding = "x".repeat(size - used.sum::<usize>());
        fields.last_mut().unwrap().1 = &padding;
        let mut wire = Wire::connect(&server.address);
        wire.send(&wire::request(1, &fields));
        wire.first_messages(&[1]) == [Some(SERVING.to_vec())]
    };
    assert!(!is_served(16 * KIB + 1));
    assert!(is_served(16 * KIB));
}

#[test]
fn an_http_head_of_16_kib() {
    let server = Node::new().serve(DRA);
    for (size, status) in [(16 * KIB + 1, 431), (16 * KIB, 200)] {
        let head = |padding| request("GET", "/metrics").replace("\r\n\r\n", padding);
        let padding = "x".repeat(size - head("\r\nX: \r\n\r\n").len());
        let mut connection = Connection::open(&server.address);
        connection.send(&head(&format!("\r\nX: {padding}\r\n\r\n")));
        assert_eq!(connection.receive().status, status);
    }
}

#[test]
fn a_request_message_of_4_kib() {
    let server = Node::new().serve(DRA);
    let code = |call: Call| call.send(&server.address).unwrap().code().unwrap();
    // The field's tag and length take three bytes.
    let of_size = |size: usize| Call::check(&"x".repeat(size - 3));
    assert_eq!(code(of_size(4 * KIB)), Code::NotFound);
    assert_eq!(code(of_size(4 * KIB + 1)), Code::ResourceExhausted);
    let announced = Call::check("").body(vec![0, 0xff, 0xff, 0xff, 0xff]);
    assert_eq!(code(announced), Code::ResourceExhausted);
}

#[test]
fn five_seconds_to_finish_a_handshake_or_a_head() {
    let server = Node::new().serve(DRA);
    let block = wire::header_block(&wire::request_fields(HEALTH_CHECK));
    let unfinished = [
        Vec::new(),
        PREFACE[..10].to_vec(),
        PREFACE.to_vec(),
        [wire::greeting(), frame(HEADERS, 0, 1, &block)].concat(),
        b"GET /healthz HTTP/1.1\r\n".to_vec(),
        (request("GET", "/metrics") + "GET /hea").into_bytes(),
    ];
    let start = Instant::now();
    thread::scope(|scope| {
        for (index, bytes) in unfinished.iter().enumerate() {
            let mut socket = server.address.connect();
            socket.write_all(bytes).unwrap();
            let wait = move || {
                read_until_closed(&mut socket);
                assert!(start.elapsed() >= millis(4900));
            };
            let named = thread::Builder::new().name(format!("unfinished {index}"));
            named.spawn_scoped(scope, wait).unwrap();
        }
        let mut established = Wire::connect(&server.address);
        assert!(established.check().is_some());

        let mut trickle = server.address.connect();
        trickle.write_all(b"GET /").unwrap();
        eventually("a trickle is cut off", || trickle.write_all(b"a").is_err());
        assert!(start.elapsed() >= millis(4900));
        assert!(established.check().is_some());
    });
}

#[test]
fn a_plugins_reply_of_1_mib() {
    let target = Target::start("");
    let answer_with = |size: usize| {
        let mut reply = Vec::new();
        // An unknown field, whose tag and length take four bytes.
        let padding = vec![0u8; size - reply.len() - 4];
        prost::encoding::bytes::encode(15, &padding, &mut reply);
        assert_eq!(reply.len(), size);
        target.plugin.set(PREPARE, Ok(reply));
        target.server.check("")
    };
    assert_mentions(&answer_with(MIB + 1).assert_fails("protocol"), &["Prepare"]);
    answer_with(MIB).assert_serving();
    target.assert_unharmed();
}

#[test]
fn a_get_info_reply_of_16_kib() {
    let target = Target::start("");
    let answer_with = |size: usize| {
        let mut info = target.node.layout().info;
        // An empty version takes two bytes to send, and twelve times that to hold.
        let count = (size - info.encoded_len()) / 2;
        info.versions.extend(vec![String::new(); count]);
        target.plugin.answer(GET_INFO, info);
        target.server.check("")
    };
    for size in [16 * 1024 + 2, MIB] {
        let text = answer_with(size).assert_fails("protocol");
        assert_mentions(&text, &["GetInfo", "16384"]);
    }
    answer_with(16 * 1024).assert_serving();
    target.assert_unharmed();
}

const READY: &str = "nodes: [{node_name: cp-1, restarted: true}]\n";

#[test]
fn a_status_file_of_4_mib() {
    let of_size = |size: usize| format!("{READY}#{}", " ".repeat(size - READY.len() - 1));
    check_file(&of_size(4 * MIB)).assert_serving();
    let text = check_file(&of_size(4 * MIB + 1)).assert_fails("bad-file");
    assert_mentions(&text, &["4 MiB"]);
}

#[test]
fn a_status_file_nested_64_deep() {
    // The top-level mapping is the first level.
    let nested = |depth: usize| {
        let (open, close) = ("[".repeat(depth - 1), "]".repeat(depth - 1));
        check_file(&format!("{READY}other: {open}{close}\n"))
    };
    nested(64).assert_serving();
    nested(65).assert_fails("bad-file");
    nested(100_000).assert_fails("bad-file");
}

#[test]
fn a_status_files_aliases_are_not_expanded_without_bound() {
    let mut text = "a0: &a0 {restarted: false}\n".to_owned();
    for level in 1..20 {
        let below = vec![format!("*a{}", level - 1); 10].join(", ");
        text += &format!("a{level}: &a{level} {{<<: [{below}]}}\n");
    }
    text += "nodes: [{<<: *a19, node_name: cp-1}]\n";

    let node = Node::new();
    node.write("nodes.yaml", text);
    let server = node.serve("status-file:$ROOT/nodes.yaml --node-name cp-1");
    let idle_kib = server.process.resident_kib();
    let verdict = server.check("");
    let code = verdict.reason().split(':').next().unwrap();
    assert!(["bad-file", "not-ready"].contains(&code), "{verdict:?}");
    server.process.assert_within_memory_limit(idle_kib);
}

#[test]
fn a_dense_status_file_at_the_limit_costs_little_memory_and_stalls_no_other_check() {
    let target = Target::start("status-file:$ROOT/nodes.yaml --node-name cp-1 --timeout 1m");
    let entry = "- {node_name: other, kube_scheduler: s, restarted: false}\n";
    let entries = entry.repeat(4 * MIB / entry.len() - 1);
    let text = format!("nodes:\n{entries}- {{node_name: cp-1, restarted: true}}\n");
    target.node.write("nodes.yaml", text);

    let mut wire = Wire::connect(&target.server.address);
    let streams = wire.call(HEALTH_CHECK, 1);
    target.plugin.await_calls(PREPARE, 1);
    target.assert_kubelet_is_served();
    assert_eq!(count_serving(&mut (wire, streams)), 1);
    target.assert_unharmed();
}

#[test]
fn a_large_status_file_that_turns_bad_during_a_read_is_read_again() {
    let node = Node::new();
    let filler = "- a\n".repeat(MIB / 2);
    let path = node.write("status", format!("{READY}other:\n{filler}"));
    let server = node.serve("status-file:status --node-name cp-1 --timeout 1m");
    let mut early = Wire::connect(&server.address);
    early.call(HEALTH_CHECK, 1);
    early.settle();
    // Past this, the promise is that nothing from before the change is used.
    std::fs::rename(node.write("new", "nodes: []\n"), path).unwrap();
    thread::sleep(millis(101));
    server.check("").assert_fails("not-ready");
}
