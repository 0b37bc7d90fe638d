//! Server reflection, v1 and v1alpha, which are the same on the wire.

use std::task::Poll;

use h2::RecvStream;
use prost::Message;

use super::body::next_chunk;
use super::reply::Reply;
use crate::proto::reflection::ServerReflectionRequest;
use crate::proto::reflection::server_reflection_request::MessageRequest;
use crate::proto::{File, RpcStatus, SERVED_FILES, field};
use crate::server::limits::REQUEST_MESSAGE;
use crate::sys::Task;
use crate::transport::grpc::frame::Deframer;

/// Requests that have been sent ahead of their answers.
const BACKLOG_LIMIT: usize = 4 * REQUEST_MESSAGE;

// The fields of `ServerReflectionResponse`.
const VALID_HOST: u32 = 1;
const ORIGINAL_REQUEST: u32 = 2;
const FILE_DESCRIPTORS: u32 = 4;
const EXTENSION_NUMBERS: u32 = 5;
const SERVICES: u32 = 6;
const ERROR: u32 = 7;
/// The `ErrorResponse` with the code 5 and the message "not found".
const NOT_FOUND: &[u8] = b"\x08\x05\x12\x09not found";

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
        let Some(encoded) = self.requests.next()? else {
            return if self.body.is_none() {
                Poll::Ready(Ok(()))
            } else {
                Poll::Pending
            };
        };
        let request = ServerReflectionRequest::decode(encoded.as_slice()).map_err(|_| {
            RpcStatus::new(
                RpcStatus::INTERNAL,
                "the request is not a ServerReflectionRequest",
            )
        })?;
        let mut response = field(VALID_HOST, request.host.as_bytes());
        response.append(&mut field(ORIGINAL_REQUEST, &encoded));
        response.append(&mut answer(request.message_request.as_ref()));
        reply.send(&response);
        Poll::Pending
    }

    pub fn buffered(&self) -> usize {
        self.requests.buffered()
    }
}

/// The response's last field. In each of its messages, all that we say is in field 1.
fn answer(request: Option<&MessageRequest>) -> Vec<u8> {
    let file = match request {
        Some(MessageRequest::ListServices(_)) => {
            let mut services = Vec::new();
            for file in SERVED_FILES {
                let name = [file.package, ".", file.service].concat();
                services.append(&mut field(1, &field(1, name.as_bytes())));
            }
            return field(SERVICES, &services);
        }
        // None of these files has extensions.
        Some(MessageRequest::AllExtensionNumbersOfType(name)) if file_of(name).is_some() => {
            return field(EXTENSION_NUMBERS, &field(1, name.as_bytes()));
        }
        Some(MessageRequest::FileByFilename(name)) => {
            SERVED_FILES.iter().find(|file| file.name == name)
        }
        Some(MessageRequest::FileContainingSymbol(symbol)) => file_of(symbol),
        _ => None,
    };
    match file {
        Some(file) => field(FILE_DESCRIPTORS, &field(1, file.descriptor)),
        None => field(ERROR, NOT_FOUND),
    }
}

fn file_of(symbol: &str) -> Option<&'static File> {
    SERVED_FILES.iter().find(|file| {
        let local = symbol
            .strip_prefix(file.package)
            .and_then(|rest| rest.strip_prefix('.'));
        file.symbols.split(' ').any(|known| Some(known) == local)
    })
}
