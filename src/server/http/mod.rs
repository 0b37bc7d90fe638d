//! An HTTP/1.1 caller: from each request to its response.

use std::task::Poll;
use std::time::Instant;

use super::context::ServerContext;
use crate::sys::earliest;
use crate::transport::http_server;
use crate::transport::net::Stream;

mod handler;
mod routes;

pub use handler::Handler;

pub struct Connection {
    http: http_server::Connection,
    handler: Handler,
}

impl Connection {
    pub fn new(stream: Stream, inbox: Vec<u8>, speak_by: Instant) -> Self {
        Self {
            http: http_server::Connection::new(stream, inbox, speak_by),
            handler: Handler::default(),
        }
    }

    /// Returns `None` once the connection is over.
    pub fn advance(&mut self, server: &mut ServerContext<'_>) -> Option<()> {
        if let Some(request) = self.http.read(server.task, server.now)? {
            server.load.note_request(server.now);
            server.backend.monitor.note_user_agent(&request.user_agent);
            self.handler = Handler::new(&request.method, &request.target, server);
        } else if self.http.wants_piece() {
            let mut piece = String::new();
            self.handler.write_page(&mut piece, server);
            self.http
                .send_piece(&piece, self.handler.has_more(), server.now);
        } else if self.http.is_idle() && server.backend.is_stopping {
            return None;
        }
        if let Poll::Ready(response) = self.handler.poll(server) {
            if server.backend.is_stopping {
                self.http.close_after_response();
            }
            self.http
                .respond(&response, self.handler.has_more(), server.now);
        }
        if self.http.write(server.task, server.event_loop).is_none() {
            if self.http.is_streaming() {
                log::warn!("a page was cut short: its reader has left, or took nothing for 5s");
            }
            return None;
        }
        server
            .task
            .wake_at(earliest([self.http.deadline(), self.handler.deadline()]));
        // One that has finished sending may have left without a word, so it is the first to go.
        server.load.is_asking =
            self.http.is_streaming() || (self.handler.is_asking() && !self.http.stream.has_ended());
        server.load.weight = self.http.buffered() + self.handler.weight();
        Some(())
    }
}
