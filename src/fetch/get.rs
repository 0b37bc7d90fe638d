//! One HTTP/1.1 GET. Only the status is read.

use std::task::Poll;

use crate::model::Address;
use crate::model::reason::{Code, Failure, Verdict};
use crate::sys::{EventLoop, Task};
use crate::transport::grpc::USER_AGENT;
use crate::transport::http_client::{Exchange, Part, Request};
use crate::transport::net::Stream;

pub struct Get(Exchange);

impl Get {
    pub fn new(stream: Stream, address: &Address, path: &str) -> Self {
        let request = Request {
            method: "GET",
            target: path,
            headers: &[
                ("Host", &address.authority()),
                ("User-Agent", USER_AGENT),
                ("Accept", "*/*"),
            ],
            body: &[],
        };
        Self(Exchange::new(stream, &request))
    }

    pub fn advance(&mut self, event_loop: &EventLoop, task: &Task) -> Poll<Verdict> {
        let mut parts = Vec::new();
        let outcome = self.0.advance(&mut parts, event_loop, task);
        match parts.first() {
            Some(Part::Head(head)) => Poll::Ready(match head.status {
                200..=399 => Ok(()),
                status => Err(Failure::new(
                    Code::NotReady,
                    format!("HTTP status {status}"),
                )),
            }),
            _ => outcome.map_err(|cause| Failure::new(Code::Protocol, cause)),
        }
    }
}
