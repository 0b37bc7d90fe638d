//! What the connections answer from.

use std::time::Instant;

#[cfg(feature = "cluster")]
use crate::cluster::Agents;
use crate::monitor::Monitor;

/// The server lends this to each connection in turn.
pub struct Backend {
    pub monitor: Monitor,
    /// Fail Check with a status that carries the reason.
    pub explain: bool,
    pub is_stopping: bool,
    /// What Service health ports report as `serviceProxyHealthy`.
    #[cfg(feature = "cluster")]
    pub proxy_health: Option<crate::monitor::Subscription>,
    has_hinted_at_tls: bool,
}

pub struct Lookup {
    /// `None` for a name that is not known.
    pub answer: Option<Result<(), String>>,
    pub may_change: bool,
}

impl Backend {
    pub fn new(monitor: Monitor, explain: bool) -> Self {
        Self {
            monitor,
            explain,
            is_stopping: false,
            #[cfg(feature = "cluster")]
            proxy_health: None,
            has_hinted_at_tls: false,
        }
    }

    /// The agents' table, if there are agents.
    #[cfg(feature = "cluster")]
    pub fn agents(&self) -> Option<&Agents> {
        let agents = &self.monitor.cluster.as_ref()?.agents;
        (!agents.agents.is_empty()).then_some(agents)
    }

    /// The answer for a service name that needs no run: `node/NODE` or `node/NODE/AGENT`.
    #[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
    pub fn look_up(&self, service: &str, now: Instant) -> Lookup {
        #[cfg(feature = "cluster")]
        if let (Some(agents), Some(path)) = (self.agents(), service.strip_prefix("node/")) {
            return Lookup {
                answer: agents.judge(path, now),
                may_change: true,
            };
        }
        Lookup {
            answer: None,
            may_change: false,
        }
    }

    pub fn hint_at_tls(&mut self) {
        if !std::mem::replace(&mut self.has_hinted_at_tls, true) {
            log::warn!("a client began TLS, but this port speaks only plain gRPC and HTTP");
        }
    }
}
