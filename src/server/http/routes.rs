//! What each path answers.

use std::fmt::Write;
use std::time::Instant;

use super::message::{Request, Response};
use crate::health::{Finding, Health, Scope};
use crate::server::{Backend, metrics};
use crate::{duration, text};

pub enum Route {
    Answer(Response),
    Ask(Query),
}

/// A route that needs fresh verdicts.
pub struct Query {
    pub scope: Scope,
    /// With `?verbose`, the word that the last line begins with.
    verbose: Option<&'static str>,
}

pub fn route(request: &Request, backend: &Backend, now: Instant) -> Route {
    if request.method != "GET" && request.method != "HEAD" {
        let refusal = Response::text("405 Method Not Allowed", "only GET and HEAD\n");
        return Route::Answer(Response {
            more_headers: "Allow: GET, HEAD\r\n".into(),
            ..refusal
        });
    }
    let (path, query) = request
        .target
        .split_once('?')
        .unwrap_or((&request.target, ""));
    let health = backend.monitor.health();
    let (scope, word) = match text::percent_decode(path.as_bytes()).as_str() {
        "/healthz" => (Some(Scope::Liveness), "healthz"),
        "/livez" => (Some(Scope::Liveness), "livez"),
        "/readyz" => (Some(Scope::Readiness), "readyz"),
        "/metrics" => {
            let metrics = Response::health(true, metrics::render(backend, now));
            return Route::Answer(Response {
                content_type: metrics::CONTENT_TYPE,
                ..metrics
            });
        }
        path => (
            path.strip_prefix("/healthz/")
                .and_then(|name| health.scope(name)),
            "healthz",
        ),
    };
    let is_verbose = query
        .split('&')
        .any(|pair| pair.split('=').next() == Some("verbose"));
    match scope {
        Some(scope) => Route::Ask(Query {
            scope,
            verbose: is_verbose.then_some(word),
        }),
        None => Route::Answer(Response::text(
            "404 Not Found",
            "not found; try /readyz?verbose\n",
        )),
    }
}

impl Query {
    pub fn respond(&self, health: &Health, findings: &[Finding], now: Instant) -> Response {
        let answer = health.judge(self.scope, findings, now);
        let Some(word) = self.verbose else {
            return Response::health(
                answer.is_ok(),
                answer.map_or_else(|reason| reason + "\n", |()| "ok".into()),
            );
        };
        let mut body = String::new();
        for Finding { check, verdict, .. } in findings {
            let name = health.name(*check);
            let last_failure = health
                .records
                .get(*check)
                .and_then(|record| record.last_failure.as_ref());
            let _ = match (
                health.counted(self.scope, *check, verdict, now),
                verdict,
                last_failure,
            ) {
                (Some(failure), ..) => writeln!(body, "[-]{name} failed: {failure}"),
                (None, Err(failure), _) => writeln!(body, "[+]{name} ok (within grace: {failure})"),
                (None, Ok(()), Some((failure, time))) => {
                    writeln!(
                        body,
                        "[+]{name} ok (last failure {} ago: {failure})",
                        duration::rounded(now - *time)
                    )
                }
                (None, Ok(()), None) => writeln!(body, "[+]{name} ok"),
            };
        }
        let outcome = if answer.is_ok() { "passed" } else { "failed" };
        Response::health(answer.is_ok(), format!("{body}{word} check {outcome}\n"))
    }
}
