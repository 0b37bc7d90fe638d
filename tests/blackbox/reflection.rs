//! Server reflection, as a tool with no proto file uses it.

use http::uri::PathAndQuery;
use prost::Message;
use prost_types::FileDescriptorProto;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Request, Streaming};
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;
use tonic_reflection::pb::v1::{ServerReflectionRequest, ServerReflectionResponse};

use crate::DRA;
use crate::support::block_on;
use crate::support::node::Node;
use crate::support::server::Server;

/// One stream. The two versions differ only in their paths.
struct Session {
    requests: mpsc::UnboundedSender<ServerReflectionRequest>,
    responses: Streaming<ServerReflectionResponse>,
}

impl Session {
    fn open(server: &Server, version: &str) -> Self {
        let path = format!("/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
        let path = PathAndQuery::try_from(path).unwrap();
        let (requests, stream) = mpsc::unbounded_channel();
        // A server may hold its headers back until it has something to answer.
        let first = request(MessageRequest::ListServices(String::new()));
        requests.send(first).unwrap();

        let mut grpc = tonic::client::Grpc::new(server.client().channel);
        let stream = Request::new(UnboundedReceiverStream::new(stream));
        block_on(grpc.ready()).unwrap();
        let call = grpc.streaming(stream, path, tonic_prost::ProstCodec::default());
        let mut responses = block_on(call).unwrap().into_inner();
        block_on(responses.message()).unwrap().unwrap();
        Self {
            requests,
            responses,
        }
    }

    fn ask(&mut self, question: MessageRequest) -> MessageResponse {
        let request = request(question);
        self.requests.send(request.clone()).unwrap();
        let response = block_on(self.responses.message()).unwrap().unwrap();
        assert_eq!(response.original_request, Some(request));
        response.message_response.unwrap()
    }

    fn file(&mut self, question: MessageRequest) -> FileDescriptorProto {
        match self.ask(question) {
            MessageResponse::FileDescriptorResponse(files) => {
                FileDescriptorProto::decode(&files.file_descriptor_proto[0][..]).unwrap()
            }
            other => panic!("not a file: {other:?}"),
        }
    }
}

fn request(question: MessageRequest) -> ServerReflectionRequest {
    ServerReflectionRequest {
        host: String::new(),
        message_request: Some(question),
    }
}

fn symbol(name: &str) -> MessageRequest {
    MessageRequest::FileContainingSymbol(name.into())
}

#[test]
fn both_versions_describe_every_service_that_they_list() {
    let server = Node::new().serve(DRA);
    for version in ["v1", "v1alpha"] {
        let mut session = Session::open(&server, version);
        let answer = session.ask(MessageRequest::ListServices("*".into()));
        let MessageResponse::ListServicesResponse(list) = answer else {
            panic!("not a list: {answer:?}");
        };
        let names: Vec<_> = list.service.into_iter().map(|one| one.name).collect();
        assert!(names.contains(&"grpc.health.v1.Health".into()), "{names:?}");
        for name in names {
            let file = session.file(symbol(&name));
            let described = format!("{}.{}", file.package(), file.service[0].name());
            assert_eq!(described, name);
        }
    }
}

#[test]
fn the_health_file_is_found_by_name_and_by_any_symbol() {
    let server = Node::new().serve(DRA);
    let mut session = Session::open(&server, "v1");
    let name = "grpc/health/v1/health.proto";
    let file = session.file(MessageRequest::FileByFilename(name.into()));
    let methods = file.service[0].method.iter();
    let mut methods: Vec<_> = methods.map(|m| (m.name(), m.server_streaming())).collect();
    methods.sort();
    assert_eq!(
        methods,
        [("Check", false), ("List", false), ("Watch", true)]
    );

    for name in [
        "Health",
        "Health.Check",
        "HealthCheckRequest",
        "HealthListResponse",
        "HealthCheckResponse.ServingStatus",
    ] {
        assert_eq!(
            session.file(symbol(&format!("grpc.health.v1.{name}"))),
            file
        );
    }
}

#[test]
fn an_unknown_name_is_an_error_response_and_the_stream_goes_on() {
    let server = Node::new().serve(DRA);
    let mut session = Session::open(&server, "v1");
    for question in [
        symbol("other.Service"),
        symbol("grpc.health.v1.Nothing"),
        MessageRequest::FileByFilename("other.proto".into()),
    ] {
        match session.ask(question.clone()) {
            MessageResponse::ErrorResponse(error) => {
                assert_eq!(error.error_code, Code::NotFound as i32);
            }
            other => panic!("{question:?} gave {other:?}"),
        }
    }
    drop(session.requests);
    assert_eq!(block_on(session.responses.message()).unwrap(), None);
}
