//! What the connections answer from.

use std::time::Instant;

use crate::extension::Lookup;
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

    /// The answer for a service name that is no check's.
    pub fn look_up(&self, service: &str, now: Instant) -> Lookup {
        let extension = self.monitor.extension.as_ref();
        extension.map_or_else(Lookup::default, |extension| extension.look_up(service, now))
    }

    pub fn hint_at_tls(&mut self) {
        if !std::mem::replace(&mut self.has_hinted_at_tls, true) {
            log::warn!("a client began TLS, but this port speaks only plain gRPC and HTTP");
        }
    }
}
