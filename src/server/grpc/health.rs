//! `grpc.health.v1.Health`: Check, List and Watch.

use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use http::HeaderName;
use prost::Message;

use super::reply::Reply;
use crate::engine::{Finding, Health, RESERVED, Scope};
use crate::model::RpcStatus;
use crate::model::text;
use crate::monitor::{Question, Subscription};
use crate::proto::health::{
    HealthCheckRequest, HealthCheckResponse, HealthListResponse, ServingStatus,
};
use crate::server::context::ServerContext;
use crate::transport::grpc::status;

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
    ) -> Result<Self, RpcStatus> {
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
            .ok_or_else(|| RpcStatus::new(RpcStatus::NOT_FOUND, "unknown service"))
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
    ) -> Poll<Result<(), RpcStatus>> {
        let (monitor, now) = (&server.backend.monitor, server.now);
        let answer = match self {
            Self::Known(answer) => answer.clone(),
            Self::Check(question, scope) => {
                let findings = ready!(question.poll());
                monitor.health().judge(*scope, &mut findings.iter(), now)
            }
            Self::List(question) => {
                let findings = ready!(question.poll());
                reply.send(&list(monitor.health(), &findings, now));
                return Poll::Ready(Ok(()));
            }
        };
        if let Err(reason) = &answer {
            reply.trailers.insert(REASON, status::header_text(reason));
            if server.backend.explain {
                return Poll::Ready(Err(RpcStatus::new(RpcStatus::UNAVAILABLE, reason)));
            }
        }
        reply.send(&response(serving(&answer)));
        Poll::Ready(Ok(()))
    }
}

fn list(health: &Health, findings: &[Finding], now: Instant) -> HealthListResponse {
    let mut list = HealthListResponse::default();
    let names = findings.iter().map(|finding| &*finding.name);
    for name in RESERVED.into_iter().chain(names) {
        if let Some(scope) = health.scope(name) {
            let mut covered = findings
                .iter()
                .filter(|finding| scope.covers_finding(finding));
            let answer = health.judge(scope, &mut covered, now);
            list.statuses
                .insert(name.into(), response(serving(&answer)));
        }
    }
    list
}

pub struct Watching {
    name: String,
    /// While the name is a check's, or stands for all.
    subscription: Option<Subscription>,
    sent: Option<ServingStatus>,
    /// When to look a name up again.
    pub next_look: Option<Instant>,
}

impl Watching {
    pub fn new(request: &[u8]) -> Result<Self, RpcStatus> {
        let mut name = service(request)?;
        // No name that can be known is longer, and so a watcher stays small.
        if name.len() > LONGEST_NAME {
            name = text::one_line(&name, LONGEST_NAME);
        }
        Ok(Self {
            name,
            subscription: None,
            sent: None,
            next_look: None,
        })
    }

    /// Has a reply only while that has room, so a slow watcher skips to the newest status.
    pub fn advance(
        &mut self,
        reply: Option<&mut Reply>,
        server: &mut ServerContext<'_>,
    ) -> Poll<()> {
        self.next_look = None;
        let Some(reply) = reply else {
            return Poll::Pending;
        };
        let (monitor, now) = (&mut server.backend.monitor, server.now);
        // A plugin can come and go under a watcher.
        let scope = monitor.health().scope(&self.name);
        if scope != self.subscription.as_ref().map(|known| known.scope) {
            self.subscription = scope.map(|scope| monitor.subscribe(scope, server.task, now));
        }
        let status = match &self.subscription {
            _ if server.backend.is_stopping => Some(ServingStatus::NotServing),
            Some(subscription) => monitor.latest(subscription, now).as_ref().map(serving),
            None => {
                let interval = monitor.engine.interval();
                let lookup = server.backend.look_up(&self.name, now);
                self.next_look = lookup.may_change.then(|| now + interval);
                Some((lookup.answer.as_ref()).map_or(ServingStatus::ServiceUnknown, serving))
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

fn service(request: &[u8]) -> Result<String, RpcStatus> {
    let request = HealthCheckRequest::decode(request);
    Ok(request
        .map_err(|_| {
            RpcStatus::new(
                RpcStatus::INTERNAL,
                "the request is not a HealthCheckRequest",
            )
        })?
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
