//! Why a check failed: a stable code and one line.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use crate::model::{RpcStatus, text};

/// Room for two long socket paths and a peer's message.
const TEXT_LIMIT: usize = 900;

pub type Verdict = Result<(), Failure>;

/// Nearly every function can return one, so it is one pointer wide. That makes the binary smaller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(Box<FailureDetails>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailureDetails {
    pub code: Code,
    /// A restart would not cure it, so it counts for everything but liveness.
    pub spares_liveness: bool,
    /// The peer's own answer, if it ended a gRPC call with an error.
    pub rpc_status: Option<Rc<RpcStatus>>,
    /// Always one printable line.
    text: String,
}

impl Failure {
    pub fn new(code: Code, text: impl AsRef<str>) -> Self {
        Self::from_text(code, text.as_ref(), false)
    }

    /// A failure that spares liveness.
    pub fn advisory(code: Code, text: impl AsRef<str>) -> Self {
        Self::from_text(code, text.as_ref(), true)
    }

    fn from_text(code: Code, text: &str, spares_liveness: bool) -> Self {
        Self(Box::new(FailureDetails {
            code,
            spares_liveness,
            rpc_status: None,
            text: text::one_line(text, TEXT_LIMIT),
        }))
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
    // The last two are remarks on a pass. They are no failures, so they are not in `ALL`.
    /// Evidence that cannot be had now. It keeps a gate shut.
    Unknown,
    /// Something that cannot be checked as plugprobe is set up, and that nobody has required.
    Unchecked,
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
            Self::Unknown => "unknown",
            Self::Unchecked => "unchecked",
        }
    }

    /// As `grpc_health_probe` has them: 2 for no connection, 3 for no answer, 4 for a "no".
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Missing | Self::NotASocket | Self::Refused | Self::Denied => 2,
            Self::Timeout | Self::Busy | Self::Protocol | Self::RpcError => 3,
            Self::Slow | Self::Unknown | Self::Unchecked => 3,
            Self::Mismatch | Self::NotReady | Self::BadFile => 4,
            Self::Unregistered | Self::Unpublished | Self::NoDevices | Self::ClaimError => 4,
        }
    }
}

pub fn status_word(serving: bool) -> &'static str {
    if serving { "SERVING" } else { "NOT_SERVING" }
}
