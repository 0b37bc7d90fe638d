//! One unary call, from the client's side.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use h2::RecvStream;
use h2::client::ResponseFuture;
use http::header::{self, HeaderValue};
use http::uri::{Parts, PathAndQuery, Scheme};
use http::{Method, Request, Uri};

use super::channel::{Channel, Fault, FaultKind};
use super::frame::{self, Single};
use super::headers::{CONTENT_TYPE, USER_AGENT, is_grpc};
use super::status::REASON;
use crate::proto::RpcStatus;
use crate::sys::{EventLoop, Task};
use crate::text::percent_decode;
use crate::transport::address::Address;

const REPLY_LIMIT: usize = 1024 * 1024;

pub struct Call {
    state: State,
    reply: Single,
    /// If the caller reads the reply as it comes, the bytes that it has not taken yet.
    pub streamed: Option<Vec<u8>>,
    /// The trailer [`REASON`], once the reply has ended.
    pub reason: String,
    /// For how long acknowledgements may wait for the reply, and so leave with the next call.
    patience: Duration,
    /// When they must leave; `None` until the request has.
    flush_by: Option<Instant>,
}

enum State {
    Headers(ResponseFuture),
    Body(RecvStream),
}

pub enum CallError {
    /// The peer's own answer.
    Status(RpcStatus),
    /// An answer that breaks the rules of gRPC.
    Malformed(RpcStatus),
    /// The connection ended, or the peer said GOAWAY or refused the stream, before any answer. One
    /// more try on a new connection is right.
    Lost(String),
    /// Any other fault of the connection or the stream.
    Broken(String),
}

impl CallError {
    fn unanswered(fault: Fault) -> Self {
        match fault.kind {
            FaultKind::Transient => Self::Lost(fault.text),
            FaultKind::Lasting | FaultKind::Unsupported => Self::Broken(fault.text),
        }
    }
}

pub fn request_head(address: &Address, method: &'static str) -> Request<()> {
    request_head_at(Scheme::HTTP, &address.authority(), method)
}

pub fn request_head_at(scheme: Scheme, authority: &str, method: &'static str) -> Request<()> {
    let mut uri = Parts::default();
    uri.scheme = Some(scheme);
    uri.authority = authority.try_into().ok();
    uri.path_and_query = Some(PathAndQuery::from_static(method));
    let mut head = Request::new(());
    *head.method_mut() = Method::POST;
    *head.uri_mut() = Uri::from_parts(uri).unwrap_or_default();
    let headers = head.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(CONTENT_TYPE));
    headers.insert(header::TE, HeaderValue::from_static("trailers"));
    headers.insert(header::USER_AGENT, HeaderValue::from_static(USER_AGENT));
    head
}

impl Call {
    pub fn start(
        channel: &mut Channel,
        head: Request<()>,
        message: &[u8],
    ) -> Result<Self, CallError> {
        let response = channel
            .send(head, frame::encode(message))
            .map_err(CallError::unanswered)?;
        Ok(Self {
            state: State::Headers(response),
            reply: Single::new(REPLY_LIMIT),
            streamed: None,
            reason: String::new(),
            patience: Duration::ZERO,
            flush_by: None,
        })
    }

    /// Sets the size of the largest reply.
    pub fn with_limit(self, limit: usize) -> Self {
        let reply = Single::new(limit);
        Self { reply, ..self }
    }

    /// grpc-go pings before it replies, and answering at once costs both sides a wake-up. The
    /// caller has to come back by [`Self::deadline`].
    pub fn with_late_acknowledgements(self) -> Self {
        let patience = Duration::from_millis(10);
        Self { patience, ..self }
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        self.flush_by.filter(|time| now < *time)
    }

    /// Once the reply is in, nothing is flushed: an acknowledgement that is still owed leaves with
    /// the next call, which spares both sides a wake-up.
    pub fn advance(
        &mut self,
        channel: &mut Channel,
        event_loop: &EventLoop,
        task: &Task,
    ) -> Poll<Result<Vec<u8>, CallError>> {
        channel.receive(task);
        // An answer counts even if the connection ended right after it.
        let outcome = self.poll_reply(&mut task.context());
        let may_wait =
            matches!(self.state, State::Headers(_)) && self.deadline(event_loop.now()).is_some();
        if outcome.is_pending() && !may_wait {
            channel.flush(event_loop, task);
            self.flush_by
                .get_or_insert(event_loop.now() + self.patience);
        }
        match (outcome, channel.fault()) {
            (Poll::Pending, Some(fault)) => Poll::Ready(Err(match self.state {
                State::Headers(_) => CallError::unanswered(fault.clone()),
                State::Body(_) => CallError::Broken(fault.text.clone()),
            })),
            (outcome, _) => outcome,
        }
    }

    fn poll_reply(&mut self, context: &mut Context<'_>) -> Poll<Result<Vec<u8>, CallError>> {
        let broken = |error| CallError::Broken(Fault::from(error).text);
        let status = loop {
            match &mut self.state {
                State::Headers(response) => {
                    let response = ready!(Pin::new(response).poll(context))
                        .map_err(|error| CallError::unanswered(error.into()))?;
                    let (head, body) = response.into_parts();
                    match RpcStatus::from_headers(&head.headers) {
                        Some(status) if body.is_end_stream() => break Some(status),
                        _ if head.status == 200 && is_grpc(&head.headers) => {}
                        _ => Err(CallError::Malformed(RpcStatus::from_http(head.status)))?,
                    }
                    self.state = State::Body(body);
                }
                State::Body(body) => {
                    while let Some(chunk) = ready!(body.poll_data(context)) {
                        let chunk = chunk.map_err(broken)?;
                        match &mut self.streamed {
                            Some(bytes) => bytes.extend_from_slice(&chunk),
                            None => self.reply.push(&chunk).map_err(CallError::Malformed)?,
                        }
                        body.flow_control()
                            .release_capacity(chunk.len())
                            .map_err(broken)?;
                    }
                    let trailers = ready!(body.poll_trailers(context)).map_err(broken)?;
                    for (name, value) in trailers.iter().flatten() {
                        if name.as_str() == REASON {
                            self.reason = percent_decode(value.as_bytes());
                        }
                    }
                    break trailers.as_ref().and_then(RpcStatus::from_headers);
                }
            }
        };
        Poll::Ready(match status {
            Some(status) if status.code == RpcStatus::OK => match self.streamed {
                Some(_) => Ok(Vec::new()),
                None => self.reply.finish().map_err(CallError::Malformed),
            },
            Some(status) => Err(CallError::Status(status)),
            None => {
                let text = "the reply ends with no grpc-status trailer";
                Err(CallError::Malformed(RpcStatus::new(
                    RpcStatus::INTERNAL,
                    text,
                )))
            }
        })
    }
}
