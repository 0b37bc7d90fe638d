//! The client's end of an HTTP/2 connection.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use h2::client::{Builder, Connection, ResponseFuture, SendRequest};
use http::Request;

use super::{HEADER_LIMIT, Pipe, Wire};
use crate::model::text;
use crate::sys::{EventLoop, Task};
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
    /// Why the connection is over, once it is.
    closed: Option<String>,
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
                closed: None,
            }),
            _ => Err("cannot start HTTP/2".into()),
        }
    }

    pub fn send(&mut self, head: Request<()>, body: Bytes) -> Result<ResponseFuture, String> {
        let (response, mut stream) = self
            .sender
            .send_request(head, body.is_empty())
            .map_err(describe)?;
        if !body.is_empty() {
            stream.send_data(body, true).map_err(describe)?;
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
                self.close(format!(
                    "the peer does not speak HTTP/2: it began with {start}"
                ));
            }
            Err(error) => self.close(broken(error)),
        }
        true
    }

    pub fn flush(&mut self, event_loop: &EventLoop, task: &Task) {
        self.poll_connection(task);
        // A peer that has closed may have answered first, so leave the verdict to the next read.
        match self.wire.send(event_loop) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => self.close(broken(error)),
            _ if self.wire.unsent() > UNSENT_LIMIT => self.close("the peer does not read".into()),
            _ => {}
        }
    }

    fn poll_connection(&mut self, task: &Task) {
        if self.closed.is_none()
            && let Poll::Ready(outcome) = Pin::new(&mut self.connection).poll(&mut task.context())
        {
            self.close(outcome.map_or_else(describe, |()| CLOSED.into()));
        }
    }

    #[cfg(feature = "cluster")]
    pub fn take_pings(&mut self) -> Option<h2::PingPong> {
        self.connection.ping_pong()
    }

    fn close(&mut self, why: String) {
        self.closed.get_or_insert(why);
    }

    /// Whether an HTTP/2 server has spoken. Connecting proves nothing: the kernel does that.
    pub fn is_greeted(&self) -> bool {
        self.greeting.len() == FRAME_HEADER && could_be_settings(&self.greeting)
    }

    pub fn closed(&self) -> Option<&str> {
        self.closed.as_deref()
    }
}

const CLOSED: &str = "the peer closed the connection";

/// h2 would wait in silence for the rest of whatever frame garbage seems to begin.
fn could_be_settings(start: &[u8]) -> bool {
    matches!(start, [] | [0] | [0, _] | [0, _, _] | [0, _, _, 4, ..])
}

fn broken(error: io::Error) -> String {
    match error.kind() {
        // TLS says its own piece.
        io::ErrorKind::InvalidData => error.to_string(),
        _ => format!("the connection broke: {}", text::os_error(error)),
    }
}

pub fn describe(error: h2::Error) -> String {
    match error.reason() {
        _ if error.is_io() => CLOSED.into(),
        Some(reason) if error.is_remote() && error.is_go_away() => {
            format!("the peer sent GOAWAY ({reason:?})")
        }
        Some(reason) if error.is_remote() => format!("the peer reset the stream ({reason:?})"),
        Some(reason) => format!("the peer broke the rules of HTTP/2 ({reason:?})"),
        None => CLOSED.into(),
    }
}
