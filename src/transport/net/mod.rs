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
pub use dial::NO_DESCRIPTORS;
pub use listener::Listener;
pub use socket_file::{path_failure, socket_metadata};
pub use stream::Stream;
pub use tls::{LoadTls, Tls, TlsOptions};

const SOCKET_FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);

fn new_socket(family: AddressFamily) -> rustix::io::Result<OwnedFd> {
    rustix::net::socket_with(family, SocketType::STREAM, SOCKET_FLAGS, None)
}
