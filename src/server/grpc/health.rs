//! `grpc.health.v1.Health`: Check, List and Watch.

use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use http::HeaderName;
use prost::Message;

use super::reply::Reply;
use crate::health::{Finding, Health, Scope};
use crate::model::text;
use crate::monitor::{Question, Subscription};
use crate::proto::health::{
    HealthCheckRequest, HealthCheckResponse, HealthListResponse, ServingStatus,
};
use crate::server::backend::Backend;
use crate::server::context::ServerContext;
use crate::transport::grpc::{Status, status};

const LONGEST_NAME: usize = 512;
const REASON: HeaderName = HeaderName::from_static("plugprobe-reason");

/// A Check or a List that waits for its verdicts.
pub enum Asking {
    Check(Question, Scope),
    List(Question),
    /// The answer was there to be looked up.
    Known(Result<(), String>),
}

impl Asking {
    pub fn check(
        request: &[u8],
        patience: Option<Duration>,
        server: &mut ServerContext<'_>,
    ) -> Result<Self, Status> {
        let (service, monitor) = (service(request)?, &mut server.backend.monitor);
        if let Some(scope) = monitor.health().scope(&service) {
            return Ok(Self::Check(
                monitor.ask(scope, patience, server.task, server.now),
                scope,
            ));
        }
        let answer = server.backend.look_up(&service, server.now).answer;
        answer
            .map(Self::Known)
            .ok_or_else(|| Status::new(Status::NOT_FOUND, "unknown service"))
    }

    pub fn list(patience: Option<Duration>, server: &mut ServerContext<'_>) -> Self {
        Self::List(
            server
                .backend
                .monitor
                .ask(Scope::Readiness, patience, server.task, server.now),
        )
    }

    pub fn advance(
        &mut self,
        reply: &mut Reply,
        server: &mut ServerContext<'_>,
    ) -> Poll<Result<(), Status>> {
        let (monitor, now) = (&mut server.backend.monitor, server.now);
        let answer = match self {
            Self::Known(answer) => answer.clone(),
            Self::Check(question, scope) => {
                let findings = ready!(monitor.answer(question, now));
                monitor.health().judge(*scope, &findings, now)
            }
            Self::List(question) => {
                let findings = ready!(monitor.answer(question, now));
                reply.send(&list(monitor.health(), &findings, now));
                return Poll::Ready(Ok(()));
            }
        };
        if let Err(reason) = &answer {
            reply.trailers.insert(REASON, status::header_text(reason));
            if server.backend.explain {
                return Poll::Ready(Err(Status::new(Status::UNAVAILABLE, reason)));
            }
        }
        reply.send(&response(serving(&answer)));
        Poll::Ready(Ok(()))
    }

    pub fn deadline(&self, backend: &Backend) -> Option<Instant> {
        match self {
            Self::Check(question, _) | Self::List(question) => backend.monitor.deadline(question),
            Self::Known(_) => None,
        }
    }
}

fn list(health: &Health, findings: &[Finding], now: Instant) -> HealthListResponse {
    let names = health.records.iter().map(|record| record.name.as_str());
    let mut list = HealthListResponse::default();
    for name in ["", "liveness", "readiness"].into_iter().chain(names) {
        if let Some(scope) = health.scope(name) {
            list.statuses.insert(
                name.into(),
                response(serving(&health.judge(scope, findings, now))),
            );
        }
    }
    list
}

pub struct Watching {
    subject: Subject,
    sent: Option<ServingStatus>,
    /// When to look a name up again.
    pub next_look: Option<Instant>,
}

enum Subject {
    Checks(Subscription),
    Name(String),
}

impl Watching {
    pub fn new(request: &[u8], server: &mut ServerContext<'_>) -> Result<Self, Status> {
        let (service, monitor) = (service(request)?, &mut server.backend.monitor);
        let subject = match monitor.health().scope(&service) {
            Some(scope) => Subject::Checks(monitor.subscribe(scope, server.task, server.now)),
            // No name that can become known is longer, and so a watcher stays small.
            None => Subject::Name(text::one_line(&service, LONGEST_NAME)),
        };
        Ok(Self {
            subject,
            sent: None,
            next_look: None,
        })
    }

    /// Has a reply only while that has room, so a slow watcher skips to the newest status.
    pub fn advance(&mut self, reply: Option<&mut Reply>, server: &ServerContext<'_>) -> Poll<()> {
        self.next_look = None;
        let Some(reply) = reply else {
            return Poll::Pending;
        };
        let monitor = &server.backend.monitor;
        let status = match &self.subject {
            _ if server.backend.is_stopping => Some(ServingStatus::NotServing),
            Subject::Checks(subscription) => monitor
                .latest(subscription, server.now)
                .as_ref()
                .map(serving),
            Subject::Name(name) => {
                let lookup = server.backend.look_up(name, server.now);
                self.next_look = lookup.may_change.then(|| server.now + monitor.interval());
                Some(
                    lookup
                        .answer
                        .as_ref()
                        .map_or(ServingStatus::ServiceUnknown, serving),
                )
            }
        };
        if let Some(status) = status
            && self.sent.replace(status) != Some(status)
        {
            reply.send(&response(status));
        }
        if server.backend.is_stopping {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

fn service(request: &[u8]) -> Result<String, Status> {
    let request = HealthCheckRequest::decode(request);
    Ok(request
        .map_err(|_| Status::new(Status::INTERNAL, "the request is not a HealthCheckRequest"))?
        .service)
}

fn serving(answer: &Result<(), String>) -> ServingStatus {
    if answer.is_ok() {
        ServingStatus::Serving
    } else {
        ServingStatus::NotServing
    }
}

fn response(status: ServingStatus) -> HealthCheckResponse {
    HealthCheckResponse {
        status: status as i32,
    }
}
