//! Why a check failed: a stable code and one line.

use std::fmt;

use crate::model::text;

/// Room for two long socket paths and a peer's message.
const TEXT_LIMIT: usize = 900;

pub type Verdict = Result<(), Failure>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub code: Code,
    /// Always one printable line.
    text: String,
}

impl Failure {
    pub fn new(code: Code, text: impl AsRef<str>) -> Self {
        let text = text::one_line(text.as_ref(), TEXT_LIMIT);
        Self { code, text }
    }

    /// Puts the step and its place in front of the cause.
    pub fn during(self, step: &dyn fmt::Display) -> Self {
        Self::new(self.code, format!("{step}: {}", self.text))
    }

    pub fn text(&self) -> &str {
        &self.text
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
}

impl Code {
    pub const ALL: [Self; 11] = [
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
        }
    }

    /// As `grpc_health_probe` has them: 2 for no connection, 3 for no answer, 4 for a "no".
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Missing | Self::NotASocket | Self::Refused | Self::Denied => 2,
            Self::Timeout | Self::Busy | Self::Protocol | Self::RpcError => 3,
            Self::Mismatch | Self::NotReady | Self::BadFile => 4,
        }
    }
}

pub fn status_word(serving: bool) -> &'static str {
    if serving { "SERVING" } else { "NOT_SERVING" }
}
