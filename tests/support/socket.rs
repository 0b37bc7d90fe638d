//! Addresses, and listeners that hand each connection to a function.

use std::fs::{self, File};
use std::io::{self, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, thread};

use super::{PATIENCE, os};

/// A stream of either family: reads, writes and time-outs are the same calls for both.
pub type Socket = UnixStream;

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Address {
    pub fn parse(text: &str) -> Self {
        match text.strip_prefix("unix:") {
            Some(path) => Self::Unix(path.into()),
            None => Self::Tcp(text.parse().expect(text)),
        }
    }

    pub fn port(&self) -> u16 {
        match self {
            Self::Tcp(address) => address.port(),
            Self::Unix(_) => panic!("{self} has no port"),
        }
    }

    #[track_caller]
    pub fn connect(&self) -> Socket {
        self.try_connect().expect("cannot connect")
    }

    pub fn try_connect(&self) -> io::Result<Socket> {
        let socket = match self {
            Self::Unix(path) => UnixStream::connect(path)?,
            Self::Tcp(address) => {
                let stream = TcpStream::connect_timeout(address, PATIENCE)?;
                stream.set_nodelay(true)?;
                OwnedFd::from(stream).into()
            }
        };
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        Ok(socket)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(formatter),
            Self::Unix(path) => write!(formatter, "unix:{}", path.display()),
        }
    }
}

/// Any free port on the IPv4 loopback.
pub fn loopback() -> Address {
    Address::parse("127.0.0.1:0")
}

pub fn has_ipv6() -> bool {
    TcpListener::bind("[::1]:0").is_ok()
}

/// Guards the part of a test that needs IPv6.
pub fn can_test_ipv6() -> bool {
    if !has_ipv6() {
        super::skip("there is no IPv6 loopback");
    }
    has_ipv6()
}

/// A listening socket on which nobody accepts yet.
pub struct Bound {
    pub socket: OwnedFd,
    address: Address,
}

impl Bound {
    /// Bound at `path` itself, which the kernel's table of sockets then shows.
    pub fn in_place(path: &Path) -> Self {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let _ = fs::remove_file(path);
        Self {
            socket: UnixListener::bind(path).unwrap().into(),
            address: Address::Unix(path.into()),
        }
    }

    pub fn new(address: Address) -> Self {
        let (socket, address) = match address {
            Address::Unix(ref path) => (bind(path).into(), address),
            Address::Tcp(wanted) => {
                let listener = TcpListener::bind(wanted).unwrap();
                let chosen = listener.local_addr().unwrap();
                (listener.into(), Address::Tcp(chosen))
            }
        };
        Self { socket, address }
    }
}

/// Dropping it looks like the death of a process: connections end, and a socket file stays.
pub struct Listener {
    pub address: Address,
    socket: OwnedFd,
    connections: Arc<Mutex<Vec<Socket>>>,
    acceptor: Option<thread::JoinHandle<()>>,
}

impl Listener {
    /// A connection stays open until it is shut down, even if `handle` drops it.
    pub fn accept(bound: Bound, mut handle: impl FnMut(Socket) + Send + 'static) -> Self {
        let Bound { socket, address } = bound;
        let connections = Arc::<Mutex<Vec<Socket>>>::default();
        let (listener, open) = (socket.try_clone().unwrap(), connections.clone());
        let acceptor = thread::spawn(move || {
            while let Ok(connection) = os::accept(&listener).map(Socket::from) {
                let mut open = open.lock().unwrap();
                open.retain(|socket| !os::is_hung_up(socket));
                open.push(connection.try_clone().unwrap());
                drop(open);
                handle(connection);
            }
        });
        Self {
            address,
            socket,
            connections,
            acceptor: Some(acceptor),
        }
    }

    /// Runs `talk` on a thread for each connection, and then hangs up.
    pub fn talking(
        address: Address,
        talk: impl Fn(&mut Socket) -> io::Result<()> + Clone + Send + 'static,
    ) -> Self {
        Self::accept(Bound::new(address), move |mut socket| {
            let talk = talk.clone();
            thread::spawn(move || {
                // The other end may leave at any moment; what it made of us is the test's matter.
                let _ = talk(&mut socket);
                os::shut_down(&socket);
            });
        })
    }

    /// Accepts, and never says a word.
    pub fn silent(address: Address) -> Self {
        Self::accept(Bound::new(address), drop)
    }

    pub fn has_callers(&self) -> bool {
        let connections = self.connections.lock().unwrap();
        connections.iter().any(|socket| !os::is_hung_up(socket))
    }

    pub fn stop_listening(&self) {
        os::shut_down(&self.socket);
    }

    pub fn close_connections(&self) {
        for socket in self.connections.lock().unwrap().drain(..) {
            os::shut_down(&socket);
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        os::shut_down(&self.socket);
        if let Some(acceptor) = self.acceptor.take() {
            acceptor.join().unwrap();
        }
        self.close_connections();
    }
}

/// Puts a listening socket at `path` in one step, whatever the path's length or what was there.
fn bind(path: &Path) -> UnixListener {
    let parent = path.parent().unwrap();
    fs::create_dir_all(parent).unwrap();
    let directory = File::open(parent).unwrap();
    let short = format!("/proc/self/fd/{0}/.new-{0}", directory.as_raw_fd());
    let listener = UnixListener::bind(&short).unwrap();
    fs::rename(short, path).unwrap();
    listener
}

/// Leaves a socket file that nobody listens on.
pub fn leave_stale(path: &Path) {
    os::shut_down(&bind(path));
}

/// A loopback port that refuses connections, and that nobody else can take meanwhile.
pub fn closed_port() -> (tokio::net::TcpSocket, Address) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = Address::Tcp(socket.local_addr().unwrap());
    (socket, address)
}

/// What arrives until the other end closes or resets the connection, which it must.
#[track_caller]
pub fn read_until_closed(socket: &mut Socket) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Err(error) = socket.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset, "still open");
    }
    bytes
}

/// Must be called inside the runtime.
pub fn into_async(socket: Socket) -> tokio::net::UnixStream {
    socket.set_nonblocking(true).unwrap();
    tokio::net::UnixStream::from_std(socket).unwrap()
}
