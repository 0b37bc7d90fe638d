//! Connections that are kept between calls.
//!
//! A kept connection can go on answering when the plugin takes no new one. So it serves for a
//! second only, and is kept only while calls follow each other that fast.

use std::time::{Duration, Instant};

use crate::sys::file::FileId;
use crate::sys::{EventLoop, Task, Token};
use crate::transport::grpc::Channel;

const LIFETIME: Duration = Duration::from_secs(1);
const SOCKETS: usize = 8;

pub struct Connection {
    pub channel: Box<Channel>,
    pub task: Task,
    pub opened: Instant,
}

#[derive(Default)]
pub struct Pool {
    /// The most recently used come last.
    sockets: Vec<Socket>,
}

struct Socket {
    file: FileId,
    last_call: Instant,
    idle: Option<Connection>,
}

impl Pool {
    /// A connection that is too old is not given out, but stays open until a new one has replied.
    /// Closing it first would free a descriptor in the plugin, and hide that it has run out of them.
    pub fn take(&mut self, file: FileId, now: Instant) -> Option<Connection> {
        let socket = self.sockets.iter_mut().find(|socket| socket.file == file)?;
        socket.idle.take_if(|idle| now < idle.opened + LIFETIME)
    }

    pub fn put(&mut self, file: FileId, connection: Connection, now: Instant) {
        let mut is_busy = false;
        self.sockets.retain(|socket| {
            let is_recent = now < socket.last_call + LIFETIME;
            is_busy |= socket.file == file && is_recent;
            // Another plugin's old connection waits for a reply from that plugin.
            socket.file != file && (is_recent || socket.idle.is_some())
        });
        if self.sockets.len() >= SOCKETS {
            self.sockets.remove(0);
        }
        self.sockets.push(Socket {
            file,
            last_call: now,
            idle: is_busy.then_some(connection),
        });
    }

    /// Says whether the token was an idle connection's.
    pub fn advance(&mut self, token: Token, event_loop: &EventLoop) -> bool {
        for Socket { idle, .. } in &mut self.sockets {
            if let Some(Connection { channel, task, .. }) = idle
                && task.token() == token
            {
                if channel.receive(task) {
                    channel.flush(event_loop, task);
                }
                task.take_wake();
                idle.take_if(|idle| idle.channel.fault().is_some());
                return true;
            }
        }
        false
    }
}
