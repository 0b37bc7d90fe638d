//! What each path answers.

use std::fmt::Write;
use std::time::Instant;

use crate::duration;
use crate::engine::check::SELF;
use crate::engine::{Answer, Engine, Scope};
use crate::server::backend::Backend;
use crate::server::metrics;
use crate::server::page::Page;
use crate::server::status::Format;
use crate::sys::EventLoop;
use crate::text::percent_encode;
use crate::transport::grpc::status::REASON;
use crate::transport::http_server::Response;

pub enum Route {
    /// The pages follow the response's own body, one after the other.
    Answer(Response, Vec<Box<dyn Page>>),
    Ask(Query),
    Status(Format),
}

/// A route that needs fresh verdicts.
pub struct Query {
    pub scope: Scope,
    /// With `?verbose`, the word that the last line begins with.
    verbose: Option<&'static str>,
}

pub fn route(
    method: &str,
    path: &str,
    query: &str,
    backend: &Backend,
    event_loop: &EventLoop,
) -> Route {
    let now = event_loop.now();
    // Load balancers ask for health with other methods too: HAProxy's default is OPTIONS.
    let is_health = matches!(path, "/healthz" | "/livez" | "/readyz" | "/startupz")
        || path.starts_with("/healthz/");
    if !is_health && method != "GET" && method != "HEAD" {
        let refusal = Response::text("405 Method Not Allowed", "only GET and HEAD\n");
        return Route::Answer(
            Response {
                more_headers: "Allow: GET, HEAD\r\n".into(),
                ..refusal
            },
            Vec::new(),
        );
    }
    let page = backend.pages.as_ref().and_then(|pages| pages.open(path));
    let has_parameter = |name| (query.split('&')).any(|pair| pair.split('=').next() == Some(name));
    let (service, word) = match path {
        "/healthz" => (Some("liveness"), "healthz"),
        "/livez" => (Some("liveness"), "livez"),
        "/readyz" => (Some("readiness"), "readyz"),
        "/startupz" => {
            return Route::Ask(Query {
                scope: Scope::Startup,
                verbose: has_parameter("verbose").then_some("startupz"),
            });
        }
        "/ping" => (Some(SELF), "ping"),
        "/status" if has_parameter("text") => return Route::Status(Format::Text),
        "/status" => return Route::Status(Format::Json),
        "/metrics" => {
            let head = Response {
                content_type: metrics::CONTENT_TYPE,
                ..Response::health(true, "")
            };
            let mut pages: Vec<Box<dyn Page>> = vec![Box::new(metrics::Scrape::default())];
            pages.extend(page);
            return Route::Answer(head, pages);
        }
        _ if page.is_some() => {
            let head = Response {
                content_type: "application/json",
                ..Response::health(true, "")
            };
            return Route::Answer(head, Vec::from_iter(page));
        }
        path => (path.strip_prefix("/healthz/"), "healthz"),
    };
    if let Some(scope) = service.and_then(|service| backend.monitor.engine().scope(service)) {
        return Route::Ask(Query {
            scope,
            verbose: has_parameter("verbose").then_some(word),
        });
    }
    Route::Answer(
        match service.and_then(|service| backend.look_up(service, now).answer) {
            Some(answer) => plain(answer),
            None => Response::text("404 Not Found", "not found; try /readyz?verbose\n"),
        },
        Vec::new(),
    )
}

fn plain(answer: Result<(), String>) -> Response {
    Response::health(
        answer.is_ok(),
        answer.map_or_else(|reason| reason + "\n", |()| "ok".into()),
    )
}

impl Query {
    pub fn respond(&self, engine: &Engine, answer: &Answer, now: Instant) -> Response {
        let mut response = self.verdict(engine, answer, now);
        if let Some(cause) = self
            .scope
            .unknown(answer)
            .filter(|_| response.status.starts_with("200"))
        {
            let cause = percent_encode(cause, |byte| byte == b' ' || byte.is_ascii_graphic());
            response.more_headers = format!("{REASON}: {cause}\r\n");
        }
        response
    }

    fn verdict(&self, engine: &Engine, answer: &Answer, now: Instant) -> Response {
        let verdict = engine.judge(&self.scope, &mut answer.iter(), now);
        let Some(word) = self.verbose else {
            return plain(verdict);
        };
        let mut body = String::new();
        for run in answer.iter() {
            let (name, record) = (&run.check.name, engine.record(&run.check));
            let last_failure = record.and_then(|record| record.last_failure.as_ref());
            let remark = match (run.failure(), run.report.verdict.remark(), last_failure) {
                (Some(failure), ..) if engine.failure_in(&self.scope, run, now).is_some() => {
                    let _ = writeln!(body, "[-]{name} failed: {failure}");
                    continue;
                }
                (Some(failure), ..) if failure.spares_liveness() => {
                    format!(" (not for liveness: {failure})")
                }
                (Some(failure), ..) => format!(" (within grace: {failure})"),
                (None, Some(_), _) => format!(" ({})", run.report.verdict),
                (None, None, Some((failure, time))) => {
                    let ago = duration::rounded(now - *time);
                    format!(" (last failure {ago} ago: {failure})")
                }
                (None, None, None) => String::new(),
            };
            let _ = writeln!(body, "[+]{name} ok{remark}");
        }
        let outcome = if verdict.is_ok() { "passed" } else { "failed" };
        Response::health(verdict.is_ok(), format!("{body}{word} check {outcome}\n"))
    }
}
