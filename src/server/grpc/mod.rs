//! A gRPC connection: h2, its streams, and the guards that h2 leaves to its caller.

use std::pin::Pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::Reason;
use h2::server::{Builder, Handshake};

use super::context::ServerContext;
use super::limits::{self, PATIENCE};
use crate::proto::health::CHECK;
use crate::sys::{EventLoop, Task, earliest};
use crate::transport::grpc::{HEADER_LIMIT, Pipe, Wire};
use crate::transport::net::Stream;

mod authority;
mod body;
mod frames;
mod health;
mod plain;
mod reflection;
mod reply;
mod rpc;

use frames::Frames;
use rpc::Rpc;

/// Streams add no more output once this much is waiting for the socket.
const BACKLOG_LIMIT: usize = 16 * 1024;
/// grpc-go pings after every reply. So up to this many bytes of acknowledgements are held back, to
/// go out with the next reply. If the client hangs up first, they are dropped.
const ACKNOWLEDGEMENTS: usize = 64;
const ACKNOWLEDGE_WITHIN: Duration = Duration::from_millis(5);
/// Frames a second that no request accounts for. Real clients send a handful.
const IDLE_FRAMES_PER_SECOND: usize = 5000;
const FRAMES_PER_REQUEST: usize = 8;

/// Measured: h2's buffers and tables, and what its slabs keep for each stream that they once held.
const CONNECTION_WEIGHT: usize = 20 * 1024;
const STREAM_WEIGHT: usize = 2560;

/// h2 keeps this many streams after resetting them, to tell their late frames from errors.
const REMEMBERED_RESETS: usize = 100;

pub struct Connection {
    wire: Wire,
    h2: H2,
    frames: Frames,
    rpcs: Vec<Rpc>,
    /// When the handshake, or the frame or header block that has begun, must be complete.
    speak_by: Option<Instant>,
    /// When the peer must have taken what is waiting for the socket.
    read_by: Option<Instant>,
    /// When acknowledgements that are waiting for a reply must leave without one.
    flush_by: Option<Instant>,
    /// The end of the current second, and the frames in it that no request accounts for.
    idle_frames: (Instant, usize),
    most_streams: usize,
    /// Streams that we ended before the client did.
    streams_cut_off: usize,
    is_going_away: bool,
    /// Whether its only request so far is a probe of the kubelet's, which sends no second one.
    is_probe: bool,
    has_hung_up: bool,
}

#[allow(
    clippy::large_enum_variant,
    reason = "the connection is boxed as a whole"
)]
enum H2 {
    Greeting(Handshake<Pipe>),
    Open(h2::server::Connection<Pipe, Bytes>),
}

impl Connection {
    pub fn new(stream: Stream, mut inbox: Vec<u8>, is_unix: bool, speak_by: Instant) -> Self {
        let mut frames = Frames::new(is_unix);
        frames.scan(&mut inbox);
        let (wire, pipe) = Wire::new(stream, inbox);
        let handshake = Builder::new()
            .max_concurrent_streams(limits::STREAMS_PER_CONNECTION as u32)
            .max_concurrent_reset_streams(REMEMBERED_RESETS)
            // h2 refuses a list of exactly this size.
            .max_header_list_size(HEADER_LIMIT + 1)
            .handshake(pipe);
        Self {
            wire,
            h2: H2::Greeting(handshake),
            frames,
            rpcs: Vec::new(),
            speak_by: Some(speak_by),
            read_by: None,
            flush_by: None,
            idle_frames: (speak_by - PATIENCE, 0),
            most_streams: 0,
            streams_cut_off: 0,
            is_going_away: false,
            is_probe: false,
            has_hung_up: false,
        }
    }

    /// Returns `None` once the connection is over.
    pub fn advance(&mut self, server: &mut ServerContext<'_>) -> Option<()> {
        if self.read_by.is_some() {
            self.flush(server)?;
        }
        // A peer that does not read is not read either, so it cannot pile up replies.
        let has_news = self.read_by.is_none() && self.receive(server)?;
        if self.wire.has_ended() {
            return None;
        }
        let mut has_output = matches!(self.h2, H2::Greeting(_));
        let is_open = self
            .advance_streams(has_news, &mut has_output, server)
            .is_some();
        self.has_hung_up = self.is_probe && self.rpcs.is_empty() && self.hang_up(server);
        if self.has_hung_up {
            return None;
        }
        let may_wait = !has_output
            && self.wire.unsent() <= ACKNOWLEDGEMENTS
            && (is_open || self.frames.has_said_goodbye);
        let flush_by = self.flush_by.unwrap_or(server.now + ACKNOWLEDGE_WITHIN);
        self.flush_by =
            Some(flush_by).filter(|time| may_wait && self.wire.unsent() > 0 && server.now < *time);
        if self.flush_by.is_none() {
            self.flush(server)?;
        }
        if !is_open {
            return None;
        }

        let own_deadline = earliest([self.speak_by, self.read_by]);
        if own_deadline.is_some_and(|deadline| deadline <= server.now)
            || self.is_flooding(server.now)
        {
            self.dismiss(server.event_loop, server.task);
            return None;
        }
        let deadlines = self.rpcs.iter().map(Rpc::deadline);
        server
            .task
            .wake_at(earliest(deadlines.chain([own_deadline, self.flush_by])));
        self.report_load(server);
        Some(())
    }

    /// Sends the answer, GOAWAY and the end of the stream together. Waiting for the kubelet to hang
    /// up would take two more wake-ups, and its own `close` would wait for them.
    fn hang_up(&mut self, server: &mut ServerContext<'_>) -> bool {
        let H2::Open(connection) = &mut self.h2 else {
            return false;
        };
        if connection.has_streams() {
            return false;
        }
        connection.abrupt_shutdown(Reason::NO_ERROR);
        let _ = connection.poll_closed(&mut server.task.context());
        self.wire.send_last(server.event_loop)
    }

    /// The socket, if it has to stay open for what the peer may still send.
    pub fn into_lingering(self) -> Option<Stream> {
        self.has_hung_up.then(|| self.wire.into_stream())
    }

    fn flush(&mut self, server: &ServerContext<'_>) -> Option<()> {
        let was_held_back = self.wire.unsent() >= BACKLOG_LIMIT;
        self.wire.send(server.event_loop).ok()?;
        let is_behind = self.wire.unsent() > 0;
        if was_held_back && !is_behind {
            server.task.yield_turn();
        }
        self.read_by = is_behind.then(|| self.read_by.unwrap_or(server.now + PATIENCE));
        Some(())
    }

    fn receive(&mut self, server: &ServerContext<'_>) -> Option<bool> {
        let has_news = self
            .wire
            .receive(server.task, &mut |bytes| self.frames.scan(bytes))
            .ok()?;
        let progress = self.frames.take_progress();
        self.idle_frames.1 += progress.frames;
        if progress.was_at_rest {
            self.speak_by = None;
        }
        if !self.frames.is_at_rest() {
            self.speak_by.get_or_insert(server.now + PATIENCE);
        }
        Some(has_news)
    }

    /// Streams only queue frames and wake the connection, so this goes round until nothing does.
    fn advance_streams(
        &mut self,
        mut must_poll: bool,
        has_output: &mut bool,
        server: &mut ServerContext<'_>,
    ) -> Option<()> {
        if server.backend.is_stopping && !std::mem::replace(&mut self.is_going_away, true) {
            let H2::Open(connection) = &mut self.h2 else {
                return None;
            };
            connection.graceful_shutdown();
            (must_poll, *has_output) = (true, true);
        }
        loop {
            if must_poll {
                self.accept_streams(server)?;
                server.task.take_wake();
            }
            let may_send = self.wire.unsent() < BACKLOG_LIMIT;
            self.rpcs.retain_mut(|rpc| {
                let is_over = rpc.advance(may_send, server).is_ready();
                self.streams_cut_off = (self.streams_cut_off
                    + usize::from(is_over && rpc.is_cut_off()))
                .min(REMEMBERED_RESETS);
                !is_over
            });
            must_poll = server.task.take_wake();
            if !must_poll {
                return Some(());
            }
            *has_output = true;
        }
    }

    fn accept_streams(&mut self, server: &mut ServerContext<'_>) -> Option<()> {
        let context = &mut server.task.context();
        loop {
            let connection = match &mut self.h2 {
                H2::Open(connection) => connection,
                H2::Greeting(handshake) => {
                    match Pin::new(handshake).poll(context) {
                        Poll::Ready(connection) => self.h2 = H2::Open(connection.ok()?),
                        Poll::Pending => return Some(()),
                    }
                    continue;
                }
            };
            let Poll::Ready(accepted) = connection.poll_accept(context) else {
                return Some(());
            };
            let (request, respond) = accepted?.ok()?;
            let agent = request.headers().get(http::header::USER_AGENT);
            let is_kubelet =
                agent.is_some_and(|agent| server.backend.monitor.note_user_agent(agent.as_bytes()));
            self.is_probe = is_kubelet
                && self.most_streams == 0
                && self.frames.has_no_settings
                && request.uri().path() == CHECK;
            let room = self.room_left(server);
            self.rpcs.push(Rpc::new(request, respond, room, server.now));
            self.most_streams = self.most_streams.max(self.rpcs.len());
            self.idle_frames.1 = self.idle_frames.1.saturating_sub(FRAMES_PER_REQUEST);
            server.load.note_request(server.now);
        }
    }

    fn room_left(&self, server: &ServerContext<'_>) -> limits::Capacity {
        let (streams, watchers) = (self.open_streams(), self.watchers());
        limits::Capacity {
            // A connection's first stream may be the kubelet's, so it always gets in.
            streams: (server.capacity.streams + server.load.streams)
                .max(1)
                .saturating_sub(streams),
            watchers: (server.capacity.watchers + server.load.watchers)
                .min(limits::WATCHERS_PER_CONNECTION)
                .saturating_sub(watchers),
        }
    }

    fn is_flooding(&mut self, now: Instant) -> bool {
        if now >= self.idle_frames.0 {
            self.idle_frames = (now + Duration::from_secs(1), 0);
        }
        self.idle_frames.1 > IDLE_FRAMES_PER_SECOND
    }

    fn report_load(&self, server: &mut ServerContext<'_>) {
        server.load.streams = self.open_streams();
        server.load.watchers = self.watchers();
        server.load.is_asking = self.rpcs.iter().any(Rpc::is_asking);
        server.load.weight = CONNECTION_WEIGHT
            + (self.most_streams + self.streams_cut_off) * STREAM_WEIGHT
            + self.rpcs.iter().map(Rpc::buffered).sum::<usize>()
            + self.frames.weight()
            + self.wire.unsent() * 2;
    }

    fn open_streams(&self) -> usize {
        self.rpcs.iter().filter(|rpc| !rpc.is_refused()).count()
    }

    fn watchers(&self) -> usize {
        self.rpcs.iter().filter(|rpc| rpc.is_watcher()).count()
    }

    /// Refuses the stream that is least missed: the newest that is not waiting for a verdict.
    pub fn shed_stream(&mut self, now: Instant) {
        let open = self.rpcs.iter_mut().filter(|rpc| !rpc.is_refused());
        if let Some(rpc) = open.max_by_key(|rpc| !rpc.is_asking()) {
            rpc.shed(now);
        }
    }

    pub fn dismiss(&mut self, event_loop: &EventLoop, task: &Task) {
        if let H2::Open(connection) = &mut self.h2 {
            // An idle client should just connect again, and a busy one should know why it failed.
            let is_idle = self.rpcs.is_empty() && self.idle_frames.1 <= IDLE_FRAMES_PER_SECOND;
            connection.abrupt_shutdown(if is_idle {
                Reason::NO_ERROR
            } else {
                Reason::ENHANCE_YOUR_CALM
            });
            let _ = connection.poll_closed(&mut task.context());
            let _ = self.wire.send(event_loop);
        }
    }
}
