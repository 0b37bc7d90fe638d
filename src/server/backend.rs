//! What the connections answer from.

use std::time::Instant;

use crate::compat::livenessprobe::Livenessprobe;
use crate::extension::Lookup;
use crate::model::check::SELF;
use crate::monitor::Monitor;

/// The server lends this to each connection in turn.
pub struct Backend {
    pub monitor: Monitor,
    /// Fail Check with a status that carries the reason.
    pub explain: bool,
    pub is_stopping: bool,
    /// Takes the place of the usual HTTP routes.
    pub livenessprobe: Option<Livenessprobe>,
    has_hinted_at_tls: bool,
}

impl Backend {
    pub fn new(monitor: Monitor, explain: bool) -> Self {
        Self {
            monitor,
            explain,
            is_stopping: false,
            livenessprobe: None,
            has_hinted_at_tls: false,
        }
    }

    /// The answer for a service name that is no check's.
    pub fn look_up(&self, service: &str, now: Instant) -> Lookup {
        if service == SELF {
            return Lookup {
                answer: Some(Ok(())),
                may_change: false,
            };
        }
        let extension = self.monitor.extension.as_ref();
        let mut lookup = extension.map_or_else(Lookup::default, |own| own.look_up(service, now));
        lookup.may_change |= self.monitor.checker.discovers();
        lookup
    }

    pub fn hint_at_tls(&mut self) {
        if !std::mem::replace(&mut self.has_hinted_at_tls, true) {
            log::warn!("a client began TLS, but this port speaks only plain gRPC and HTTP");
        }
    }
}
