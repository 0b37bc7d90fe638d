//! All that needs Kubernetes objects: Service health ports, agent health, and this node's Node.
//!
//! A source fills one store for each query, and the stores' changes update two pure tables.
//! The default build has `absent.rs` in place of this module, with the same public items.

use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use crate::command::main_loop::{Jobs, Launcher};
use crate::engine::need::{Fetched, Need, Topic, TypedNeed};
use crate::engine::{Engine, Request, Scope};
use crate::monitor::{Job, Monitor, Subscription};
use crate::server::page::{Lookup, Page, PageSource};
use crate::sys::{EventLoop, Task, Token};
use crate::text::quoted;
use crate::verdict::{Code, Failure};
use std::cell::RefCell;

mod agents;
mod api;
mod config;
mod events;
mod file;
mod flag_names;
mod flags;

mod node;
mod objects;
mod pacing;
mod pages;
mod ports;
mod reflector;
mod requesters;

mod services;
mod source;

mod status;
mod store;
mod supplied;
mod tables;

mod view;

use config::{Config, Role};
use events::Event;
pub use flag_names::FLAG_NAMES;
pub use flags::{FLAGS, adds_checks, configure, evidence};
#[cfg(test)]
pub use node::tests::Script as FakeNodeObject;
use node::{NodeWriter, Watched};
use objects::Kind;
use ports::{Budget, Ports};
use requesters::Requesters;
use source::{Origin, Source};
use store::{Store, SyncState};
use tables::Tables;
use view::PodRules;

/// Different failures that are remembered, so as to log each once in an outage.
const LOGGED_LIMIT: usize = 16;

const CATCHING_UP: &str = "the objects are being brought up to date";

/// In `serve`, how long a check waits for the view's first list. Liveness waits with it.
const VIEW_PATIENCE: Duration = Duration::from_millis(300);

struct Cluster {
    source: Source,
    stores: Vec<Store>,
    /// How many of the stores feed the tables. The rest are the view's.
    table_stores: usize,
    tables: Tables,
    /// Until when checks wait for the view, and a task that is woken then.
    view_due: (Option<Instant>, Task),
    /// `None` without `--plugin-pods`.
    pod_rules: Option<PodRules>,
    /// What the calendar said, and when.
    date: (SystemTime, Instant),
    has_doubted_name: bool,
    ports: Option<Ports>,
    /// `None` if the objects come from a file.
    requesters: Option<Requesters>,
    node: String,
    role: Role,
    logged: Vec<Failure>,
    /// The subscription that the health ports follow.
    liveness: Option<Request>,
}

impl Config {
    pub fn launcher(self) -> Launcher {
        Box::new(|event_loop| {
            let cluster = Rc::new(RefCell::new(Cluster::start(self, event_loop)?));
            let shared = Rc::clone(&cluster);
            let task = event_loop.task();
            task.wake();
            Ok(Jobs {
                pages: Some(Box::new(Rc::clone(&cluster))),
                descriptors: Some(Box::new(move |limit| shared.borrow().descriptors(limit))),
                all: vec![Box::new(Running(cluster, task, None))],
            })
        })
    }
}

impl Cluster {
    fn start(config: Config, event_loop: &mut EventLoop) -> Result<Self, String> {
        let stores: Vec<Store> = config.queries()?.into_iter().map(Store::new).collect();
        let local_node = stores.iter().find_map(|store| store.query.node.clone());
        let mut source = Source::new(&config.origin, &stores, local_node, event_loop);
        let is_for_tables = |store: &&Store| !view::KINDS.contains(&store.query.kind);
        let table_stores = stores.iter().filter(is_for_tables).count();
        (0..table_stores).for_each(|store| _ = source.start(store));
        // The Node is watched for a taint that comes late, even if no check asks about it.
        let own_node = stores
            .iter()
            .position(|store| store.query.kind == Kind::OwnNode);
        if config.taint.is_some() && matches!(config.role, Role::Serve { .. }) {
            own_node.map(|store| source.start(store));
        }
        let node = config.node.unwrap_or_default();
        let requesters = match &config.origin {
            Origin::File(_) => None,
            Origin::Api(server) => {
                // A CA file that cannot be used is better said now than at each attempt.
                if let Some(secrets) = &server.secrets {
                    crate::transport::net::tls::load(&secrets.tls)?;
                }
                let writes = config.condition.is_some() || config.taint.is_some();
                let writer = writes.then(|| {
                    let (seed, now) = (source::seed(), event_loop.now());
                    NodeWriter::new(node.clone(), config.condition, config.taint, seed, now)
                });
                Some(Requesters::new(
                    Rc::clone(server),
                    node.clone(),
                    writer,
                    event_loop,
                ))
            }
        };
        let ports = match &config.role {
            Role::Serve { service_ports, .. } => service_ports.clone(),
            Role::Gate => None,
        };
        Ok(Self {
            source,
            stores,
            table_stores,
            view_due: (None, event_loop.task()),
            pod_rules: config.plugin_pods,
            date: (event_loop.wall_time(), event_loop.now()),
            has_doubted_name: false,
            tables: Tables::new(config.agents),
            ports: ports.map(|ranges| Ports::new(ranges, event_loop)),
            requesters,
            node,
            role: config.role,
            logged: Vec::new(),
            liveness: None,
        })
    }

    /// Says whether the token was the source's.
    fn advance_source(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        if !self.source.advance(token, &mut self.stores, event_loop) {
            return false;
        }
        let stores = self.stores.get_mut(..self.table_stores).unwrap_or_default();
        self.tables.update(stores, event_loop.now());
        if self.tables.has_listed {
            if let Some(ports) = &mut self.ports {
                ports.follow(&mut self.tables.services);
            }
            self.doubt_name(event_loop);
        }
        if let Role::Serve { .. } = self.role {
            self.log_changes();
            self.show_node_to_writer();
        }
        true
    }

    fn advance_requesters(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        let was_theirs =
            (self.requesters.as_mut()).is_some_and(|all| all.advance(token, event_loop));
        if was_theirs {
            // A reply can be older than what the watch has shown already.
            self.show_node_to_writer();
        }
        was_theirs
    }

    fn show_node_to_writer(&mut self) {
        let store = self
            .stores
            .iter()
            .find(|store| store.query.kind == Kind::OwnNode);
        if let Some(store) = store
            && let Some(writer) = self.requesters.as_mut().and_then(|all| all.writer.as_mut())
        {
            let watched = match view::own_node(store) {
                Ok(node) => Watched::Node(node),
                Err(failure) if failure.code == Code::Denied => Watched::Denied,
                Err(_) => Watched::Nothing,
            };
            if writer.machine.handle_watched(watched) {
                writer.task.wake();
            }
        }
    }

    /// A node that has nothing at all may not be this one.
    fn doubt_name(&mut self, event_loop: &mut EventLoop) {
        let local =
            || (self.stores.iter()).filter(|store| store.has_listed && store.query.node.is_some());
        if let Some(requesters) = &mut self.requesters
            && local().count() > 0
            && !std::mem::replace(&mut self.has_doubted_name, true)
            && local().all(|store| store.objects().next().is_none())
        {
            requesters.check_name(event_loop);
        }
    }

    fn judge_source(&self) -> Result<(), Failure> {
        let cause = match &self.tables.sync_state {
            SyncState::Failed(failure) => return Err(failure.clone()),
            SyncState::Syncing if self.tables.has_listed => CATCHING_UP,
            SyncState::Syncing => "the first full list of objects has not come yet",
            SyncState::Current if self.ports.as_ref().is_some_and(|ports| !ports.has_opened) => {
                "the health ports are being opened"
            }
            SyncState::Current => return Ok(()),
        };
        Err(Failure::new(Code::NotReady, cause))
    }

    /// A slow check's pass can outlast the objects, and one that waited for a list counts as slow.
    fn judge_gate(&self) -> Result<(), Failure> {
        for store in self.stores.iter().filter(|store| store.has_listed) {
            match &store.sync_state {
                SyncState::Current => {}
                SyncState::Syncing => return Err(Failure::new(Code::NotReady, CATCHING_UP)),
                SyncState::Failed(failure) => return Err(failure.clone()),
            }
        }
        (0..self.tables.agents.agents.len()).try_for_each(|agent| self.judge_agent(agent))
    }

    fn judge_agent(&self, agent: usize) -> Result<(), Failure> {
        self.judge_source()?;
        self.tables.agents.is_ready(agent, &self.node)
    }

    /// The store of this kind; `None` while a check should wait for it. A kind is followed only from
    /// when it is first asked about: most nodes have no DRA driver.
    fn view(&mut self, kind: Kind, now: Instant) -> Option<&Store> {
        let index = (self.stores.iter()).position(|store| store.query.kind == kind)?;
        if self.source.start(index) {
            self.begin_patience(now);
        }
        let store = self.stores.get(index)?;
        (store.sync_state != SyncState::Syncing || !self.may_wait(now)).then_some(store)
    }

    fn begin_patience(&mut self, now: Instant) {
        let (due, task) = &mut self.view_due;
        *due = Some(now + VIEW_PATIENCE);
        task.wake_at(*due);
    }

    fn may_wait(&self, now: Instant) -> bool {
        matches!(self.role, Role::Gate) || self.view_due.0.is_some_and(|due| now < due)
    }

    fn judge_topic(
        &mut self,
        topic: &Topic,
        now: Instant,
    ) -> Option<Result<Result<(), Failure>, Failure>> {
        Some(match topic {
            Topic::Source => Ok(self.judge_source()),
            Topic::Agent(_) if self.tables.sync_state == SyncState::Syncing => return None,
            Topic::Agent(agent) => Ok(self.judge_agent(*agent)),
            Topic::CsiNode(driver) => view::judge_csi_node(self.view(Kind::CsiNode, now)?, driver),
            Topic::ResourceSlices(driver, least) => {
                view::judge_slices(self.view(Kind::ResourceSlice, now)?, driver, *least)
            }
        })
    }

    fn date_at(&self, now: Instant) -> SystemTime {
        self.date.0 + now.saturating_duration_since(self.date.1)
    }

    fn writer(&self) -> Option<&NodeWriter> {
        Some(&self.requesters.as_ref()?.writer.as_ref()?.machine)
    }

    fn past_outage(&mut self, now: Instant) -> Option<Result<Vec<String>, Failure>> {
        if self.view_due.0.is_none() {
            self.begin_patience(now);
        }
        let unread = || Failure::new(Code::NotReady, "the Node's condition has not been read yet");
        match &self.writer()?.past_outage {
            None if self.may_wait(now) => None,
            names => Some(names.clone().ok_or_else(unread)),
        }
    }

    fn log_changes(&mut self) {
        let is_good = self.tables.sync_state == SyncState::Current;
        if is_good && !std::mem::take(&mut self.logged).is_empty() {
            log::info!("cluster: SERVING again");
        }
        for store in self.stores.iter().take(self.table_stores) {
            if let SyncState::Failed(failure) = &store.sync_state
                && !self.logged.contains(failure)
            {
                log::warn!("cluster: NOT_SERVING: {failure}");
                self.logged.insert(0, failure.clone());
                self.logged.truncate(LOGGED_LIMIT);
            }
        }
    }

    fn advance_ports(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        let Some(ports) = &mut self.ports else {
            return false;
        };
        let (node, services) = (&self.node, &self.tables.services);
        let time = event_loop.wall_time();
        // In kube-proxy's words.
        let mut report = |service: &str, cause: &str| {
            let Some(wanted) = services.get(service) else {
                return;
            };
            let (name, port) = (quoted(service), wanted.port);
            let note =
                format!("node {node} failed to start healthcheck {name} on port {port}: {cause}");
            log::warn!("{note}");
            let event = Event {
                object: service.into(),
                uid: wanted.uid.clone(),
                is_warning: true,
                reason: "FailedToStartServiceHealthcheck",
                action: "Listen",
                note: note.into(),
            };
            if let Some(requesters) = &mut self.requesters {
                requesters.post(event, time);
            }
        };
        ports.advance(token, services, &mut report, event_loop)
    }

    fn has_agents(&self) -> bool {
        !self.tables.agents.agents.is_empty()
    }
}

struct Running(Rc<RefCell<Cluster>>, Task, Option<Subscription>);

impl Job for Running {
    fn advance(&mut self, token: Token, monitor: &mut Monitor, event_loop: &mut EventLoop) {
        let (mut cluster, now) = (self.0.borrow_mut(), event_loop.now());
        if monitor.is_stopping() {
            cluster.stop();
            self.2 = None;
            return;
        }
        if !cluster.advance(token, event_loop) && token != self.1.token() {
            return;
        }
        let scope = if cluster.writer().is_some() {
            Some(Scope::Readiness)
        } else {
            cluster.ports.as_ref().map(|_| Scope::Liveness)
        };
        if let Some(scope) = scope {
            self.2
                .get_or_insert_with(|| monitor.subscribe(scope, self.1.waker(), now));
        }
        cluster.follow_checks(monitor.engine_mut(), now);
        if matches!(cluster.role, Role::Gate)
            && let Some(until) = monitor.confirm_passes(1, now)
        {
            let _ = cluster.open_gate(until, now);
        }
        monitor.taint_obstacle = cluster.writer().and_then(NodeWriter::obstacle);
        monitor.taint_note = cluster.note();
    }

    fn supply(&mut self, need: &Need, now: Instant) -> Option<Fetched> {
        self.0.borrow_mut().supply(need, now)
    }
}

impl PageSource for Rc<RefCell<Cluster>> {
    fn open(&self, path: &str) -> Option<Box<dyn Page>> {
        Some(Box::new((Rc::clone(self), self.borrow().open_page(path)?)))
    }
    fn look_up(&self, service: &str, now: Instant) -> Lookup {
        self.borrow().look_up(service, now)
    }
}

impl Page for (Rc<RefCell<Cluster>>, pages::Page) {
    fn write(&mut self, text: &mut String, _: &Engine, now: Instant, _: SystemTime) -> bool {
        self.0.borrow().write_page(&mut self.1, text, now)
    }
}

impl Cluster {
    fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        self.date = (event_loop.wall_time(), event_loop.now());
        token == self.view_due.1.token()
            || self.advance_source(token, event_loop)
            || self.advance_requesters(token, event_loop)
            || self.advance_ports(token, event_loop)
    }

    fn supply(&mut self, need: &Need, now: Instant) -> Option<Fetched> {
        match need {
            Need::Cluster(need) => Some(need.fetched(self.judge_topic(&need.0, now)?)),
            Need::NodeResources(need) => {
                let node = view::own_node(self.view(Kind::OwnNode, now)?);
                Some(need.fetched(node.map(|node| node.resources.clone())))
            }
            Need::PluginPods(need) => {
                let date = self.date_at(now);
                let rules = self.pod_rules.clone()?;
                let store = self.view(Kind::PluginPod, now)?;
                Some(need.fetched(view::plugin_pods(store, &rules, date)))
            }
            Need::PastOutage(need) => Some(need.fetched(self.past_outage(now)?)),
            _ => None,
        }
    }

    fn follow_checks(&mut self, engine: &mut Engine, now: Instant) {
        if let Some(ports) = &mut self.ports {
            let subscribe = || engine.subscribe(Scope::Liveness, now);
            let liveness = self.liveness.get_or_insert_with(subscribe);
            if let Some(verdict) = engine.judge_latest(liveness, now) {
                ports.is_proxy_healthy = verdict.is_ok();
            }
        }
        if let Some(writer) = self.requesters.as_mut().and_then(|all| all.writer.as_mut())
            && (writer.machine).follow_checks(engine, matches!(self.role, Role::Gate), now)
        {
            writer.task.wake();
        }
    }

    fn open_gate(&mut self, until: Instant, now: Instant) -> Result<(), Failure> {
        self.judge_gate()?;
        let Some(requesters) = &mut self.requesters else {
            return Ok(());
        };
        requesters.set_recent(until, now);
        let writer = requesters.writer.as_ref();
        writer
            .and_then(|writer| writer.machine.obstacle())
            .map_or(Ok(()), Err)
    }

    fn note(&self) -> Option<String> {
        self.writer()?.why_taint_stays()
    }

    fn look_up(&self, service: &str, now: Instant) -> Lookup {
        match service.strip_prefix("node/") {
            Some(path) if self.has_agents() => Lookup {
                answer: self.tables.agents.judge(path, now),
                may_change: true,
            },
            _ => Lookup::default(),
        }
    }

    fn open_page(&self, path: &str) -> Option<pages::Page> {
        let has_heartbeat = self.writer().and_then(NodeWriter::heartbeat).is_some();
        pages::open(path).filter(|_| self.has_agents() || (has_heartbeat && path == "/metrics"))
    }

    fn write_page(&self, page: &mut pages::Page, text: &mut String, now: Instant) -> bool {
        // A server that writes a condition has no agents.
        let Some((r#type, time)) = self.writer().and_then(NodeWriter::heartbeat) else {
            return pages::write(&self.tables.agents, page, text, now);
        };
        pages::write_heartbeat(r#type, self.date_at(now) - (now - time), text);
        false
    }

    fn descriptors(&self, limit: usize) -> usize {
        let budget = self.ports.as_ref().map(|_| Budget::within(limit));
        let ports = budget.map_or(0, |budget| budget.listeners + budget.connections);
        self.stores.len() + ports
    }

    fn stop(&mut self) {
        self.ports = None;
    }
}
