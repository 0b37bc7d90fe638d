//! The words for what can go wrong on any connection.

use std::io;

use crate::text;

pub const NO_ANSWER: &str = "no answer in time";
pub const CLOSED: &str = "the peer closed the connection";

pub fn describe_io(error: io::Error) -> String {
    match error.kind() {
        // TLS says its own piece.
        io::ErrorKind::InvalidData | io::ErrorKind::Unsupported => error.to_string(),
        _ => format!("the connection broke: {}", text::os_error(error)),
    }
}
