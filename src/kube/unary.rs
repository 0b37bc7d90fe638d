//! Requests whose response is wanted whole.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::client::{ApiRequest, ApiServer, Arrival, Client};
use super::status::ApiStatus;
use crate::sys::{EventLoop, Task, Token, earliest};
use crate::verdict::{Code, Failure};

const BODY_LIMIT: usize = 8 * 1024 * 1024;

/// A pure machine that makes one request at a time.
pub trait Requester {
    fn poll_request(&mut self, now: Instant) -> Option<ApiRequest>;

    fn handle_response(&mut self, response: Response, now: Instant);

    /// When it has a request to make.
    fn deadline(&self, now: Instant) -> Option<Instant>;
}

pub type Response = Result<Vec<u8>, Error>;

pub enum Error {
    Refused(ApiStatus, Option<Duration>),
    Failed(Failure),
}

impl Error {
    /// 0 if no answer came.
    pub fn code(&self) -> u16 {
        match self {
            Self::Refused(status, _) => status.code,
            Self::Failed(_) => 0,
        }
    }

    /// Whether the API server itself says that there is no such object. A proxy's 404 does not.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused(status, _) if status.code == 404 && status.reason == "NotFound")
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused(status, header) => header.or(status.retry_after()),
            Self::Failed(_) => None,
        }
    }

    /// `action` follows "when", and `right` follows "grant".
    pub fn failure(&self, action: &str, right: &str) -> Failure {
        match self {
            Self::Refused(status, _) => status.failure(action, right),
            Self::Failed(failure) => failure.clone(),
        }
    }
}

/// Carries a machine's requests.
pub struct Unary {
    task: Task,
    client: Client,
    partial: Option<Partial>,
}

#[derive(Default)]
struct Partial {
    status: u16,
    retry_after: Option<Duration>,
    body: Vec<u8>,
}

impl Unary {
    pub fn new(server: &Rc<ApiServer>, event_loop: &mut EventLoop) -> Self {
        Self {
            task: event_loop.task(),
            client: Client::new(Rc::clone(server)),
            partial: None,
        }
    }

    pub fn token(&self) -> Token {
        self.task.token()
    }

    /// Call it with each of its tokens, and whenever the machine may have a new request.
    pub fn advance(&mut self, machine: &mut dyn Requester, event_loop: &mut EventLoop) {
        let now = event_loop.now();
        if self.partial.is_none()
            && let Some(request) = machine.poll_request(now)
        {
            self.client.start(request, now);
            self.partial = Some(Partial::default());
        }
        if let Some(response) = self.poll_response(event_loop) {
            self.partial = None;
            machine.handle_response(response, now);
        }
        let next = machine.deadline(now).filter(|_| self.partial.is_none());
        // Requests are minutes apart, and a fleet's idle connections would add up.
        if self.partial.is_none() && next.is_none_or(|next| next > now + Duration::from_secs(1)) {
            self.client.cancel();
        }
        self.task.wake_at(earliest([next, self.client.deadline()]));
    }

    fn poll_response(&mut self, event_loop: &mut EventLoop) -> Option<Response> {
        let arrivals = self.client.advance(event_loop, &self.task);
        let partial = self.partial.as_mut()?;
        for arrival in arrivals {
            match arrival {
                Arrival::Head {
                    status,
                    retry_after,
                } => (partial.status, partial.retry_after) = (status, retry_after),
                Arrival::Body(bytes) if partial.body.len() + bytes.len() <= BODY_LIMIT => {
                    partial.body.extend_from_slice(&bytes);
                }
                Arrival::Body(_) => {
                    self.client.cancel();
                    let cause = "an object is over the limit of 8 MiB";
                    return Some(Err(Error::Failed(Failure::new(Code::Protocol, cause))));
                }
                Arrival::End(ending) if matches!(partial.status, 0 | 200..=299) => {
                    let body = std::mem::take(&mut partial.body);
                    return Some(ending.map(|()| body).map_err(Error::Failed));
                }
                Arrival::End(_) => {
                    let mut status = ApiStatus::of_response(partial.status, &partial.body);
                    status.message = self.client.redact(&status.message);
                    return Some(Err(Error::Refused(status, partial.retry_after)));
                }
            }
        }
        None
    }
}
