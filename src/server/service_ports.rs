//! Opens, moves and closes the Services' health ports.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ipnet::IpNet;

use super::Server;
use super::connection::Door;
use crate::health::Scope;
use crate::model::Address;
use crate::sys::{EventLoop, Task, Token, earliest};

const RETRY_PAUSE: Duration = Duration::from_secs(2);
const ADDRESS_PAUSE: Duration = Duration::from_secs(5);

pub struct PortKeeper {
    task: Task,
    /// Empty for all addresses.
    ranges: Vec<IpNet>,
    /// Where to listen. One empty host is everywhere, and no host is nowhere.
    hosts: Vec<String>,
    next_address_look: Option<Instant>,
    /// Each Service's port as it was last opened or tried.
    ports: BTreeMap<Box<str>, u16>,
    /// These have been reported.
    failed: BTreeSet<Box<str>>,
    next_retry: Option<Instant>,
}

impl PortKeeper {
    pub fn new(ranges: Vec<IpNet>, server: &mut Server, event_loop: &mut EventLoop) -> Self {
        let (task, now) = (event_loop.task(), event_loop.now());
        server.backend.proxy_health = Some(server.backend.monitor.subscribe(
            Scope::Liveness,
            &task,
            now,
        ));
        task.wake();
        Self {
            task,
            hosts: if ranges.is_empty() {
                vec![String::new()]
            } else {
                Vec::new()
            },
            next_address_look: (!ranges.is_empty()).then_some(now),
            ranges,
            ports: BTreeMap::new(),
            failed: BTreeSet::new(),
            next_retry: None,
        }
    }

    /// Call after every task, as any of the cluster's may have changed a Service.
    pub fn advance(&mut self, token: Token, server: &mut Server, event_loop: &mut EventLoop) {
        let Some(cluster) = &mut server.backend.monitor.cluster else {
            return;
        };
        let (mut services, now) = (cluster.ports.take_moved(), event_loop.now());
        if services.is_empty() && token != self.task.token() {
            return;
        }
        let port = |service: &str| cluster.ports.get(service).map(|wanted| wanted.port);
        services.retain(|service| port(service) != self.ports.get(service).copied());
        services
            .iter()
            .for_each(|service| _ = self.failed.remove(service));
        if self.next_retry.take_if(|time| *time <= now).is_some() {
            services.extend(self.failed.iter().cloned());
        }
        if self.next_address_look.is_some_and(|time| time <= now) && self.read_addresses(now) {
            services.extend(self.ports.keys().cloned());
        }
        // All close before any opens, since two Services can swap their ports.
        server.close_service_ports(&|service| services.contains(service));
        for service in services {
            self.open(service, server, event_loop);
        }
        self.task
            .wake_at(earliest([self.next_retry, self.next_address_look]));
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

    fn open(&mut self, service: Box<str>, server: &mut Server, event_loop: &mut EventLoop) {
        let wanted = server
            .backend
            .monitor
            .cluster
            .as_ref()
            .and_then(|cluster| cluster.ports.get(&service));
        let Some(port) = wanted.map(|wanted| wanted.port) else {
            log::debug!("closed the health port of {service}");
            self.ports.remove(&service);
            return;
        };
        self.ports.insert(service.clone(), port);
        let door = Door::Service(Rc::from(&*service));
        let bind = |host: &String| {
            server
                .listen_at(
                    &Address::Tcp {
                        host: host.clone(),
                        port,
                    },
                    door.clone(),
                    event_loop,
                )
                .map(drop)
        };
        let outcome = match self.hosts.is_empty() {
            true => Err("no address of this node is within --nodeport-addresses".into()),
            false => self.hosts.iter().try_for_each(bind),
        };
        let Err(cause) = outcome else {
            let level = if self.failed.remove(&service) {
                log::Level::Info
            } else {
                log::Level::Debug
            };
            return log::log!(level, "opened port {port} for {service}");
        };
        server.close_service_ports(&|other| *other == *service);
        self.next_retry
            .get_or_insert(event_loop.now() + RETRY_PAUSE);
        if let Some(cluster) = &mut server.backend.monitor.cluster
            && self.failed.insert(service.clone())
        {
            cluster.report_bind_failure(&service, &cause, event_loop.wall_time());
        }
    }
}

impl Server {
    fn close_service_ports(&mut self, is_closing: &dyn Fn(&str) -> bool) {
        let stays = |door: &Door| !matches!(door, Door::Service(service) if is_closing(service));
        self.listeners.retain(|listening| stays(&listening.door));
        self.connections
            .retain(|connection| stays(&connection.door));
    }
}
