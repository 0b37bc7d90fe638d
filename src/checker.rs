//! The engine and discovery, joined. Pure, so the simulation drives the same code as the loop does.

use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::check::{NodeConfig, Parsed};
use crate::discovery::{Discovery, Group, Update};
use crate::engine::{Engine, Output, RunReport};
use crate::model::check::{CheckId, CheckSpec, RESERVED};
use crate::model::need::{Fetch, FetchEvent, Need};
use crate::model::text::quoted;

/// The checks that the user has given.
#[derive(Default)]
pub struct Checks {
    pub specs: Vec<CheckSpec>,
    pub groups: Vec<Group>,
}

pub struct Checker {
    engine: Engine,
    /// `None` unless there is a `plugins:` argument.
    discovery: Option<Discovery>,
    /// Discovery itself is the fetcher for two needs. These are the ones it cannot answer yet.
    pending: Vec<Fetch>,
}

impl Checks {
    pub fn add(&mut self, parsed: Parsed, node: &Rc<NodeConfig>) -> Result<(), String> {
        let names = self.specs.iter().map(|spec| &*spec.id.name);
        if names.chain(RESERVED).any(|taken| taken == parsed.name) {
            let name = quoted(&parsed.name);
            return Err(format!(
                "the name {name} is taken; give it another with NAME="
            ));
        }
        let spec = CheckSpec {
            // Checks sort by `order`. Those that a `plugins:` argument finds get its order plus one,
            // so that they come right after it.
            id: CheckId {
                order: 2 * self.specs.len(),
                name: parsed.name.into(),
            },
            group: None,
            options: parsed.options,
            check: parsed.check,
        };
        (self.groups).extend(
            parsed
                .selection
                .map(|selection| Group::new(selection, &spec, node)),
        );
        self.specs.push(spec);
        Ok(())
    }
}

impl Checker {
    pub fn new(checks: Checks, interval: Duration, now: Instant) -> Self {
        let names = checks.specs.iter().map(|spec| spec.id.name.clone());
        let discovery = Discovery::new(checks.groups, names.collect());
        let mut engine = Engine::new(interval, now);
        (checks.specs.into_iter()).for_each(|spec| engine.insert(spec, now));
        let mut checker = Self {
            engine,
            discovery,
            pending: Vec::new(),
        };
        checker.apply_discovery(now);
        checker
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The engine, once it has every check that discovery knows of.
    pub fn engine_mut(&mut self, now: Instant) -> &mut Engine {
        self.apply_discovery(now);
        &mut self.engine
    }

    fn apply_discovery(&mut self, now: Instant) {
        while let Some(change) = self.discovery.as_mut().and_then(|own| own.poll(now)) {
            match change {
                Update::Insert(spec) => self.engine.insert(spec, now),
                Update::Remove { id, is_gone } => {
                    let has_run = (self.engine.record(&id)).is_some_and(|own| own.latest.is_some());
                    if is_gone && has_run {
                        log::info!("{}: no longer on this node", id.name);
                    }
                    self.engine.remove(&id);
                }
            }
        }
    }

    /// A line for the log, if this run of a `plugins:` argument has found something new.
    pub fn announce(&mut self, run: &RunReport) -> Option<String> {
        let discovery = self.discovery.as_mut().filter(|_| run.failure().is_none());
        discovery?.announce(&run.check)
    }

    /// Whether checks can come and go.
    pub fn discovers(&self) -> bool {
        self.discovery.is_some()
    }

    pub fn handle_fetch(&mut self, fetch: &Fetch, event: FetchEvent, now: Instant) {
        if let (Some(discovery), FetchEvent::Ended(fetched)) = (&mut self.discovery, &event) {
            discovery.handle_fetched(&fetch.need, fetched, now);
        }
        self.engine.handle_fetch(fetch, event, now);
    }

    /// As [`Engine::poll`], without the fetches that discovery answers.
    pub fn poll(&mut self, now: Instant) -> Option<Output> {
        loop {
            self.apply_discovery(now);
            for fetch in std::mem::take(&mut self.pending) {
                match (self.discovery.as_ref()).and_then(|own| own.supply(&fetch.need)) {
                    Some(fact) => (self.engine).handle_fetch(&fetch, FetchEvent::Ended(fact), now),
                    None => self.pending.push(fetch),
                }
            }
            match self.engine.poll(now)? {
                Output::Fetch(fetch)
                    if matches!(
                        *fetch.need,
                        Need::LeftOut(_) | Need::NewSocketsIdentified(_)
                    ) =>
                {
                    self.pending.push(fetch);
                }
                Output::Abandon(id) if self.pending.iter().any(|fetch| fetch.id == id) => {
                    self.pending.retain(|fetch| fetch.id != id);
                }
                output => return Some(output),
            }
        }
    }
}
