//! SIGTERM and SIGINT as loop events. Process 1 gets neither unless it has a handler.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};

use super::event_loop::{EventLoop, Source};
use super::task::Task;
use crate::text;

pub struct Signals {
    received: Arc<AtomicUsize>,
    _wake_up: Source,
}

impl Signals {
    /// Either signal wakes `task`.
    pub fn catch(event_loop: &mut EventLoop, task: &Task) -> Result<Self, String> {
        let mut install = || -> io::Result<Self> {
            let received = Arc::default();
            let (reader, writer) = UnixStream::pair()?;
            for signal in [SIGTERM, SIGINT] {
                signal_hook::flag::register_usize(signal, Arc::clone(&received), signal as usize)?;
                signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
            }
            let _wake_up = event_loop.register(reader.into(), task)?;
            Ok(Self { received, _wake_up })
        };
        install().map_err(|error| format!("cannot catch signals: {}", text::os_error(error)))
    }

    /// The number of the signal, once one has come.
    pub fn received(&self) -> Option<u8> {
        Some(self.received.load(Ordering::SeqCst) as u8).filter(|signal| *signal != 0)
    }
}
