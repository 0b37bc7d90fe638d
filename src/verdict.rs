//! What a check concludes, and why it failed: a stable code and one line.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use crate::proto::RpcStatus;
use crate::text;

/// Room for two long socket paths and a peer's message.
const TEXT_LIMIT: usize = 900;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    /// A pass with a remark, which says what was not judged. It holds nothing back.
    Unchecked(Remark),
    /// Some evidence cannot be had now. Probes pass, but a gate stays shut and a taint stays.
    Unknown(Remark),
    Fail(Failure),
}

/// Always one printable line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark(Rc<str>);

impl Verdict {
    pub fn unchecked(cause: &str) -> Self {
        Self::Unchecked(Remark::new(cause))
    }

    pub fn unknown(cause: &str) -> Self {
        Self::Unknown(Remark::new(cause))
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Fail(failure) => Some(failure),
            _ => None,
        }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }

    /// Whether it keeps a gate shut, and a taint on the node.
    pub fn is_obstacle(&self) -> bool {
        matches!(self, Self::Unknown(_) | Self::Fail(_))
    }

    /// `unknown`, `unchecked` or the failure's code, and then the cause. `None` for a plain pass.
    pub fn reason(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::Pass => None,
            Self::Unchecked(remark) => Some(("unchecked", &remark.0)),
            Self::Unknown(remark) => Some(("unknown", &remark.0)),
            Self::Fail(failure) => Some((failure.code.name(), failure.text())),
        }
    }

    /// The reason of a verdict that is no failure.
    pub fn remark(&self) -> Option<(&'static str, &str)> {
        self.reason().filter(|_| self.failure().is_none())
    }

    /// From 0 for a plain pass to 3 for a failure.
    pub fn severity(&self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Unchecked(_) => 1,
            Self::Unknown(_) => 2,
            Self::Fail(_) => 3,
        }
    }

    /// Of a gate that gives up on this verdict.
    pub fn exit_status(&self) -> u8 {
        let code = self.failure().map_or(Code::Timeout, |failure| failure.code);
        code.exit_status()
    }
}

impl From<Failure> for Verdict {
    fn from(failure: Failure) -> Self {
        Self::Fail(failure)
    }
}

impl From<Result<(), Failure>> for Verdict {
    fn from(result: Result<(), Failure>) -> Self {
        result.map_or_else(Self::Fail, |()| Self::Pass)
    }
}

/// Its reason; nothing for a plain pass.
impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reason() {
            Some((word, cause)) => write!(f, "{word}: {cause}"),
            None => Ok(()),
        }
    }
}

impl Remark {
    fn new(cause: &str) -> Self {
        Self(text::one_line(cause, TEXT_LIMIT).into())
    }
}

/// Nearly every function can return one, so it is one pointer wide. That makes the binary smaller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(Box<FailureDetails>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailureDetails {
    pub code: Code,
    pub cure: Cure,
    /// The peer's own answer, if it ended a gRPC call with an error.
    pub rpc_status: Option<Rc<RpcStatus>>,
    /// Always one printable line.
    text: String,
}

/// Whether restarting the plugin could end a failure. Every failure counts for readiness.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cure {
    /// It counts for liveness and startup.
    Restart,
    /// The plugin has never answered, and the fault may be another container's. It counts for
    /// startup, which gives the plugin minutes, and not for liveness.
    Doubtful,
    /// It counts for neither.
    Other,
}

impl Failure {
    pub fn new(code: Code, text: impl AsRef<str>) -> Self {
        Self::from_text(code, text.as_ref(), Cure::Restart)
    }

    /// A failure that no restart of the plugin cures.
    pub fn advisory(code: Code, text: impl AsRef<str>) -> Self {
        Self::from_text(code, text.as_ref(), Cure::Other)
    }

    fn from_text(code: Code, text: &str, cure: Cure) -> Self {
        Self(Box::new(FailureDetails {
            code,
            cure,
            rpc_status: None,
            text: text::one_line(text, TEXT_LIMIT),
        }))
    }

    pub fn spares_liveness(&self) -> bool {
        self.cure != Cure::Restart
    }

    /// Puts the step and its place in front of the cause.
    pub fn during(mut self, step: &dyn fmt::Display) -> Self {
        self.text = text::one_line(&format!("{step}: {}", self.text), TEXT_LIMIT);
        self
    }

    /// Adds to the end of the text.
    pub fn with(mut self, more: &str) -> Self {
        self.text += &text::one_line(more, TEXT_LIMIT);
        self
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

impl Deref for Failure {
    type Target = FailureDetails;

    fn deref(&self) -> &FailureDetails {
        &self.0
    }
}

impl DerefMut for Failure {
    fn deref_mut(&mut self) -> &mut FailureDetails {
        &mut self.0
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code.name(), self.text)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Missing,
    NotASocket,
    Refused,
    Denied,
    Timeout,
    Busy,
    Protocol,
    RpcError,
    Mismatch,
    NotReady,
    BadFile,
    Unregistered,
    Unpublished,
    NoDevices,
    Slow,
    ClaimError,
}

impl Code {
    pub const ALL: [Self; 16] = [
        Self::Missing,
        Self::NotASocket,
        Self::Refused,
        Self::Denied,
        Self::Timeout,
        Self::Busy,
        Self::Protocol,
        Self::RpcError,
        Self::Mismatch,
        Self::NotReady,
        Self::BadFile,
        Self::Unregistered,
        Self::Unpublished,
        Self::NoDevices,
        Self::Slow,
        Self::ClaimError,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::NotASocket => "not-a-socket",
            Self::Refused => "refused",
            Self::Denied => "denied",
            Self::Timeout => "timeout",
            Self::Busy => "busy",
            Self::Protocol => "protocol",
            Self::RpcError => "rpc-error",
            Self::Mismatch => "mismatch",
            Self::NotReady => "not-ready",
            Self::BadFile => "bad-file",
            Self::Unregistered => "unregistered",
            Self::Unpublished => "unpublished",
            Self::NoDevices => "no-devices",
            Self::Slow => "slow",
            Self::ClaimError => "claim-error",
        }
    }

    /// As `grpc_health_probe` has them: 2 for no connection, 3 for no answer, 4 for a "no".
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Missing | Self::NotASocket | Self::Refused | Self::Denied => 2,
            Self::Timeout | Self::Busy | Self::Protocol | Self::RpcError | Self::Slow => 3,
            Self::Mismatch | Self::NotReady | Self::BadFile => 4,
            Self::Unregistered | Self::Unpublished | Self::NoDevices | Self::ClaimError => 4,
        }
    }
}

pub fn status_word(serving: bool) -> &'static str {
    if serving { "SERVING" } else { "NOT_SERVING" }
}
