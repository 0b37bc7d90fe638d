//! Puts two buffers between h2 and a socket.
//!
//! h2 sees only the [`Pipe`], so the owner of the [`Wire`] decides when to read and write: it can
//! look at bytes before h2 does, stop reading from a peer that does not read, and send all the
//! frames of a turn in one write. h2 owns its I/O object, hence the one shared cell.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::sys::{EventLoop, Task};
use crate::transport::net::Stream;

const PONG_HEADER: &[u8] = b"\0\0\x08\x06\x01\0\0\0\0";
const PONG: usize = PONG_HEADER.len() + 8;

pub struct Wire {
    stream: Stream,
    buffers: Rc<RefCell<Buffers>>,
}

#[derive(Default)]
struct Buffers {
    inbox: Vec<u8>,
    outbox: Vec<u8>,
    ended: bool,
}

impl Wire {
    /// `inbox` holds what was already read from `stream`.
    pub fn new(stream: Stream, inbox: Vec<u8>) -> (Self, Pipe) {
        let buffers = Rc::new(RefCell::new(Buffers {
            inbox,
            ..Buffers::default()
        }));
        (
            Self {
                stream,
                buffers: Rc::clone(&buffers),
            },
            Pipe(buffers),
        )
    }

    /// Reads for h2, shows the new bytes to `inspect`, and says whether there is news.
    /// The pipe wakes nobody, so poll h2 after this.
    pub fn receive(&mut self, task: &Task, inspect: &mut dyn FnMut(&mut [u8])) -> io::Result<bool> {
        let buffers = &mut *self.buffers.borrow_mut();
        let known = buffers.inbox.len();
        self.stream.receive(&mut buffers.inbox, task)?;
        inspect(buffers.inbox.get_mut(known..).unwrap_or_default());
        buffers.ended = self.stream.has_ended();
        Ok(buffers.ended || !buffers.inbox.is_empty())
    }

    pub fn send(&mut self, event_loop: &EventLoop) -> io::Result<()> {
        self.stream
            .send(&mut self.buffers.borrow_mut().outbox, event_loop)
    }

    /// See [`Stream::send_last`].
    pub fn send_last(&mut self, event_loop: &EventLoop) -> bool {
        self.stream
            .send_last(&mut self.buffers.borrow_mut().outbox, event_loop)
    }

    /// See [`Stream::send_or_drain`].
    pub fn send_or_drain(&mut self, event_loop: &EventLoop, task: &Task) -> io::Result<()> {
        self.stream
            .send_or_drain(&mut self.buffers.borrow_mut().outbox, event_loop, task)
    }

    /// If what waits begins with the answer to a ping, puts that last. grpc-go pings when it gets
    /// a message and has no ping outstanding, so it then pings only for every other call.
    pub fn put_pong_last(&mut self) {
        let outbox = &mut self.buffers.borrow_mut().outbox;
        if outbox.starts_with(PONG_HEADER) && outbox.len() >= PONG {
            outbox.rotate_left(PONG);
        }
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    pub fn into_stream(self) -> Stream {
        self.stream
    }

    pub fn has_ended(&self) -> bool {
        self.stream.has_ended()
    }

    pub fn unsent(&self) -> usize {
        self.buffers.borrow().outbox.len()
    }
}

pub struct Pipe(Rc<RefCell<Buffers>>);

impl AsyncRead for Pipe {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let buffers = &mut *self.0.borrow_mut();
        if buffers.inbox.is_empty() && !buffers.ended {
            return Poll::Pending;
        }
        let (fits, rest) = buffers
            .inbox
            .split_at(buffers.inbox.len().min(into.remaining()));
        into.put_slice(fits);
        buffers.inbox = rest.to_vec();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let outbox = &mut self.0.borrow_mut().outbox;
        if outbox.capacity() == 0 {
            // Room for all the frames of a usual turn.
            outbox.reserve(256);
        }
        outbox.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
