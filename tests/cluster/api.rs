//! An API server that answers nothing by itself: a test takes each request and scripts its reply.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_rustls::TlsAcceptor;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::certificates::{Authority, Identity};
use crate::objects::Edit;
use crate::support::node::Node;
use crate::support::server::Server;
use crate::support::socket::{Bound, Listener, Socket, into_async, loopback};
use crate::support::{RUNTIME, os, poll};

pub const TOKEN: &str = "first-secret";

type Chunk = io::Result<Frame<Bytes>>;
type Reply = http::Response<StreamBody<UnboundedReceiverStream<Chunk>>>;
type Inbox = Arc<Mutex<Vec<Request>>>;

pub struct Api {
    /// Holds `token` and `ca.crt`.
    pub node: Node,
    pub listener: Listener,
    scheme: &'static str,
    inbox: Inbox,
}

impl Api {
    /// HTTP/2 over TLS, as the API server speaks.
    pub fn tls() -> Self {
        let authority = Authority::new("cluster");
        Self::presenting(&authority.issue("127.0.0.1"), &authority.pem())
    }

    pub fn presenting(identity: &Identity, trusted: &str) -> Self {
        let api = Self::start("https", Some(identity.acceptor(None)));
        api.node.write("ca.crt", trusted);
        api
    }

    /// HTTP/1.1 in chunks, as `kubectl proxy` speaks.
    pub fn plain() -> Self {
        Self::start("http", None)
    }

    fn start(scheme: &'static str, tls: Option<TlsAcceptor>) -> Self {
        let (node, inbox) = (Node::new(), Inbox::default());
        node.write("token", format!("{TOKEN}\n"));
        let shared = inbox.clone();
        let listener = Listener::accept(Bound::new(loopback()), move |socket| {
            RUNTIME.spawn(converse(socket, tls.clone(), shared.clone()));
        });
        Self {
            node,
            listener,
            scheme,
            inbox,
        }
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.listener.address)
    }

    pub fn flags(&self) -> String {
        let credentials = match self.scheme {
            "https" => "--token-file $ROOT/token --ca-file $ROOT/ca.crt",
            _ => "",
        };
        format!("--api-server {} {credentials}", self.url())
    }

    #[track_caller]
    pub fn serve(&self, arguments: &str) -> Server {
        self.node.serve(&format!("{} {arguments}", self.flags()))
    }

    /// The oldest unanswered request for this resource, once there is one.
    #[track_caller]
    pub fn next(&self, resource: &str) -> Request {
        poll(|| self.take(resource)).unwrap_or_else(|| panic!("no request for {resource}"))
    }

    pub fn take(&self, resource: &str) -> Option<Request> {
        let mut inbox = self.inbox.lock().unwrap();
        let wanted = |request: &Request| request.path().ends_with(resource);
        let index = inbox.iter().position(wanted)?;
        Some(inbox.remove(index))
    }

    /// The next request, which must start a list.
    #[track_caller]
    pub fn next_list(&self, resource: &str) -> Request {
        let request = self.next(resource);
        let unwanted = (request.query("watch"), request.query("continue"));
        assert_eq!(unwanted, (None, None), "not a new list");
        request
    }

    /// The next request, which must be a watch from this version.
    #[track_caller]
    pub fn next_watch(&self, resource: &str, version: &str) -> Request {
        let request = self.next(resource);
        assert_eq!(request.query("watch"), Some("true"), "not a watch");
        assert_eq!(request.query("resourceVersion"), Some(version));
        request
    }

    /// Answers a list with one page at version 10, and opens the watch that follows.
    #[track_caller]
    pub fn sync(&self, resource: &str, items: &[Value]) -> Stream {
        self.next_list(resource).page(items, "10", "");
        self.next_watch(resource, "10").stream()
    }
}

pub struct Request {
    pub head: http::request::Parts,
    pub body: Bytes,
    pub arrived: Instant,
    query: BTreeMap<String, String>,
    reply: oneshot::Sender<Reply>,
    link: Arc<Socket>,
}

impl Request {
    pub fn path(&self) -> &str {
        self.head.uri.path()
    }

    pub fn query(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.head.headers.get(name)?.to_str().unwrap())
    }

    /// One page of a list. `more` is its continue token, and empty on the last page.
    pub fn page(self, items: &[Value], version: &str, more: &str) {
        self.stream().send(page(items, version, more));
    }

    /// An error, with a Status as its body.
    pub fn refuse(self, code: u16, message: &str) {
        self.respond(code, &[], &status(code, message).to_string());
    }

    pub fn respond(self, code: u16, headers: &[(&str, &str)], body: &str) {
        let length = body.len().to_string();
        let headers = [headers, &[("content-length", &length)]].concat();
        self.open(code, &headers).send(body.to_owned());
    }

    pub fn stream(self) -> Stream {
        self.open(200, &[])
    }

    fn open(self, code: u16, headers: &[(&str, &str)]) -> Stream {
        let (chunks, body) = mpsc::unbounded_channel();
        let mut reply = http::Response::builder().status(code);
        for (name, value) in [("content-type", "application/json")].iter().chain(headers) {
            reply = reply.header(*name, *value);
        }
        // A client that has left shows in what the test expects next.
        let _ = (self.reply).send(reply.body(StreamBody::new(body.into())).unwrap());
        let link = self.link;
        Stream { chunks, link }
    }
}

/// A response's body. Dropping it ends the response cleanly.
pub struct Stream {
    chunks: mpsc::UnboundedSender<Chunk>,
    link: Arc<Socket>,
}

impl Stream {
    pub fn send(&self, bytes: impl Into<Bytes>) {
        let _ = self.chunks.send(Ok(Frame::data(bytes.into())));
    }

    pub fn event(&self, kind: &str, object: Value, version: &str) {
        self.send(event(kind, object, version));
    }

    pub fn error(&self, status: Value) {
        self.send(format!("{}\n", json!({"type": "ERROR", "object": status})));
    }

    /// RST_STREAM in HTTP/2; in HTTP/1.1, a close with no last chunk.
    pub fn reset(self) {
        let _ = self.chunks.send(Err(io::Error::other("reset")));
    }

    /// Ends the TCP connection with no word from TLS or HTTP.
    pub fn cut(self) {
        os::shut_down(&self.link);
    }

    pub fn is_abandoned(&self) -> bool {
        self.chunks.is_closed()
    }
}

/// Items of a list carry no kind.
pub fn page(items: &[Value], version: &str, more: &str) -> String {
    let bare = |item: &Value| item.clone().without("/kind").without("/apiVersion");
    let items = Value::from_iter(items.iter().map(bare));
    let mut metadata = json!({"resourceVersion": version});
    if !more.is_empty() {
        metadata["continue"] = more.into();
    }
    format!(r#"{{"kind":"List","apiVersion":"v1","metadata":{metadata},"items":{items}}}"#) + "\n"
}

pub fn event(kind: &str, object: Value, version: &str) -> String {
    let object = object.with("/metadata/resourceVersion", version);
    format!(r#"{{"type":"{kind}","object":{object}}}"#) + "\n"
}

pub fn status(code: u16, message: &str) -> Value {
    json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {},
        "status": "Failure", "message": message, "code": code,
    })
}

async fn converse(socket: Socket, tls: Option<TlsAcceptor>, inbox: Inbox) {
    let link = Arc::new(socket.try_clone().unwrap());
    let shared = link.clone();
    let service = service_fn(move |request| post(request, shared.clone(), inbox.clone()));
    let stream = into_async(socket);
    let talk = async {
        let _ = match tls {
            None => (http1::Builder::new().serve_connection(TokioIo::new(stream), service)).await,
            Some(tls) => {
                let stream = TokioIo::new(tls.accept(stream).await.ok()?);
                let server = http2::Builder::new(TokioExecutor::new());
                server.serve_connection(stream, service).await
            }
        };
        Some(())
    };
    talk.await;
    os::shut_down(&link);
}

async fn post(
    request: http::Request<Incoming>,
    link: Arc<Socket>,
    inbox: Inbox,
) -> io::Result<Reply> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    let query = form_urlencoded::parse(head.uri.query().unwrap_or("").as_bytes());
    let (reply, replied) = oneshot::channel();
    inbox.lock().unwrap().push(Request {
        query: query.into_owned().collect(),
        arrived: Instant::now(),
        head,
        body,
        reply,
        link,
    });
    replied.await.map_err(io::Error::other)
}
