//! `grpc.health.v1.Health`: Check, List and Watch.

use std::task::Poll;
use std::time::{Duration, Instant};

use http::HeaderName;
use prost::Message;

use super::reply::Reply;
use crate::grpc::{Status, status};
use crate::health::{Finding, Health, Scope};
use crate::monitor::{Question, Subscription};
use crate::proto::health::{
    HealthCheckRequest, HealthCheckResponse, HealthListResponse, ServingStatus,
};
use crate::server::Backend;
use crate::server::connection::Turn;

const REASON: HeaderName = HeaderName::from_static("plugprobe-reason");

/// A Check or a List that waits for its verdicts.
pub struct Asking {
    question: Question,
    /// `None` for List.
    scope: Option<Scope>,
}

impl Asking {
    pub fn check(
        request: &[u8],
        patience: Option<Duration>,
        turn: &mut Turn<'_>,
    ) -> Result<Self, Status> {
        let monitor = &mut turn.backend.monitor;
        let scope = monitor.health().scope(&service(request)?);
        let scope = scope.ok_or_else(|| Status::new(Status::NOT_FOUND, "unknown service"))?;
        Ok(Self {
            question: monitor.ask(scope, patience, turn.task, turn.now),
            scope: Some(scope),
        })
    }

    pub fn list(patience: Option<Duration>, turn: &mut Turn<'_>) -> Self {
        Self {
            question: turn
                .backend
                .monitor
                .ask(Scope::Readiness, patience, turn.task, turn.now),
            scope: None,
        }
    }

    pub fn advance(&mut self, reply: &mut Reply, turn: &mut Turn<'_>) -> Poll<Result<(), Status>> {
        let Some(findings) = turn.backend.monitor.answer(&self.question, turn.now) else {
            return Poll::Pending;
        };
        let health = turn.backend.monitor.health();
        let Some(scope) = self.scope else {
            reply.send(&list(health, &findings, turn.now));
            return Poll::Ready(Ok(()));
        };
        let answer = health.judge(scope, &findings, turn.now);
        if let Err(reason) = &answer {
            reply.trailers.insert(REASON, status::header_text(reason));
            if turn.backend.explain {
                return Poll::Ready(Err(Status::new(Status::UNAVAILABLE, reason)));
            }
        }
        reply.send(&response(serving(&answer)));
        Poll::Ready(Ok(()))
    }

    pub fn deadline(&self, backend: &Backend) -> Option<Instant> {
        backend.monitor.deadline(&self.question)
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
    /// `None` for a name that is not known.
    subscription: Option<Subscription>,
    sent: Option<ServingStatus>,
}

impl Watching {
    pub fn new(request: &[u8], turn: &mut Turn<'_>) -> Result<Self, Status> {
        let monitor = &mut turn.backend.monitor;
        let scope = monitor.health().scope(&service(request)?);
        Ok(Self {
            subscription: scope.map(|scope| monitor.subscribe(scope, turn.task, turn.now)),
            sent: None,
        })
    }

    /// Called only when the reply has room, so a slow watcher skips to the newest status.
    pub fn advance(&mut self, reply: &mut Reply, turn: &Turn<'_>) -> Poll<()> {
        let status = match &self.subscription {
            _ if turn.backend.is_stopping => Some(ServingStatus::NotServing),
            Some(subscription) => turn
                .backend
                .monitor
                .latest(subscription, turn.now)
                .as_ref()
                .map(serving),
            None => Some(ServingStatus::ServiceUnknown),
        };
        if let Some(status) = status
            && self.sent.replace(status) != Some(status)
        {
            reply.send(&response(status));
        }
        if turn.backend.is_stopping {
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
