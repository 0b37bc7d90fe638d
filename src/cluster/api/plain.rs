//! HTTP/1.1, which is all that `kubectl proxy` speaks. One connection carries one request.

use std::task::Poll;

use httparse::Status;

use super::{ApiServer, Arrival, Request, retry_after};
use crate::model::text;
use crate::sys::{EventLoop, Task};
use crate::transport::grpc::{HEADER_LIMIT, USER_AGENT};
use crate::transport::net::Stream;

pub struct Plain {
    stream: Stream,
    outbox: Vec<u8>,
    decoder: Decoder,
}

impl Plain {
    pub fn new(stream: Stream, server: &ApiServer, request: &Request) -> Self {
        stream.keep_alive();
        let Request {
            target,
            accept,
            body,
            ..
        } = request;
        let (method, rest) = match body {
            Some(body) => (
                "POST",
                format!(
                    "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                ),
            ),
            None => ("GET", "\r\n".into()),
        };
        let (host, prefix) = (server.address.authority(), &server.prefix);
        let outbox = format!(
            "{method} {prefix}{target} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: {USER_AGENT}\r\n\
             Accept: {accept}\r\nConnection: close\r\n{rest}"
        );
        Self {
            stream,
            outbox: outbox.into(),
            decoder: Decoder::default(),
        }
    }

    pub fn advance(
        &mut self,
        arrivals: &mut Vec<Arrival>,
        event_loop: &EventLoop,
        task: &Task,
    ) -> Poll<Result<(), String>> {
        (self.stream.send(&mut self.outbox, event_loop))
            .and_then(|()| self.stream.receive(&mut self.decoder.inbox, task))
            .map_err(|error| format!("the connection broke: {}", text::os_error(error)))?;
        self.decoder.decode(arrivals)?;
        match self.decoder.expects {
            Expects::Nothing => Poll::Ready(Ok(())),
            _ if !self.stream.has_ended() => Poll::Pending,
            Expects::UntilClose => Poll::Ready(Ok(())),
            _ => Poll::Ready(Err("the peer closed the connection".into())),
        }
    }
}

#[derive(Default)]
struct Decoder {
    inbox: Vec<u8>,
    expects: Expects,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Expects {
    #[default]
    Head,
    Counted(u64),
    UntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Nothing,
}

impl Decoder {
    fn decode(&mut self, arrivals: &mut Vec<Arrival>) -> Result<(), String> {
        while let Some((used, next)) = self
            .step(arrivals)
            .map_err(|()| "the answer is not HTTP/1.1; should the URL be https://?")?
        {
            self.inbox.drain(..used);
            self.expects = next;
        }
        match self.inbox.len() > HEADER_LIMIT as usize {
            true => Err("the answer's head is over 16 KiB".into()),
            false => Ok(()),
        }
    }

    /// How many bytes were used and what comes next, or `None` if more are needed.
    fn step(&self, arrivals: &mut Vec<Arrival>) -> Result<Option<(usize, Expects)>, ()> {
        let mut body = |most: u64| {
            let bytes: Vec<u8> = self
                .inbox
                .iter()
                .take(most.try_into().unwrap_or(usize::MAX))
                .copied()
                .collect();
            let used = bytes.len();
            arrivals.push(Arrival::Body(bytes.into()));
            used
        };
        Ok(match self.expects {
            Expects::Counted(0) => Some((0, Expects::Nothing)),
            Expects::Chunk(0) => Some((0, Expects::ChunkEnd)),
            Expects::Nothing => None,
            _ if self.inbox.is_empty() => None,
            Expects::Head => return self.head(arrivals),
            Expects::UntilClose => Some((body(u64::MAX), Expects::UntilClose)),
            Expects::Counted(left) => {
                Some(body(left)).map(|used| (used, Expects::Counted(left - used as u64)))
            }
            Expects::Chunk(left) => {
                Some(body(left)).map(|used| (used, Expects::Chunk(left - used as u64)))
            }
            Expects::ChunkEnd => (self.inbox.len() >= 2).then_some((2, Expects::ChunkSize)),
            Expects::ChunkSize => match httparse::parse_chunk_size(&self.inbox).map_err(drop)? {
                Status::Partial => None,
                Status::Complete((used, 0)) => Some((used, Expects::Nothing)),
                Status::Complete((used, size)) => Some((used, Expects::Chunk(size))),
            },
        })
    }

    fn head(&self, arrivals: &mut Vec<Arrival>) -> Result<Option<(usize, Expects)>, ()> {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut response = httparse::Response::new(&mut headers);
        let Status::Complete(used) = response.parse(&self.inbox).map_err(drop)? else {
            return Ok(None);
        };
        let header = |name: &str| {
            response
                .headers
                .iter()
                .find(|header| header.name.eq_ignore_ascii_case(name))
        };
        let retry_after = header("retry-after").and_then(|header| retry_after(header.value));
        arrivals.push(Arrival::Head {
            status: response.code.ok_or(())?,
            retry_after,
        });
        let next = match (header("transfer-encoding"), header("content-length")) {
            (Some(_), _) => Expects::ChunkSize,
            (None, Some(length)) => Expects::Counted(
                String::from_utf8_lossy(length.value)
                    .parse()
                    .map_err(drop)?,
            ),
            (None, None) => Expects::UntilClose,
        };
        Ok(Some((used, next)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_split_gives_the_same_body() {
        for rest in [
            "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n3;x\r\ncde\r\n0\r\n\r\n",
            "Content-Length: 5\r\n\r\nabcde",
        ] {
            let answer = format!("HTTP/1.1 200 OK\r\n{rest}");
            for size in 1..answer.len() {
                let (mut decoder, mut arrivals) = (Decoder::default(), Vec::new());
                for piece in answer.as_bytes().chunks(size) {
                    decoder.inbox.extend(piece);
                    decoder.decode(&mut arrivals).unwrap();
                }
                let bodies = arrivals.iter().filter_map(|arrival| match arrival {
                    Arrival::Body(bytes) => Some(bytes.to_vec()),
                    _ => None,
                });
                assert_eq!(
                    (bodies.collect::<Vec<_>>().concat(), decoder.expects),
                    (b"abcde".to_vec(), Expects::Nothing)
                );
            }
        }
    }
}
