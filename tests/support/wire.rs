//! HTTP/2 frames by hand, for faults that no library would commit, and for cheap load.

use std::io::{self, BufReader, Read, Write};

use super::plugin::HEALTH_CHECK;
use super::socket::{Address, Socket};

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
pub const HEALTH_WATCH: &str = "/grpc.health.v1.Health/Watch";
pub const SERVING: [u8; 7] = [0, 0, 0, 0, 2, 8, 1];
pub const NOT_SERVING: [u8; 7] = [0, 0, 0, 0, 2, 8, 2];

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
pub const CONTINUATION: u8 = 9;

pub const END_STREAM: u8 = 1;
pub const ACK: u8 = 1;
pub const END_HEADERS: u8 = 4;

#[derive(Debug)]
pub struct Frame {
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
    pub payload: Vec<u8>,
}

impl Frame {
    pub fn read(reader: &mut impl Read) -> io::Result<Self> {
        let mut head = [0; 9];
        reader.read_exact(&mut head)?;
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        reader.read_exact(&mut payload)?;
        Ok(Self {
            kind: head[3],
            flags: head[4],
            stream: u32::from_be_bytes([head[5], head[6], head[7], head[8]]),
            payload,
        })
    }

    pub fn ends_stream(&self) -> bool {
        self.kind == RST_STREAM
            || matches!(self.kind, DATA | HEADERS) && self.flags & END_STREAM != 0
    }
}

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

pub fn grpc_frame(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

/// HPACK literals that leave the tables alone.
pub fn header_block(fields: &[(&str, &str)]) -> Vec<u8> {
    let mut block = Vec::new();
    for (name, value) in fields {
        block.push(0);
        for text in [name, value] {
            block.push(text.len().min(127) as u8);
            if let Some(rest) = text.len().checked_sub(127) {
                prost::encoding::encode_varint(rest as u64, &mut block);
            }
            block.extend(text.bytes());
        }
    }
    block
}

pub fn request_fields(path: &str) -> Vec<(&str, &str)> {
    vec![
        (":method", "POST"),
        (":scheme", "http"),
        (":path", path),
        (":authority", "localhost"),
        ("content-type", "application/grpc"),
        ("te", "trailers"),
    ]
}

pub fn headers(stream: u32, flags: u8, fields: &[(&str, &str)]) -> Vec<u8> {
    frame(HEADERS, END_HEADERS | flags, stream, &header_block(fields))
}

/// A whole request with an empty message.
pub fn request(stream: u32, fields: &[(&str, &str)]) -> Vec<u8> {
    let data = frame(DATA, END_STREAM, stream, &grpc_frame(&[]));
    [headers(stream, 0, fields), data].concat()
}

pub fn cancel(stream: u32) -> Vec<u8> {
    frame(RST_STREAM, 0, stream, &8u32.to_be_bytes())
}

/// What a client says first, with a connection window that never runs out.
pub fn greeting() -> Vec<u8> {
    let window = frame(WINDOW_UPDATE, 0, 0, &(1u32 << 30).to_be_bytes());
    [PREFACE, &frame(SETTINGS, 0, 0, &[]), &window].concat()
}

/// The client's end of a connection.
pub struct Wire {
    reader: BufReader<Socket>,
    next_stream: u32,
}

impl Wire {
    #[track_caller]
    pub fn connect(address: &Address) -> Self {
        let mut wire = Self {
            reader: BufReader::new(address.connect()),
            next_stream: 1,
        };
        wire.send(&greeting());
        wire
    }

    pub fn socket(&self) -> &Socket {
        self.reader.get_ref()
    }

    #[track_caller]
    pub fn send(&mut self, bytes: &[u8]) {
        self.socket().write_all(bytes).unwrap();
    }

    pub fn new_stream(&mut self) -> u32 {
        self.next_stream += 2;
        self.next_stream - 2
    }

    /// Sends `count` equal requests in one write, and gives their streams.
    #[track_caller]
    pub fn call(&mut self, path: &str, count: usize) -> Vec<u32> {
        self.call_with(path, &[], count)
    }

    /// As [`Self::call`], with this message in each request.
    #[track_caller]
    pub fn call_with(&mut self, path: &str, message: &[u8], count: usize) -> Vec<u32> {
        let streams: Vec<_> = (0..count).map(|_| self.new_stream()).collect();
        let (fields, body) = (request_fields(path), grpc_frame(message));
        let whole = |&id: &u32| [headers(id, 0, &fields), frame(DATA, END_STREAM, id, &body)];
        let requests: Vec<_> = streams.iter().flat_map(whole).collect();
        self.send(&requests.concat());
        streams
    }

    /// The message that answers one Check.
    #[track_caller]
    pub fn check(&mut self) -> Option<Vec<u8>> {
        let streams = self.call(HEALTH_CHECK, 1);
        self.first_messages(&streams).remove(0)
    }

    /// The first message on each of these streams, or `None` for one that ended without any.
    #[track_caller]
    pub fn first_messages(&mut self, streams: &[u32]) -> Vec<Option<Vec<u8>>> {
        let mut messages = vec![None; streams.len()];
        let mut waiting = streams.to_vec();
        while !waiting.is_empty() {
            let frame = self.receive().expect("connection lost");
            let is_message = frame.kind == DATA && !frame.payload.is_empty();
            if waiting.contains(&frame.stream) && (is_message || frame.ends_stream()) {
                waiting.retain(|&stream| stream != frame.stream);
                let index = streams.iter().position(|&id| id == frame.stream).unwrap();
                messages[index] = is_message.then_some(frame.payload);
            }
        }
        messages
    }

    /// Returns the frames that came before the server had read all that was sent so far.
    #[track_caller]
    pub fn round_trip(&mut self) -> Vec<Frame> {
        self.send(&frame(PING, 0, 0, &[0; 8]));
        let frames = std::iter::repeat_with(|| self.receive().expect("connection lost"));
        frames.take_while(|frame| frame.kind != PING).collect()
    }

    /// Waits until the server has acted on all that was sent, none of which it may answer yet.
    #[track_caller]
    pub fn settle(&mut self) {
        // Twice, as a ping may be answered ahead of the requests that came with it.
        for _ in 0..2 {
            let frames = self.round_trip();
            assert!(!frames.iter().any(Frame::ends_stream), "{frames:?}");
        }
    }

    /// The next frame. Settings are acknowledged.
    pub fn receive(&mut self) -> io::Result<Frame> {
        let received = Frame::read(&mut self.reader)?;
        if received.kind == SETTINGS && received.flags & ACK == 0 {
            self.socket().write_all(&frame(SETTINGS, ACK, 0, &[]))?;
        }
        Ok(received)
    }
}
