//! One accepted connection. Its first bytes say whether it speaks gRPC or HTTP/1.1.

use std::mem;
use std::time::Instant;

use super::backend::Backend;
use super::context::ServerContext;
use super::limits::{Capacity, Load, PATIENCE};
use super::{grpc, http};
use crate::sys::{EventLoop, Task, Token};
use crate::transport::net::Stream;

/// Enough of the HTTP/2 preface to tell it from any HTTP/1.1 request.
const PREFACE_START: &[u8] = b"PRI ";
const TLS_HANDSHAKE: u8 = 0x16;

pub struct Connection {
    task: Task,
    state: State,
    listener: usize,
    is_unix: bool,
    pub load: Load,
}

enum State {
    Sniffing { stream: Stream, inbox: Vec<u8> },
    Grpc(Box<grpc::Connection>),
    Http(Box<http::Connection>),
    Closed,
}

impl Connection {
    pub fn new(stream: Stream, listener: usize, is_unix: bool, task: Task, now: Instant) -> Self {
        task.wake_at(Some(now + PATIENCE));
        Self {
            task,
            state: State::Sniffing {
                stream,
                inbox: Vec::new(),
            },
            listener,
            is_unix,
            load: Load::new(now),
        }
    }

    pub fn token(&self) -> Token {
        self.task.token()
    }

    pub fn wake(&self) {
        self.task.wake();
    }

    /// Says whether the connection is still open.
    pub fn advance(
        &mut self,
        backend: &mut Backend,
        capacity: Capacity,
        event_loop: &EventLoop,
    ) -> bool {
        let now = event_loop.now();
        let server = &mut ServerContext {
            backend,
            event_loop,
            task: &self.task,
            load: &mut self.load,
            capacity,
            listener: self.listener,
            now,
        };
        if let State::Sniffing { .. } = self.state {
            self.state = sniff(
                mem::replace(&mut self.state, State::Closed),
                self.is_unix,
                server,
            );
        }
        match &mut self.state {
            State::Sniffing { .. } => true,
            State::Grpc(connection) => connection.advance(server).is_some(),
            State::Http(connection) => connection.advance(server).is_some(),
            State::Closed => false,
        }
    }

    pub fn shed_stream(&mut self, now: Instant) {
        if let State::Grpc(connection) = &mut self.state {
            connection.shed_stream(now);
            self.load.streams = self.load.streams.saturating_sub(1);
            self.task.wake();
        }
    }

    /// Once it is over: its socket, if that should not be closed yet.
    pub fn into_lingering(self) -> Option<Stream> {
        match self.state {
            State::Grpc(connection) => connection.into_lingering(),
            _ => None,
        }
    }

    /// Closes the connection to make room, and tells the peer if its protocol can.
    pub fn dismiss(mut self, event_loop: &EventLoop) {
        if let State::Grpc(connection) = &mut self.state {
            connection.dismiss(event_loop, &self.task);
        }
    }
}

fn sniff(state: State, is_unix: bool, server: &mut ServerContext<'_>) -> State {
    let State::Sniffing {
        mut stream,
        mut inbox,
    } = state
    else {
        return state;
    };
    let deadline = server.load.last_request + PATIENCE;
    if stream.receive(&mut inbox, server.task).is_err() {
        return State::Closed;
    }
    if inbox.starts_with(PREFACE_START) {
        State::Grpc(Box::new(grpc::Connection::new(
            stream, inbox, is_unix, deadline,
        )))
    } else if inbox.first() == Some(&TLS_HANDSHAKE) {
        server.backend.hint_at_tls();
        State::Closed
    } else if !PREFACE_START.starts_with(&inbox) {
        State::Http(Box::new(http::Connection::new(stream, inbox, deadline)))
    } else if stream.has_ended() || server.now >= deadline || server.backend.is_stopping {
        State::Closed
    } else {
        State::Sniffing { stream, inbox }
    }
}
