//! What each path answers.

use std::fmt::Write;
use std::time::Instant;

use crate::extension::Page;
use crate::health::{Finding, Health, Scope};
use crate::model::duration;
use crate::model::text;
use crate::server::backend::Backend;
use crate::server::metrics;
use crate::transport::http_server::{Request, Response};

pub enum Route {
    /// The page, if any, follows the response's own body.
    Answer(Response, Option<Page>),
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
        return Route::Answer(
            Response {
                more_headers: "Allow: GET, HEAD\r\n".into(),
                ..refusal
            },
            None,
        );
    }
    let (path, query) = request
        .target
        .split_once('?')
        .unwrap_or((&request.target, ""));
    let path = text::percent_decode(path.as_bytes());
    let extension = backend.monitor.extension.as_ref();
    let page = extension.and_then(|extension| extension.open_page(&path));
    let (service, word) = match path.as_str() {
        "/healthz" => (Some("liveness"), "healthz"),
        "/livez" => (Some("liveness"), "livez"),
        "/readyz" => (Some("readiness"), "readyz"),
        "/metrics" => {
            let metrics = Response::health(true, metrics::render(backend, now));
            return Route::Answer(
                Response {
                    content_type: metrics::CONTENT_TYPE,
                    ..metrics
                },
                page,
            );
        }
        _ if page.is_some() => {
            let head = Response {
                content_type: page.as_ref().map_or("", |page| page.content_type),
                ..Response::health(true, "")
            };
            return Route::Answer(head, page);
        }
        path => (path.strip_prefix("/healthz/"), "healthz"),
    };
    if let Some(scope) = service.and_then(|service| backend.monitor.health().scope(service)) {
        let is_verbose = query
            .split('&')
            .any(|pair| pair.split('=').next() == Some("verbose"));
        return Route::Ask(Query {
            scope,
            verbose: is_verbose.then_some(word),
        });
    }
    Route::Answer(
        match service.and_then(|service| backend.look_up(service, now).answer) {
            Some(answer) => plain(answer),
            None => Response::text("404 Not Found", "not found; try /readyz?verbose\n"),
        },
        None,
    )
}

fn plain(answer: Result<(), String>) -> Response {
    Response::health(
        answer.is_ok(),
        answer.map_or_else(|reason| reason + "\n", |()| "ok".into()),
    )
}

impl Query {
    pub fn respond(&self, health: &Health, findings: &[Finding], now: Instant) -> Response {
        let answer = health.judge(self.scope, findings, now);
        let Some(word) = self.verbose else {
            return plain(answer);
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
