//! One HTTP/2 request, shaped freely, for what a gRPC library would refuse to send or to show.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, Request};
use prost::Message;
use tonic::{Code, Status};
use tonic_health::pb::HealthCheckResponse;

use super::block_on;
use super::client::{Verdict, health_request};
use super::plugin::HEALTH_CHECK;
use super::socket::{Address, into_async};
use super::wire::grpc_frame;

pub struct Call {
    head: Request<()>,
    body: Vec<u8>,
}

impl Call {
    pub fn check(service: &str) -> Self {
        Self::new(HEALTH_CHECK).body(grpc_frame(&health_request(service).encode_to_vec()))
    }

    /// A call with an empty message.
    pub fn new(path: &str) -> Self {
        let head = Request::post(format!("http://localhost{path}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        Self {
            head: head.body(()).unwrap(),
            body: grpc_frame(&[]),
        }
    }

    pub fn method(mut self, method: Method) -> Self {
        *self.head.method_mut() = method;
        self
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        let (name, value) = (HeaderName::from_static(name), value.parse().unwrap());
        self.head.headers_mut().insert(name, value);
        self
    }

    pub fn body(mut self, body: Vec<u8>) -> Self {
        self.body = body;
        self
    }

    #[track_caller]
    pub fn send(self, address: &Address) -> Result<Answer, h2::Error> {
        let socket = address.connect();
        block_on(async {
            let (client, connection) = h2::client::handshake(into_async(socket)).await?;
            tokio::spawn(connection);
            let (response, mut request) = client.ready().await?.send_request(self.head, false)?;
            // A server that refuses the head may have ended the stream by now. Its answer says so.
            let _ = request.send_data(Bytes::from(self.body), true);

            let (head, mut stream) = response.await?.into_parts();
            let mut answer = Answer {
                http_status: head.status.as_u16(),
                fields: head.headers,
                body: Vec::new(),
            };
            if stream.is_end_stream() {
                return Ok(answer);
            }
            while let Some(chunk) = stream.data().await {
                answer.body.extend(chunk?);
            }
            let trailers = stream.trailers().await?;
            answer.fields.extend(trailers.unwrap_or_default());
            Ok(answer)
        })
    }
}

#[derive(Debug)]
pub struct Answer {
    pub http_status: u16,
    /// Headers and trailers together.
    pub fields: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn code(&self) -> Option<Code> {
        Status::from_header_map(&self.fields).map(|status| status.code())
    }

    #[track_caller]
    pub fn verdict(&self) -> Verdict {
        assert_eq!(self.code(), Some(Code::Ok), "{self:?}");
        let status = HealthCheckResponse::decode(&self.body[5..]).unwrap();
        let reason = self.fields.get("plugprobe-reason");
        Verdict::new(status.status(), reason.map(|text| text.to_str().unwrap()))
    }
}
