//! One stream, from its request's head to its trailers.

use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::RecvStream;
use h2::server::SendResponse;
use http::request::Parts;
use http::{HeaderValue, Request, StatusCode};

use super::body::next_chunk;
use super::health::{Asking, Watching};
use super::plain::Plain;
use super::reflection::Reflecting;
use super::reply::Reply;
use crate::proto::RpcStatus;
use crate::proto::health::CHECK;
use crate::server::context::ServerContext;
use crate::server::limits::{Capacity, PATIENCE, REQUEST_MESSAGE};
use crate::text::excerpt;
use crate::transport::grpc::frame::Single;
use crate::transport::grpc::{is_grpc, status};

pub struct Rpc {
    reply: Reply,
    state: State,
    has_whole_request: bool,
}

enum State {
    Receiving(Receiving),
    Asking(Asking),
    Watching(Watching),
    Reflecting(Reflecting),
    Plain(Box<Plain>),
    /// The trailers are set, and wait for the peer's window.
    Finishing {
        give_up: Instant,
        is_refused: bool,
    },
}

struct Receiving {
    method: Method,
    body: RecvStream,
    message: Single,
    began: Instant,
    /// From `grpc-timeout`.
    timeout: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    Check,
    List,
    Watch,
    Reflect,
}

impl Rpc {
    pub fn new(
        request: Request<RecvStream>,
        respond: SendResponse<Bytes>,
        room: Capacity,
        now: Instant,
    ) -> Self {
        let (head, body) = request.into_parts();
        let mut reply = Reply::new(respond);
        // A POST to a method's path is meant as gRPC, whatever its content type.
        let is_call = head.method == http::Method::POST && head.uri.path().starts_with("/grpc.");
        if !is_call && !is_grpc(&head.headers) {
            let mut rpc = Self {
                state: State::Plain(Box::new(Plain::new(&head, &mut reply))),
                reply,
                has_whole_request: body.is_end_stream(),
            };
            if room.streams == 0 {
                rpc.shed(now);
            }
            return rpc;
        }
        let state = match admit(&head, room, &mut reply) {
            Ok((Method::Reflect, _)) => State::Reflecting(Reflecting::new(body)),
            Ok((method, timeout)) => State::Receiving(Receiving {
                method,
                body,
                message: Single::new(REQUEST_MESSAGE),
                began: now,
                timeout,
            }),
            Err(status) => {
                reply.finish(&status);
                State::Finishing {
                    give_up: now + PATIENCE,
                    is_refused: true,
                }
            }
        };
        Self {
            reply,
            state,
            has_whole_request: false,
        }
    }

    /// Ready once the stream is over. `may_send` is false while the socket is behind.
    pub fn advance(&mut self, may_send: bool, server: &mut ServerContext<'_>) -> Poll<()> {
        let context = &mut server.task.context();
        // Poll the reply first. A stream that was reset then starts no run, and a message that was
        // waiting for window is sent before the next is made.
        if self.reply.poll(context).is_ready() {
            return Poll::Ready(());
        }
        if let Poll::Ready(outcome) =
            self.advance_state(may_send && self.reply.unsent() == 0, server)
        {
            self.reply
                .finish(&outcome.err().unwrap_or(RpcStatus::new(RpcStatus::OK, "")));
            self.state = State::Finishing {
                give_up: server.now + PATIENCE,
                is_refused: false,
            };
        }
        match self.state {
            State::Finishing { give_up, .. } if give_up <= server.now => Poll::Ready(()),
            State::Receiving(_) | State::Asking(_) => Poll::Pending,
            _ => self.reply.poll(context).map(drop),
        }
    }

    /// Ready with the stream's status.
    fn advance_state(
        &mut self,
        may_send: bool,
        server: &mut ServerContext<'_>,
    ) -> Poll<Result<(), RpcStatus>> {
        if let State::Receiving(receiving) = &mut self.state {
            let request = ready!(receiving.poll(&mut server.task.context(), server.now))?;
            self.has_whole_request = true;
            let patience = receiving
                .timeout
                .map(|timeout| answer_within(timeout).saturating_sub(server.now - receiving.began));
            self.state = match receiving.method {
                Method::Watch => State::Watching(Watching::new(&request)?),
                Method::List => State::Asking(Asking::list(patience, server)),
                _ => State::Asking(Asking::check(&request, patience, server)?),
            };
        }
        match &mut self.state {
            State::Asking(asking) => asking.advance(&mut self.reply, server),
            State::Watching(watching) => watching
                .advance(may_send.then_some(&mut self.reply), server)
                .map(Ok),
            State::Plain(plain) => plain.advance(&mut self.reply, may_send, server).map(Ok),
            State::Reflecting(_) if server.backend.is_stopping => Poll::Ready(Ok(())),
            State::Reflecting(reflecting) => {
                reflecting.advance(may_send.then_some(&mut self.reply), server.task)
            }
            _ => Poll::Pending,
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        match &self.state {
            State::Receiving(receiving) => Some(receiving.began + PATIENCE),
            State::Finishing { give_up, .. } => Some(*give_up),
            State::Watching(watching) => watching.next_look,
            State::Plain(plain) => plain.handler.deadline(),
            State::Asking(_) | State::Reflecting(_) => None,
        }
    }

    pub fn shed(&mut self, now: Instant) {
        self.reply.finish(&too_many("streams"));
        // If the trailers are held up behind a message, a reset frees the room as well.
        let give_up = if self.reply.unsent() == 0 {
            now + PATIENCE
        } else {
            now
        };
        self.state = State::Finishing {
            give_up,
            is_refused: true,
        };
    }

    /// Whether we have ended it while the client may still be sending.
    pub fn is_cut_off(&self) -> bool {
        matches!(self.state, State::Finishing { .. }) && !self.has_whole_request
    }

    pub fn is_refused(&self) -> bool {
        matches!(
            self.state,
            State::Finishing {
                is_refused: true,
                ..
            }
        )
    }

    pub fn is_asking(&self) -> bool {
        match &self.state {
            State::Plain(plain) => plain.handler.is_asking(),
            state => matches!(state, State::Asking(_)),
        }
    }

    pub fn is_watcher(&self) -> bool {
        matches!(
            self.state,
            State::Watching(_)
                | State::Reflecting(_)
                | State::Receiving(Receiving {
                    method: Method::Watch,
                    ..
                })
        )
    }

    pub fn buffered(&self) -> usize {
        let received = match &self.state {
            State::Receiving(receiving) => receiving.message.buffered(),
            State::Reflecting(reflecting) => reflecting.buffered(),
            _ => 0,
        };
        // Buffers grow by doubling.
        let page = match &self.state {
            State::Plain(plain) => plain.handler.weight(),
            _ => 0,
        };
        2 * received + self.reply.unsent() + page
    }
}

impl Receiving {
    fn poll(
        &mut self,
        context: &mut Context<'_>,
        now: Instant,
    ) -> Poll<Result<Vec<u8>, RpcStatus>> {
        loop {
            match next_chunk(&mut self.body, context) {
                Poll::Ready(Some(chunk)) => self.message.push(&chunk)?,
                Poll::Ready(None) => return Poll::Ready(self.message.finish()),
                Poll::Pending if now < self.began + PATIENCE => return Poll::Pending,
                Poll::Pending => Err(RpcStatus::new(
                    RpcStatus::DEADLINE_EXCEEDED,
                    "the request took over 5s to arrive",
                ))?,
            }
        }
    }
}

/// Refuses what grpc-go refuses, with the same statuses.
fn admit(
    head: &Parts,
    room: Capacity,
    reply: &mut Reply,
) -> Result<(Method, Option<Duration>), RpcStatus> {
    let mut refuse = |http_status, code, text: &str| {
        reply.http_status = http_status;
        RpcStatus::new(code, text)
    };
    if !is_grpc(&head.headers) {
        let text = "the content type must be application/grpc";
        return Err(refuse(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            RpcStatus::INVALID_ARGUMENT,
            text,
        ));
    }
    if head.method != http::Method::POST {
        return Err(refuse(
            StatusCode::METHOD_NOT_ALLOWED,
            RpcStatus::INTERNAL,
            "the method must be POST",
        ));
    }
    let timeout = match head
        .headers
        .get(status::TIMEOUT)
        .map(|value| status::parse_timeout(value.as_bytes()))
    {
        Some(None) => {
            return Err(refuse(
                StatusCode::BAD_REQUEST,
                RpcStatus::INTERNAL,
                "malformed grpc-timeout",
            ));
        }
        timeout => timeout.flatten(),
    };
    if head
        .headers
        .get(status::ENCODING)
        .is_some_and(|encoding| encoding != "identity")
    {
        reply.trailers.insert(
            status::ACCEPT_ENCODING,
            HeaderValue::from_static("identity"),
        );
        return Err(RpcStatus::new(
            RpcStatus::UNIMPLEMENTED,
            "compression is not supported",
        ));
    }
    let method = match head.uri.path() {
        CHECK => Method::Check,
        "/grpc.health.v1.Health/List" => Method::List,
        "/grpc.health.v1.Health/Watch" => Method::Watch,
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
        | "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo" => Method::Reflect,
        path => {
            return Err(RpcStatus::new(
                RpcStatus::UNIMPLEMENTED,
                format!("unknown method {}", excerpt(path)),
            ));
        }
    };
    match method {
        _ if room.streams == 0 => Err(too_many("streams")),
        Method::Watch | Method::Reflect if room.watchers == 0 => Err(too_many("watchers")),
        _ => Ok((method, timeout)),
    }
}

fn too_many(what: &str) -> RpcStatus {
    RpcStatus::new(RpcStatus::RESOURCE_EXHAUSTED, format!("too many {what}"))
}

/// Leaves a tenth of the caller's time for the way back, so that it gets a reason and not its own
/// time-out.
fn answer_within(timeout: Duration) -> Duration {
    let margin = (timeout / 10).clamp(Duration::from_millis(50), Duration::from_millis(500));
    timeout - margin.min(timeout / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_leaves_shortly_before_the_callers_deadline() {
        for (timeout, within) in [(0, 0), (20, 10), (200, 150), (1000, 900), (10_000, 9500)] {
            assert_eq!(
                answer_within(Duration::from_millis(timeout)),
                Duration::from_millis(within)
            );
        }
    }
}
