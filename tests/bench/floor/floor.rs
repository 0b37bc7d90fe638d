//! The benchmark's floor: the system calls of one DRA check, with canned bytes.
//!
//! It knows where a frame ends and nothing else of HTTP/2. It takes one caller at a time, and says
//! SERVING whatever the plugin replies, so it is a yardstick and no health server.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs};

use mio::net::{TcpListener, UnixStream};
use mio::{Events, Interest, Poll, Token};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::SendFlags;

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const ACK: u8 = 1;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
/// grpc-go sends this ping with each reply, to size its window.
const WINDOW_PING: [u8; 8] = [2, 4, 16, 16, 9, 14, 7, 7];
/// As in plugprobe, an older connection to the plugin is replaced.
const CONNECTION_LIFE: Duration = Duration::from_secs(1);

const LISTENER: Token = Token(0);
const CALLER: Token = Token(1);

fn main() -> io::Result<()> {
    let arguments: Vec<String> = env::args().collect();
    let [_, _, address, _, root, _, driver] = arguments.as_slice() else {
        let usage = "usage: floor --listen ADDRESS --kubelet-root FOLDER --driver-name NAME";
        return Err(io::Error::other(usage));
    };
    let mut calls = [
        Call::new(
            Token(2),
            format!("{root}/plugins_registry/{driver}-reg.sock"),
            "/pluginregistration.Registration/GetInfo",
        ),
        Call::new(
            Token(3),
            format!("{root}/plugins/{driver}/dra.sock"),
            "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodePrepareResources",
        ),
    ];
    let greeting = [frame(SETTINGS, 0, 0, b""), frame(SETTINGS, ACK, 0, b"")].concat();
    let serving = [
        frame(HEADERS, END_HEADERS, 1, b"\x88\x0f\x10\x10application/grpc"),
        frame(DATA, 0, 1, &[0, 0, 0, 0, 2, 8, 1]),
        frame(
            HEADERS,
            END_HEADERS | END_STREAM,
            1,
            b"\0\x0bgrpc-status\x010",
        ),
        frame(GOAWAY, 0, 0, &[0, 0, 0, 1, 0, 0, 0, 0]),
    ]
    .concat();

    let mut reader = Reader::new()?;
    let mut listener = TcpListener::bind(address.parse().map_err(io::Error::other)?)?;
    reader.watch(&mut listener, LISTENER)?;
    eprintln!("listening on {}", listener.local_addr()?);
    let mut lingering = None;
    loop {
        reader.wait(LISTENER)?;
        drop(lingering.take());
        let (mut caller, _) = listener.accept()?;
        reader.watch(&mut caller, CALLER)?;
        let mut more = [PollFd::new(&listener, PollFlags::IN)];
        reader.ready[LISTENER.0] = rustix::event::poll(&mut more, Some(&Timespec::default()))? > 0;

        reader.read_until(&mut caller, CALLER, PREFACE.len(), |kind, _| {
            kind == SETTINGS
        })?;
        caller.write_all(&greeting)?;
        reader.read_until(&mut caller, CALLER, 0, ends_stream)?;
        for call in &mut calls {
            call.make(&mut reader)?;
        }
        rustix::net::send(&caller, &serving, SendFlags::MORE)?;
        reader.poll.registry().deregister(&mut caller)?;
        caller.shutdown(Shutdown::Write)?;
        lingering = Some(caller);
    }
}

/// One of the two calls, and its connection to the plugin.
struct Call {
    token: Token,
    socket: PathBuf,
    header_block: Vec<u8>,
    connection: Option<(UnixStream, Instant)>,
    stream_id: u32,
    output: Vec<u8>,
}

impl Call {
    fn new(token: Token, socket: String, method: &str) -> Self {
        // POST, http, the authority and the path; then the content type.
        let before = b"\x83\x86\x01\x09localhost\x04";
        let after = b"\x0f\x10\x10application/grpc";
        Self {
            token,
            socket: socket.into(),
            header_block: [before, &[method.len() as u8][..], method.as_bytes(), after].concat(),
            connection: None,
            stream_id: 1,
            output: Vec::new(),
        }
    }

    fn make(&mut self, reader: &mut Reader) -> io::Result<()> {
        fs::metadata(&self.socket)?;
        let output = &mut self.output;
        output.clear();
        self.connection
            .take_if(|(_, made)| made.elapsed() > CONNECTION_LIFE);
        let (stream, _) = match &mut self.connection {
            Some(kept) => {
                self.stream_id += 2;
                push_frame(output, PING, ACK, 0, &WINDOW_PING);
                kept
            }
            none => {
                let mut stream = UnixStream::connect(&self.socket)?;
                reader.watch(&mut stream, self.token)?;
                self.stream_id = 1;
                output.extend_from_slice(PREFACE);
                push_frame(output, SETTINGS, 0, 0, b"");
                push_frame(output, SETTINGS, ACK, 0, b"");
                push_frame(output, WINDOW_UPDATE, 0, 0, &(1u32 << 30).to_be_bytes());
                none.insert((stream, Instant::now()))
            }
        };
        push_frame(
            output,
            HEADERS,
            END_HEADERS,
            self.stream_id,
            &self.header_block,
        );
        push_frame(output, DATA, END_STREAM, self.stream_id, &[0; 5]);
        stream.write_all(output)?;
        reader.read_until(stream, self.token, 0, ends_stream)
    }
}

/// Waits as an event loop would, and reads only from a socket that has something.
struct Reader {
    poll: Poll,
    events: Events,
    ready: [bool; 4],
    closed: [bool; 4],
    input: [u8; 4096],
}

impl Reader {
    fn new() -> io::Result<Self> {
        Ok(Self {
            poll: Poll::new()?,
            events: Events::with_capacity(4),
            ready: [false; 4],
            closed: [false; 4],
            input: [0; 4096],
        })
    }

    fn watch(&mut self, socket: &mut impl mio::event::Source, token: Token) -> io::Result<()> {
        (self.ready[token.0], self.closed[token.0]) = (false, false);
        let registry = self.poll.registry();
        registry.register(socket, token, Interest::READABLE)
    }

    fn wait(&mut self, token: Token) -> io::Result<()> {
        while !self.ready[token.0] && !self.closed[token.0] {
            match self.poll.poll(&mut self.events, None) {
                // strace interrupts it when it attaches.
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result?,
            }
            for event in &self.events {
                self.ready[event.token().0] = true;
                self.closed[event.token().0] |= event.is_read_closed();
            }
        }
        self.ready[token.0] = false;
        Ok(())
    }

    /// Reads up to a frame whose type and flags satisfy `is_last`. The first starts at `offset`.
    fn read_until(
        &mut self,
        socket: &mut impl Read,
        token: Token,
        mut offset: usize,
        is_last: fn(u8, u8) -> bool,
    ) -> io::Result<()> {
        let (mut filled, mut found) = (0, false);
        while !found || offset != filled {
            self.wait(token)?;
            filled += match socket.read(&mut self.input[filled..]) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                result => result?,
            };
            while let Some(&[_, high, low, kind, flags, ..]) = self.input.get(offset..filled) {
                offset += 9 + usize::from(u16::from_be_bytes([high, low]));
                found |= is_last(kind, flags);
            }
        }
        Ok(())
    }
}

fn ends_stream(kind: u8, flags: u8) -> bool {
    matches!(kind, DATA | HEADERS) && flags & END_STREAM != 0
}

fn frame(kind: u8, flags: u8, stream_id: u32, payload: &[u8]) -> Vec<u8> {
    let mut output = Vec::new();
    push_frame(&mut output, kind, flags, stream_id, payload);
    output
}

fn push_frame(output: &mut Vec<u8>, kind: u8, flags: u8, stream_id: u32, payload: &[u8]) {
    output.extend_from_slice(&[0, 0, payload.len() as u8, kind, flags]);
    output.extend_from_slice(&stream_id.to_be_bytes());
    output.extend_from_slice(payload);
}
