//! A kept connection on which the plugin reads no more.

use std::io::{self, Read, Write};
use std::net::Shutdown;

use crate::DRA;
use crate::support::node::Node;
use crate::support::plugin::SERVICE;
use crate::support::socket::{Bound, Listener, Socket};
use crate::support::wire::{
    DATA, END_STREAM, Frame, PREFACE, SETTINGS, frame, grpc_frame, headers,
};

#[test]
fn the_next_call_goes_to_a_new_connection() {
    let node = Node::new();
    let _plugin = node.plugin();
    let bound = Bound::new(node.socket(SERVICE));
    let _service = Listener::accept(bound, |socket| _ = answer_once(socket));
    let server = node.serve(DRA);
    for _ in 0..3 {
        server.check("").assert_serving();
    }
}

/// The listener holds the other half open, so no end of file ever comes.
fn answer_once(mut socket: Socket) -> io::Result<()> {
    socket.write_all(&frame(SETTINGS, 0, 0, &[]))?;
    socket.read_exact(&mut [0; PREFACE.len()])?;
    while !Frame::read(&mut socket)?.ends_stream() {}
    socket.shutdown(Shutdown::Read)?;
    let fields = [(":status", "200"), ("content-type", "application/grpc")];
    let reply = [
        headers(1, 0, &fields),
        frame(DATA, 0, 1, &grpc_frame(&[])),
        headers(1, END_STREAM, &[("grpc-status", "0")]),
    ];
    socket.write_all(&reply.concat())
}
