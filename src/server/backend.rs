//! What the connections answer from.

use std::time::Instant;

use super::livenessprobe::Livenessprobe;
use super::page::{Lookup, PageSource};
use crate::engine::check::SELF;
use crate::monitor::Monitor;

/// The server lends this to each connection in turn.
pub struct Backend {
    pub monitor: Monitor,
    /// Fail Check with a status that carries the reason.
    pub explain: bool,
    pub is_stopping: bool,
    /// Takes the place of the usual HTTP routes.
    pub livenessprobe: Option<Livenessprobe>,
    pub pages: Option<Box<dyn PageSource>>,
    has_hinted_at_tls: bool,
}

impl Backend {
    pub fn new(monitor: Monitor, explain: bool) -> Self {
        Self {
            monitor,
            explain,
            is_stopping: false,
            livenessprobe: None,
            pages: None,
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
        let pages = self.pages.as_ref();
        let mut lookup = pages.map_or_else(Lookup::default, |pages| pages.look_up(service, now));
        lookup.may_change |= self.monitor.discovers();
        lookup
    }

    pub fn hint_at_tls(&mut self) {
        if !std::mem::replace(&mut self.has_hinted_at_tls, true) {
            log::warn!("a client began TLS, but this port speaks only plain gRPC and HTTP");
        }
    }
}
