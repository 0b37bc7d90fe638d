//! A tonic server whose answers a test sets, and which records every call.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::{Buf, BufMut};
use tokio::sync::{mpsc, watch};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::metadata::MetadataMap;
use tonic::{Code, Request, Response, Status};
use tower::service_fn;

use super::socket::{Address, Bound, Listener, into_async};
use super::{RUNTIME, eventually};

#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    pub message: Vec<u8>,
    pub metadata: MetadataMap,
}

/// Answers by method path. Clones share everything, and one script may serve several sockets.
#[derive(Clone, Default)]
pub struct Script {
    replies: Arc<Mutex<HashMap<String, Reply>>>,
    received: Arc<Mutex<Vec<Received>>>,
    delays: Arc<Mutex<HashMap<String, Duration>>>,
    held: watch::Sender<HashSet<String>>,
}

type Reply = Result<Vec<u8>, Status>;

impl Script {
    pub fn answering(method: &str, message: impl prost::Message) -> Self {
        let script = Self::default();
        script.answer(method, message);
        script
    }

    pub fn answer(&self, method: &str, message: impl prost::Message) {
        self.set(method, Ok(message.encode_to_vec()));
    }

    pub fn fail(&self, method: &str, code: Code, message: &str) {
        self.set(method, Err(Status::new(code, message)));
    }

    pub fn set(&self, method: &str, reply: Reply) {
        self.replies.lock().unwrap().insert(method.into(), reply);
    }

    /// Calls of this method are recorded, and then wait for [`Self::release`].
    pub fn hold(&self, method: &str) {
        self.held.send_modify(|held| {
            held.insert(method.into());
        });
    }

    pub fn delay(&self, method: &str, time: Duration) {
        self.delays.lock().unwrap().insert(method.into(), time);
    }

    pub fn release(&self, method: &str) {
        self.held.send_if_modified(|held| held.remove(method));
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    pub fn forget_calls(&self) {
        self.received.lock().unwrap().clear();
    }

    pub fn methods(&self) -> Vec<String> {
        let received = self.received.lock().unwrap();
        received.iter().map(|call| call.method.clone()).collect()
    }

    pub fn count(&self, method: &str) -> usize {
        let received = self.received.lock().unwrap();
        received.iter().filter(|call| call.method == method).count()
    }

    #[track_caller]
    pub fn await_calls(&self, method: &str, count: usize) {
        let what = format!("{count} calls of {method}");
        eventually(&what, || self.count(method) >= count);
    }

    pub fn listen(&self, address: Address) -> Listener {
        self.accept(Bound::new(address))
    }

    pub fn accept(&self, bound: Bound) -> Listener {
        let script = self.clone();
        let service = service_fn(move |request| script.clone().route(request));
        let (accepted, incoming) = mpsc::unbounded_channel();
        let incoming = UnboundedReceiverStream::new(incoming)
            .map(|socket| Ok::<_, Infallible>(into_async(socket)));
        RUNTIME.spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));
        Listener::accept(bound, move |socket| accepted.send(socket).unwrap())
    }

    async fn route(
        self,
        request: http::Request<tonic::body::Body>,
    ) -> Result<http::Response<tonic::body::Body>, Infallible> {
        let method = request.uri().path().to_owned();
        let handler = service_fn(move |request| self.clone().reply(method.clone(), request));
        let mut grpc = tonic::server::Grpc::new(Verbatim);
        Ok(grpc.unary(handler, request).await)
    }

    async fn reply(
        self,
        method: String,
        request: Request<Vec<u8>>,
    ) -> Result<Response<Vec<u8>>, Status> {
        let (metadata, _, message) = request.into_parts();
        self.received.lock().unwrap().push(Received {
            method: method.clone(),
            message,
            metadata,
        });
        let delay = self.delays.lock().unwrap().get(&method).copied();
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
        let mut held = self.held.subscribe();
        drop(held.wait_for(|held| !held.contains(&method)).await);
        let reply = self.replies.lock().unwrap().get(&method).cloned();
        reply
            .unwrap_or_else(|| Err(Status::unimplemented("no such method")))
            .map(Response::new)
    }
}

/// Passes messages as bytes, so that a test sees exactly what was sent.
struct Verbatim;

impl Codec for Verbatim {
    type Encode = Vec<u8>;
    type Decode = Vec<u8>;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Verbatim {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Verbatim {
    type Item = Vec<u8>;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Vec<u8>>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining()).to_vec()))
    }
}
