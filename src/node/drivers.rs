//! The DRA and CSI drivers that have answered on this node.

use std::rc::Rc;
use std::time::Instant;

use super::owner::owner;
use super::view::View;
use super::workloads::{Candidates, Workloads};
use crate::check::plugin::{CSI, DRA};
use crate::discovery::Sockets;
use crate::objects::ledger::Entry;
use crate::objects::plugin_pod::PluginPod;
use crate::resource::is_driver_name;

const DRIVER_LIMIT: usize = 1024;

/// Adds the drivers that answer, and drops those that nothing could bring back.
pub fn update(
    drivers: &mut Vec<Entry>,
    sockets: &Sockets,
    workloads: &Workloads,
    view: &View,
    now: Instant,
) {
    for socket in sockets.iter().filter(|socket| socket.is_alive()) {
        let (name, r#type) = (&*socket.name, socket.instance.plugin_type());
        let is_this = |driver: &Entry| driver.name == name && driver.r#type == r#type;
        if [DRA, CSI].contains(&r#type)
            && is_driver_name(name)
            && drivers.len() < DRIVER_LIMIT
            && !drivers.iter().any(is_this)
        {
            drivers.push(Entry {
                name: name.into(),
                r#type: r#type.into(),
                ..Entry::default()
            });
        }
        let Some(driver) = drivers.iter_mut().find(|driver| is_this(driver)) else {
            continue;
        };
        if let Some(pod) = owner(&workloads.pods, &socket.instance.plugin) {
            driver.workload = Some(pod.workload().into());
        }
        if r#type == DRA && view.rules.has_view && !driver.has_published {
            driver.has_published = view
                .published(name, now)
                .is_ok_and(|published| published.usable > 0);
        }
    }
    let has_all_sockets =
        !sockets.is_partial && sockets.identifying_until().is_none_or(|time| time <= now);
    drivers.retain_mut(|driver| {
        // It has outlived the workload that it had, so another one runs it now.
        let is_orphan =
            driver.excused_by.is_empty() && workloads.owners(candidates(driver)).is_empty();
        driver.workload.take_if(|_| is_orphan);
        let has_vanished =
            has_all_sockets && sockets.iter().all(|socket| *socket.name != *driver.name);
        // With no pod that could own it, a driver that has removed its socket is uninstalled.
        !(is_orphan && has_vanished && !view.is_booting(now))
    });
}

pub fn candidates(driver: &Entry) -> Candidates<'_> {
    driver
        .workload
        .as_deref()
        .map_or(Candidates::OfDrivers, Candidates::Certain)
}

pub fn is_alive(driver: &Entry, sockets: &Sockets) -> bool {
    sockets.iter().any(|socket| {
        socket.is_alive()
            && *socket.name == *driver.name
            && socket.instance.plugin_type() == driver.r#type
    })
}

/// The pod that has made one of the sockets of this name, if that is certain. A live socket goes first.
pub fn pod_of<'a>(
    name: &str,
    sockets: &Sockets,
    workloads: &'a Workloads,
) -> Option<&'a Rc<PluginPod>> {
    let named = sockets.iter().filter(|socket| *socket.name == *name);
    let owned = named.filter_map(|socket| {
        Some((
            socket.is_alive(),
            owner(&workloads.pods, &socket.instance.plugin)?,
        ))
    });
    owned
        .max_by_key(|(is_alive, _)| *is_alive)
        .map(|(_, pod)| pod)
}
