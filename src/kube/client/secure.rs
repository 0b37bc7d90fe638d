//! HTTP/2 over TLS, with pings to notice a dead peer.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use h2::client::ResponseFuture;
use h2::{Ping, PingPong, RecvStream};
use http::header::RETRY_AFTER;

use super::arrival::{Arrival, protocol, retry_after};
use super::keep_alive::KeepAlive;
use crate::sys::{EventLoop, Task};
use crate::transport::grpc::channel::{Channel, Fault};
use crate::verdict::Failure;

pub struct Secure {
    channel: Box<Channel>,
    pings: Option<PingPong>,
    response: Response,
    keep_alive: KeepAlive,
}

enum Response {
    None,
    Head(ResponseFuture),
    Body(RecvStream),
}

impl Secure {
    pub fn new(mut channel: Box<Channel>, now: Instant) -> Self {
        Self {
            pings: channel.take_pings(),
            channel,
            response: Response::None,
            keep_alive: KeepAlive::new(now),
        }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.response, Response::None)
    }

    pub fn send(
        &mut self,
        head: http::Request<()>,
        body: Bytes,
        now: Instant,
    ) -> Result<(), Fault> {
        self.response = Response::Head(self.channel.send(head, body)?);
        self.keep_alive = KeepAlive::new(now);
        Ok(())
    }

    pub fn advance(
        &mut self,
        arrivals: &mut Vec<Arrival>,
        event_loop: &EventLoop,
        task: &Task,
    ) -> Poll<Result<(), Failure>> {
        let now = event_loop.now();
        if self.channel.receive(task) {
            self.keep_alive = KeepAlive::new(now);
        }
        let outcome = self.poll_response(arrivals, &mut task.context());
        if outcome.is_pending()
            && !self.is_idle()
            && self.keep_alive.poll_ping(now)?
            && let Some(pings) = &mut self.pings
        {
            // h2 allows one ping at a time, so first take the last one's answer.
            let _ = pings.poll_pong(&mut task.context());
            let _ = pings.send_ping(Ping::opaque());
        }
        self.channel.flush(event_loop, task);
        match (outcome, self.channel.fault()) {
            (Poll::Pending, Some(fault)) => Poll::Ready(Err(protocol(fault.text.clone()))),
            (outcome, _) => outcome.map_err(|error| protocol(Fault::from(error).text)),
        }
    }

    fn poll_response(
        &mut self,
        arrivals: &mut Vec<Arrival>,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), h2::Error>> {
        if let Response::Head(response) = &mut self.response {
            let (head, body) = ready!(Pin::new(response).poll(context))?.into_parts();
            let retry_after = head
                .headers
                .get(RETRY_AFTER)
                .and_then(|value| retry_after(value.as_bytes()));
            arrivals.push(Arrival::Head {
                status: head.status.as_u16(),
                retry_after,
            });
            self.response = Response::Body(body);
        }
        let Response::Body(body) = &mut self.response else {
            return Poll::Pending;
        };
        while let Some(chunk) = ready!(body.poll_data(context)).transpose()? {
            body.flow_control().release_capacity(chunk.len())?;
            arrivals.push(Arrival::Body(chunk));
        }
        self.response = Response::None;
        Poll::Ready(Ok(()))
    }

    pub fn deadline(&self) -> Option<Instant> {
        (!self.is_idle()).then_some(self.keep_alive.deadline)
    }
}
