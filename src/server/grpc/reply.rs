//! The sending half of a stream. h2 would buffer without bound, so a message stays here until the
//! peer's window has room for it.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::SendStream;
use h2::server::SendResponse;
use http::header::{ALLOW, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderValue, Response, StatusCode};

use crate::proto::RpcStatus;
use crate::transport::grpc::{self, frame};
use crate::transport::http_server;

pub struct Reply {
    respond: SendResponse<Bytes>,
    /// `None` until the headers are sent.
    stream: Option<SendStream<Bytes>>,
    unsent: Bytes,
    /// Go out after `unsent`, and end the stream.
    pub trailers: HeaderMap,
    pub http_status: StatusCode,
    /// The content type of a response that is not gRPC. It ends with no trailers.
    plain_type: Option<&'static str>,
}

impl Reply {
    pub fn new(respond: SendResponse<Bytes>) -> Self {
        Self {
            respond,
            stream: None,
            unsent: Bytes::new(),
            trailers: HeaderMap::new(),
            http_status: StatusCode::OK,
            plain_type: None,
        }
    }

    /// Only while [`Self::unsent`] is zero.
    pub fn send(&mut self, message: &[u8]) {
        self.unsent = frame::encode(message);
    }

    pub fn send_bytes(&mut self, bytes: Bytes) {
        self.unsent = bytes;
    }

    /// Takes the head of `response`, and leaves its body to [`Self::send_bytes`].
    pub fn begin_plain(&mut self, response: &http_server::Response) {
        let code = response.status.as_bytes().get(..3).unwrap_or_default();
        self.http_status = StatusCode::from_bytes(code).unwrap_or(self.http_status);
        self.plain_type = Some(response.content_type);
    }

    pub fn finish(&mut self, status: &RpcStatus) {
        // A page that is cut short must not look whole.
        if let (Some(_), Some(stream), true) = (
            self.plain_type,
            &mut self.stream,
            status.code != RpcStatus::OK,
        ) {
            stream.send_reset(h2::Reason::CANCEL);
        }
        status.write_to(&mut self.trailers);
    }

    pub fn unsent(&self) -> usize {
        self.unsent.len()
    }

    /// Sends what it can. Ready once the stream is over, by our trailers or the peer's reset.
    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<(), h2::Error>> {
        if self.stream.is_none() && self.unsent.is_empty() {
            if self.trailers.is_empty() {
                return self.respond.poll_reset(context).map_ok(drop);
            }
            let trailers_only = std::mem::take(&mut self.trailers);
            return Poll::Ready(self.send_headers(trailers_only, true).map(drop));
        }
        let stream = match self.stream.take() {
            Some(stream) => stream,
            None => self.send_headers(HeaderMap::new(), false)?,
        };
        let stream = self.stream.insert(stream);
        while !self.unsent.is_empty() {
            stream.reserve_capacity(self.unsent.len());
            match stream.capacity().min(self.unsent.len()) {
                0 if ready!(stream.poll_capacity(context)).transpose()?.is_none() => {
                    return Poll::Ready(Ok(()));
                }
                0 => {}
                room => stream.send_data(self.unsent.split_to(room), false)?,
            }
        }
        match self.trailers.is_empty() {
            true => stream.poll_reset(context).map_ok(drop),
            false if self.plain_type.is_some() => Poll::Ready(stream.send_data(Bytes::new(), true)),
            false => Poll::Ready(stream.send_trailers(std::mem::take(&mut self.trailers))),
        }
    }

    fn send_headers(
        &mut self,
        mut headers: HeaderMap,
        is_end: bool,
    ) -> Result<SendStream<Bytes>, h2::Error> {
        if self.plain_type.is_some() {
            headers.clear();
            headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            if self.http_status == StatusCode::METHOD_NOT_ALLOWED {
                headers.insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            }
        }
        let content_type = self.plain_type.unwrap_or(grpc::CONTENT_TYPE);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        let mut response = Response::new(());
        (*response.status_mut(), *response.headers_mut()) = (self.http_status, headers);
        self.respond.send_response(response, is_end)
    }
}
