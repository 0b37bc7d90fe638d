//! What the connections answer from.

use crate::event_loop::{EventLoop, Token};
use crate::monitor::Monitor;

/// The server lends this to each connection in turn.
pub struct Backend {
    pub monitor: Monitor,
    /// Fail Check with a status that carries the reason.
    pub explain: bool,
    pub is_stopping: bool,
    has_hinted_at_tls: bool,
}

impl Backend {
    pub fn new(monitor: Monitor, explain: bool) -> Self {
        Self {
            monitor,
            explain,
            is_stopping: false,
            has_hinted_at_tls: false,
        }
    }

    /// Says whether the token was the backend's.
    pub fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        self.monitor.advance(token, event_loop)
    }

    pub fn hint_at_tls(&mut self) {
        if !std::mem::replace(&mut self.has_hinted_at_tls, true) {
            log::warn!("a client began TLS, but this port speaks only plain gRPC and HTTP");
        }
    }
}
