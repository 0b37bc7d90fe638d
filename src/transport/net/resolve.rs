//! Host names. `getaddrinfo` blocks, so this is the one place with a second thread.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::sys::{EventLoop, Source, Task};

const STACK_SIZE: usize = 256 * 1024;

type Slot = Arc<OnceLock<io::Result<Vec<IpAddr>>>>;

/// A lookup cannot be cancelled, so a later one for the same host joins it.
static IN_FLIGHT: Mutex<Vec<(String, Slot)>> = Mutex::new(Vec::new());

pub struct Lookup {
    result: Slot,
    wake_up: Option<Source>,
}

impl Lookup {
    /// Fails only while this process is out of descriptors or threads.
    pub fn start(host: &str, event_loop: &mut EventLoop, task: &Task) -> io::Result<Self> {
        let mut in_flight = IN_FLIGHT.lock().unwrap_or_else(PoisonError::into_inner);
        in_flight.retain(|(_, result)| result.get().is_none());
        if let Some((_, result)) = in_flight.iter().find(|(other, _)| other == host) {
            return Ok(Self {
                result: Arc::clone(result),
                wake_up: None,
            });
        }
        let (reader, writer) = UnixStream::pair()?;
        let wake_up = Some(event_loop.register(reader.into(), task)?);
        let result = Slot::default();
        let (name, slot) = (host.to_owned(), Arc::clone(&result));
        std::thread::Builder::new()
            .stack_size(STACK_SIZE)
            .spawn(move || {
                slot.get_or_init(|| resolve(&name));
                drop(writer);
            })?;
        in_flight.push((host.into(), Arc::clone(&result)));
        Ok(Self { result, wake_up })
    }

    /// Only the task that started the thread is woken. One that joined has to ask again.
    pub fn wakes_task(&self) -> bool {
        self.wake_up.is_some()
    }

    pub fn result(&self) -> Option<&io::Result<Vec<IpAddr>>> {
        self.result.get()
    }
}

pub(super) fn describe_failure(host: &str, error: &io::Error) -> String {
    let mut cause = format!("the host name does not resolve ({error})");
    // Go and glibc go on to the next search domain, but musl does not.
    if cfg!(target_env = "musl") && !host.ends_with('.') {
        cause += "; if a DNS search domain answers \"no data\" the search ends there, \
                  so try the full name with a trailing dot";
    }
    cause
}

/// Blocks.
pub(super) fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    Ok((host, 0)
        .to_socket_addrs()?
        .map(|address| address.ip())
        .collect())
}
