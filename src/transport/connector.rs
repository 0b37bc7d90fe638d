//! The one way to open a connection: dial, put TLS on if asked, and start HTTP/2 if asked.

use std::task::{Poll, ready};
use std::time::Instant;

use super::address::Address;
use super::grpc::{Channel, FaultKind};
use super::net::{Dial, LOAD_TLS, Obstacle, Stream, Tls};
use crate::sys::{EventLoop, Task};
use crate::verdict::{Code, Failure};

/// Poll it in one of the two ways until it is ready. It has no time limit of its own.
pub struct Connector {
    dial: Dial,
    tls: Option<Tls>,
    ungreeted: Option<Box<Channel>>,
    is_unsupported: bool,
}

/// When an HTTP/2 connection counts as open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Greeting {
    /// At once, so that the first call leaves with the preface.
    Skip,
    /// Once the server has sent its settings. The kernel connects to a stopped process too.
    Await,
}

impl Connector {
    pub fn new(address: Address, tls: Option<Tls>) -> Self {
        Self {
            dial: Dial::new(address),
            tls,
            ungreeted: None,
            is_unsupported: false,
        }
    }

    /// The TLS handshake, if any, goes on as the stream is used.
    pub fn poll_stream(
        &mut self,
        event_loop: &mut EventLoop,
        task: &Task,
    ) -> Poll<Result<Stream, Failure>> {
        let mut stream = ready!(self.dial.advance(event_loop, task))?;
        if let Some(tls) = self.tls.as_ref().filter(|_| LOAD_TLS.is_some()) {
            stream.secure(tls.start().map_err(protocol)?);
        }
        Poll::Ready(Ok(stream))
    }

    pub fn poll_channel(
        &mut self,
        greeting: Greeting,
        event_loop: &mut EventLoop,
        task: &Task,
    ) -> Poll<Result<Box<Channel>, Failure>> {
        let mut channel = match self.ungreeted.take() {
            Some(channel) => channel,
            None => {
                let stream = ready!(self.poll_stream(event_loop, task))?;
                Box::new(Channel::new(stream).map_err(protocol)?)
            }
        };
        if greeting == Greeting::Skip {
            return Poll::Ready(Ok(channel));
        }
        channel.receive(task);
        // If it has closed since, its first call says so, and whether to try again.
        if channel.is_greeted() {
            return Poll::Ready(Ok(channel));
        }
        channel.flush(event_loop, task);
        if let Some(fault) = channel.fault() {
            self.is_unsupported = fault.kind == FaultKind::Unsupported;
            return Poll::Ready(Err(protocol(fault.text.clone())));
        }
        self.ungreeted = Some(channel);
        Poll::Pending
    }

    /// When to poll again, though no event has come.
    pub fn deadline(&self) -> Option<Instant> {
        self.dial.deadline().filter(|_| !self.is_connected())
    }

    /// Whether only the greeting is still to come.
    pub fn is_connected(&self) -> bool {
        self.ungreeted.is_some()
    }

    /// Whether it failed because our TLS lacks something, so that another try cannot help.
    pub fn is_unsupported(&self) -> bool {
        self.is_unsupported
    }

    pub fn obstacle(&self) -> Obstacle {
        match self.is_connected() {
            true => Obstacle::Silence,
            false => self.dial.obstacle(),
        }
    }
}

fn protocol(cause: String) -> Failure {
    Failure::new(Code::Protocol, cause)
}
