//! What a client of a crowd says before it falls silent. Each leaves the server holding something.

use prost::Message;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

use crate::support::http;
use crate::support::plugin::HEALTH_CHECK;
use crate::support::wire::{
    CONTINUATION, DATA, END_HEADERS, HEADERS, PREFACE, SETTINGS, frame, greeting, grpc_frame,
    header_block, headers, request, request_fields,
};

pub fn half_an_http_head() -> Vec<u8> {
    format!("GET /healthz HTTP/1.1\r\nX: {}", "x".repeat(16_000)).into()
}

pub fn scrapes(count: usize) -> Vec<u8> {
    http::request("GET", "/metrics").repeat(count).into()
}

pub fn half_a_header_block() -> Vec<u8> {
    let block = header_block(&[("padding", &"x".repeat(60_000))]);
    let mut bytes = greeting();
    for (index, chunk) in block.chunks(16_000).enumerate() {
        let kind = if index == 0 { HEADERS } else { CONTINUATION };
        bytes.extend(frame(kind, 0, 1, chunk));
    }
    bytes.pop();
    bytes
}

pub fn half_messages() -> Vec<u8> {
    let message = grpc_frame(&[0; 4096]);
    on_every_stream(|stream| {
        // All of a connection's messages must fit in its first flow-control window.
        let length = if stream < 28 { 4000 } else { 50 };
        unfinished_request(stream, HEALTH_CHECK, &message[..length])
    })
}

pub fn large_headers() -> Vec<u8> {
    let padding = "x".repeat(15_000);
    let mut fields = request_fields(HEALTH_CHECK);
    fields.push(("padding", &padding));
    on_every_stream(|stream| headers(stream, 0, &fields))
}

/// The first request puts a long field in the HPACK table, and each names it again in a byte.
pub fn headers_that_unpack() -> Vec<u8> {
    const ADD_TO_TABLE: u8 = 0x40;
    const NEWEST_IN_TABLE: u8 = 0x80 | 62;
    let mut long_field = header_block(&[("padding", &"x".repeat(3500))]);
    long_field[0] = ADD_TO_TABLE;
    on_every_stream(|stream| {
        let mut block = header_block(&request_fields(HEALTH_CHECK));
        if stream == 1 {
            block.extend(&long_field);
        }
        block.extend([NEWEST_IN_TABLE; 3]);
        frame(HEADERS, END_HEADERS, stream, &block)
    })
}

pub fn reflection_questions() -> Vec<u8> {
    let question = MessageRequest::FileContainingSymbol("grpc.health.v1.Health".into());
    let question = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(question),
    };
    let questions = grpc_frame(&question.encode_to_vec()).repeat(20);
    let path = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
    on_every_stream(|stream| unfinished_request(stream, path, &questions))
}

pub fn requests(path: &str) -> Vec<u8> {
    on_every_stream(|stream| request(stream, &request_fields(path)))
}

/// The same from a client whose streams have no room for a byte of any answer.
pub fn with_no_window(mut speech: Vec<u8>) -> Vec<u8> {
    let initial_window_of_zero = frame(SETTINGS, 0, 0, &[0, 4, 0, 0, 0, 0]);
    speech.splice(PREFACE.len()..PREFACE.len(), initial_window_of_zero);
    speech
}

fn unfinished_request(stream: u32, path: &str, data: &[u8]) -> Vec<u8> {
    let head = headers(stream, 0, &request_fields(path));
    [head, frame(DATA, 0, stream, data)].concat()
}

/// A greeting, and then the frames of as many streams as a connection may have.
fn on_every_stream(frames: impl Fn(u32) -> Vec<u8>) -> Vec<u8> {
    let streams = (1..200).step_by(2).flat_map(frames);
    greeting().into_iter().chain(streams).collect()
}
