//! Which Services have a health port, and how many endpoints each has here. Pure.
//!
//! kube-proxy syncs whole maps. These two operations take only what has changed, so that an event
//! costs the same in a cluster of any size.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::objects::HealthPort;

#[derive(Default)]
pub struct Services {
    services: BTreeMap<Box<str>, HealthPort>,
    /// By Service: how many times its slices name each local address. Slices can come first.
    endpoints: BTreeMap<Box<str>, BTreeMap<IpAddr, u32>>,
    moved: Vec<Box<str>>,
}

impl Services {
    /// `None` for a Service that is gone, or has no health port any more.
    pub fn sync_service(&mut self, service: Box<str>, wanted: Option<HealthPort>) {
        let port = wanted.as_ref().map(|wanted| wanted.port);
        let old = match wanted {
            Some(wanted) => self.services.insert(service.clone(), wanted),
            None => self.services.remove(&service),
        };
        if old.map(|old| old.port) != port {
            self.moved.push(service);
        }
    }

    /// `step` is 1 for a slice that has come, and -1 for one that has gone.
    pub fn sync_endpoints(&mut self, service: &str, ips: &[IpAddr], step: i32) {
        let mentions = self.endpoints.entry(service.into()).or_default();
        for ip in ips {
            match mentions.get(ip).unwrap_or(&0).saturating_add_signed(step) {
                0 => mentions.remove(ip),
                count => mentions.insert(*ip, count),
            };
        }
        if mentions.is_empty() {
            self.endpoints.remove(service);
        }
    }

    /// The Services whose port may have to be opened, moved or closed.
    pub fn take_moved(&mut self) -> Vec<Box<str>> {
        std::mem::take(&mut self.moved)
    }

    pub fn get(&self, service: &str) -> Option<&HealthPort> {
        self.services.get(service)
    }

    /// Families are never summed. A Service with both answers for the caller's.
    pub fn local_endpoints(&self, service: &str, is_caller_ipv6: bool) -> Option<usize> {
        let is_ipv6 = self.get(service)?.only_ipv6.unwrap_or(is_caller_ipv6);
        let ips = self
            .endpoints
            .get(service)
            .into_iter()
            .flat_map(BTreeMap::keys);
        Some(ips.filter(|ip| ip.is_ipv6() == is_ipv6).count())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn port(port: u16, only_ipv6: Option<bool>) -> Option<HealthPort> {
        Some(HealthPort {
            port,
            uid: "uid".into(),
            only_ipv6,
        })
    }

    #[test]
    fn only_a_new_number_moves_a_port() {
        let mut ports = Services::default();
        for (wanted, moves) in [
            (port(1, None), 1),
            (port(1, Some(true)), 0),
            (port(2, None), 1),
            (None, 1),
            (None, 0),
        ] {
            ports.sync_service("ns/web".into(), wanted);
            assert_eq!(ports.take_moved().len(), moves);
        }
    }

    #[test]
    fn an_address_counts_once_until_its_last_slice_has_gone() {
        let ips: Vec<IpAddr> = ["10.0.0.1", "10.0.0.2", "fd00::1"]
            .iter()
            .map(|ip| ip.parse().unwrap())
            .collect();
        let mut ports = Services::default();
        ports.sync_endpoints("ns/web", &ips, 1);
        ports.sync_endpoints("ns/web", &ips[..1], 1);
        assert_eq!(ports.local_endpoints("ns/web", false), None);
        ports.sync_service("ns/web".into(), port(1, None));
        assert_eq!(
            [false, true].map(|ipv6| ports.local_endpoints("ns/web", ipv6)),
            [Some(2), Some(1)]
        );
        ports.sync_endpoints("ns/web", &ips, -1);
        assert_eq!(ports.local_endpoints("ns/web", false), Some(1));
        ports.sync_endpoints("ns/web", &ips[..1], -1);
        assert!(ports.endpoints.is_empty());
    }
}
