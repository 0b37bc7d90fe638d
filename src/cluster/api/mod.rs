//! Carries one request at a time to the API server. It knows nothing of what is asked.

use std::fmt;
use std::mem;
use std::path::PathBuf;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method};

use crate::model::Address;
use crate::model::reason::{Code, Failure, Verdict};
use crate::model::text;
use crate::sys::file;
use crate::sys::{EventLoop, Task, earliest};
use crate::transport::net::{Dial, Tls, TlsOptions};

mod plain;
mod secure;

use plain::Plain;
use secure::Secure;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// A watch may last for minutes, but it has to begin.
const HEAD_LIMIT: Duration = Duration::from_secs(60);

pub struct ApiServer {
    pub address: Address,
    /// What every path begins with, behind a gateway.
    pub prefix: String,
    /// `None` for an `http://` server, which so cannot be given a token.
    pub secrets: Option<Secrets>,
}

pub struct Secrets {
    pub tls: TlsOptions,
    pub token_file: Option<PathBuf>,
}

impl fmt::Display for ApiServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "API server {}", self.address)
    }
}

pub struct Request {
    pub target: String,
    pub accept: &'static str,
    /// JSON to post.
    pub body: Option<String>,
    pub timeout: Duration,
}

/// A response arrives as a head, any number of bodies, and an end. The end can come at any point.
pub enum Arrival {
    Head {
        status: u16,
        retry_after: Option<Duration>,
    },
    Body(Bytes),
    End(Verdict),
}

pub struct Client {
    server: Rc<ApiServer>,
    state: State,
    /// The request in flight, and its deadline.
    request: Option<(Request, Instant)>,
    /// The connection is from an earlier request and this one has had no answer, so losing it
    /// says nothing about now.
    may_retry: bool,
    token: String,
}

enum State {
    Closed,
    Dialing(Dial, Instant),
    Secure(Box<Secure>),
    Plain(Plain),
}

impl Client {
    pub fn new(server: Rc<ApiServer>) -> Self {
        Self {
            server,
            state: State::Closed,
            request: None,
            may_retry: false,
            token: String::new(),
        }
    }

    pub fn start(&mut self, request: Request, now: Instant) {
        let deadline = now + request.timeout.min(HEAD_LIMIT);
        self.request = Some((request, deadline));
        self.may_retry = matches!(self.state, State::Secure(_));
    }

    pub fn cancel(&mut self) {
        (self.state, self.request) = (State::Closed, None);
    }

    /// What has come of the request in this turn.
    pub fn advance(&mut self, event_loop: &mut EventLoop, task: &Task) -> Vec<Arrival> {
        let mut arrivals = Vec::new();
        let outcome = self.advance_state(&mut arrivals, event_loop, task);
        self.may_retry &= arrivals.is_empty();
        if let (Some(Arrival::Head { .. }), Some((request, deadline))) =
            (arrivals.first(), &mut self.request)
        {
            *deadline = event_loop.now() + request.timeout;
        }
        let is_late = self
            .request
            .as_ref()
            .is_some_and(|(_, deadline)| *deadline <= event_loop.now());
        let ending = match outcome {
            Poll::Pending if !is_late => return arrivals,
            Poll::Pending => Err(Failure::new(Code::Timeout, "no answer in time")),
            Poll::Ready(Err(_)) if self.request.is_none() || mem::take(&mut self.may_retry) => {
                self.state = State::Closed;
                return self.advance(event_loop, task);
            }
            Poll::Ready(ending) => ending,
        };
        if ending.is_err() || !matches!(self.state, State::Secure(_)) {
            self.state = State::Closed;
        }
        self.request = None;
        arrivals.push(Arrival::End(
            ending.map_err(|failure| failure.during(&self.server)),
        ));
        arrivals
    }

    fn advance_state(
        &mut self,
        arrivals: &mut Vec<Arrival>,
        event_loop: &mut EventLoop,
        task: &Task,
    ) -> Poll<Verdict> {
        let now = event_loop.now();
        if matches!(self.state, State::Closed) && self.request.is_some() {
            self.state =
                State::Dialing(Dial::new(self.server.address.clone()), now + CONNECT_LIMIT);
        }
        if let State::Dialing(dial, deadline) = &mut self.state {
            let stream = match dial.advance(event_loop, task)? {
                Poll::Ready(stream) => stream,
                Poll::Pending if now < *deadline => return Poll::Pending,
                Poll::Pending => Err(Failure::new(Code::Timeout, dial.obstacle()))?,
            };
            self.state = match (&self.server.secrets, &self.request) {
                // The CA file is read again too, as it can be rotated.
                (Some(secrets), _) => {
                    let tls = Tls::load(&secrets.tls)
                        .map_err(|cause| Failure::new(Code::BadFile, cause))?;
                    State::Secure(Box::new(Secure::new(stream, &tls, now).map_err(protocol)?))
                }
                (None, Some((request, _))) => {
                    State::Plain(Plain::new(stream, &self.server, request))
                }
                (None, None) => State::Closed,
            };
        }
        match &mut self.state {
            State::Closed | State::Dialing(..) => Poll::Pending,
            State::Plain(plain) => plain.advance(arrivals, event_loop, task).map_err(protocol),
            State::Secure(secure) => {
                if let Some((request, _)) = self.request.as_ref().filter(|_| secure.is_idle()) {
                    let head = secure_head(&self.server, request, &mut self.token)?;
                    secure
                        .send(head, request.body.clone().unwrap_or_default().into(), now)
                        .map_err(protocol)?;
                }
                secure.advance(arrivals, event_loop, task)
            }
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let overall = self.request.as_ref().map(|(_, deadline)| *deadline);
        match &self.state {
            State::Dialing(dial, deadline) => earliest([overall, dial.deadline(), Some(*deadline)]),
            State::Secure(secure) => earliest([overall, secure.deadline()]),
            State::Closed | State::Plain(_) => overall,
        }
    }

    /// A server or a proxy may repeat the request's headers in an error.
    pub fn redact(&self, text: &str) -> String {
        if self.token.is_empty() {
            text.into()
        } else {
            text.replace(&self.token, "[token]")
        }
    }
}

fn secure_head(
    server: &ApiServer,
    request: &Request,
    token: &mut String,
) -> Result<http::Request<()>, Failure> {
    let mut head = http::Request::builder()
        .method(if request.body.is_some() {
            Method::POST
        } else {
            Method::GET
        })
        .uri(format!(
            "https://{}{}{}",
            server.address.authority(),
            server.prefix,
            request.target
        ))
        .header(ACCEPT, request.accept)
        .header(USER_AGENT, crate::transport::grpc::USER_AGENT);
    if request.body.is_some() {
        head = head.header(CONTENT_TYPE, "application/json");
    }
    // The token rotates, so it is read for each request.
    if let Some(path) = server
        .secrets
        .as_ref()
        .and_then(|secrets| secrets.token_file.as_ref())
    {
        let unusable = |cause: String| {
            Failure::new(
                Code::BadFile,
                format!("token file {}: {cause}", path.display()),
            )
        };
        let bytes = file::read_small(path).map_err(|error| unusable(text::os_error(error)))?;
        *token = String::from_utf8_lossy(&bytes).trim().into();
        let value = HeaderValue::try_from(format!("Bearer {token}"))
            .ok()
            .filter(|_| !token.is_empty());
        let mut value =
            value.ok_or_else(|| unusable("it should hold a token on one line".into()))?;
        value.set_sensitive(true);
        head = head.header(AUTHORIZATION, value);
    }
    head.body(()).map_err(|error| protocol(error.to_string()))
}

/// Makes text safe in a path or a query.
pub fn escape(text: &str) -> String {
    text::percent_encode(text, text::is_name_byte)
}

fn protocol(cause: String) -> Failure {
    Failure::new(Code::Protocol, cause)
}

fn retry_after(value: &[u8]) -> Option<Duration> {
    str::from_utf8(value)
        .ok()?
        .trim()
        .parse()
        .ok()
        .map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_watch_must_still_begin_soon() {
        let server = ApiServer {
            address: Address::parse(":1").unwrap(),
            prefix: String::new(),
            secrets: None,
        };
        let (mut client, now) = (Client::new(server.into()), Instant::now());
        client.start(
            Request {
                target: "/".into(),
                accept: "",
                body: None,
                timeout: HEAD_LIMIT * 10,
            },
            now,
        );
        assert_eq!(client.deadline(), Some(now + HEAD_LIMIT));
    }
}
