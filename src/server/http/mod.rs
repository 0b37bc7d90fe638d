//! An HTTP/1.1 connection: one request at a time.

use std::task::Poll;
use std::time::{Duration, Instant};

use super::connection::Turn;
use super::limits::PATIENCE;
use crate::monitor::Question;
use crate::transport::net::Stream;

#[cfg(feature = "cluster")]
mod cluster;
mod message;
mod routes;

use message::{Request, Response, Style};
use routes::{Query, Route};

/// After a refusal, how long the rest of the request is read and dropped.
const LINGER: Duration = Duration::from_secs(1);

pub struct Connection {
    stream: Stream,
    inbox: Vec<u8>,
    outbox: Vec<u8>,
    state: State,
    /// When the current state must be over. An idle connection has none.
    deadline: Option<Instant>,
}

enum State {
    Reading,
    Asking(Question, Query, Style),
    Writing(Then),
    /// Closing with unread bytes would reset the connection, and could destroy the response.
    Lingering,
}

#[derive(Clone, Copy)]
enum Then {
    Read,
    Close,
    Linger,
}

impl Connection {
    pub fn new(stream: Stream, inbox: Vec<u8>, speak_by: Instant) -> Self {
        Self {
            stream,
            inbox,
            outbox: Vec::new(),
            state: State::Reading,
            deadline: Some(speak_by),
        }
    }

    /// Returns `None` once the connection is over.
    pub fn advance(&mut self, turn: &mut Turn<'_>) -> Option<()> {
        if let State::Reading = self.state {
            self.read(turn)?;
        }
        if let State::Asking(question, query, style) = &self.state {
            let monitor = &mut turn.backend.monitor;
            self.deadline = monitor.deadline(question);
            if let Poll::Ready(findings) = monitor.answer(question, turn.now) {
                let response = query.respond(monitor.health(), &findings, turn.now);
                self.respond(&response, *style, turn);
            }
        }
        if let State::Writing(then) = self.state {
            self.write(then, turn)?;
        }
        if let State::Lingering = self.state {
            self.inbox.clear();
            self.stream
                .receive(&mut self.inbox, turn.task)
                .ok()
                .filter(|()| !self.stream.has_ended())?;
        }
        turn.task.wake_at(self.deadline);
        turn.load.is_asking = matches!(self.state, State::Asking(..));
        turn.load.weight = self.inbox.capacity() + self.outbox.capacity();
        self.deadline
            .is_none_or(|deadline| turn.now < deadline)
            .then_some(())
    }

    fn read(&mut self, turn: &mut Turn<'_>) -> Option<()> {
        let mut parsed = message::parse(&self.inbox);
        if let Ok(None) = parsed {
            self.stream.receive(&mut self.inbox, turn.task).ok()?;
            parsed = message::parse(&self.inbox);
        }
        match parsed {
            Ok(None) if self.stream.has_ended() => return None,
            Ok(None) if self.inbox.is_empty() => return (!turn.backend.is_stopping).then_some(()),
            Ok(None) => _ = self.deadline.get_or_insert(turn.now + PATIENCE),
            Ok(Some(request)) => {
                self.inbox = self.inbox.split_off(request.length);
                turn.load.note_request(turn.now);
                match self.route(&request, turn)? {
                    Route::Answer(response) => self.respond(&response, request.style, turn),
                    Route::Ask(query) => {
                        let question =
                            turn.backend
                                .monitor
                                .ask(query.scope, None, turn.task, turn.now);
                        self.state = State::Asking(question, query, request.style);
                    }
                }
            }
            Err(refusal) => {
                self.respond(&refusal, Style::default(), turn);
                self.state = State::Writing(Then::Linger);
            }
        }
        Some(())
    }

    fn route(&self, request: &Request, turn: &Turn<'_>) -> Option<Route> {
        #[cfg(feature = "cluster")]
        if let super::connection::Door::Service(service) = turn.door {
            return cluster::service_health(service, self.stream.is_peer_ipv6(), turn)
                .map(Route::Answer);
        }
        Some(routes::route(request, turn.backend, turn.now))
    }

    fn respond(&mut self, response: &Response, mut style: Style, turn: &Turn<'_>) {
        style.keep_alive &= !turn.backend.is_stopping;
        self.outbox = response.render(style);
        self.deadline = Some(turn.now + PATIENCE);
        self.state = State::Writing(match (style.keep_alive, self.inbox.is_empty()) {
            (true, _) => Then::Read,
            (false, true) => Then::Close,
            (false, false) => Then::Linger,
        });
    }

    fn write(&mut self, then: Then, turn: &Turn<'_>) -> Option<()> {
        self.stream.send(&mut self.outbox, turn.event_loop).ok()?;
        match then {
            _ if !self.outbox.is_empty() => {}
            Then::Close => return None,
            Then::Linger => {
                self.stream.finish_sending();
                (self.state, self.deadline) = (State::Lingering, Some(turn.now + LINGER));
            }
            Then::Read => {
                (self.state, self.deadline) = (State::Reading, None);
                // The next request may be here already, and then no event will tell of it.
                turn.task.yield_turn();
            }
        }
        Some(())
    }
}
