//! What a check can ask to know, and what it is told.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;

use super::address::Address;
use super::reason::Verdict;
use super::socket_table::SocketTable;

/// One piece of evidence. Equal needs share a fetch, across checks too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    /// Which socket file is at this path.
    Socket(Rc<Path>),
    /// Which version of a regular file is at this path.
    File(PathBuf),
    /// The sockets under a directory.
    Listing(PathBuf),
    /// For a unix address, with the socket file that is to answer.
    Call(Call, Option<FileId>),
    /// What one version of a status file says of a node.
    StatusFile(PathBuf, FileId, String),
    /// The host's `/proc/net/unix`.
    SocketTable(PathBuf),
    /// The kubelet's minor version, as its probes give it.
    KubeletVersion,
    /// Something that only the `cluster` build can know.
    Cluster(Topic),
}

/// Only what tells apart the needs of which there can be thousands: hashing all of each was a
/// tenth of a check's work. Two spellings of one path may then be fetched apart, which is harmless.
impl Hash for Need {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if let Self::Socket(path)
        | Self::Call(
            Call {
                address: Address::Unix(path),
                ..
            },
            _,
        ) = self
        {
            state.write(path.as_os_str().as_encoded_bytes());
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(dead_code, reason = "the default build has no cluster")]
pub enum Topic {
    /// Whether the cluster's objects are current.
    Source,
    /// Whether the agent at this place among the flags is Ready on our node.
    Agent(usize),
    /// Whether this CSI driver is in our node's CSINode.
    CsiNode(String),
    /// Whether this DRA driver has a ResourceSlice for our node.
    ResourceSlices(String),
}

#[derive(Debug)]
pub enum Fact {
    /// With the time since it was last written or, for a socket, made.
    File(FileId, Duration),
    Listing(Rc<Listing>),
    Reply(Reply),
    SocketTable(SocketTable),
    KubeletVersion(Option<u32>),
    Verdict(Verdict),
}

/// Differs once a file has been replaced or written, or its rights have changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FileId(pub [u64; 6]);

#[derive(Debug, Default)]
pub struct Listing {
    /// In order, so that reasons and tables do not change from run to run.
    pub sockets: Vec<Rc<Path>>,
    /// The directory holds more than is looked at.
    pub is_cut: bool,
}

#[derive(Debug, Default)]
pub struct Reply {
    pub message: Vec<u8>,
    /// The path that the peer bound its listener to, in its own mounts.
    pub bound: Option<Rc<[u8]>>,
    /// From the request to the reply. The engine fills it in.
    pub took: Duration,
    /// For a GET, whose `message` is the start of the body.
    pub page: Page,
}

#[derive(Debug, Default)]
pub struct Page {
    pub status: u16,
    pub location: String,
    /// Why the body is not whole.
    pub fault: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub address: Address,
    pub request: Request,
    pub policy: Policy,
    /// Whether a call that follows at once may use the same connection.
    pub may_keep: bool,
    /// Sent as `grpc-timeout`, so that the peer drops a call that nobody waits for.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    Grpc {
        method: &'static str,
        message: Bytes,
    },
    /// Only the start of an HTTP/2 connection, which shows that the peer still accepts.
    Greeting,
    /// Only a connection.
    Connect,
    Get(Rc<Get>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Get {
    /// The server's name, if TLS is wanted.
    pub tls_name: Option<String>,
    pub host: String,
    pub path: String,
    pub headers: Vec<(String, String)>,
    /// How many led here. It makes a redirect to the same page a new request.
    pub redirects: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Waited for as long as a run needs it.
    Plain,
    /// To a socket that may be anyone's. It goes after other calls, and is given up after a second.
    Search,
    /// The peer queues the call and cannot drop it. So one at most is outstanding, it outlives
    /// its run, and a run that it holds up is `busy`.
    Exclusive,
    /// The peer's rate limit is shared with others, so a reply stands for a second.
    Metered,
}

impl Call {
    /// A gRPC call with an empty request.
    pub fn empty(address: Address, method: &'static str) -> Self {
        Self {
            address,
            request: Request::Grpc {
                method,
                message: Bytes::new(),
            },
            policy: Policy::Plain,
            may_keep: false,
            timeout: None,
        }
    }

    pub fn on_socket(path: &Rc<Path>, method: &'static str, policy: Policy) -> Self {
        Self {
            policy,
            ..Self::empty(Address::Unix(Rc::clone(path)), method)
        }
    }
}

/// The step and its place, as a reason names them.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = match &self.request {
            Request::Grpc { method, .. } => method.rsplit('/').next().unwrap_or(method),
            Request::Greeting => "a new connection",
            Request::Connect => "a connection",
            Request::Get(get) => {
                let (address, path) = (&self.address, &get.path);
                let scheme = if get.tls_name.is_some() {
                    "https"
                } else {
                    "http"
                };
                return match address {
                    Address::Tcp { .. } => write!(f, "GET {scheme}://{address}{path}"),
                    _ => write!(f, "GET {path} on {address}"),
                };
            }
        };
        write!(f, "{step} on {}", self.address)
    }
}
