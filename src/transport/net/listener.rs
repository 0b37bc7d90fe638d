//! A listening socket.

use std::fs;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::{libc, setsockopt_impl, sockopt_impl};
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, sockopt};

use super::resolve::resolve;
use super::socket::{SOCKET_FLAGS, new_socket, new_tcp_socket};
use super::socket_file::{self, socket_metadata};
use super::stream::Stream;
use crate::sys::{EventLoop, Source, Task, is_ready};
use crate::transport::address::{Address, known_ips};
use crate::verdict::Code;

const BACKLOG: i32 = 1024;

sockopt_impl!(
    DeferAccept,
    SetOnly,
    libc::IPPROTO_TCP,
    libc::TCP_DEFER_ACCEPT,
    usize
);

pub struct Listener {
    source: Source,
    /// With the port that was picked, and `unix:` before a path.
    pub name: String,
    own_file: Option<(PathBuf, (u64, u64))>,
}

impl Listener {
    /// A host name is resolved here and now, which only start-up can afford.
    pub fn bind(address: &Address, event_loop: &mut EventLoop, task: &Task) -> io::Result<Self> {
        let mut own_file = None;
        let (socket, name) = match address {
            Address::Tcp { host, port } => {
                let socket = bind_host(host, *port).map_err(|error| explain(error, *port))?;
                let name = SocketAddr::try_from(rustix::net::getsockname(&socket)?)?.to_string();
                (socket, name)
            }
            Address::Unix(path) => {
                remove_if_stale(path)?;
                let socket = bind_local(&SocketAddrUnix::new(&**path)?)?;
                own_file = inode(path).map(|inode| (path.to_path_buf(), inode));
                (socket, format!("unix:{address}"))
            }
            Address::Abstract(name) => {
                let name = SocketAddrUnix::new_abstract_name(name.as_bytes())?;
                (bind_local(&name)?, address.to_string())
            }
        };
        rustix::net::listen(&socket, BACKLOG)?;
        let source = event_loop.register(socket, task)?;
        Ok(Self {
            source,
            name,
            own_file,
        })
    }

    /// Has the kernel hold a TCP connection back until it has spoken, or for about a second. That
    /// saves a wake-up for each, and the listener works as well without.
    pub fn await_first_bytes(&self) {
        let _ = nix::sys::socket::setsockopt(&self.source.fd, DeferAccept, &1);
    }

    /// Cheaper than an `accept` that fails, which first builds a socket.
    pub fn has_backlog(&self) -> bool {
        is_ready(self.source.fd.as_fd(), PollFlags::IN, 0)
    }

    pub fn accept(&self) -> Result<OwnedFd, Errno> {
        rustix::net::accept_with(&self.source.fd, SOCKET_FLAGS)
    }
}

impl Stream {
    pub fn accepted(socket: OwnedFd, event_loop: &mut EventLoop, task: &Task) -> io::Result<Self> {
        let source = event_loop.register(socket, task)?;
        // Its first bytes are most likely there already.
        source.set_readable(true);
        task.wake();
        Ok(Self::new(source))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // A successor may have put its own socket there.
        if let Some((path, file)) = &self.own_file
            && inode(path) == Some(*file)
        {
            let _ = fs::remove_file(path);
        }
    }
}

fn explain(error: io::Error, port: u16) -> io::Error {
    match (error.kind(), crate::sys::host::ephemeral_port_note(port)) {
        (kind @ io::ErrorKind::AddrInUse, Some(note)) => {
            io::Error::new(kind, crate::text::os_error(error) + &note)
        }
        _ => error,
    }
}

fn inode(path: &Path) -> Option<(u64, u64)> {
    let file = socket_metadata(path).ok()?;
    Some((file.dev(), file.ino()))
}

fn bind_host(host: &str, port: u16) -> io::Result<OwnedFd> {
    if host.is_empty() {
        // One socket serves both families, unless the host has no IPv6.
        return match bind_ip(Ipv6Addr::UNSPECIFIED.into(), port) {
            Err(Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL | Errno::PROTONOSUPPORT) => {
                Ok(bind_ip(Ipv4Addr::UNSPECIFIED.into(), port)?)
            }
            outcome => Ok(outcome?),
        };
    }
    let ips = known_ips(host).map_or_else(|| resolve(host), Ok)?;
    Ok(bind_ip(*ips.first().ok_or(Errno::ADDRNOTAVAIL)?, port)?)
}

fn bind_ip(ip: IpAddr, port: u16) -> Result<OwnedFd, Errno> {
    let socket = new_tcp_socket(ip)?;
    if ip.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, false)?;
    }
    sockopt::set_socket_reuseaddr(&socket, true)?;
    rustix::net::bind(&socket, &SocketAddr::new(ip, port))?;
    Ok(socket)
}

fn bind_local(address: &SocketAddrUnix) -> Result<OwnedFd, Errno> {
    let socket = new_socket(AddressFamily::UNIX)?;
    rustix::net::bind(&socket, address)?;
    Ok(socket)
}

/// Removes a socket that nobody listens on, or an empty file. Anything else may matter to someone.
fn remove_if_stale(path: &Path) -> io::Result<()> {
    match socket_metadata(path) {
        Ok(_) => match socket_file::connect(&new_socket(AddressFamily::UNIX)?, path) {
            Err(Errno::CONNREFUSED) => fs::remove_file(path),
            Ok(()) | Err(Errno::AGAIN) => Err(Errno::ADDRINUSE.into()),
            Err(error) => Err(error.into()),
        },
        Err(failure) if failure.code == Code::NotASocket => match fs::metadata(path)? {
            file if file.is_file() && file.len() == 0 => fs::remove_file(path),
            _ => Err(io::Error::other(failure.text())),
        },
        Err(_) => Ok(()),
    }
}
