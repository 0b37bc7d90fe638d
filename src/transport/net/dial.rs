//! From an address to a connected stream, or to the reason why not.

use std::net::{IpAddr, SocketAddr};
use std::task::Poll;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, sockopt};

use super::resolve::{self, Lookup};
use super::socket::{new_socket, new_tcp_socket};
use super::socket_file::{self, path_failure};
use super::stream::Stream;
use crate::sys::{EventLoop, Source, Task};
use crate::text;
use crate::transport::address::{Address, known_ips};
use crate::transport::causes::NO_ANSWER;
use crate::verdict::{Code, Failure};

/// No event says that a backlog has room or that a descriptor is free again.
const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// A host's next address gets its turn after this, while the earlier ones keep trying.
const HEAD_START: Duration = Duration::from_millis(250);

/// What a connection that is not yet open is waiting for.
#[derive(Clone, Copy)]
pub enum Obstacle {
    Unresolved,
    Unconnected,
    FullBacklog,
    NoDescriptors,
    /// It is connected, but the server has not spoken.
    Silence,
}

impl Obstacle {
    /// Worded for when time runs out.
    pub fn text(self) -> &'static str {
        match self {
            Self::Unresolved => "the host name does not resolve in time",
            Self::Unconnected => "cannot connect in time",
            Self::FullBacklog => "cannot connect in time: the listener's backlog is full",
            Self::NoDescriptors => "cannot connect in time: no file descriptors are left",
            Self::Silence => NO_ANSWER,
        }
    }
}

pub struct Dial {
    address: Address,
    state: State,
    next_try: Option<Instant>,
    obstacle: Obstacle,
}

enum State {
    Starting,
    Resolving(Lookup),
    Connecting(Race),
}

/// TCP connections to the addresses of one host. The first to succeed wins.
struct Race {
    /// In reverse order.
    untried: Vec<SocketAddr>,
    pending: Vec<Source>,
    first_error: Option<Errno>,
}

impl Dial {
    pub fn new(address: Address) -> Self {
        Self {
            address,
            state: State::Starting,
            next_try: None,
            obstacle: Obstacle::Unconnected,
        }
    }

    pub fn advance(
        &mut self,
        event_loop: &mut EventLoop,
        task: &Task,
    ) -> Poll<Result<Stream, Failure>> {
        let now = event_loop.now();
        let due = self.next_try.take_if(|time| *time <= now).is_some() || self.next_try.is_none();
        let outcome = match (&mut self.state, &self.address) {
            (State::Starting, _) if !due => Ok(None),
            (State::Starting, Address::Tcp { host, port }) => {
                self.state = match known_ips(host) {
                    Some(ips) => State::Connecting(Race::new(&ips, *port)),
                    None => {
                        self.obstacle = Obstacle::Unresolved;
                        let Ok(lookup) = Lookup::start(host, event_loop, task) else {
                            self.next_try = Some(now + RETRY_PAUSE);
                            return Poll::Pending;
                        };
                        State::Resolving(lookup)
                    }
                };
                return self.advance(event_loop, task);
            }
            (State::Resolving(lookup), Address::Tcp { host, port }) => match lookup.result() {
                None => {
                    self.next_try = (!lookup.wakes_task()).then_some(now + RETRY_PAUSE);
                    Ok(None)
                }
                Some(Ok(ips)) => {
                    self.state = State::Connecting(Race::new(ips, *port));
                    (self.obstacle, self.next_try) = (Obstacle::Unconnected, None);
                    return self.advance(event_loop, task);
                }
                Some(Err(error)) => {
                    let cause = resolve::describe_failure(host, error);
                    return Poll::Ready(Err(Failure::new(Code::Missing, cause)));
                }
            },
            (State::Connecting(race), _) => {
                let outcome = race.advance(due, event_loop, task);
                let next_try = self.next_try.unwrap_or(now + HEAD_START);
                self.next_try = (!race.untried.is_empty()).then_some(next_try);
                outcome
            }
            (_, local) => connect_local(local, event_loop, task).map(Some),
        };
        match outcome {
            Ok(Some(source)) => {
                let is_path = matches!(self.address, Address::Unix(_));
                let bound = is_path.then(|| socket_file::label(&source.fd)).flatten();
                let mut stream = Stream::new(source);
                stream.bound = bound;
                Poll::Ready(Ok(stream))
            }
            Ok(None) => Poll::Pending,
            Err(error) => self.handle_error(error, now),
        }
    }

    fn handle_error(&mut self, error: Errno, now: Instant) -> Poll<Result<Stream, Failure>> {
        let fail = |code, cause: &str| Poll::Ready(Err(Failure::new(code, cause)));
        self.obstacle = match (error, &self.address) {
            (Errno::AGAIN, _) => Obstacle::FullBacklog,
            // Our own shortage says nothing about the peer, so wait for it to pass.
            (Errno::MFILE | Errno::NFILE, _) => Obstacle::NoDescriptors,
            (Errno::CONNREFUSED, Address::Unix(_)) => {
                return fail(
                    Code::Refused,
                    "connection refused; nobody listens on this stale socket",
                );
            }
            (Errno::CONNREFUSED, _) => return fail(Code::Refused, "connection refused"),
            (Errno::PROTOTYPE, _) => return fail(Code::NotASocket, "this is not a stream socket"),
            (Errno::TIMEDOUT, _) => return fail(Code::Timeout, "cannot connect in time"),
            (_, Address::Unix(path)) => {
                return Poll::Ready(Err(path_failure(path, error.into(), "no such socket")));
            }
            (Errno::ACCESS | Errno::PERM, _) => {
                let cause = text::os_error(error) + &crate::sys::host::selinux_note();
                return Poll::Ready(Err(Failure::advisory(Code::Denied, cause)));
            }
            _ => return fail(Code::Refused, &text::os_error(error)),
        };
        self.state = State::Starting;
        self.next_try = Some(now + RETRY_PAUSE);
        Poll::Pending
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next_try
    }

    pub fn obstacle(&self) -> Obstacle {
        self.obstacle
    }
}

fn connect_local(
    address: &Address,
    event_loop: &mut EventLoop,
    task: &Task,
) -> Result<Source, Errno> {
    let socket = new_socket(AddressFamily::UNIX)?;
    match address {
        Address::Unix(path) => socket_file::connect(&socket, path)?,
        Address::Abstract(name) => {
            rustix::net::connect(
                &socket,
                &SocketAddrUnix::new_abstract_name(name.as_bytes())?,
            )?;
        }
        Address::Tcp { .. } => return Err(Errno::AFNOSUPPORT),
    }
    event_loop.register(socket, task).map_err(errno)
}

impl Race {
    fn new(ips: &[IpAddr], port: u16) -> Self {
        let untried = ips
            .iter()
            .rev()
            .map(|ip| SocketAddr::new(*ip, port))
            .collect();
        Self {
            untried,
            pending: Vec::new(),
            first_error: None,
        }
    }

    fn advance(
        &mut self,
        mut start_another: bool,
        event_loop: &mut EventLoop,
        task: &Task,
    ) -> Result<Option<Source>, Errno> {
        loop {
            for source in std::mem::take(&mut self.pending) {
                match is_connected(&source) {
                    Ok(true) => return Ok(Some(source)),
                    Ok(false) => self.pending.push(source),
                    Err(error) => _ = self.first_error.get_or_insert(error),
                }
            }
            if !self.pending.is_empty() && (!start_another || self.untried.is_empty()) {
                return Ok(None);
            }
            let address = self
                .untried
                .pop()
                .ok_or(self.first_error.unwrap_or(Errno::HOSTUNREACH))?;
            match start_tcp(address, event_loop, task) {
                Ok(source) => self.pending.push(source),
                Err(error) => _ = self.first_error.get_or_insert(error),
            }
            start_another = false;
        }
    }
}

fn start_tcp(
    address: SocketAddr,
    event_loop: &mut EventLoop,
    task: &Task,
) -> Result<Source, Errno> {
    let socket = new_tcp_socket(address.ip())?;
    match rustix::net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(error) => return Err(error),
    }
    let source = event_loop.register(socket, task).map_err(errno)?;
    event_loop.await_writable(&source).map_err(errno)?;
    Ok(source)
}

fn is_connected(source: &Source) -> Result<bool, Errno> {
    sockopt::socket_error(&source.fd)??;
    let Ok(peer) = rustix::net::getpeername(&source.fd) else {
        return Ok(false);
    };
    // If nobody listens on a local port, the kernel may pick that same port as the source, and
    // then the socket connects to itself.
    if peer == Some(rustix::net::getsockname(&source.fd)?) {
        // Close with a reset, or TIME_WAIT would keep the real server off its port for a minute.
        sockopt::set_socket_linger(&source.fd, Some(Duration::ZERO))?;
        return Err(Errno::CONNREFUSED);
    }
    Ok(true)
}

fn errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
