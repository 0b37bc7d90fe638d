//! A request over HTTP/2 that is not gRPC, as the kubelet's h2c probe sends. It gets what it would
//! get over HTTP/1.1.

use std::task::{Poll, ready};

use http::request::Parts;
use http::{Method, StatusCode};

use super::reply::Reply;
use crate::server::context::ServerContext;
use crate::server::http::Handler;

pub struct Plain {
    /// The method and the target, until the request is begun.
    request: Option<(Method, String)>,
    is_head: bool,
    pub handler: Handler,
}

impl Plain {
    pub fn new(head: &Parts, reply: &mut Reply) -> Self {
        // For a stream that is shed: a gRPC refusal has status 200, which a prober would pass.
        reply.http_status = StatusCode::SERVICE_UNAVAILABLE;
        let target = head
            .uri
            .path_and_query()
            .map_or("", |target| target.as_str());
        Self {
            request: Some((head.method.clone(), target.into())),
            is_head: head.method == Method::HEAD,
            handler: Handler::default(),
        }
    }

    /// Ready once `reply` has been given the whole response.
    pub fn advance(
        &mut self,
        reply: &mut Reply,
        may_send: bool,
        server: &mut ServerContext<'_>,
    ) -> Poll<()> {
        if let Some((method, target)) = self.request.take() {
            self.handler = Handler::new(method.as_str(), &target, server);
        }
        // A page is made only when it can leave, so a peer that does not read piles up none.
        if !may_send {
            return Poll::Pending;
        }
        let mut piece = String::new();
        if self.handler.is_asking() {
            let response = ready!(self.handler.poll(server));
            reply.begin_plain(&response);
            piece = response.body;
        } else {
            self.handler.write_page(&mut piece, server);
        }
        if !self.is_head {
            reply.send_bytes(piece.into());
        }
        if self.is_head || !self.handler.has_more() {
            return Poll::Ready(());
        }
        server.task.yield_turn();
        Poll::Pending
    }
}
