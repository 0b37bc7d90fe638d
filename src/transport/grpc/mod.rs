//! gRPC by hand, on h2 by hand.

mod call;
mod channel;
pub mod frame;
pub mod status;
mod wire;

pub use call::{Call, CallError, request_head, request_head_at};
pub use channel::{Channel, Fault};
pub use status::Status;
pub use wire::{Pipe, Wire};

pub const CONTENT_TYPE: &str = "application/grpc";
pub const USER_AGENT: &str = concat!("plugprobe/", env!("CARGO_PKG_VERSION"));

/// The most header bytes taken from any peer. h2 derives its CONTINUATION limit from this.
pub const HEADER_LIMIT: u32 = 16 * 1024;

pub fn is_grpc(headers: &http::HeaderMap) -> bool {
    let content_type = headers.get(http::header::CONTENT_TYPE);
    let suffix =
        content_type.and_then(|value| value.as_bytes().strip_prefix(CONTENT_TYPE.as_bytes()));
    matches!(suffix, Some([] | [b'+' | b';', ..]))
}
