//! From one HTTP request to its response, over either version of HTTP.

use std::task::{Poll, ready};
use std::time::Instant;

use super::routes::{self, Query, Route};
use crate::engine::Scope;
use crate::monitor::PendingAnswer;
use crate::server::context::ServerContext;
use crate::server::livenessprobe::Livenessprobe;
use crate::server::page::{self, Page};
use crate::server::status::{self, Format};
use crate::transport::http_server::Response;

#[derive(Default)]
pub struct Handler {
    state: State,
    /// What is left of a response that goes out in pieces.
    pages: Vec<Box<dyn Page>>,
}

#[derive(Default)]
enum State {
    #[default]
    Idle,
    Ready(Response),
    Asking(PendingAnswer, Query),
    /// For `/status`. If the checks do not run unasked, they are asked first.
    Reporting(Option<PendingAnswer>, Format),
    /// As livenessprobe, until `deadline`.
    Probing {
        pending: Option<PendingAnswer>,
        next_try: Instant,
        deadline: Instant,
    },
}

impl Handler {
    pub fn new(method: &str, target: &str, server: &mut ServerContext<'_>) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        // A proxy sends the whole URL.
        let path = match path.strip_prefix("http://") {
            Some(rest) => rest.trim_start_matches(|letter| letter != '/'),
            None => path,
        };
        let path = crate::text::percent_decode(path.as_bytes());
        let (backend, now) = (&mut *server.backend, server.now);
        let (state, pages) = match &backend.livenessprobe {
            Some(own) => {
                let probing = State::Probing {
                    pending: None,
                    next_try: now,
                    deadline: now + own.timeout,
                };
                (
                    own.route(server.listener, &path)
                        .map_or(probing, State::Ready),
                    Vec::new(),
                )
            }
            None => match routes::route(method, &path, query, backend, server.event_loop) {
                Route::Answer(response, pages) => (State::Ready(response), pages),
                Route::Status(format) => {
                    let engine = backend.monitor.engine();
                    let is_known = engine.runs_all_checks()
                        && engine.records().all(|record| record.latest.is_some());
                    let ask = || {
                        (backend.monitor).request(Scope::Readiness, None, server.task.waker(), now)
                    };
                    (State::Reporting((!is_known).then(ask), format), Vec::new())
                }
                Route::Ask(query) => {
                    let pending = backend.monitor.request(
                        query.scope.clone(),
                        None,
                        server.task.waker(),
                        now,
                    );
                    (State::Asking(pending, query), Vec::new())
                }
            },
        };
        Self { state, pages }
    }

    /// Ready once. If [`Self::has_more`], the body goes on in [`Self::write_page`].
    pub fn poll(&mut self, server: &mut ServerContext<'_>) -> Poll<Response> {
        let (backend, now) = (&mut *server.backend, server.now);
        let mut response = match (&mut self.state, &mut backend.livenessprobe) {
            (State::Ready(response), _) => std::mem::replace(response, Response::text("", "")),
            (State::Asking(pending, query), _) => {
                query.respond(backend.monitor.engine(), &ready!(pending.poll()), now)
            }
            (State::Reporting(pending, format), _) => {
                if pending
                    .as_ref()
                    .is_some_and(|pending| pending.poll().is_pending())
                {
                    return Poll::Pending;
                }
                let monitor = &backend.monitor;
                let (head, page) =
                    status::open(*format, monitor.engine(), monitor.taint_note.as_deref());
                self.pages.push(page);
                head
            }
            (
                State::Probing {
                    pending,
                    next_try,
                    deadline,
                },
                Some(own),
            ) if *next_try <= now => {
                let patience = Some(deadline.saturating_duration_since(now));
                let ask = || {
                    (backend.monitor).request(Scope::Readiness, patience, server.task.waker(), now)
                };
                let answer = ready!(pending.get_or_insert_with(ask).poll());
                let Some(run) = answer.first() else {
                    return Poll::Pending;
                };
                match Livenessprobe::next_try(run, *deadline, now) {
                    Some(time) if !backend.is_stopping => {
                        (*pending, *next_try) = (None, time);
                        return Poll::Pending;
                    }
                    _ => own.respond(run),
                }
            }
            _ => return Poll::Pending,
        };
        self.state = State::Idle;
        self.write_page(&mut response.body, server);
        Poll::Ready(response)
    }

    pub fn write_page(&mut self, text: &mut String, server: &ServerContext<'_>) {
        let (engine, date) = (
            server.backend.monitor.engine(),
            server.event_loop.wall_time(),
        );
        page::write_piece(&mut self.pages, text, engine, server.now, date);
    }

    pub fn weight(&self) -> usize {
        self.pages.iter().map(|page| page.weight()).sum()
    }

    pub fn has_more(&self) -> bool {
        !self.pages.is_empty()
    }

    pub fn is_asking(&self) -> bool {
        !matches!(self.state, State::Idle)
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Probing {
                pending: None,
                next_try,
                ..
            } => Some(next_try),
            _ => None,
        }
    }
}
