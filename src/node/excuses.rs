//! A workload that is removed excuses the absence of whatever it could have owned.

use std::time::{Duration, Instant, SystemTime};

use super::drivers;
use super::workload::{Phase, Workload};
use super::workloads::{Candidates, Workloads};
use crate::check::plugin::devices::RECOUNTING;
use crate::discovery::Sockets;
use crate::discovery::resources::{CAPACITY_KEPT, Resources};
use crate::objects::ledger::Entry;
use crate::unix_time;

/// What a removal has excused is expected again if the workload returns within this time, as the
/// GPU operator's do after an upgrade.
const RETURN_TIME: Duration = Duration::from_secs(24 * 3600);

pub fn begin(removed: &Workload, drivers: &mut [Entry], resources: &mut Resources) {
    let name = &removed.stored.name;
    log::info!("{name} is no longer meant to run on this node");
    for driver in drivers {
        if drivers::candidates(driver).include(removed) {
            driver.excused_by.push(name.clone());
        }
    }
    for known in &mut resources.known {
        if Candidates::of_resource(known).include(removed) {
            // The API server may have told us of the removal long after it happened.
            if let Some(time) = removed.last_stayed {
                known.note_excuse(time);
            }
            known.excused_by.push(name.clone());
        }
    }
}

/// An excuse ends when its workload returns, or when the plugin outlives the workload's pods.
/// After a day the workload is forgotten, and with it whatever it still excuses.
pub fn end(
    drivers: &mut Vec<Entry>,
    resources: &mut Resources,
    workloads: &Workloads,
    sockets: &Sockets,
    date: SystemTime,
    now: Instant,
) {
    let is_forgotten = |workload: &Workload| {
        let removed = workload.stored.removed;
        let age = removed.and_then(|removed| unix_time::age(removed, date));
        age.is_none_or(|age| age >= RETURN_TIME) && workload.is_gone_for(CAPACITY_KEPT, now)
    };
    // `lag` is `Some` while the plugin still looks alive. It is how long that can last after its
    // pod has gone.
    let is_remembered = |excused_by: &mut Vec<String>, lag: Option<Duration>| {
        excused_by.retain(|name| {
            workloads.find(name).is_some_and(|workload| {
                workload.phase == Phase::Removed
                    && lag.is_none_or(|lag| !workload.is_gone_for(lag, now))
            })
        });
        !excused_by
            .iter()
            .filter_map(|name| workloads.find(name))
            .any(is_forgotten)
    };
    drivers.retain_mut(|driver| {
        let lag = drivers::is_alive(driver, sockets).then_some(RECOUNTING);
        is_remembered(&mut driver.excused_by, lag)
    });
    resources.known.retain_mut(|known| {
        let lag = match (known.capacity, known.outage.length(now)) {
            (0, _) => None,
            (_, Some(_)) => Some(CAPACITY_KEPT),
            (_, None) => Some(RECOUNTING),
        };
        is_remembered(&mut known.excused_by, lag)
    });
}

pub fn is_excusing(workload: &Workload, drivers: &[Entry], resources: &Resources) -> bool {
    let of_drivers = drivers.iter().map(|driver| &driver.excused_by);
    let of_resources = resources.known.iter().map(|known| &known.excused_by);
    of_drivers
        .chain(of_resources)
        .any(|excused_by| excused_by.contains(&workload.stored.name))
}
