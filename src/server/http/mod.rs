//! An HTTP/1.1 caller: from each request to its response.

use std::task::Poll;
use std::time::Instant;

use super::context::ServerContext;
use crate::extension::Page;
use crate::monitor::Question;
use crate::transport::http_server::{self, Request, Response};
use crate::transport::net::Stream;

mod routes;

use routes::{Query, Route};

pub struct Connection {
    http: http_server::Connection,
    question: Option<(Question, Query)>,
    /// What is left of a response that goes out in pieces.
    page: Option<Page>,
}

impl Connection {
    pub fn new(stream: Stream, inbox: Vec<u8>, speak_by: Instant) -> Self {
        Self {
            http: http_server::Connection::new(stream, inbox, speak_by),
            question: None,
            page: None,
        }
    }

    /// Returns `None` once the connection is over.
    pub fn advance(&mut self, server: &mut ServerContext<'_>) -> Option<()> {
        if let Some(request) = self.http.read(server.task, server.now)? {
            server.load.note_request(server.now);
            self.route(&request, server);
        } else if self.http.wants_piece() {
            let mut piece = String::new();
            let has_more = self.write_page(&mut piece, server);
            self.http.send_piece(&piece, has_more, server.now);
        } else if self.http.is_idle() && server.backend.is_stopping {
            return None;
        }
        if let Some((question, query)) = &self.question
            && let Poll::Ready(findings) = question.poll()
        {
            let response = query.respond(server.backend.monitor.health(), &findings, server.now);
            self.question = None;
            self.respond(response, server);
        }
        self.http.write(server.task, server.event_loop)?;
        server.task.wake_at(self.http.deadline());
        // One that has finished sending may have left without a word, so it is the first to go.
        server.load.is_asking =
            self.page.is_some() || (self.question.is_some() && !self.http.stream.has_ended());
        server.load.weight = self.http.buffered();
        Some(())
    }

    fn route(&mut self, request: &Request, server: &mut ServerContext<'_>) {
        server.backend.monitor.note_user_agent(&request.user_agent);
        match routes::route(request, server.backend, server.event_loop) {
            Route::Answer(response, page) => {
                self.page = page;
                self.respond(response, server);
                self.page.take_if(|_| request.method == "HEAD");
            }
            Route::Ask(query) => {
                let monitor = &mut server.backend.monitor;
                let question = monitor.ask(query.scope, None, server.task, server.now);
                self.question = Some((question, query));
            }
        }
    }

    fn respond(&mut self, mut response: Response, server: &ServerContext<'_>) {
        if server.backend.is_stopping {
            self.http.close_after_response();
        }
        let has_more = self.write_page(&mut response.body, server);
        self.http.respond(&response, has_more, server.now);
    }

    /// Says whether more will follow.
    fn write_page(&mut self, text: &mut String, server: &ServerContext<'_>) -> bool {
        let extension = server.backend.monitor.extension.as_ref();
        self.page.take_if(|page| {
            !extension.is_some_and(|extension| extension.write_page(page, text, server.now))
        });
        self.page.is_some()
    }
}
