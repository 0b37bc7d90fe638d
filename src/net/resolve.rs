//! Host names. `getaddrinfo` blocks, so this is the one place with a second thread.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::event_loop::{EventLoop, Source, Task};

/// A lookup cannot be cancelled, so those that nobody waits for any more have to be counted.
const LOOKUPS_PER_HOST: usize = 3;
const STACK_SIZE: usize = 256 * 1024;

static HOSTS_IN_FLIGHT: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub struct Lookup {
    result: Arc<OnceLock<io::Result<Vec<IpAddr>>>>,
    _wake_up: Source,
}

impl Lookup {
    /// Wakes `task` with the result. Fails while the resolver or this process is overloaded.
    pub fn start(host: &str, event_loop: &mut EventLoop, task: &Task) -> io::Result<Self> {
        let mut in_flight = hosts_in_flight();
        if in_flight.iter().filter(|other| *other == host).count() >= LOOKUPS_PER_HOST {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let (reader, writer) = UnixStream::pair()?;
        let _wake_up = event_loop.register(reader.into(), task)?;
        let result = Arc::new(OnceLock::new());
        let (name, slot) = (host.to_owned(), Arc::clone(&result));
        std::thread::Builder::new()
            .stack_size(STACK_SIZE)
            .spawn(move || {
                slot.get_or_init(|| resolve(&name));
                let mut in_flight = hosts_in_flight();
                if let Some(place) = in_flight.iter().position(|other| *other == name) {
                    in_flight.swap_remove(place);
                }
                drop(writer);
            })?;
        in_flight.push(host.into());
        Ok(Self { result, _wake_up })
    }

    pub fn result(&self) -> Option<&io::Result<Vec<IpAddr>>> {
        self.result.get()
    }
}

/// Blocks.
pub(super) fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    Ok((host, 0)
        .to_socket_addrs()?
        .map(|address| address.ip())
        .collect())
}

fn hosts_in_flight() -> MutexGuard<'static, Vec<String>> {
    HOSTS_IN_FLIGHT
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
}
