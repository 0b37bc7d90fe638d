//! Carries one request at a time to the API server. It knows nothing of what is asked.

use std::fmt;
use std::mem;
use std::path::PathBuf;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method};

use super::arrival::{Arrival, protocol};
use super::secure::Secure;
use crate::sys::{EventLoop, Task, earliest, file};
use crate::text;
use crate::transport::http_client::{self, Exchange};
use crate::transport::net::{Stream, TlsOptions};
use crate::transport::{Address, Connector, Greeting, NO_ANSWER, grpc};
use crate::verdict::{Code, Failure};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// A watch may last for minutes, but it has to begin.
const HEAD_LIMIT: Duration = Duration::from_secs(60);

pub struct ApiServer {
    pub address: Address,
    /// What every path begins with, behind a gateway.
    pub prefix: String,
    /// `None` for an `http://` server, so that no token can be sent to it.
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

pub struct ApiRequest {
    pub method: Method,
    pub target: String,
    pub accept: &'static str,
    /// A content type, and content of that type.
    pub body: Option<(&'static str, String)>,
    pub timeout: Duration,
}

pub struct Client {
    server: Rc<ApiServer>,
    state: State,
    /// The request in flight, and its deadline.
    request: Option<(ApiRequest, Instant)>,
    /// The connection is from an earlier request and this one has had no answer, so losing it
    /// says nothing about now.
    may_retry: bool,
    token: String,
}

enum State {
    Closed,
    Connecting(Connector, Instant),
    Secure(Box<Secure>),
    /// HTTP/1.1, which is all that `kubectl proxy` speaks.
    Plain(Exchange),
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

    pub fn start(&mut self, request: ApiRequest, now: Instant) {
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
            Poll::Pending => Err(Failure::new(Code::Timeout, NO_ANSWER)),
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
    ) -> Poll<Result<(), Failure>> {
        let now = event_loop.now();
        if matches!(self.state, State::Closed) && self.request.is_some() {
            // The CA file is read again too, as it can be rotated.
            let tls = self
                .server
                .secrets
                .as_ref()
                .map(|secrets| crate::transport::net::tls::load(&secrets.tls));
            let tls = tls
                .transpose()
                .map_err(|cause| Failure::new(Code::BadFile, cause))?;
            let connector = Connector::new(self.server.address.clone(), tls);
            self.state = State::Connecting(connector, now + CONNECT_LIMIT);
        }
        if let (State::Connecting(connector, deadline), Some((request, _))) =
            (&mut self.state, &self.request)
        {
            let connected = match self.server.secrets {
                Some(_) => (connector.poll_channel(Greeting::Skip, event_loop, task)?)
                    .map(|channel| State::Secure(Box::new(Secure::new(channel, now)))),
                None => (connector.poll_stream(event_loop, task)?)
                    .map(|stream| State::Plain(start_plain(stream, &self.server, request))),
            };
            self.state = match connected {
                Poll::Ready(state) => state,
                Poll::Pending if now < *deadline => return Poll::Pending,
                Poll::Pending => Err(Failure::new(Code::Timeout, connector.obstacle().text()))?,
            };
        }
        match &mut self.state {
            State::Closed | State::Connecting(..) => Poll::Pending,
            State::Plain(exchange) => {
                let mut parts = Vec::new();
                let outcome = exchange.advance(&mut parts, event_loop, task);
                arrivals.extend(parts.into_iter().map(Arrival::from));
                outcome.map_err(|cause| match cause.as_str() {
                    http_client::NOT_HTTP => protocol(cause + "; should the URL be https://?"),
                    _ => protocol(cause),
                })
            }
            State::Secure(secure) => {
                if let Some((request, _)) = self.request.as_ref().filter(|_| secure.is_idle()) {
                    let head = secure_head(&self.server, request, &mut self.token)?;
                    secure
                        .send(head, request.body.clone().unwrap_or_default().1.into(), now)
                        .map_err(|fault| protocol(fault.text))?;
                }
                secure.advance(arrivals, event_loop, task)
            }
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let overall = self.request.as_ref().map(|(_, deadline)| *deadline);
        match &self.state {
            State::Connecting(connector, deadline) => {
                earliest([overall, connector.deadline(), Some(*deadline)])
            }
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

fn start_plain(stream: Stream, server: &ApiServer, request: &ApiRequest) -> Exchange {
    stream.keep_alive();
    let host = server.address.authority();
    let mut headers = vec![
        ("Host", host.as_str()),
        ("User-Agent", grpc::USER_AGENT),
        ("Accept", request.accept),
    ];
    let mut body = "";
    if let Some((content_type, content)) = &request.body {
        headers.push(("Content-Type", content_type));
        body = content;
    }
    let request = http_client::OutgoingRequest {
        method: request.method.as_str(),
        target: &format!("{}{}", server.prefix, request.target),
        headers: &headers,
        body: body.as_bytes(),
    };
    Exchange::new(stream, &request)
}

fn secure_head(
    server: &ApiServer,
    request: &ApiRequest,
    token: &mut String,
) -> Result<http::Request<()>, Failure> {
    let mut head = http::Request::builder()
        .method(&request.method)
        .uri(format!(
            "https://{}{}{}",
            server.address.authority(),
            server.prefix,
            request.target
        ))
        .header(ACCEPT, request.accept)
        .header(USER_AGENT, grpc::USER_AGENT);
    if let Some((content_type, _)) = request.body {
        head = head.header(CONTENT_TYPE, content_type);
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
            ApiRequest {
                method: Method::GET,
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
