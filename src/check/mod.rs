//! What each kind of check does next. A check decides and the runner acts, so nothing here touches
//! a socket, a file or the clock. A new kind is one file and its line in [`KINDS`].

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;

use crate::model::Address;
use crate::model::reason::{Code, Failure, Verdict};
use crate::model::text::{quoted, suggestion};

mod csi;
mod device;
mod dra;
mod grpc;
mod http;
mod registered;
mod status_file;
mod status_list;

pub use registered::Registered;

const KINDS: [(&str, Build); 6] = [
    ("dra", dra::build),
    ("csi", csi::build),
    ("device", device::build),
    ("grpc", grpc::build),
    ("http", http::build),
    ("status-file", status_file::build),
];

/// Makes a check from `TARGET[,OPTION=VALUE]...`.
type Build = fn(&str, &Node) -> Result<Box<dyn Check>, String>;

pub trait Check {
    /// [`Input::Start`] may come at any time, and begins a run afresh.
    fn step(&mut self, input: Input<'_>) -> Step;

    /// The reason to give if time ran out now. `stall` says how a pending call is stuck.
    /// With `None`, the first pending call takes the blame.
    fn overdue(&self, _stall: &dyn Fn(&Call) -> Option<Failure>) -> Option<Failure> {
        None
    }
}

/// What a check wants done.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// Make these calls, beside those that are pending.
    Call(Vec<Call>),
    /// Find the sockets under a directory.
    ListSockets(PathBuf),
    Exists(PathBuf),
    ReadFile(PathBuf),
    /// Let others run, then come back.
    Yield,
    Done(Verdict),
}

impl Step {
    pub const WAIT: Self = Self::Call(Vec::new());
}

/// What came of a step.
pub enum Input<'a> {
    Start,
    Reply(&'a Call, Reply),
    /// Once a run, if its calls are taking longer than healthy ones do.
    Slow,
    Sockets(Result<Vec<PathBuf>, Failure>),
    Exists(bool),
    File(Result<Vec<u8>, Failure>),
    Resume,
}

/// A gRPC message, or nothing for a good HTTP status.
pub type Reply = Result<Vec<u8>, Failure>;

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub address: Address,
    pub request: Request,
    pub manner: Manner,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Grpc {
        method: &'static str,
        message: Bytes,
    },
    Get {
        path: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    /// On a connection of its own.
    Fresh,
    /// On a connection that is kept for as long as the socket file stays the same.
    Kept,
    /// As `Kept`, but given up after this long.
    Brief(Duration),
    /// As `Brief`, but the peer queues the call and cannot drop it. So it outlives its run, later
    /// runs wait on it, and a run that it holds up is `busy`.
    Queued(Duration),
}

impl Call {
    /// A gRPC call with an empty request.
    fn empty(address: Address, method: &'static str, manner: Manner) -> Self {
        Self {
            address,
            request: Request::Grpc {
                method,
                message: Bytes::new(),
            },
            manner,
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.request == other.request && self.address == other.address
    }

    pub fn failure(&self, code: Code, cause: impl AsRef<str>) -> Failure {
        Failure::new(code, cause).during(self)
    }

    fn decode<M: Message + Default>(&self, reply: Reply) -> Result<M, Failure> {
        M::decode(reply?.as_slice())
            .map_err(|_| self.failure(Code::Protocol, "the reply is not the expected message"))
    }
}

/// The step and its place, as a reason names them.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.request {
            Request::Grpc { method, .. } => {
                write!(
                    f,
                    "{} on {}",
                    method.rsplit('/').next().unwrap_or(method),
                    self.address
                )
            }
            Request::Get { path } => write!(f, "GET http://{}{path}", self.address),
        }
    }
}

/// A check that is one call and a judgement of its reply.
struct OneCall {
    call: Call,
    judge: fn(&Call, Reply) -> Verdict,
}

impl Check for OneCall {
    fn step(&mut self, input: Input<'_>) -> Step {
        match input {
            Input::Start => Step::Call(vec![self.call.clone()]),
            Input::Reply(call, reply) => Step::Done((self.judge)(call, reply)),
            _ => Step::WAIT,
        }
    }
}

/// Where the checks run.
#[derive(Clone, Default)]
pub struct Node {
    pub name: Option<String>,
    pub pod_uid: Option<String>,
    pub registry: PathBuf,
    pub plugins: PathBuf,
}

pub struct Named {
    pub name: String,
    pub check: Box<dyn Check>,
}

/// Reads `[NAME=]KIND:TARGET[,OPTION=VALUE]...`.
pub fn parse(spec: &str, node: &Node) -> Result<Named, String> {
    let form = "a check is [NAME=]KIND:TARGET, such as dra:gpu.example.com";
    let (head, target) = spec.split_once(':').ok_or(form)?;
    let (name, kind) = match head.split_once('=') {
        Some(named) => named,
        None if head == "dra" => (target, head),
        None => (head, head),
    };
    let Some((_, build)) = KINDS.iter().find(|(known, _)| *known == kind) else {
        let hint = suggestion(kind, &mut KINDS.iter().map(|(known, _)| *known));
        return Err(format!("unknown kind {}{hint}", quoted(kind)));
    };
    if target.is_empty() {
        return Err(format!("the target is empty; {form}"));
    }
    let check = build(target, node)?;
    if name.is_empty() || name.contains(|letter: char| letter == '/' || letter.is_control()) {
        return Err(format!(
            "the name {} must be one line, not empty, with no slash",
            quoted(name)
        ));
    }
    Ok(Named {
        name: name.into(),
        check,
    })
}

/// Splits `TARGET[,OPTION=VALUE]...` for a kind that has at most the one option `known`.
fn split_option<'a>(
    text: &'a str,
    known: Option<&str>,
) -> Result<(&'a str, Option<&'a str>), String> {
    let (mut target, mut found) = (text, None);
    while let Some((before, last)) = target.rsplit_once(',')
        && let Some((option, value)) = last.split_once('=')
    {
        if Some(option) != known {
            let hint = suggestion(option, &mut known.into_iter());
            return Err(format!("unknown option {}{hint}", quoted(option)));
        }
        (target, found) = (before, found.or(Some(value)));
    }
    Ok((target, found))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::text::tests::jumbles;

    fn name(spec: &str) -> Result<String, String> {
        parse(spec, &Node::default()).map(|named| named.name)
    }

    #[test]
    fn a_name_defaults_to_the_driver_or_the_kind() {
        assert_eq!(name("dra:gpu.example.com").unwrap(), "gpu.example.com");
        assert_eq!(name("grpc::80,service=a").unwrap(), "grpc");
        assert_eq!(name("http://web/a?b=c,d=e").unwrap(), "http");
        assert_eq!(name("disk=csi:/a=b/csi.sock").unwrap(), "disk");
    }

    #[test]
    fn a_mistake_is_named() {
        assert_eq!(
            name("cis:/a").unwrap_err(),
            "unknown kind \"cis\"; did you mean \"csi\"?"
        );
        assert!(
            name("grpc::80,servise=a")
                .unwrap_err()
                .ends_with("did you mean \"service\"?")
        );
        assert!(name("status-file:/a").unwrap_err().contains("--node-name"));
    }

    #[test]
    fn whatever_is_accepted_has_a_usable_name_and_a_first_step() {
        let pieces = &[
            "dra:", "grpc:", "http://", "a", "=", ",", ":80", "/", "é", "\n", "service",
        ];
        for spec in jumbles(pieces) {
            if let Ok(mut named) = parse(&spec, &Node::default()) {
                assert!(
                    !named.name.is_empty() && !named.name.contains(['/', '\n']),
                    "{spec}"
                );
                assert_ne!(named.check.step(Input::Start), Step::WAIT, "{spec}");
            }
        }
    }
}
