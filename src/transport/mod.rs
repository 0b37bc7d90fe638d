//! Sockets, and the protocols that are spoken on them.

pub mod grpc;
pub mod http_server;
pub mod net;
