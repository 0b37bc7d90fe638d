//! A connected socket.

use std::io;
use std::mem::MaybeUninit;

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, Shutdown};

use crate::event_loop::{EventLoop, Source, Task};

/// What one peer may have us read in one turn, so that it cannot starve the others.
const READ_BUDGET: usize = 4096;

pub struct Stream {
    source: Source,
    ended: bool,
    awaits_writable: bool,
}

impl Stream {
    pub(super) fn new(source: Source) -> Self {
        Self {
            source,
            ended: false,
            awaits_writable: false,
        }
    }

    /// Appends one turn's worth of bytes, and asks for another turn if there may be more.
    pub fn receive(&mut self, inbox: &mut Vec<u8>, task: &Task) -> io::Result<()> {
        if self.ended || !self.source.is_readable() {
            return Ok(());
        }
        let mut space = [MaybeUninit::uninit(); READ_BUDGET];
        match rustix::net::recv(&self.source.fd, &mut space, RecvFlags::empty()) {
            Ok(((bytes, _), count)) => {
                inbox.extend_from_slice(bytes);
                // A short read has emptied the socket, and more data will raise a new edge.
                let dry = count < READ_BUDGET;
                self.source.set_readable(!dry);
                self.ended = count == 0 || (dry && self.source.has_hung_up());
            }
            Err(Errno::AGAIN) => self.source.set_readable(false),
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        if self.source.is_readable() {
            task.yield_turn();
        }
        Ok(())
    }

    /// Whether everything that the peer will ever send has been received.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// Sends what the socket takes. If some is left, the task is woken when there is room.
    pub fn send(&mut self, outbox: &mut Vec<u8>, event_loop: &EventLoop) -> io::Result<()> {
        while !outbox.is_empty() {
            match rustix::net::send(&self.source.fd, outbox, SendFlags::NOSIGNAL) {
                Ok(count) => drop(outbox.drain(..count)),
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) if self.awaits_writable => return Ok(()),
                Err(Errno::AGAIN) => {
                    self.awaits_writable = true;
                    return event_loop.await_writable(&self.source);
                }
                Err(error) => return Err(error.into()),
            }
        }
        // An idle connection holds no buffer.
        *outbox = Vec::new();
        Ok(())
    }

    pub fn finish_sending(&self) {
        // If the peer is gone, the next read says so.
        let _ = rustix::net::shutdown(&self.source.fd, Shutdown::Write);
    }
}
