//! Server reflection, v1 and v1alpha, which are the same on the wire.

use std::task::Poll;

use h2::RecvStream;
use prost::Message;

use super::body::next_chunk;
use super::reply::Reply;
use crate::proto::reflection::server_reflection_request::MessageRequest;
use crate::proto::reflection::server_reflection_response::MessageResponse;
use crate::proto::reflection::{
    ErrorResponse, ExtensionNumberResponse, FileDescriptorResponse, ListServiceResponse,
    ServerReflectionRequest, ServerReflectionResponse, ServiceResponse,
};
use crate::proto::{File, RpcStatus, SERVED_FILES};
use crate::server::limits::REQUEST_MESSAGE;
use crate::sys::Task;
use crate::transport::grpc::frame::Deframer;

/// Requests that have been sent ahead of their answers.
const BACKLOG_LIMIT: usize = 4 * REQUEST_MESSAGE;

pub struct Reflecting {
    /// `None` once the client has sent all.
    body: Option<RecvStream>,
    requests: Deframer,
}

impl Reflecting {
    pub fn new(body: RecvStream) -> Self {
        Self {
            body: Some(body),
            requests: Deframer::new(REQUEST_MESSAGE),
        }
    }

    /// Answers one request, if the reply has room. Sending it wakes the task for the next.
    pub fn advance(
        &mut self,
        reply: Option<&mut Reply>,
        task: &Task,
    ) -> Poll<Result<(), RpcStatus>> {
        while let Some(Poll::Ready(chunk)) = self
            .body
            .as_mut()
            .map(|body| next_chunk(body, &mut task.context()))
        {
            match chunk {
                Some(chunk) => self.requests.push(&chunk),
                None => self.body = None,
            }
            if self.requests.buffered() > BACKLOG_LIMIT {
                return Poll::Ready(Err(RpcStatus::new(
                    RpcStatus::RESOURCE_EXHAUSTED,
                    "too many unanswered requests",
                )));
            }
        }
        let Some(reply) = reply else {
            return Poll::Pending;
        };
        let Some(request) = self.requests.next()? else {
            return if self.body.is_none() {
                Poll::Ready(Ok(()))
            } else {
                Poll::Pending
            };
        };
        let request = ServerReflectionRequest::decode(request.as_slice()).map_err(|_| {
            RpcStatus::new(
                RpcStatus::INTERNAL,
                "the request is not a ServerReflectionRequest",
            )
        })?;
        reply.send(&ServerReflectionResponse {
            valid_host: request.host.clone(),
            message_response: Some(answer(request.message_request.as_ref())),
            original_request: Some(request),
        });
        Poll::Pending
    }

    pub fn buffered(&self) -> usize {
        self.requests.buffered()
    }
}

fn answer(request: Option<&MessageRequest>) -> MessageResponse {
    let descriptor = |file: &File| {
        let file_descriptor_proto = vec![file.descriptor.to_vec()];
        MessageResponse::FileDescriptorResponse(FileDescriptorResponse {
            file_descriptor_proto,
        })
    };
    let found = match request {
        Some(MessageRequest::ListServices(_)) => {
            let service = |file: &File| ServiceResponse {
                name: format!("{}.{}", file.package, file.service),
            };
            let service = SERVED_FILES.iter().map(service).collect();
            Some(MessageResponse::ListServicesResponse(ListServiceResponse {
                service,
            }))
        }
        Some(MessageRequest::FileByFilename(name)) => SERVED_FILES
            .iter()
            .find(|file| file.name == name)
            .map(descriptor),
        Some(MessageRequest::FileContainingSymbol(symbol)) => file_of(symbol).map(descriptor),
        // None of these files has extensions.
        Some(MessageRequest::AllExtensionNumbersOfType(name)) => file_of(name).map(|_| {
            let none = ExtensionNumberResponse {
                base_type_name: name.clone(),
                extension_number: Vec::new(),
            };
            MessageResponse::AllExtensionNumbersResponse(none)
        }),
        Some(MessageRequest::FileContainingExtension(_)) | None => None,
    };
    let not_found = || ErrorResponse {
        error_code: RpcStatus::NOT_FOUND as i32,
        error_message: "not found".into(),
    };
    found.unwrap_or_else(|| MessageResponse::ErrorResponse(not_found()))
}

fn file_of(symbol: &str) -> Option<&'static File> {
    SERVED_FILES.iter().find(|file| {
        let local = symbol
            .strip_prefix(file.package)
            .and_then(|rest| rest.strip_prefix('.'));
        file.symbols.split(' ').any(|known| Some(known) == local)
    })
}
