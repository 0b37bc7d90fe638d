//! One HTTP/1.1 GET. Only the status is read.

use std::task::Poll;

use crate::model::Address;
use crate::model::reason::{Code, Failure, Verdict};
use crate::model::text;
use crate::sys::{EventLoop, Task};
use crate::transport::net::Stream;

const HEAD_LIMIT: usize = 64 * 1024;

pub struct Get {
    stream: Stream,
    inbox: Vec<u8>,
    outbox: Vec<u8>,
}

impl Get {
    pub fn new(stream: Stream, address: &Address, path: &str) -> Self {
        let (host, agent) = (address.authority(), crate::transport::grpc::USER_AGENT);
        let request = format!(
            "GET {path} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: {agent}\r\n\
             Accept: */*\r\nConnection: close\r\n\r\n"
        );
        Self {
            stream,
            inbox: Vec::new(),
            outbox: request.into(),
        }
    }

    pub fn advance(&mut self, event_loop: &EventLoop, task: &Task) -> Poll<Verdict> {
        let exchange = (self.stream.send(&mut self.outbox, event_loop))
            .and_then(|()| self.stream.receive(&mut self.inbox, task));
        let cause = match (read_status(&self.inbox), exchange) {
            (Ok(Some(200..=399)), _) => return Poll::Ready(Ok(())),
            (Ok(Some(status)), _) => {
                return Poll::Ready(Err(Failure::new(
                    Code::NotReady,
                    format!("HTTP status {status}"),
                )));
            }
            (Err(_), _) => "the answer is not HTTP/1.1".into(),
            (_, Err(error)) => format!("the connection broke: {}", text::os_error(error)),
            _ if self.stream.has_ended() => "the peer closed the connection".into(),
            _ if self.inbox.len() > HEAD_LIMIT => "the answer's head is over 64 KiB".into(),
            _ => return Poll::Pending,
        };
        Poll::Ready(Err(Failure::new(Code::Protocol, cause)))
    }
}

/// The final status, once its head is complete.
fn read_status(mut bytes: &[u8]) -> Result<Option<u16>, httparse::Error> {
    let room = bytes.iter().filter(|byte| **byte == b'\n').count();
    loop {
        let mut headers = vec![httparse::EMPTY_HEADER; room];
        let mut response = httparse::Response::new(&mut headers);
        match (response.parse(bytes)?, response.code) {
            (httparse::Status::Complete(length), Some(100 | 102..=199)) => {
                bytes = bytes.get(length..).unwrap_or_default();
            }
            (progress, status) => return Ok(status.filter(|_| progress.is_complete())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interim_answers_are_skipped_and_a_partial_head_waits() {
        let answer = b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\nHTTP/1.1 503 No\r\nA: b\r\n\r\n";
        for cut in 0..answer.len() {
            assert_eq!(read_status(&answer[..cut]), Ok(None), "{cut}");
        }
        assert_eq!(read_status(answer), Ok(Some(503)));
        assert!(read_status(b"SSH-2.0\r\n").is_err());
    }
}
