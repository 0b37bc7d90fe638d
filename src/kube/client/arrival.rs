//! The pieces of a response, whichever version of HTTP brings it.

use std::time::Duration;

use bytes::Bytes;

use crate::transport::http_client::Part;
use crate::verdict::{Code, Failure};

/// A response arrives as a head, any number of bodies, and an end. The end can come at any point.
pub enum Arrival {
    Head {
        status: u16,
        retry_after: Option<Duration>,
    },
    Body(Bytes),
    End(Result<(), Failure>),
}

impl From<Part> for Arrival {
    fn from(part: Part) -> Self {
        match part {
            Part::Head(head) => Self::Head {
                status: head.status,
                retry_after: head
                    .header("retry-after")
                    .and_then(|value| retry_after(value.as_bytes())),
            },
            Part::Body(bytes) => Self::Body(bytes.into()),
        }
    }
}

pub fn protocol(cause: String) -> Failure {
    Failure::new(Code::Protocol, cause)
}

pub fn retry_after(value: &[u8]) -> Option<Duration> {
    str::from_utf8(value)
        .ok()?
        .trim()
        .parse()
        .ok()
        .map(Duration::from_secs)
}
