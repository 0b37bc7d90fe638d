//! How a gRPC call ended: a numeric code and a message.

const CODE_NAMES: &str = "OK Canceled Unknown InvalidArgument DeadlineExceeded NotFound \
    AlreadyExists PermissionDenied ResourceExhausted FailedPrecondition Aborted OutOfRange \
    Unimplemented Internal Unavailable DataLoss Unauthenticated";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RpcStatus {
    pub code: u32,
    pub message: String,
}

impl RpcStatus {
    pub const OK: u32 = 0;
    pub const UNKNOWN: u32 = 2;
    pub const INVALID_ARGUMENT: u32 = 3;
    pub const DEADLINE_EXCEEDED: u32 = 4;
    pub const NOT_FOUND: u32 = 5;
    pub const PERMISSION_DENIED: u32 = 7;
    pub const RESOURCE_EXHAUSTED: u32 = 8;
    pub const UNIMPLEMENTED: u32 = 12;
    pub const INTERNAL: u32 = 13;
    pub const UNAVAILABLE: u32 = 14;
    pub const UNAUTHENTICATED: u32 = 16;

    pub fn new(code: u32, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
        }
    }

    /// As Go spells it.
    pub fn code_name(&self) -> String {
        let name = CODE_NAMES.split(' ').nth(self.code as usize);
        name.map_or_else(|| format!("Code({})", self.code), String::from)
    }
}
