//! Connections that are kept between calls, for sockets that are called again and again.

use std::time::{Duration, Instant};

use super::audit::Audit;
use crate::model::Address;
use crate::model::evidence::FileId;
use crate::sys::{EventLoop, Task, Token};
use crate::transport::grpc::Channel;

/// For so long after a plugin has taken a new connection, a call needs no [`Audit`].
const TRUST: Duration = Duration::from_secs(1);
const LIFETIME: Duration = Duration::from_secs(300);
const SOCKETS: usize = 8;

pub struct Connection {
    pub channel: Box<Channel>,
    pub task: Task,
    pub history: History,
}

#[derive(Clone, Copy)]
pub struct History {
    /// It takes no call from then on.
    pub expires: Instant,
    /// When the plugin was last seen to take a new connection.
    pub proven: Instant,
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

impl History {
    pub fn new(opened: Instant) -> Self {
        Self {
            expires: opened + LIFETIME,
            proven: opened,
        }
    }
}

impl Pool {
    /// One that may not be used stays open until its successor has answered. Closing it first would
    /// hand a plugin that is out of descriptors the one that it needs to accept us.
    pub fn take(
        &mut self,
        file: FileId,
        address: &Address,
        now: Instant,
    ) -> Option<(Connection, Option<Audit>)> {
        let socket = self.sockets.iter_mut().find(|socket| socket.file == file)?;
        let Connection {
            channel, history, ..
        } = socket.idle.as_ref()?;
        let audit = match address {
            _ if history.expires <= now => return None,
            Address::Unix(path) if history.proven + TRUST <= now => {
                Some(Audit::begin(path, channel, now)?)
            }
            _ => None,
        };
        Some((socket.idle.take()?, audit))
    }

    /// The first call to a socket keeps nothing, so neither does a round of many sockets.
    pub fn put(&mut self, file: FileId, connection: Connection, now: Instant) {
        let mut is_known = false;
        self.sockets.retain(|socket| {
            let is_recent = now < socket.last_call + LIFETIME;
            is_known |= socket.file == file && is_recent;
            socket.file != file && is_recent
        });
        if self.sockets.len() >= SOCKETS {
            self.sockets.remove(0);
        }
        self.sockets.push(Socket {
            file,
            last_call: now,
            idle: is_known.then_some(connection),
        });
    }

    /// Has no kept connection take another call.
    pub fn retire_all(&mut self, now: Instant) {
        for idle in self.sockets.iter_mut().flat_map(|socket| &mut socket.idle) {
            idle.history.expires = now;
        }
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
                idle.take_if(|idle| idle.channel.closed().is_some());
                return true;
            }
        }
        false
    }
}
