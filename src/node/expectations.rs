//! Works out, for each name that the node should have, what its absence would mean.

use std::rc::Rc;
use std::time::Instant;

use super::drivers;
use super::owner::owner;
use super::view::View;
use super::workload::Workload;
use super::workloads::{Candidates, Workloads};
use crate::check::Gap;
use crate::discovery::resources::{CURE_BY_RESTART, KnownResource, Resources};
use crate::discovery::{Expectation, Expected, Sockets, Standing};
use crate::objects::ledger::Entry;
use crate::verdict::Verdict;

/// What the expectations rest on.
pub struct Grounds<'a> {
    pub view: &'a View,
    pub sockets: &'a Sockets,
    pub workloads: &'a Workloads,
    pub drivers: &'a [Entry],
    pub resources: &'a Resources,
    /// Of the ledger's annotation, if there is one.
    pub key: Option<&'a str>,
    /// Why an outage cannot be told from an uninstall now.
    pub doubt: Option<&'a Gap>,
    pub now: Instant,
}

impl Grounds<'_> {
    pub fn expected(&self, gap: Option<Gap>) -> Expected {
        let plugins_and_pods = self
            .of_drivers()
            .into_iter()
            .chain(self.of_unanswered_sockets())
            .chain(self.of_workloads());
        let resources = self
            .resources
            .expectations(&|known| self.of_resource(known), self.now);
        Expected {
            named: plugins_and_pods.map(Rc::new).chain(resources).collect(),
            other_driver: Rc::new(self.of_candidates(Candidates::OfDrivers)),
            other_device: Rc::new(self.of_candidates(Candidates::OfDevices)),
            knows_pods: self.view.rules.watches_pods && self.doubt.is_none(),
            gap,
        }
    }

    fn of_drivers(&self) -> Vec<Expectation> {
        let drivers = self.drivers.iter();
        let mut all: Vec<_> = drivers.map(|driver| self.of_driver(driver)).collect();
        // Of two drivers that share a name, the one in trouble speaks for it.
        all.sort_by_key(|expectation| {
            (
                expectation.lost_type.is_none(),
                expectation.standing == Standing::Removed,
            )
        });
        all
    }

    fn of_driver(&self, driver: &Entry) -> Expectation {
        let mut expectation = Expectation {
            name: driver.name.as_str().into(),
            has_had_devices: driver.has_published,
            ..self.of_candidates(drivers::candidates(driver))
        };
        if let Some(pod) = drivers::pod_of(&driver.name, self.sockets, self.workloads) {
            expectation.pod = Some(pod.name.as_str().into());
        }
        if !driver.excused_by.is_empty() {
            expectation.standing = Standing::Removed;
        } else if !drivers::is_alive(driver, self.sockets) {
            expectation.lost_type = Some(driver.r#type.clone());
            if expectation.has_owner && !expectation.has_broken_owner {
                expectation.advice += &self.cure();
            }
        }
        expectation
    }

    /// A socket that has not answered yet is expected too, if it is surely that of a pod here.
    fn of_unanswered_sockets(&self) -> impl Iterator<Item = Expectation> {
        let pods = &self.workloads.pods;
        self.sockets
            .iter()
            .filter(|socket| {
                !socket.has_answered && socket.instance.is_in_registry && !pods.is_empty()
            })
            .filter_map(|socket| {
                let pod = owner(pods, &socket.instance.plugin)?;
                Some(Expectation {
                    name: Rc::clone(&socket.name),
                    ..self.of_candidates(Candidates::Certain(pod.workload()))
                })
            })
            .filter(|expectation| expectation.has_owner)
    }

    fn of_workloads(&self) -> impl Iterator<Item = Expectation> {
        self.workloads.all.iter().flat_map(move |workload| {
            workload.checks.iter().cloned().map(move |mut check| {
                // To exclude a plugin is to exclude its pod.
                let names = self.drivers_of(workload).map(|driver| driver.name.clone());
                check.aliases.extend(names);
                check.standing = self.doubtful_standing().unwrap_or(check.standing);
                check
            })
        })
    }

    fn of_resource(&self, known: Option<&KnownResource>) -> Expectation {
        let candidates = known.map_or(Candidates::OfDevices, Candidates::of_resource);
        let mut expectation = self.of_candidates(candidates);
        if known.is_some_and(|known| known.capacity == 0) && !expectation.has_broken_owner {
            expectation.advice += &self.cure();
        }
        expectation
    }

    /// What holds for any plugin that one of the candidates runs.
    fn of_candidates(&self, candidates: Candidates<'_>) -> Expectation {
        if let Some(standing) = self.doubtful_standing() {
            return Expectation {
                standing,
                has_owner: true,
                ..Expectation::default()
            };
        }
        if !self.view.rules.watches_pods {
            return Expectation::default();
        }
        let is_taken = |workload: &Workload| {
            matches!(candidates, Candidates::OfDrivers)
                && self.drivers_of(workload).next().is_some()
        };
        let is_booting = self.view.is_booting(self.now);
        self.workloads
            .expectation(candidates, &is_taken, is_booting)
    }

    fn doubtful_standing(&self) -> Option<Standing> {
        self.doubt
            .map(|gap| Standing::Known(Verdict::unknown(gap.cause.text())))
    }

    fn drivers_of(&self, workload: &Workload) -> impl Iterator<Item = &Entry> {
        self.drivers
            .iter()
            .filter(|driver| driver.workload.as_ref() == Some(&workload.stored.name))
    }

    fn cure(&self) -> String {
        let node = &self.view.rules.name;
        self.key.map_or(CURE_BY_RESTART.into(), |key| {
            format!("; if it was taken away on purpose, run: kubectl annotate node {node} {key}-")
        })
    }
}
