//! The Services' health ports: opens, moves and closes their listeners, and accepts on them.
//!
//! They have descriptors and connections of their own, and do a bounded amount of work in a turn,
//! so that no number of Services or balancers delays a probe.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::pool::Pool;
use super::table::Services;
use crate::sys::{EventLoop, Task, Token, earliest};
use crate::text;
use crate::transport::Address;
use crate::transport::net::Listener;

const RETRY_PAUSE: Duration = Duration::from_secs(2);
const ADDRESS_PAUSE: Duration = Duration::from_secs(5);
/// No event says that descriptors are free again.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const ACCEPTS_PER_TURN: usize = 16;
const CHANGES_PER_TURN: usize = 32;
const CONNECTIONS: usize = 256;

pub struct Ports {
    task: Task,
    /// Empty for all addresses.
    ranges: Vec<IpNet>,
    /// Where to listen. One empty host is everywhere, and no host is nowhere.
    hosts: Vec<String>,
    next_address_look: Option<Instant>,
    /// By Service, as it was last opened or tried.
    ports: BTreeMap<Rc<str>, Port>,
    listeners: BTreeMap<Token, Listening>,
    /// Listeners that may have a connection waiting, in turn.
    backlogged: VecDeque<Token>,
    /// Services that may want another port than they have.
    moved: Vec<Box<str>>,
    to_close: BTreeSet<Rc<str>>,
    to_open: BTreeSet<Rc<str>>,
    /// Ports that could not be opened, and when to try each again, soonest first.
    retries: VecDeque<(Instant, Rc<str>)>,
    budget: Budget,
    pool: Pool,
    /// What the ports report as `serviceProxyHealthy`.
    pub is_proxy_healthy: bool,
    /// The first Services have come, and each one's port has been tried.
    pub has_opened: bool,
    has_followed: bool,
}

#[derive(Default)]
struct Port {
    number: u16,
    listeners: Vec<Token>,
    /// Its failure has been reported.
    has_failed: bool,
    retry_at: Option<Instant>,
}

struct Listening {
    listener: Listener,
    service: Rc<str>,
    is_backlogged: bool,
    _task: Task,
}

/// The descriptors that the ports may hold. The rest is for probes, checks and watches.
#[derive(Clone, Copy, Default)]
pub struct Budget {
    pub listeners: usize,
    pub connections: usize,
}

impl Budget {
    pub fn within(limit: usize) -> Self {
        let share = limit.saturating_sub((limit / 4).clamp(32, 1024));
        let connections = (share / 4).clamp(1, CONNECTIONS);
        Self {
            listeners: share.saturating_sub(connections),
            connections,
        }
    }

    fn read() -> Self {
        let limit = getrlimit(Resource::Nofile).current;
        Self::within(limit.map_or(usize::MAX, |limit| limit as usize))
    }
}

impl Ports {
    pub fn new(ranges: Vec<IpNet>, event_loop: &mut EventLoop) -> Self {
        let task = event_loop.task();
        task.wake();
        Self {
            task,
            hosts: Vec::from_iter(ranges.is_empty().then(String::new)),
            next_address_look: (!ranges.is_empty()).then(|| event_loop.now()),
            ranges,
            ports: BTreeMap::new(),
            listeners: BTreeMap::new(),
            backlogged: VecDeque::new(),
            moved: Vec::new(),
            to_close: BTreeSet::new(),
            to_open: BTreeSet::new(),
            retries: VecDeque::new(),
            budget: Budget::default(),
            pool: Pool::default(),
            is_proxy_healthy: false,
            has_opened: false,
            has_followed: false,
        }
    }

    /// Call once the Services are known, and when they may have changed.
    pub fn follow(&mut self, services: &mut Services) {
        let moved = services.take_moved();
        if !std::mem::replace(&mut self.has_followed, true) || !moved.is_empty() {
            self.moved.extend(moved);
            self.task.wake();
        }
    }

    /// Says whether the token was the ports'. `report` gets each Service whose port cannot be
    /// opened, and the cause, once.
    pub fn advance(
        &mut self,
        token: Token,
        services: &Services,
        report: &mut dyn FnMut(&str, &str),
        event_loop: &mut EventLoop,
    ) -> bool {
        if let Some(listening) = self.listeners.get_mut(&token) {
            if !std::mem::replace(&mut listening.is_backlogged, true) {
                self.backlogged.push_back(token);
            }
            self.task.yield_turn();
            return true;
        }
        if token != self.task.token() {
            return (self.pool).advance(token, services, self.is_proxy_healthy, event_loop);
        }
        self.change_listeners(services, report, event_loop);
        let accept_at = self.accept(event_loop);
        let retry_at = self.retries.front().map(|(time, _)| *time);
        self.task
            .wake_at(earliest([accept_at, retry_at, self.next_address_look]));
        true
    }

    fn change_listeners(
        &mut self,
        services: &Services,
        report: &mut dyn FnMut(&str, &str),
        event_loop: &mut EventLoop,
    ) {
        let now = event_loop.now();
        if self.next_address_look.is_some_and(|time| time <= now) && self.read_addresses(now) {
            self.to_close.extend(self.ports.keys().cloned());
        }
        for done in 0..CHANGES_PER_TURN {
            // All close before any opens, since two Services can swap their ports.
            if let Some(service) = self.moved.pop() {
                let wanted = services.get(&service).map(|wanted| wanted.port);
                if wanted != self.ports.get(&*service).map(|port| port.number) {
                    self.close(&service);
                    self.to_open.insert(service.into());
                }
            } else if let Some(service) = self.to_close.pop_first() {
                self.close(&service);
                self.to_open.insert(service);
            } else if let Some(service) = self.to_open.pop_first().or_else(|| self.next_retry(now))
            {
                if done == 0 || self.budget.connections == 0 {
                    self.budget = Budget::read();
                }
                self.open(service, services, report, event_loop);
            } else {
                break;
            }
        }
        let is_through =
            self.moved.is_empty() && self.to_close.is_empty() && self.to_open.is_empty();
        self.has_opened |= self.has_followed && is_through;
        if !is_through {
            self.task.yield_turn();
        }
    }

    fn next_retry(&mut self, now: Instant) -> Option<Rc<str>> {
        self.retries.front().filter(|(time, _)| *time <= now)?;
        let (time, service) = self.retries.pop_front()?;
        if let Some(port) = self.ports.get_mut(&service) {
            // The entry may be that of an earlier Service of the same name.
            port.retry_at.take_if(|own| *own == time);
        }
        Some(service)
    }

    /// Says whether they have changed. If they cannot be read they stay, and never widen.
    fn read_addresses(&mut self, now: Instant) -> bool {
        self.next_address_look = Some(now + ADDRESS_PAUSE);
        let Ok(interfaces) = if_addrs::get_if_addrs() else {
            return false;
        };
        let is_wanted = |ip: &IpAddr| self.ranges.iter().any(|range| range.contains(ip));
        let ips: BTreeSet<IpAddr> = interfaces
            .iter()
            .map(if_addrs::Interface::ip)
            .filter(is_wanted)
            .collect();
        let hosts: Vec<String> = ips.iter().map(IpAddr::to_string).collect();
        std::mem::replace(&mut self.hosts, hosts) != self.hosts
    }

    fn close(&mut self, service: &str) {
        if let Some(port) = self.ports.get_mut(service) {
            for token in port.listeners.drain(..) {
                self.listeners.remove(&token);
            }
            self.pool.close(service);
        }
    }

    fn open(
        &mut self,
        service: Rc<str>,
        services: &Services,
        report: &mut dyn FnMut(&str, &str),
        event_loop: &mut EventLoop,
    ) {
        let mut port = self.ports.remove(&service).unwrap_or_default();
        let Some(number) = services.get(&service).map(|wanted| wanted.port) else {
            return log::debug!("closed the health port of {service}");
        };
        port.has_failed &= port.number == number;
        port.number = number;
        if port.listeners.is_empty() {
            match self.bind(&service, number, event_loop) {
                Ok(listeners) => {
                    let level = match std::mem::take(&mut port.has_failed) {
                        true => log::Level::Info,
                        false => log::Level::Debug,
                    };
                    log::log!(level, "opened port {number} for {service}");
                    port.listeners = listeners.iter().map(|(token, _)| *token).collect();
                    self.listeners.extend(listeners);
                }
                Err(cause) => {
                    if !std::mem::replace(&mut port.has_failed, true) {
                        report(&service, &cause);
                    }
                    if port.retry_at.is_none() {
                        let time = *port.retry_at.insert(event_loop.now() + RETRY_PAUSE);
                        self.retries.push_back((time, Rc::clone(&service)));
                    }
                }
            }
        }
        self.ports.insert(service, port);
    }

    fn bind(
        &self,
        service: &Rc<str>,
        port: u16,
        event_loop: &mut EventLoop,
    ) -> Result<Vec<(Token, Listening)>, String> {
        if self.hosts.is_empty() {
            return Err("no address of this node is within --nodeport-addresses".into());
        }
        if self.listeners.len() + self.hosts.len() > self.budget.listeners {
            return Err(format!(
                "the limit on open files leaves room for only {} listeners; raise it (ulimit -n)",
                self.budget.listeners
            ));
        }
        let bind = |host: &String| {
            let (host, task) = (host.clone(), event_loop.task());
            let address = Address::Tcp { host, port };
            let listener = Listener::bind(&address, event_loop, &task).map_err(|error| {
                format!("cannot listen on {address}: {}", text::os_error(error))
            })?;
            let token = task.token();
            let listening = Listening {
                listener,
                service: Rc::clone(service),
                is_backlogged: false,
                _task: task,
            };
            Ok((token, listening))
        };
        self.hosts.iter().map(bind).collect()
    }

    /// Returns when to go on, if connections are left waiting.
    fn accept(&mut self, event_loop: &mut EventLoop) -> Option<Instant> {
        let now = event_loop.now();
        for _ in 0..ACCEPTS_PER_TURN {
            let token = self.backlogged.pop_front()?;
            let Some(listening) = self.listeners.get_mut(&token) else {
                continue;
            };
            listening.is_backlogged = listening.listener.has_backlog();
            if !listening.is_backlogged {
                continue;
            }
            self.backlogged.push_back(token);
            if let Err(until) = self.pool.make_room(self.budget.connections, now) {
                return Some(until.min(now + Duration::from_millis(2)));
            }
            match listening.listener.accept() {
                Ok(socket) => self.pool.admit(socket, &listening.service, event_loop),
                Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => {}
                Err(_) => return Some(now + ACCEPT_PAUSE),
            }
        }
        self.task.yield_turn();
        None
    }
}
