//! Sockets that never block.

mod dial;
mod listener;
mod resolve;
mod socket_file;
mod stream;
pub mod tls;

use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, SocketFlags, SocketType};

pub(super) use dial::Dial;
pub use listener::Listener;
pub use socket_file::{SocketFile, path_failure};
pub use stream::Stream;
pub use tls::{LoadTls, Tls, TlsOptions};

const SOCKET_FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);

fn new_socket(family: AddressFamily) -> rustix::io::Result<OwnedFd> {
    rustix::net::socket_with(family, SocketType::STREAM, SOCKET_FLAGS, None)
}
