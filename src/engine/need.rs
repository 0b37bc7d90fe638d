//! What a check can ask to know, and the type of the fact that it gets for each.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::call::{Call, Reply};
use super::policy::Policy;
use crate::sys::file::{FileId, FileInfo};
use crate::sys::socket_table::SocketTable;
use crate::transport::Address;
use crate::verdict::{Code, Failure};

/// Each row declares a struct, its variant of [`Need`], and the type of its fact.
macro_rules! needs {
    ($($(#[$doc:meta])* $name:ident($($field:ty),*) $(-> $fact:ty)?;)*) => {
        /// One piece of evidence that is wanted. Equal needs share a fetch, across checks too.
        #[derive(Debug, PartialEq, Eq)]
        pub enum Need {
            $($name($name),)*
        }

        $(
            $(#[$doc])*
            #[derive(Debug, PartialEq, Eq)]
            pub struct $name($(pub $field),*);

            $(impl TypedNeed for $name {
                type Fact = $fact;

                fn into_need(self) -> Need {
                    Need::$name(self)
                }
            })?
        )*
    };
}

needs! {
    /// Which socket file is at this path.
    SocketAt(Rc<Path>) -> FileInfo;
    /// Which file or directory is at this path.
    FileAt(PathBuf) -> FileInfo;
    /// The sockets in the registry, at any depth.
    Registry(PathBuf) -> Listing;
    /// The sockets in one directory whose names match a pattern.
    Matches(PathBuf, String) -> Listing;
    /// The sockets of all the node's plugins.
    AllSockets(Rc<Directories>) -> NodeListing;
    /// For a unix address, with the socket file that is to reply.
    ReplyTo(Call, Option<FileId>) -> Reply;
    /// What one version of a status file says of a node. Its check names the type of its fact.
    StatusEntry(PathBuf, FileId, String);
    /// The host's `/proc/net/unix`.
    Connections(PathBuf, Reading) -> SocketTable;

}

/// Ties a need to the type of its fact. Facts are made and read only through this.
pub trait TypedNeed: Sized {
    type Fact: 'static;

    fn into_need(self) -> Need;

    fn fetched(&self, result: Result<Self::Fact, Failure>) -> Fetched {
        result.map(|fact| Fact(Rc::new(fact)))
    }

    fn read(fact: Fact) -> Result<Rc<Self::Fact>, Failure> {
        let mistake =
            |_| Failure::new(Code::Protocol, "a bug in plugprobe: a fact's type is wrong");
        fact.0.downcast().map_err(mistake)
    }
}

#[derive(Clone, Debug)]
pub struct Fact(Rc<dyn Any>);

/// How a fetch has ended.
pub type Fetched = Result<Fact, Failure>;

/// One attempt to get a fact.
#[derive(Clone, Debug)]
pub struct Fetch {
    pub id: u64,
    pub need: Rc<Need>,
}

/// How far a fetch has got.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// It waits for room on our side, which says nothing about the peer.
    Queued,
    /// With the reason to give if time runs out now.
    Connecting(&'static str),
    Sent,
}

pub enum FetchEvent {
    Reached(Stage),
    Ended(Fetched),
}

pub type FetchEvents = Vec<(Fetch, FetchEvent)>;

/// The kubelet's directories, as they are mounted here.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Directories {
    pub registry: PathBuf,
    pub plugins: PathBuf,
    /// The first that exists counts. The kubelet keeps this one in `/var/lib/kubelet`, whatever
    /// its root is.
    pub device_plugins: Vec<PathBuf>,
}

/// A run can read the socket table twice. The two readings are different needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    First,
    Second,
}

#[derive(Debug, Default)]
pub struct Listing {
    /// Sorted by path, so that reasons and tables do not change from run to run.
    pub sockets: Vec<(Rc<Path>, FileInfo)>,
    /// Why some sockets may have been left out.
    pub gap: Option<String>,
}

#[derive(Debug, Default)]
pub struct NodeListing {
    pub registry: Listing,
    /// The kubelet's own socket is among them.
    pub device_plugins: Listing,
}

impl NodeListing {
    pub fn gap(&self) -> Option<&str> {
        (self.registry.gap.as_deref()).or(self.device_plugins.gap.as_deref())
    }

    /// Each with whether it is in the registry.
    pub fn plugin_sockets(&self) -> impl Iterator<Item = (bool, &Rc<Path>, &FileInfo)> {
        let devices = self.device_plugins.sockets.iter();
        let devices = devices.filter(|(path, _)| !path.ends_with("kubelet.sock"));
        let registered = self.registry.sockets.iter();
        (devices.map(|(path, file)| (false, path, file)))
            .chain(registered.map(|(path, file)| (true, path, file)))
    }
}

impl Need {
    pub fn policy(&self) -> &'static Policy {
        match self {
            Self::ReplyTo(ReplyTo(call, _)) => call.policy,
            Self::SocketAt(_) | Self::Registry(_) | Self::Matches(_) | Self::AllSockets(_) => {
                &Policy::SOCKET_FILES
            }
            Self::StatusEntry(_) => &Policy::FILE_VERSION,
            _ => &Policy::PLAIN,
        }
    }

    /// The unix socket that this need is about.
    pub fn socket(&self) -> Option<&Rc<Path>> {
        match self {
            Self::SocketAt(SocketAt(path)) => Some(path),
            Self::ReplyTo(ReplyTo(call, _)) => match &call.address {
                Address::Unix(path) => Some(path),
                _ => None,
            },
            _ => None,
        }
    }
}

/// Hashes only the socket's path: there can be thousands of needs with one, and few without.
impl Hash for Need {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if let Some(path) = self.socket() {
            // The hasher takes a byte at a time, which was 4% of a check's instructions.
            let (words, rest) = path.as_os_str().as_encoded_bytes().as_chunks();
            let mut folded = 0u64;
            for word in words {
                folded = folded
                    .wrapping_mul(31)
                    .wrapping_add(u64::from_le_bytes(*word));
            }
            state.write_u64(folded);
            state.write(rest);
        }
    }
}
