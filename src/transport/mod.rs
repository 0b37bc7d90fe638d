//! Sockets, and the protocols that are spoken on them.

pub mod grpc;
pub mod net;
