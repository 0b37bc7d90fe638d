//! A call to a peer, and its reply.

use std::fmt;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;

use super::policy::Policy;
use super::report::Report;
use crate::resource::Resource;
use crate::transport::Address;
use crate::transport::net::TlsOptions;
use crate::verdict::{Code, Failure};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub address: Address,
    pub kind: CallKind,
    pub policy: &'static Policy,
    /// Whether the connection may stay open, for a call that follows within a second.
    pub may_keep: bool,
    /// Sent as `grpc-timeout`, so that the peer drops a call that nobody waits for.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CallKind {
    Grpc {
        method: &'static str,
        message: Bytes,
    },
    /// Only the start of an HTTP/2 connection, which shows that the peer still accepts new ones.
    Greeting,
    /// Only a connection.
    Connect,
    Get(Rc<Get>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Get {
    pub tls: Option<TlsOptions>,
    pub host: String,
    pub path: String,
    pub headers: Vec<(String, String)>,
    /// The body counts whatever the status is, so it is waited for.
    pub wants_any_body: bool,
    /// How many redirects led here. It makes a redirect to the same page a new need.
    pub redirects: u8,
}

#[derive(Debug, Default)]
pub struct Reply {
    /// The gRPC message, or the start of an HTTP body.
    pub message: Vec<u8>,
    /// The path that the peer bound its listener to, in its own mounts.
    pub bound: Option<Rc<[u8]>>,
    /// From another plugprobe: why its answer is a failure, or a pass that lacks evidence.
    pub reason: String,
    pub http: HttpResponse,
    /// In place of the message, for the kubelet's list of devices. See `tally.rs`.
    pub resources: Vec<Resource>,
}

#[derive(Debug, Default)]
pub struct HttpResponse {
    pub status: u16,
    pub location: String,
    /// Why the body is not whole.
    pub fault: Option<String>,
}

impl Call {
    pub fn new(address: Address, kind: CallKind) -> Self {
        Self {
            address,
            kind,
            policy: &Policy::PLAIN,
            may_keep: false,
            timeout: None,
        }
    }

    /// A gRPC call with an empty message.
    pub fn empty(address: Address, method: &'static str) -> Self {
        let message = Bytes::new();
        Self::new(address, CallKind::Grpc { method, message })
    }

    pub fn on_socket(path: &Rc<Path>, method: &'static str, policy: &'static Policy) -> Self {
        Self {
            policy,
            ..Self::empty(Address::Unix(Rc::clone(path)), method)
        }
    }

    /// The gRPC method; empty for other kinds of call.
    #[cfg(test)]
    pub fn method(&self) -> &'static str {
        match self.kind {
            CallKind::Grpc { method, .. } => method,
            _ => "",
        }
    }
}

impl Reply {
    /// For a health answer that passes. What another plugprobe does not know, we do not know.
    pub fn pass(&self, call: &Call) -> Report {
        if self.reason.is_empty() {
            return Report::SERVING;
        }
        Report::unknown(&format!("{call}: {}", self.reason))
    }

    pub fn decode<M: Message + Default>(&self, call: &Call) -> Result<M, Failure> {
        M::decode(self.message.as_slice()).map_err(|_| {
            Failure::new(Code::Protocol, "the reply is not the expected message").during(call)
        })
    }
}

/// What is called, and where, as a reason says it.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = &self.address;
        let step = match &self.kind {
            CallKind::Grpc { method, .. } => method.rsplit('/').next().unwrap_or(method),
            CallKind::Greeting => "a new connection",
            CallKind::Connect => "a connection",
            CallKind::Get(get) => {
                let secure = if get.tls.is_some() { "s" } else { "" };
                let path = crate::secret::path_only(&get.path);
                return match address {
                    Address::Tcp { .. } => write!(f, "GET http{secure}://{address}{path}"),
                    _ => write!(f, "GET {path} on {address}"),
                };
            }
        };
        write!(f, "{step} on {address}")
    }
}
