//! The client's end of an HTTP/2 connection.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use h2::client::{Builder, Connection, ResponseFuture, SendRequest};
use http::Request;

use super::headers::HEADER_LIMIT;
use super::wire::{Pipe, Wire};
use crate::sys::{EventLoop, Task};
use crate::text;
use crate::transport::causes::{CLOSED, describe_io};
use crate::transport::net::Stream;

const FRAME_HEADER: usize = 9;
/// A peer that makes us answer but never reads gets no further than this.
const UNSENT_LIMIT: usize = 64 * 1024;

/// Each turn: [`Self::receive`], poll the calls, [`Self::flush`].
pub struct Channel {
    wire: Wire,
    connection: Connection<Pipe>,
    sender: SendRequest<Bytes>,
    /// The start of the peer's first frame.
    greeting: Vec<u8>,
    /// The last write left no part of a frame behind.
    is_between_frames: bool,
    /// Why the connection is over, once it is.
    closed: Option<Fault>,
}

impl Channel {
    pub fn new(stream: Stream) -> Result<Self, String> {
        let (wire, pipe) = Wire::new(stream, Vec::new());
        let mut builder = Builder::new();
        builder
            .enable_push(false)
            .max_header_list_size(HEADER_LIMIT);
        // The handshake only writes, and the pipe takes any write at once.
        match pin!(builder.handshake(pipe)).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok((sender, connection))) => Ok(Self {
                wire,
                connection,
                sender,
                greeting: Vec::new(),
                is_between_frames: true,
                closed: None,
            }),
            _ => Err("cannot start HTTP/2".into()),
        }
    }

    pub fn send(&mut self, head: Request<()>, body: Bytes) -> Result<ResponseFuture, Fault> {
        if let Some(fault) = &self.closed {
            return Err(fault.clone());
        }
        let (response, mut stream) = self.sender.send_request(head, body.is_empty())?;
        if !body.is_empty() {
            stream.send_data(body, true)?;
        }
        Ok(response)
    }

    /// Hands h2 what the peer has sent, and says whether there was anything.
    pub fn receive(&mut self, task: &Task) -> bool {
        let greeting = &mut self.greeting;
        let news = self.wire.receive(task, &mut |bytes| {
            greeting.extend(bytes.iter().take(FRAME_HEADER - greeting.len()));
        });
        match news {
            Ok(false) => return false,
            Ok(true) if could_be_settings(&self.greeting) => self.poll_connection(task),
            Ok(true) => {
                let start = text::quoted(&String::from_utf8_lossy(&self.greeting));
                self.close(Fault::lasting(format!(
                    "the peer does not speak HTTP/2: it began with {start}"
                )));
            }
            Err(error) => self.close(error.into()),
        }
        true
    }

    pub fn flush(&mut self, event_loop: &EventLoop, task: &Task) {
        self.poll_connection(task);
        if self.is_between_frames {
            self.wire.put_pong_last();
        }
        let outcome = self.wire.send_or_drain(event_loop, task);
        self.is_between_frames = self.wire.unsent() == 0;
        match outcome {
            Err(error) => self.close(error.into()),
            _ if self.wire.unsent() > UNSENT_LIMIT => {
                self.close(Fault::lasting("the peer does not read".into()))
            }
            _ => {}
        }
    }

    fn poll_connection(&mut self, task: &Task) {
        if self.closed.is_none()
            && let Poll::Ready(outcome) = Pin::new(&mut self.connection).poll(&mut task.context())
        {
            self.close(outcome.map_or_else(Fault::from, |()| Fault::closed()));
        }
    }

    pub fn stream(&self) -> &Stream {
        self.wire.stream()
    }

    #[cfg(feature = "cluster")]
    pub fn take_pings(&mut self) -> Option<h2::PingPong> {
        self.connection.ping_pong()
    }

    fn close(&mut self, why: Fault) {
        self.closed.get_or_insert(why);
    }

    /// Whether an HTTP/2 server has spoken. Connecting proves nothing: the kernel does that.
    pub fn is_greeted(&self) -> bool {
        self.greeting.len() == FRAME_HEADER && could_be_settings(&self.greeting)
    }

    /// Why the connection is over, once it is.
    pub fn fault(&self) -> Option<&Fault> {
        self.closed.as_ref()
    }
}

/// h2 would wait in silence for the rest of whatever frame garbage seems to begin.
fn could_be_settings(start: &[u8]) -> bool {
    matches!(start, [] | [0] | [0, _] | [0, _, _] | [0, _, _, 4, ..])
}

/// Why a connection or one of its streams is over.
#[derive(Clone)]
pub struct Fault {
    pub text: String,
    pub kind: FaultKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// The peer hung up, said GOAWAY or refused the stream, so a new connection may fare better.
    Transient,
    Lasting,
    /// The peer needs something that our TLS lacks.
    Unsupported,
}

impl Fault {
    fn closed() -> Self {
        Self {
            text: CLOSED.into(),
            kind: FaultKind::Transient,
        }
    }

    fn lasting(text: String) -> Self {
        Self {
            text,
            kind: FaultKind::Lasting,
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self {
            kind: match error.kind() {
                io::ErrorKind::InvalidData => FaultKind::Lasting,
                io::ErrorKind::Unsupported => FaultKind::Unsupported,
                _ => FaultKind::Transient,
            },
            text: describe_io(error),
        }
    }
}

impl From<h2::Error> for Fault {
    fn from(error: h2::Error) -> Self {
        let Some(reason) = error.reason() else {
            return Self::closed();
        };
        let (deed, kind) = match (error.is_remote(), error.is_go_away()) {
            (true, true) => ("sent GOAWAY", FaultKind::Transient),
            (true, false) if reason == h2::Reason::REFUSED_STREAM => {
                ("reset the stream", FaultKind::Transient)
            }
            (true, false) => ("reset the stream", FaultKind::Lasting),
            (false, _) => ("broke the rules of HTTP/2", FaultKind::Lasting),
        };
        Self {
            text: format!("the peer {deed} ({reason:?})"),
            kind,
        }
    }
}
