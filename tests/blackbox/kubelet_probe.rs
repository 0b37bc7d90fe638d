//! The kubelet's gRPC probe has a connection to itself, which ends with the answer.

use std::io::Write;
use std::net::Shutdown;

use crate::DRA;
use crate::support::eventually;
use crate::support::node::Node;
use crate::support::plugin::{GET_INFO, HEALTH_CHECK};
use crate::support::socket::{Socket, read_until_closed};
use crate::support::wire::{
    DATA, Frame, GOAWAY, HEADERS, PING, PREFACE, SERVING, SETTINGS, Wire, frame, request,
    request_fields,
};

const KUBELET: &str = "kube-probe/1.34 grpc-go/1.72.1";

fn check_by(agent: &str, stream: u32) -> Vec<u8> {
    let mut fields = request_fields(HEALTH_CHECK);
    fields.push(("user-agent", agent));
    request(stream, &fields)
}

fn frames_until_closed(socket: &mut Socket) -> Vec<Frame> {
    let bytes = read_until_closed(socket);
    let mut rest = bytes.as_slice();
    std::iter::from_fn(|| Frame::read(&mut rest).ok()).collect()
}

#[test]
fn the_answer_is_whole_and_the_farewell_meets_no_reset() {
    let node = Node::new();
    let _plugin = node.plugin();
    let server = node.serve(DRA);
    let mut socket = server.address.connect();
    let hello = [PREFACE, &frame(SETTINGS, 0, 0, &[]), &check_by(KUBELET, 1)];
    socket.write_all(&hello.concat()).unwrap();

    let mut frames = frames_until_closed(&mut socket);
    frames.retain(|frame| frame.kind != SETTINGS);
    let kinds: Vec<_> = frames.iter().map(|frame| frame.kind).collect();
    assert_eq!(kinds, [HEADERS, DATA, HEADERS, GOAWAY]);
    assert_eq!(frames[1].payload, SERVING);
    assert_eq!(frames[3].payload, [0, 0, 0, 1, 0, 0, 0, 0]);
    for _ in 0..3 {
        socket.write_all(&frame(PING, 0, 0, &[0; 8])).unwrap();
    }
}

#[test]
fn finished_probes_do_not_pile_up() {
    let node = Node::new();
    let _plugin = node.plugin();
    let server = node.serve(DRA);
    let before = server.process.descriptors();
    for _ in 0..50 {
        let mut wire = Wire::connect(&server.address);
        wire.send(&check_by(KUBELET, 1));
        assert_eq!(wire.first_messages(&[1]), [Some(SERVING.to_vec())]);
    }
    eventually("the last probe's and two to the plugin are left", || {
        server.process.descriptors() <= before + 3
    });
}

#[test]
fn any_other_caller_keeps_its_connection() {
    let node = Node::new();
    let _plugin = node.plugin();
    let server = node.serve(DRA);
    let no_push = [0, 2, 0, 0, 0, 0];
    // Another client, a proxy that passes the kubelet's probe on, and two calls at once.
    for (agent, settings, calls) in [
        ("grpc-go/1.72.1", &[][..], 1),
        (KUBELET, &no_push, 1),
        (KUBELET, &[], 2),
    ] {
        let mut socket = server.address.connect();
        let mut bytes = [PREFACE, &frame(SETTINGS, 0, 0, settings)].concat();
        for round in 0..2 {
            for call in 0..calls {
                bytes.extend(check_by(agent, 1 + 2 * (round * calls + call)));
            }
            socket.write_all(&std::mem::take(&mut bytes)).unwrap();
            let frames = std::iter::repeat_with(|| Frame::read(&mut socket).unwrap());
            let answers = frames
                .inspect(|frame| assert_ne!(frame.kind, GOAWAY))
                .filter(|frame| frame.kind == DATA);
            for answer in answers.take(calls as usize) {
                assert_eq!(answer.payload, SERVING);
            }
        }
    }
}

#[test]
fn a_probe_that_is_cut_short_is_closed_at_once() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = node.serve(&format!("{DRA} --timeout 10m"));
    plugin.hold(GET_INFO);
    let mut wire = Wire::connect(&server.address);
    wire.send(&check_by(KUBELET, 1));
    plugin.await_calls(GET_INFO, 1);
    wire.socket().shutdown(Shutdown::Write).unwrap();
    read_until_closed(&mut wire.socket().try_clone().unwrap());
}
