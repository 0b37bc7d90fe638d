//! The HTTP/1.1 client. One connection carries one request, and the response comes in parts.

use std::task::Poll;

use httparse::{ParserConfig, Status};

use super::causes::{CLOSED, describe_io};
use super::net::Stream;
use crate::sys::{EventLoop, Task};

const HEAD_LIMIT: usize = 64 * 1024;
pub const NOT_HTTP: &str = "the answer is not HTTP/1.1";

/// The caller vouches that no part of the head holds a line break.
pub struct OutgoingRequest<'a> {
    pub method: &'a str,
    pub target: &'a str,
    /// `Host` among them. `Connection` and `Content-Length` are added.
    pub headers: &'a [(&'a str, &'a str)],
    pub body: &'a [u8],
}

/// A response is one head and any number of pieces of the body.
pub enum Part {
    Head(Head),
    Body(Vec<u8>),
}

pub struct Head {
    pub status: u16,
    headers: Vec<(String, String)>,
}

impl Head {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        let found = headers.find(|(other, _)| other.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// The `first` Content-Length, if it is a number and no other differs.
    fn length(&self, first: &str) -> Option<u64> {
        let agrees = |(name, value): &(String, String)| {
            !name.eq_ignore_ascii_case("content-length") || value == first
        };
        let is_clear = !first.starts_with('+') && self.headers.iter().all(agrees);
        first.parse().ok().filter(|_| is_clear)
    }
}

pub struct Exchange {
    pub stream: Stream,
    outbox: Vec<u8>,
    decoder: Decoder,
}

impl Exchange {
    pub fn new(stream: Stream, request: &OutgoingRequest<'_>) -> Self {
        let mut head = [request.method, " ", request.target, " HTTP/1.1\r\n"].concat();
        for (name, value) in request.headers {
            head += &[name, ": ", value, "\r\n"].concat();
        }
        if !request.body.is_empty() {
            head += &format!("Content-Length: {}\r\n", request.body.len());
        }
        head += "Connection: close\r\n\r\n";
        let mut outbox = head.into_bytes();
        outbox.extend_from_slice(request.body);
        Self {
            stream,
            outbox,
            decoder: Decoder::default(),
        }
    }

    /// Adds this turn's parts to `parts`, also when it fails. Ready once the response is complete.
    pub fn advance(
        &mut self,
        parts: &mut Vec<Part>,
        event_loop: &EventLoop,
        task: &Task,
    ) -> Poll<Result<(), String>> {
        let received = self.stream.receive(&mut self.decoder.inbox, task);
        self.decoder.decode(parts)?;
        if self.decoder.expects == Expects::Nothing {
            return Poll::Ready(Ok(()));
        }
        received.map_err(describe_io)?;
        if self.stream.has_ended() {
            return Poll::Ready(match self.decoder.expects {
                Expects::UntilClose => Ok(()),
                _ => Err(CLOSED.into()),
            });
        }
        let sent = self
            .stream
            .send_or_drain(&mut self.outbox, event_loop, task);
        sent.map_err(describe_io)?;
        Poll::Pending
    }
}

#[derive(Default)]
struct Decoder {
    inbox: Vec<u8>,
    expects: Expects,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Expects {
    #[default]
    Head,
    Counted(u64),
    UntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailer,
    Nothing,
}

/// How many bytes were used and what comes next, or `None` if more are needed.
type Step = Result<Option<(usize, Expects)>, &'static str>;

impl Decoder {
    fn decode(&mut self, parts: &mut Vec<Part>) -> Result<(), &'static str> {
        while let Some((used, next)) = self.step(parts)? {
            self.inbox.drain(..used);
            self.expects = next;
        }
        match self.inbox.len() > HEAD_LIMIT {
            true => Err("the answer's head is over 64 KiB"),
            false => Ok(()),
        }
    }

    fn step(&self, parts: &mut Vec<Part>) -> Step {
        const BAD_CHUNK: &str = "the answer has a malformed chunk";
        let inbox = self.inbox.as_slice();
        let mut body = |most: u64| {
            let used = most.min(inbox.len() as u64);
            parts.push(Part::Body(inbox.split_at(used as usize).0.into()));
            (used as usize, most - used)
        };
        Ok(Some(match self.expects {
            Expects::Counted(0) => (0, Expects::Nothing),
            Expects::Chunk(0) => (0, Expects::ChunkEnd),
            _ if inbox.is_empty() => return Ok(None),
            Expects::Nothing => (inbox.len(), Expects::Nothing),
            Expects::Head => return self.head(parts),
            Expects::UntilClose => (body(u64::MAX).0, Expects::UntilClose),
            Expects::Counted(left) => {
                let (used, left) = body(left);
                (used, Expects::Counted(left))
            }
            Expects::Chunk(left) => {
                let (used, left) = body(left);
                (used, Expects::Chunk(left))
            }
            Expects::ChunkEnd => match inbox {
                [b'\r'] => return Ok(None),
                [b'\r', b'\n', ..] => (2, Expects::ChunkSize),
                _ => return Err(BAD_CHUNK),
            },
            Expects::ChunkSize => match httparse::parse_chunk_size(inbox).or(Err(BAD_CHUNK))? {
                Status::Partial => return Ok(None),
                Status::Complete((used, 0)) => (used, Expects::Trailer),
                Status::Complete((used, size)) => (used, Expects::Chunk(size)),
            },
            Expects::Trailer => match (inbox, inbox.iter().position(|byte| *byte == b'\n')) {
                (_, None) => return Ok(None),
                ([b'\r', b'\n', ..] | [b'\n', ..], Some(end)) => (end + 1, Expects::Nothing),
                (_, Some(end)) => (end + 1, Expects::Trailer),
            },
        }))
    }

    fn head(&self, parts: &mut Vec<Part>) -> Step {
        let lines = self.inbox.iter().filter(|byte| **byte == b'\n').count();
        let mut headers = vec![httparse::EMPTY_HEADER; lines];
        let mut response = httparse::Response::new(&mut headers);
        let parsed = ParserConfig::default()
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_multiple_spaces_in_response_status_delimiters(true)
            .parse_response(&mut response, &self.inbox);
        let (Status::Complete(used), Some(status)) = (parsed.or(Err(NOT_HTTP))?, response.code)
        else {
            return Ok(None);
        };
        if matches!(status, 100 | 102..=199) {
            return Ok(Some((used, Expects::Head)));
        }
        let is_old = response.version == Some(0);
        let mut head = Head {
            status,
            headers: Vec::new(),
        };
        for header in response.headers {
            let value = String::from_utf8_lossy(header.value.trim_ascii());
            head.headers.push((header.name.into(), value.into()));
        }
        let next = match (
            head.header("transfer-encoding").filter(|_| !is_old),
            head.header("content-length"),
        ) {
            _ if matches!(status, 101 | 204 | 304) => Expects::Nothing,
            (Some(coding), _) if coding.eq_ignore_ascii_case("chunked") => Expects::ChunkSize,
            (Some(_), _) => return Err("the answer's Transfer-Encoding is not chunked"),
            (None, Some(length)) => Expects::Counted(
                head.length(length)
                    .ok_or("the answer's Content-Length is not one number")?,
            ),
            (None, None) => Expects::UntilClose,
        };
        parts.push(Part::Head(head));
        Ok(Some((used, next)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The status, the body, and whether the response is complete.
    fn decode(answer: &str, piece_size: usize) -> Result<(u16, String, bool), &'static str> {
        let (mut decoder, mut parts) = (Decoder::default(), Vec::new());
        for piece in answer.as_bytes().chunks(piece_size) {
            decoder.inbox.extend(piece);
            decoder.decode(&mut parts)?;
        }
        let (mut status, mut body) = (0, String::new());
        for part in parts {
            match part {
                Part::Head(head) => status = head.status,
                Part::Body(bytes) => body += str::from_utf8(&bytes).unwrap(),
            }
        }
        Ok((status, body, decoder.expects == Expects::Nothing))
    }

    #[test]
    fn any_split_gives_the_same_response() {
        for rest in [
            "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n3;x\r\ncde\r\n0\r\nA: b\r\n\r\n",
            "Content-Length: 5\r\n\r\nabcde",
            "A: b\r\n c\r\nD : e\r\nContent-Length: 5\r\n\r\nabcde",
        ] {
            let answer = format!("HTTP/1.1 103 Hints\r\nLink: x\r\n\r\nHTTP/1.1 503 No\r\n{rest}");
            for size in 1..answer.len() {
                assert_eq!(decode(&answer, size), Ok((503, "abcde".into(), true)));
                assert!(!decode(&answer[..size], size).unwrap().2, "{size}");
            }
        }
    }

    #[test]
    fn bad_framing_is_an_error() {
        assert_eq!(decode("SSH-2.0\r\n", 1), Err(NOT_HTTP));
        for rest in [
            "Transfer-Encoding: chunked\r\n\r\n1\r\nabc",
            "Transfer-Encoding: chunked\r\n\r\nxyz\r\n",
            "Transfer-Encoding: gzip\r\n\r\n",
            "Content-Length: five\r\n\r\n",
        ] {
            assert!(decode(&format!("HTTP/1.1 200 OK\r\n{rest}"), 1).is_err());
        }
    }
}
