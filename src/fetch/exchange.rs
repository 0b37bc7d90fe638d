//! One call, from the dial to the reply.

use std::rc::Rc;
use std::task::{Poll, ready};
use std::time::Instant;

use http::HeaderValue;

use super::files;
use super::get::{self, Getting};
use super::pool::{Connection, Pool};
use super::tally::Tally;
use crate::duration;
use crate::engine::call::{Call, CallKind, Reply};
use crate::engine::need::{Fetch, FetchEvent, FetchEvents, Need, ReplyTo, Stage, TypedNeed};
use crate::proto::registration::GET_INFO;
use crate::proto::{ALLOCATABLE, RpcStatus};
use crate::sys::file::FileId;
use crate::sys::{EventLoop, Task, Token};
use crate::text::excerpt;
use crate::transport::grpc::{self, CallError, Channel, status};
use crate::transport::net::Obstacle;
use crate::transport::{Address, Connector, Greeting, NO_ANSWER};
use crate::verdict::{Code, Failure};

/// The largest reply to GetInfo or to the deep call. We keep those, from up to thousands of sockets.
const KEPT_REPLY_LIMIT: usize = 16 * 1024;

pub struct Exchange {
    pub fetch: Fetch,
    pub began: Instant,
    task: Task,
    state: State,
    /// When the connection was made.
    opened: Instant,
    /// The connection is from an earlier call. If it breaks, the plugin may still be well.
    is_reused: bool,
    has_retried: bool,
    /// As last reported. `Queued` also stands for "report it again".
    stage: Stage,
    /// For the kubelet's list of devices.
    tally: Option<Box<Tally>>,
}

enum State {
    Closed,
    Connecting(Box<Connector>),
    Open(Box<Channel>),
    Calling(Box<Channel>, grpc::Call),
    Getting(Box<Getting>),
}

impl Exchange {
    pub fn new(fetch: Fetch, pool: &mut Pool, event_loop: &mut EventLoop) -> Self {
        let now = event_loop.now();
        let kept = kept_file(&fetch.need).and_then(|file| pool.take(file, now));
        let is_reused = kept.is_some();
        let (state, task, opened) = match kept {
            Some(kept) => (State::Open(kept.channel), kept.task, kept.opened),
            None => (State::Closed, event_loop.task(), now),
        };
        Self {
            fetch,
            began: now,
            task,
            state,
            opened,
            is_reused,
            has_retried: false,
            stage: Stage::Queued,
            tally: None,
        }
    }

    pub fn token(&self) -> Token {
        self.task.token()
    }

    /// Reports how far it has got, and gives itself back unless it is over.
    pub fn advance(
        mut self,
        pool: &mut Pool,
        events: &mut FetchEvents,
        event_loop: &mut EventLoop,
    ) -> Option<Self> {
        let (need, now) = (Rc::clone(&self.fetch.need), event_loop.now());
        let Need::ReplyTo(typed @ ReplyTo(call, file)) = &*need else {
            return None;
        };
        let result = self.poll(call, *file, event_loop);
        // h2 wakes the task when it has frames to send. They have been sent, so drop that wake-up.
        self.task.take_wake();
        let (stage, deadline) = match &self.state {
            State::Connecting(connector) => match connector.obstacle() {
                Obstacle::NoDescriptors => (Stage::Queued, connector.deadline()),
                obstacle => (Stage::Connecting(obstacle.text()), connector.deadline()),
            },
            State::Getting(getting) => (Stage::Sent, getting.deadline),
            State::Calling(_, sent) => (Stage::Sent, sent.deadline(now)),
            _ => (Stage::Sent, None),
        };
        self.task.wake_at(deadline.filter(|_| result.is_pending()));
        let Poll::Ready(result) = result else {
            if std::mem::replace(&mut self.stage, stage) != stage {
                events.push((self.fetch.clone(), FetchEvent::Reached(stage)));
            }
            return Some(self);
        };

        let mut reply = result.map_err(|failure| failure.during(call));
        match &reply {
            Ok(_) => log::debug!(
                "{call}: answered after {}",
                duration::rounded(now - self.began)
            ),
            Err(failure) => log::debug!("{failure}"),
        }
        if let (Ok(reply), State::Calling(channel, _)) = (&mut reply, self.state) {
            reply.bound = channel.stream().bound.clone();
            if let Some(file) = kept_file(&need) {
                let (task, opened) = (self.task, self.opened);
                pool.put(
                    file,
                    Connection {
                        channel,
                        task,
                        opened,
                    },
                    now,
                );
            }
        }
        events.push((self.fetch, FetchEvent::Ended(typed.fetched(reply))));
        None
    }

    fn poll(
        &mut self,
        call: &Call,
        file: Option<FileId>,
        event_loop: &mut EventLoop,
    ) -> Poll<Result<Reply, Failure>> {
        loop {
            let error = match (&mut self.state, &call.kind) {
                (State::Closed, kind) => {
                    let tls = match kind {
                        CallKind::Get(get) => get::tls(get)?,
                        _ => None,
                    };
                    let connector = Connector::new(call.address.clone(), tls);
                    (self.state, self.opened) =
                        (State::Connecting(connector.into()), event_loop.now());
                    continue;
                }
                (State::Connecting(connector), CallKind::Connect) => {
                    let stream = connector.poll_stream(event_loop, &self.task);
                    return stream.map_ok(|_| Reply::default());
                }
                (State::Connecting(connector), CallKind::Get(get)) => {
                    let stream = ready!(connector.poll_stream(event_loop, &self.task))?;
                    self.state = State::Getting(Getting::new(stream, get).into());
                    continue;
                }
                (State::Getting(getting), _) => return getting.advance(event_loop, &self.task),
                (State::Connecting(connector), kind) => {
                    // The kernel accepts connections for a stopped plugin too. Without waiting for
                    // its greeting, we would leave it a Prepare from every run to find when it wakes.
                    let greeting = match call.policy.queues_in_plugin || *kind == CallKind::Greeting
                    {
                        true => Greeting::Await,
                        false => Greeting::Skip,
                    };
                    let channel = ready!(connector.poll_channel(greeting, event_loop, &self.task))?;
                    self.state = State::Open(channel);
                    continue;
                }
                (State::Open(_), CallKind::Grpc { method, message }) => {
                    match self.send(call, method, message) {
                        Ok(()) => continue,
                        Err(error) => error,
                    }
                }
                (State::Open(_), _) => return Poll::Ready(Ok(Reply::default())),
                (State::Calling(channel, sent), _) => {
                    let outcome = sent.advance(channel, event_loop, &self.task);
                    let malformed = |cause| Failure::new(Code::Protocol, cause);
                    if let (Some(tally), Some(bytes)) = (&mut self.tally, &mut sent.streamed)
                        && !bytes.is_empty()
                    {
                        tally.push(&std::mem::take(bytes)).map_err(malformed)?;
                        // The time limit starts anew for as long as a long reply keeps coming.
                        self.stage = Stage::Queued;
                    }
                    match ready!(outcome) {
                        Ok(message) => {
                            let counted = self.tally.take().map(|tally| tally.finish());
                            return Poll::Ready(Ok(Reply {
                                message,
                                reason: std::mem::take(&mut sent.reason),
                                resources: counted.unwrap_or(Ok(Vec::new())).map_err(malformed)?,
                                ..Reply::default()
                            }));
                        }
                        Err(error) => error,
                    }
                }
            };
            // The peer has ended the call at the deadline that we gave it.
            if call
                .timeout
                .is_some_and(|timeout| event_loop.now() >= self.began + timeout)
            {
                return Poll::Ready(Err(Failure::new(Code::Timeout, NO_ANSWER)));
            }
            if !self.may_retry(&error, &call.address, file) {
                return Poll::Ready(Err(describe(error)));
            }
            (self.state, self.has_retried) = (State::Closed, true);
        }
    }

    fn send(&mut self, call: &Call, method: &'static str, message: &[u8]) -> Result<(), CallError> {
        if let State::Open(mut channel) = std::mem::replace(&mut self.state, State::Closed) {
            let mut head = grpc::request_head(&call.address, method);
            if let Some(Ok(timeout)) = call
                .timeout
                .map(status::format_timeout)
                .map(HeaderValue::try_from)
            {
                head.headers_mut().insert(status::TIMEOUT, timeout);
            }
            let mut sent = grpc::Call::start(&mut channel, head, message)?;
            if method == ALLOCATABLE {
                (self.tally, sent.streamed) = (Some(Box::default()), Some(Vec::new()));
            } else if method == GET_INFO || !call.policy.recall_for.is_zero() {
                sent = sent.with_limit(KEPT_REPLY_LIMIT);
            }
            self.state = State::Calling(channel, sent.with_late_acknowledgements());
        }
        Ok(())
    }

    /// Once, and only while the path still leads to the socket that the call is for.
    fn may_retry(&self, error: &CallError, address: &Address, file: Option<FileId>) -> bool {
        let is_lost = match error {
            CallError::Lost(_) => true,
            CallError::Broken(_) => self.is_reused,
            _ => false,
        };
        is_lost
            && !self.has_retried
            && match address {
                Address::Unix(path) => {
                    files::socket(path).is_ok_and(|found| Some(found.id) == file)
                }
                _ => true,
            }
    }
}

fn kept_file(need: &Need) -> Option<FileId> {
    match need {
        Need::ReplyTo(ReplyTo(call, file)) if call.may_keep => *file,
        _ => None,
    }
}

fn describe(error: CallError) -> Failure {
    match error {
        CallError::Lost(why) | CallError::Broken(why) => Failure::new(Code::Protocol, why),
        CallError::Malformed(status) => Failure::new(Code::Protocol, status.message),
        CallError::Status(status) => {
            let (code, message) = (status.code_name(), excerpt(&status.message));
            let mut failure =
                Failure::new(Code::RpcError, format!("code = {code} desc = {message}"));
            failure.rpc_status = Some(Rc::new(RpcStatus::new(status.code, message)));
            failure
        }
    }
}
