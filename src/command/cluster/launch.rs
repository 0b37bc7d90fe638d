//! Gives the jobs' stores one source, and tells the jobs when that source has news.

use std::rc::Rc;

use super::source_check::{SourceCheck, SourceLog};
use crate::agents::AgentWatch;
use crate::command::main_loop::Jobs;
use crate::engine::check::Check;
use crate::kube::pacing::seed;
use crate::kube::unary::Unary;
use crate::kube::{AnyStore, ApiServer, NameCheck, Origin, Shared, Source};
use crate::monitor::{Job, Monitor};
use crate::node::NodeWatch;
use crate::server::page::PageSource;
use crate::services::{Budget, ServiceHealth};
use crate::sys::{EventLoop, Token};
use crate::transport::net::tls;

/// What the flags ask of the cluster.
pub struct ClusterJobs {
    pub origin: Origin,
    pub node_name: Option<String>,
    pub agents: Option<Shared<AgentWatch>>,
    pub services: Option<ServiceHealth>,
    pub node: Option<NodeWatch>,
    pub is_serving: bool,
}

struct Running {
    source: Source,
    /// `None` if the objects come from a file.
    server: Option<Rc<ApiServer>>,
    agents: Option<Shared<AgentWatch>>,
    jobs: Vec<Box<dyn Job>>,
    /// The stores whose failures are logged here. The checks log those of the others.
    logged_stores: Vec<Shared<AnyStore>>,
    log: SourceLog,
    /// The stores of our own node's objects, until the first of them have been listed.
    local_stores: Vec<Shared<AnyStore>>,
    name_check: Option<(NameCheck, Unary)>,
}

impl ClusterJobs {
    /// Of the agents and the Services. They are followed from the start.
    fn table_stores(&self) -> Vec<Shared<AnyStore>> {
        let agents = self
            .agents
            .iter()
            .flat_map(|agents| agents.borrow().stores());
        agents
            .chain(self.services.iter().flat_map(ServiceHealth::stores))
            .collect()
    }

    pub fn source_check(&self) -> Box<dyn Check> {
        Box::new(SourceCheck {
            stores: self.table_stores(),
            have_ports_opened: self
                .services
                .as_ref()
                .map(|services| Rc::clone(&services.has_opened)),
        })
    }

    pub fn launch(self, monitor: &mut Monitor, event_loop: &mut EventLoop) -> Result<Jobs, String> {
        let server = match &self.origin {
            Origin::Api(server) => Some(server),
            Origin::File(_) => None,
        };
        // A CA file that cannot be used is better reported now than at each attempt.
        if let Some(secrets) = server.and_then(|server| server.secrets.as_ref()) {
            tls::load(&secrets.tls)?;
        }
        let mut stores = self.table_stores();
        stores
            .iter()
            .for_each(|store| _ = store.borrow_mut().want(event_loop.now()));
        let logged_stores = if self.is_serving {
            stores.clone()
        } else {
            Vec::new()
        };
        stores.extend(self.node.iter().flat_map(NodeWatch::stores));
        let store_count = stores.len();
        let is_local = |store: &&Shared<AnyStore>| store.borrow().query.node.is_some();
        let local_stores: Vec<_> = stores.iter().filter(is_local).cloned().collect();
        let node_name = self.node_name.filter(|_| !local_stores.is_empty());
        let source = Source::new(&self.origin, &stores, node_name, event_loop);

        let has_ports = self.services.is_some();
        let mut jobs = Vec::from_iter(
            self.services
                .map(|services| services.start(server, monitor, event_loop)),
        );
        let agents = self.agents.clone();
        let mut pages = agents.map(|agents| Box::new(agents) as Box<dyn PageSource>);
        if let Some(node) = self.node {
            let (job, heartbeat) = node.start(server, monitor, event_loop);
            // A server that writes a condition has no agents.
            pages = pages.or(heartbeat);
            jobs.push(job);
        }
        Ok(Jobs {
            job: Some(Box::new(Running {
                source,
                server: server.cloned(),
                agents: self.agents,
                jobs,
                logged_stores,
                log: SourceLog::default(),
                local_stores,
                name_check: None,
            })),
            pages,
            descriptors: Some(Box::new(move |limit| {
                let ports = if has_ports {
                    Budget::within(limit)
                } else {
                    Budget::default()
                };
                store_count + ports.listeners + ports.connections
            })),
        })
    }
}

impl Job for Running {
    fn advance(&mut self, token: Token, monitor: &mut Monitor, event_loop: &mut EventLoop) {
        if self.source.advance(token, event_loop) {
            return self.handle_objects(monitor, event_loop);
        }
        if let Some((check, unary)) = &mut self.name_check
            && token == unary.token()
        {
            unary.advance(check, event_loop);
        }
        for job in &mut self.jobs {
            job.advance(token, monitor, event_loop);
        }
    }

    fn handle_objects(&mut self, monitor: &mut Monitor, event_loop: &mut EventLoop) {
        if let Some(agents) = &self.agents {
            agents.borrow_mut().update(event_loop.now());
        }
        for job in &mut self.jobs {
            job.handle_objects(monitor, event_loop);
        }
        self.log.observe(&self.logged_stores);
        self.doubt_name(event_loop);
        monitor.handle_news();
    }
}

impl Running {
    /// No objects at all usually means a wrong `--node-name`.
    fn doubt_name(&mut self, event_loop: &mut EventLoop) {
        let wanted = || {
            self.local_stores
                .iter()
                .map(|store| store.borrow())
                .filter(|store| store.is_wanted())
        };
        if wanted().count() == 0 || !wanted().all(|store| store.has_listed) {
            return;
        }
        let name = wanted().find_map(|store| store.query.node.clone());
        if let (Some(server), Some(name), true) =
            (&self.server, name, wanted().all(|store| store.is_empty()))
        {
            let mut check = NameCheck::new(name, seed(), event_loop.now());
            let mut unary = Unary::new(server, event_loop);
            unary.advance(&mut check, event_loop);
            self.name_check = Some((check, unary));
        }
        self.local_stores.clear();
    }
}
