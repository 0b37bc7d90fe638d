//! A tonic client of the health service, on exactly one connection.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use http::uri::PathAndQuery;
use hyper_util::rt::TokioIo;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status, Streaming};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use super::socket::{Address, into_async};
use super::{PATIENCE, RUNTIME, block_on, reason_text};

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Serving,
    NotServing(String),
}

impl Verdict {
    #[track_caller]
    pub fn new(status: ServingStatus, reason: Option<&str>) -> Self {
        match (status, reason) {
            (ServingStatus::Serving, _) => Self::Serving,
            (ServingStatus::NotServing, Some(reason)) => Self::NotServing(reason.into()),
            other => panic!("not a verdict: {other:?}"),
        }
    }

    #[track_caller]
    pub fn assert_serving(&self) {
        assert_eq!(*self, Self::Serving);
    }

    /// Gives the TEXT of the reason.
    #[track_caller]
    pub fn assert_fails(&self, code: &str) -> String {
        reason_text(self.reason(), code)
    }

    #[track_caller]
    pub fn reason(&self) -> &str {
        match self {
            Self::Serving => panic!("expected NOT_SERVING"),
            Self::NotServing(reason) => reason,
        }
    }
}

#[derive(Clone, prost::Message)]
struct HealthListResponse {
    #[prost(btree_map = "string, message", tag = "1")]
    statuses: BTreeMap<String, HealthCheckResponse>,
}

#[derive(Clone)]
pub struct Client {
    pub channel: Channel,
}

impl Client {
    #[track_caller]
    pub fn connect(address: &Address) -> Self {
        // Never reconnecting, so that a test notices when the server drops the connection.
        let mut socket = Some(address.connect());
        let connector = tower::service_fn(move |_| {
            let socket = socket.take().ok_or(io::Error::other("connection lost"));
            async { socket.map(|socket| TokioIo::new(into_async(socket))) }
        });
        let endpoint = Endpoint::from_static("http://localhost");
        let channel = block_on(endpoint.connect_with_connector(connector)).unwrap();
        Self { channel }
    }

    #[track_caller]
    pub fn check(&self, service: &str) -> Result<Verdict, Status> {
        self.check_before(service, PATIENCE)
    }

    /// Gives up at the deadline, as the kubelet does.
    #[track_caller]
    pub fn check_before(&self, service: &str, timeout: Duration) -> Result<Verdict, Status> {
        let mut request = Request::new(health_request(service));
        request.set_timeout(timeout);
        let response = block_on(HealthClient::new(self.channel.clone()).check(request))?;
        let reason = response.metadata().get("plugprobe-reason");
        let reason = reason.map(|value| value.to_str().unwrap());
        Ok(Verdict::new(response.get_ref().status(), reason))
    }

    #[track_caller]
    pub fn watch(&self, service: &str) -> Result<Watch, Status> {
        let mut client = HealthClient::new(self.channel.clone());
        let response = block_on(client.watch(health_request(service)))?;
        Ok(Watch(response.into_inner()))
    }

    #[track_caller]
    pub fn list(&self) -> BTreeMap<String, ServingStatus> {
        let mut grpc = tonic::client::Grpc::new(self.channel.clone());
        let path = PathAndQuery::from_static("/grpc.health.v1.Health/List");
        let codec = tonic_prost::ProstCodec::<(), HealthListResponse>::default();
        block_on(grpc.ready()).unwrap();
        let response = block_on(grpc.unary(Request::new(()), path, codec)).unwrap();
        let statuses = response.into_inner().statuses.into_iter();
        statuses.map(|(name, one)| (name, one.status())).collect()
    }
}

pub struct Watch(Streaming<HealthCheckResponse>);

impl Watch {
    /// The next status, or `None` once the stream has ended.
    #[track_caller]
    pub fn next(&mut self) -> Option<ServingStatus> {
        let message = block_on(self.0.message()).ok()??;
        Some(message.status())
    }

    /// Whether the stream stays open and silent for a while.
    pub fn is_quiet(&mut self) -> bool {
        let next = async { tokio::time::timeout(super::millis(300), self.0.message()).await };
        RUNTIME.block_on(next).is_err()
    }
}

pub fn health_request(service: &str) -> HealthCheckRequest {
    let service = service.into();
    HealthCheckRequest { service }
}
