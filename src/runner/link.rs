//! One call to one address, and the connection that it leaves behind.

use std::mem;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::get::Get;
use crate::check::{Call, Manner, Reply, Request};
use crate::model::Address;
use crate::model::reason::{Code, Failure};
use crate::model::text::excerpt;
use crate::sys::{EventLoop, Task, earliest};
use crate::transport::grpc::{self, CallError, Channel};
use crate::transport::net::SocketFile;
use crate::transport::{Connector, Greeting, NO_ANSWER};

/// A call that has hung for this long is made once more when somebody asks again. It may be only
/// its connection that is dead, and no socket file would show that.
const SECOND_TRY_AFTER: Duration = Duration::from_secs(1);

pub struct Link {
    pub call: Call,
    /// Whether the run in flight is waiting for the reply.
    pub awaited: bool,
    /// The socket file that `state` belongs to.
    file: Option<SocketFile>,
    state: State,
    give_up: Option<Instant>,
    /// The connection or the call is from an earlier run, so its loss says nothing about now.
    inherited: bool,
    last_try: Instant,
    /// The newest try. The first stays too, or a peer that is only slow could never answer.
    second: Option<Box<Link>>,
}

enum State {
    Closed,
    Idle(Box<Channel>),
    Connecting(Connector),
    Calling(Box<Channel>, grpc::Call),
    Getting(Get),
    Replied(Option<Box<Channel>>, Reply),
}

impl Link {
    pub fn new(call: Call, now: Instant) -> Self {
        Self {
            call,
            awaited: false,
            file: None,
            state: State::Closed,
            give_up: None,
            inherited: false,
            last_try: now,
            second: None,
        }
    }

    /// Makes the call, unless it is outstanding on the same socket file already.
    pub fn begin(&mut self, manner: Manner, now: Instant) {
        (self.awaited, self.call.manner) = (true, manner);
        if let Address::Unix(path) = &self.call.address {
            match SocketFile::at(path) {
                Ok(file) if self.file.replace(file) == Some(file) => {}
                Ok(_) => self.state = State::Closed,
                Err(failure) => {
                    self.file = None;
                    return self.state = self.failed(failure);
                }
            }
        }
        self.inherited = !matches!(self.state, State::Closed);
        if self.stall().is_none() {
            (self.last_try, self.second) = (now, None);
        } else if matches!(manner, Manner::Fresh | Manner::Kept)
            && now >= self.last_try + SECOND_TRY_AFTER
        {
            self.last_try = now;
            self.second
                .insert(Box::new(Self::new(self.call.clone(), now)))
                .begin(manner, now);
        }
        self.state = match mem::replace(&mut self.state, State::Closed) {
            State::Closed => self.redial(now),
            State::Idle(channel) => {
                self.give_up = self.patience(now);
                self.send(channel, now)
            }
            outstanding => outstanding,
        };
    }

    /// Of two tries, the first to end decides.
    pub fn advance(&mut self, event_loop: &mut EventLoop, task: &Task) {
        self.advance_state(event_loop, task);
        if let Some(mut second) = self.second.take().filter(|_| self.stall().is_some()) {
            second.advance(event_loop, task);
            match second.state {
                State::Replied(..) => (self.file, self.state) = (second.file, second.state),
                _ => self.second = Some(second),
            }
        }
    }

    fn advance_state(&mut self, event_loop: &mut EventLoop, task: &Task) {
        let now = event_loop.now();
        let next = match mem::replace(&mut self.state, State::Closed) {
            State::Idle(mut channel) => {
                if channel.receive(task) {
                    channel.flush(event_loop, task);
                }
                if channel.closed().is_some() {
                    State::Closed
                } else {
                    State::Idle(channel)
                }
            }
            State::Connecting(mut connector) => {
                match self.connect(&mut connector, event_loop, task) {
                    Poll::Pending => State::Connecting(connector),
                    Poll::Ready(Err(failure)) => self.failed(failure),
                    Poll::Ready(Ok(state)) => {
                        self.state = state;
                        return self.advance_state(event_loop, task);
                    }
                }
            }
            State::Calling(mut channel, mut call) => {
                match call.advance(&mut channel, event_loop, task) {
                    Poll::Pending => State::Calling(channel, call),
                    Poll::Ready(Ok(message)) => State::Replied(Some(channel), Ok(message)),
                    Poll::Ready(Err(error)) => {
                        self.state = self.handle_error(error, now);
                        return self.advance_state(event_loop, task);
                    }
                }
            }
            State::Getting(mut get) => match get.advance(event_loop, task) {
                Poll::Pending => State::Getting(get),
                Poll::Ready(Ok(())) => State::Replied(None, Ok(Vec::new())),
                Poll::Ready(Err(failure)) => self.failed(failure),
            },
            settled => settled,
        };
        self.state = next;
        if self.is_due(now)
            && let Some(failure) = self.stall()
        {
            // The next run deserves its own Prepare, not the tail of one that is being given up.
            self.state = match (self.call.manner, self.awaited) {
                (Manner::Queued(_), false) => State::Closed,
                (Manner::Queued(_), true) if self.inherited => self.redial(now),
                _ => State::Replied(None, Err(failure)),
            };
            self.advance_state(event_loop, task);
        }
    }

    fn redial(&mut self, now: Instant) -> State {
        (self.inherited, self.give_up) = (false, self.patience(now));
        State::Connecting(Connector::new(self.call.address.clone(), None))
    }

    fn patience(&self, now: Instant) -> Option<Instant> {
        match self.call.manner {
            Manner::Brief(limit) | Manner::Queued(limit) => Some(now + limit),
            Manner::Fresh | Manner::Kept => None,
        }
    }

    fn connect(
        &mut self,
        connector: &mut Connector,
        event_loop: &mut EventLoop,
        task: &Task,
    ) -> Poll<Result<State, Failure>> {
        if let Request::Get { path } = &self.call.request {
            let stream = connector.poll_stream(event_loop, task);
            return stream
                .map_ok(|stream| State::Getting(Get::new(stream, &self.call.address, path)));
        }
        // A call that cannot be dropped waits for the peer to speak, or a stopped peer would find
        // one from every run when it wakes.
        let greeting = match self.call.manner {
            Manner::Queued(_) => Greeting::Await,
            _ => Greeting::Skip,
        };
        let channel = connector.poll_channel(greeting, event_loop, task);
        channel.map_ok(|channel| self.send(channel, event_loop.now()))
    }

    fn send(&mut self, mut channel: Box<Channel>, now: Instant) -> State {
        let Request::Grpc { method, message } = &self.call.request else {
            return self.redial(now);
        };
        match grpc::Call::start(
            &mut channel,
            grpc::request_head(&self.call.address, method),
            message,
        ) {
            Ok(call) => State::Calling(channel, call),
            Err(error) => self.handle_error(error, now),
        }
    }

    fn handle_error(&mut self, error: CallError, now: Instant) -> State {
        self.failed(match error {
            CallError::Lost(_) | CallError::Broken(_) if !self.awaited => return State::Closed,
            CallError::Lost(_) | CallError::Broken(_) if self.inherited => return self.redial(now),
            CallError::Lost(why) | CallError::Broken(why) => Failure::new(Code::Protocol, why),
            CallError::Malformed(status) => Failure::new(Code::Protocol, status.message),
            CallError::Status(status) => {
                let (code, message) = (status.code_name(), excerpt(&status.message));
                Failure::new(Code::RpcError, format!("code = {code} desc = {message}"))
            }
        })
    }

    fn failed(&self, failure: Failure) -> State {
        State::Replied(None, Err(failure.during(&self.call)))
    }

    pub fn take_reply(&mut self) -> Option<Reply> {
        match mem::replace(&mut self.state, State::Closed) {
            State::Replied(channel, reply) => {
                if let Some(channel) = channel.filter(|_| self.call.manner != Manner::Fresh) {
                    self.state = State::Idle(channel);
                }
                self.awaited = false;
                Some(reply)
            }
            other => {
                self.state = other;
                None
            }
        }
    }

    /// Forgets the run that made the call. Says whether a later run could use what is left.
    pub fn release(&mut self) -> bool {
        self.awaited = false;
        self.take_reply();
        self.is_queued() || matches!(self.state, State::Idle(_))
    }

    /// Whether the peer holds a call that it cannot drop.
    pub fn is_queued(&self) -> bool {
        matches!(
            (&self.state, self.call.manner),
            (State::Calling(..), Manner::Queued(_))
        )
    }

    /// In a crowded search, strangers wait for room until their time is up.
    pub fn may_advance(&self, has_room: bool, now: Instant) -> bool {
        let is_waiting_stranger = self.is_dialing() && matches!(self.call.manner, Manner::Brief(_));
        has_room || !is_waiting_stranger || self.is_due(now)
    }

    fn is_due(&self, now: Instant) -> bool {
        self.give_up.is_some_and(|limit| limit <= now)
    }

    fn is_dialing(&self) -> bool {
        matches!(&self.state, State::Connecting(connector) if !connector.is_connected())
    }

    pub fn is_connected(&self) -> bool {
        matches!(
            self.state,
            State::Connecting(_) | State::Calling(..) | State::Idle(_) | State::Replied(Some(_), _)
        ) && !self.is_dialing()
    }

    /// How the call is stuck, if it is outstanding.
    pub fn stall(&self) -> Option<Failure> {
        let (code, cause) = match &self.state {
            _ if self.is_queued() => (Code::Busy, "still waiting, though GetInfo answers"),
            State::Connecting(connector) => (Code::Timeout, connector.obstacle()),
            State::Calling(..) | State::Getting(_) => (Code::Timeout, NO_ANSWER),
            _ => return None,
        };
        Some(self.call.failure(code, cause))
    }

    pub fn deadline(&self) -> Option<Instant> {
        let own = match &self.state {
            State::Connecting(connector) if self.is_dialing() => {
                earliest([connector.deadline(), self.give_up])
            }
            State::Connecting(_) | State::Calling(..) if self.awaited => self.give_up,
            _ => None,
        };
        earliest([
            own,
            self.second.as_ref().and_then(|second| second.deadline()),
        ])
    }
}
