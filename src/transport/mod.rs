//! Sockets, and the protocols that are spoken on them.

use std::io;

use crate::model::text;

mod connector;
pub mod grpc;
pub mod http_client;
pub mod http_server;
pub mod net;

pub use connector::{Connector, Greeting};

pub const NO_ANSWER: &str = "no answer in time";
const CLOSED: &str = "the peer closed the connection";

fn describe_io(error: io::Error) -> String {
    match error.kind() {
        // TLS says its own piece.
        io::ErrorKind::InvalidData => error.to_string(),
        _ => format!("the connection broke: {}", text::os_error(error)),
    }
}
