//! Feeds the stores' changes to the two tables, and says whether those are current. Pure.

use std::time::Instant;

use super::agents::{Agent, Agents};
use super::objects::Object;
use super::services::Services;
use super::store::{Change, Currency, Store};

pub struct Tables {
    pub agents: Agents,
    pub services: Services,
    /// The worst of the stores'.
    pub currency: Currency,
    pub has_listed: bool,
}

impl Tables {
    pub fn new(agents: Vec<Agent>) -> Self {
        Self {
            agents: Agents::new(agents),
            services: Services::default(),
            currency: Currency::Syncing,
            has_listed: false,
        }
    }

    /// The agents' stores come first, in their order.
    pub fn update(&mut self, stores: &mut [Store], now: Instant) {
        let currencies = stores.iter().map(|store| &store.currency);
        let worst = currencies.min_by_key(|currency| match currency {
            Currency::Failed(_) => 0,
            Currency::Syncing => 1,
            Currency::Current => 2,
        });
        self.currency = worst.cloned().unwrap_or(Currency::Current);
        // Pods without their nodes, or Services without their slices, would give false verdicts.
        self.has_listed = stores.iter().all(|store| store.has_listed);
        if !self.has_listed {
            return;
        }
        for (place, store) in stores.iter_mut().enumerate() {
            for Change { key, old, new } in store.take_changes() {
                for (object, step) in [(old, -1), (new, 1)] {
                    self.count(place, &key, object, step);
                }
            }
        }
        self.agents.settle(self.currency == Currency::Current, now);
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
            Some(Object::Drivers(_)) | None => {}
        }
    }
}
