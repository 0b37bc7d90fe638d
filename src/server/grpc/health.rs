//! `grpc.health.v1.Health`: Check, List and Watch.

use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use http::HeaderName;
use prost::Message;

use super::reply::Reply;
use crate::engine::check::{RESERVED, STARTUP};
use crate::engine::{Answer, Engine, Scope};
use crate::monitor::{PendingAnswer, Subscription};
use crate::proto::health::{HealthCheckRequest, ServingStatus};
use crate::proto::{RpcStatus, field};
use crate::server::context::ServerContext;
use crate::text;
use crate::transport::grpc::status;

const LONGEST_NAME: usize = 512;
const REASON: HeaderName = HeaderName::from_static(status::REASON);

/// A Check or a List that waits for its verdicts.
pub enum Asking {
    Check(PendingAnswer),
    List(PendingAnswer),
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
        if let Some(scope) = monitor.engine().scope(&service) {
            let pending = monitor.request(scope, patience, server.task.waker(), server.now);
            return Ok(Self::Check(pending));
        }
        let answer = server.backend.look_up(&service, server.now).answer;
        let cause = if server.backend.monitor.discovers() {
            let name = text::quoted(&service);
            format!("unknown service: no plugin named {name} is on this node")
        } else {
            "unknown service".into()
        };
        (answer.map(Self::Known)).ok_or_else(|| RpcStatus::new(RpcStatus::NOT_FOUND, cause))
    }

    pub fn list(patience: Option<Duration>, server: &mut ServerContext<'_>) -> Self {
        Self::List(server.backend.monitor.request(
            Scope::Readiness,
            patience,
            server.task.waker(),
            server.now,
        ))
    }

    pub fn advance(
        &mut self,
        reply: &mut Reply,
        server: &mut ServerContext<'_>,
    ) -> Poll<Result<(), RpcStatus>> {
        let (monitor, now) = (&server.backend.monitor, server.now);
        let answer = match self {
            Self::Known(answer) => answer.clone(),
            Self::Check(pending) => {
                let answer = ready!(pending.poll());
                if let Some(cause) = pending.scope.unknown(&answer) {
                    reply.trailers.insert(REASON, status::header_text(cause));
                }
                monitor
                    .engine()
                    .judge(&pending.scope, &mut answer.iter(), now)
            }
            Self::List(pending) => {
                reply.send(&list(monitor.engine(), &ready!(pending.poll()), now));
                return Poll::Ready(Ok(()));
            }
        };
        if let Err(reason) = &answer {
            reply.trailers.insert(REASON, status::header_text(reason));
            if server.backend.explain {
                return Poll::Ready(Err(RpcStatus::new(RpcStatus::UNAVAILABLE, reason)));
            }
        }
        reply.send(&response(serving(answer.is_ok())));
        Poll::Ready(Ok(()))
    }
}

/// A `HealthListResponse`. Each entry of its map is a message of a key and a value.
fn list(engine: &Engine, answer: &Answer, now: Instant) -> Vec<u8> {
    let mut list = Vec::new();
    let failing = answer.iter().filter(|run| run.failure().is_some());
    let failing = failing.filter_map(|run| Some((engine.record(&run.check)?, run)));
    let failing: Vec<_> = failing.collect();
    let checks = answer.iter().map(|run| &*run.check.name);
    for name in RESERVED
        .into_iter()
        .chain([STARTUP])
        .chain(checks.filter(|name| *name != STARTUP))
    {
        if let Some(scope) = engine.scope(name) {
            let is_serving = !failing.iter().any(|(record, run)| {
                scope.covers(record) && engine.failure_in(&scope, run, now).is_some()
            });
            let mut entry = field(1, name.as_bytes());
            entry.append(&mut field(2, &response(serving(is_serving))));
            list.append(&mut field(1, &entry));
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
        let scope = monitor.engine().scope(&self.name);
        if scope.as_ref() != self.subscription.as_ref().map(|known| &known.request.scope) {
            self.subscription =
                scope.map(|scope| monitor.subscribe(scope, server.task.waker(), now));
        }
        let status = match &self.subscription {
            _ if server.backend.is_stopping => Some(ServingStatus::NotServing),
            Some(subscription) => (monitor.engine().judge_latest(&subscription.request, now))
                .map(|verdict| serving(verdict.is_ok())),
            None => {
                let interval = monitor.engine().interval();
                let lookup = server.backend.look_up(&self.name, now);
                self.next_look = lookup.may_change.then(|| now + interval);
                Some(
                    (lookup.answer.as_ref()).map_or(ServingStatus::ServiceUnknown, |verdict| {
                        serving(verdict.is_ok())
                    }),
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

fn serving(is_serving: bool) -> ServingStatus {
    if is_serving {
        ServingStatus::Serving
    } else {
        ServingStatus::NotServing
    }
}

/// A `HealthCheckResponse`, whose field 1 is the status.
fn response(status: ServingStatus) -> [u8; 2] {
    [1 << 3, status as u8]
}
