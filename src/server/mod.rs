//! Listeners and their connections.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::sys::{EventLoop, Task, Token};
use crate::text;
use crate::transport::Address;
use crate::transport::net::{Listener, Stream};

mod backend;
mod connection;
mod context;
mod grpc;
mod http;
mod limits;
pub mod livenessprobe;
mod metrics;
pub mod page;
mod snapshot;
mod status;
mod systemd;

pub use backend::Backend;
use connection::Connection;
use limits::{Capacity, Eviction, Load};
pub use status::EXIT_CODE_HEADER;
pub use systemd::{Systemd, Watchdog};

/// New connections get to speak before more of them can push them out.
const ACCEPTS_PER_TURN: usize = 16;
/// No event says that descriptors are free again.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Standard streams, the poll, signals, and systemd.
const OWN_DESCRIPTORS: usize = 16;
const DESCRIPTORS_PER_CHECK: usize = 4;
/// More checks than this take turns.
const RESERVED_CHECKS: usize = 64;

pub struct Server {
    pub backend: Backend,
    listeners: Vec<Listening>,
    connections: Vec<Connection>,
    /// Sockets that have sent their last. They are closed when the next caller comes: closing at
    /// once would answer the peer's own farewell with a reset.
    lingering: Vec<Stream>,
    /// The limit on open descriptors, as last read.
    descriptors: usize,
    /// Given that limit, how many of them the server must leave to the jobs.
    pub reserved_for_jobs: Box<dyn Fn(usize) -> usize>,
}

struct Listening {
    listener: Listener,
    task: Task,
    is_unix: bool,
}

impl Server {
    pub fn new(backend: Backend) -> Self {
        let limit = getrlimit(Resource::Nofile);
        // With the lower limit there is only less room for clients.
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: limit.maximum,
                ..limit
            },
        );
        let mut server = Self {
            backend,
            listeners: Vec::new(),
            connections: Vec::new(),
            lingering: Vec::new(),
            descriptors: 0,
            reserved_for_jobs: Box::new(|_| 0),
        };
        server.read_descriptor_limit();
        server
    }

    /// Returns the address as it was bound.
    pub fn listen(
        &mut self,
        address: &Address,
        event_loop: &mut EventLoop,
    ) -> Result<String, String> {
        let task = event_loop.task();
        let listener = Listener::bind(address, event_loop, &task)
            .map_err(|error| format!("cannot listen on {address}: {}", text::os_error(error)))?;
        listener.await_first_bytes();
        let name = listener.name.clone();
        self.listeners.push(Listening {
            listener,
            task,
            is_unix: !matches!(address, Address::Tcp { .. }),
        });
        Ok(name)
    }

    pub fn advance(&mut self, token: Token, event_loop: &mut EventLoop) {
        if let Some(index) = self
            .connections
            .iter()
            .position(|connection| connection.token() == token)
        {
            self.advance_connection(index, event_loop);
        } else if let Some(index) = self
            .listeners
            .iter()
            .position(|listening| listening.task.token() == token)
        {
            self.accept(index, event_loop);
        }
    }

    fn advance_connection(&mut self, index: usize, event_loop: &mut EventLoop) {
        let room = Capacity::left_by(self.loads());
        let connection = self.connections.get_mut(index);
        if !connection
            .is_some_and(|connection| connection.advance(&mut self.backend, room, event_loop))
        {
            let over = self.connections.swap_remove(index);
            return self.lingering.extend(over.into_lingering());
        }
        if let Some(fullest) =
            limits::over_streams(self.loads()).and_then(|index| self.connections.get_mut(index))
        {
            fullest.shed_stream(event_loop.now());
        }
        while let Some(heaviest) = limits::over_memory(self.loads()) {
            self.evict(heaviest, "memory", event_loop);
        }
    }

    fn accept(&mut self, index: usize, event_loop: &mut EventLoop) {
        self.lingering.clear();
        for accepted in 0..ACCEPTS_PER_TURN {
            let Some(listening) = self.listeners.get(index) else {
                return;
            };
            if accepted > 0 && !listening.listener.has_backlog() {
                return;
            }
            let is_full = self.connections.len() >= self.max_connections();
            let eviction = is_full.then(|| self.eviction(event_loop.now())).flatten();
            if let Some(Eviction::Wait(until)) = eviction {
                return listening.task.wake_at(Some(until));
            }
            match listening.listener.accept() {
                Ok(socket) => {
                    let is_unix = listening.is_unix;
                    self.make_room(eviction, event_loop);
                    self.admit(socket, index, is_unix, event_loop);
                }
                Err(Errno::AGAIN) => return,
                Err(Errno::INTR | Errno::CONNABORTED) => {}
                Err(_) => {
                    listening
                        .task
                        .wake_at(Some(event_loop.now() + ACCEPT_PAUSE));
                    return self.free_descriptors(event_loop);
                }
            }
        }
        self.listeners
            .get(index)
            .inspect(|listening| listening.task.yield_turn());
    }

    fn admit(
        &mut self,
        socket: OwnedFd,
        listener: usize,
        is_unix: bool,
        event_loop: &mut EventLoop,
    ) {
        let task = event_loop.task();
        if let Ok(stream) = Stream::accepted(socket, event_loop, &task) {
            self.connections.push(Connection::new(
                stream,
                listener,
                is_unix,
                task,
                event_loop.now(),
            ));
        }
    }

    /// The limit has been lowered, or something else holds more than was allowed for.
    fn free_descriptors(&mut self, event_loop: &EventLoop) {
        self.read_descriptor_limit();
        (0..self.descriptor_reserve())
            .for_each(|_| self.make_room(self.eviction(event_loop.now()), event_loop));
    }

    fn eviction(&self, now: Instant) -> Option<Eviction> {
        limits::choose_eviction(self.loads(), now)
            .filter(|_| self.connections.len() > limits::ALWAYS_KEPT)
    }

    fn make_room(&mut self, eviction: Option<Eviction>, event_loop: &EventLoop) {
        if let Some(Eviction::Close(index)) = eviction {
            self.evict(index, "connections", event_loop);
        }
    }

    fn evict(&mut self, index: usize, limit: &str, event_loop: &EventLoop) {
        log::debug!("closing a connection: the limit on {limit} is reached");
        self.connections.swap_remove(index).dismiss(event_loop);
    }

    fn read_descriptor_limit(&mut self) {
        let limit = getrlimit(Resource::Nofile).current;
        self.descriptors = limit
            .and_then(|limit| limit.try_into().ok())
            .unwrap_or(usize::MAX);
    }

    fn max_connections(&self) -> usize {
        let taken = (self.reserved_for_jobs)(self.descriptors);
        let free = (self.descriptors.saturating_sub(taken))
            .saturating_sub(self.listeners.len() + self.descriptor_reserve());
        free.min(limits::CONNECTIONS)
    }

    /// Clients may not take these: a check that cannot connect would be a false "dead".
    fn descriptor_reserve(&self) -> usize {
        let checks = self.backend.monitor.engine().records().count();
        OWN_DESCRIPTORS + DESCRIPTORS_PER_CHECK * checks.min(RESERVED_CHECKS)
    }

    fn loads(&self) -> impl Iterator<Item = &Load> + Clone {
        self.connections.iter().map(|connection| &connection.load)
    }

    /// Stops accepting, and has every connection wind down. Answers are due by `cut_off`.
    pub fn stop(&mut self, cut_off: Instant) {
        self.listeners.clear();
        self.backend.is_stopping = true;
        self.backend.monitor.stop(cut_off);
        self.connections.iter().for_each(Connection::wake);
    }

    pub fn has_connections(&self) -> bool {
        !self.connections.is_empty()
    }
}
