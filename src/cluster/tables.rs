//! Feeds the stores' changes to the two tables, and says whether those are current. Pure.

use std::time::Instant;

use super::agents::{Agent, Agents};
use super::objects::Object;
use super::services::Services;
use super::store::{Change, Store, SyncState};

pub struct Tables {
    pub agents: Agents,
    pub services: Services,
    /// The worst of the stores'.
    pub sync_state: SyncState,
    pub has_listed: bool,
}

impl Tables {
    pub fn new(agents: Vec<Agent>) -> Self {
        Self {
            agents: Agents::new(agents),
            services: Services::default(),
            sync_state: SyncState::Syncing,
            has_listed: false,
        }
    }

    /// The agents' stores come first, in their order.
    pub fn update(&mut self, stores: &mut [Store], now: Instant) {
        let states = stores.iter().map(|store| &store.sync_state);
        let worst = states.min_by_key(|sync_state| match sync_state {
            SyncState::Failed(_) => 0,
            SyncState::Syncing => 1,
            SyncState::Current => 2,
        });
        self.sync_state = worst.cloned().unwrap_or(SyncState::Current);
        // Pods without their nodes, or Services without their slices, would give false verdicts.
        self.has_listed = stores.iter().all(|store| store.has_listed);
        if !self.has_listed {
            return;
        }
        for (index, store) in stores.iter_mut().enumerate() {
            for Change { key, old, new } in store.take_changes() {
                for (object, step) in [(old, -1), (new, 1)] {
                    self.count(index, &key, object, step);
                }
            }
        }
        self.agents
            .settle(self.sync_state == SyncState::Current, now);
    }

    /// `step` is 1 for an object that has come, and -1 for one that has gone.
    fn count(&mut self, store: usize, key: &str, object: Option<Object>, step: i32) {
        match object {
            Some(Object::Node(_)) => self.agents.set_listed(key, step > 0),
            Some(Object::Pod { node, is_ready }) => {
                self.agents.count_pod(store, &node, is_ready, step)
            }
            Some(Object::Service(port)) => {
                (self.services).sync_service(key.into(), (step > 0).then_some(port))
            }
            Some(Object::Slice { service, ips }) => {
                self.services.sync_endpoints(&service, &ips, step)
            }
            _ => {}
        }
    }
}
