//! gRPC by hand, on h2 by hand.

mod call;
pub mod channel;
pub mod frame;
mod headers;
pub mod status;
mod wire;

pub use call::{Call, CallError, request_head, request_head_at};
pub use channel::{Channel, FaultKind};
pub use headers::{CONTENT_TYPE, HEADER_LIMIT, USER_AGENT, is_grpc};
pub use wire::{Pipe, Wire};
