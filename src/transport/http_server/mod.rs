//! The server's side of an HTTP/1.1 connection: one request at a time.
//!
//! Each turn, call [`Connection::read`], answer the request that it gives now or in a later turn,
//! and call [`Connection::write`]. Both return `None` once the connection is over.

use std::time::{Duration, Instant};

use super::grpc::HEADER_LIMIT;
use super::net::Stream;
use crate::sys::{EventLoop, Task};

mod message;

use message::Style;
pub use message::{IncomingRequest, Response};

/// The time to finish a handshake or a request, or to take a reply.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// After a refusal, how long the rest of the request is read and dropped.
const LINGER: Duration = Duration::from_secs(1);
/// Every response begins so.
const RESPONSE_START: &[u8] = b"HTTP/1.";

pub struct Connection {
    pub stream: Stream,
    inbox: Vec<u8>,
    outbox: Vec<u8>,
    state: State,
    style: Style,
    /// When the current state must be over.
    deadline: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Reading,
    /// The request is with the owner. `sent` bytes of the response have gone ahead.
    Answering {
        sent: usize,
    },
    Streaming,
    Writing {
        was_refused: bool,
    },
    /// Closing with unread bytes would reset the connection, and could destroy the response.
    Lingering,
}

impl Connection {
    pub fn new(stream: Stream, inbox: Vec<u8>, speak_by: Instant) -> Self {
        Self {
            stream,
            inbox,
            outbox: Vec::new(),
            state: State::Reading,
            style: Style::default(),
            deadline: Some(speak_by),
        }
    }

    pub fn read(&mut self, task: &Task, now: Instant) -> Option<Option<IncomingRequest>> {
        if self.state != State::Reading {
            return Some(None);
        }
        let mut parsed = message::parse(&self.inbox);
        if let Ok(None) = parsed {
            self.stream.receive(&mut self.inbox, task).ok()?;
            parsed = message::parse(&self.inbox);
        }
        match parsed {
            Ok(None) if self.stream.has_ended() => return None,
            Ok(None) if self.inbox.is_empty() => {}
            Ok(None) => _ = self.deadline.get_or_insert(now + PATIENCE),
            Ok(Some(request)) => {
                self.inbox = self.inbox.split_off(request.length);
                (self.state, self.deadline) = (State::Answering { sent: 0 }, None);
                self.style = request.style;
                return Some(Some(request));
            }
            Err(refusal) => {
                self.style = Style::default();
                self.respond(&refusal, false, now);
                self.state = State::Writing { was_refused: true };
            }
        }
        Some(None)
    }

    /// With `has_more`, the body goes on in [`Self::send_piece`].
    pub fn respond(&mut self, response: &Response, has_more: bool, now: Instant) {
        // HTTP/1.0 has no chunks, so there the end of the connection ends the body.
        self.style.keep_alive &= !(has_more && self.style.is_old);
        let sent = match self.state {
            State::Answering { sent } => sent,
            _ => 0,
        };
        let bytes = response.render(self.style, has_more);
        self.outbox
            .extend_from_slice(bytes.get(sent..).unwrap_or_default());
        self.expect(has_more && !self.style.is_head, now);
    }

    pub fn is_streaming(&self) -> bool {
        self.state == State::Streaming
    }

    pub fn wants_piece(&self) -> bool {
        self.state == State::Streaming && self.outbox.is_empty()
    }

    pub fn send_piece(&mut self, piece: &str, has_more: bool, now: Instant) {
        self.outbox = message::chunk(piece, self.style, has_more).into();
        self.expect(has_more, now);
    }

    fn expect(&mut self, has_more: bool, now: Instant) {
        self.deadline = Some(now + PATIENCE);
        self.state = match has_more {
            true => State::Streaming,
            false => State::Writing { was_refused: false },
        };
    }

    /// Makes the next response the last.
    pub fn close_after_response(&mut self) {
        self.style.keep_alive = false;
    }

    pub fn write(&mut self, task: &Task, event_loop: &EventLoop) -> Option<()> {
        if let State::Answering { sent } = self.state {
            self.watch_for_hang_up(sent, task)?;
        }
        self.stream.send(&mut self.outbox, event_loop).ok()?;
        match self.state {
            _ if !self.outbox.is_empty() => {}
            State::Streaming => task.yield_turn(),
            State::Writing { .. } if self.style.keep_alive => {
                (self.state, self.deadline) = (State::Reading, None);
                // The next request may be here already, and then no event will tell of it.
                task.yield_turn();
            }
            State::Writing { was_refused: false } if self.inbox.is_empty() => return None,
            State::Writing { .. } => {
                self.stream.finish_sending();
                (self.state, self.deadline) = (State::Lingering, Some(event_loop.now() + LINGER));
            }
            _ => {}
        }
        if self.state == State::Lingering {
            self.inbox.clear();
            self.stream.receive(&mut self.inbox, task).ok()?;
            (!self.stream.has_ended()).then_some(())?;
        }
        self.deadline
            .is_none_or(|deadline| event_loop.now() < deadline)
            .then_some(())
    }

    /// A client that has left looks like one that has only finished sending. So the first bytes
    /// of the response go ahead, and the kernel of one that has left resets the connection.
    fn watch_for_hang_up(&mut self, sent: usize, task: &Task) -> Option<()> {
        if self.inbox.len() < HEADER_LIMIT as usize {
            self.stream.receive(&mut self.inbox, task).ok()?;
        }
        if sent > 0 {
            return (!self.stream.is_reset()).then_some(());
        }
        if self.stream.has_ended() {
            self.outbox.extend_from_slice(RESPONSE_START);
            self.state = State::Answering {
                sent: RESPONSE_START.len(),
            };
        }
        Some(())
    }

    /// Between requests.
    pub fn is_idle(&self) -> bool {
        self.state == State::Reading && self.inbox.is_empty()
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub fn buffered(&self) -> usize {
        self.inbox.capacity() + self.outbox.capacity()
    }
}
