//! Keeps the ledger of what has worked on this node, and tells discovery what to expect from it.

use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use super::daemon_sets::DaemonSets;
use super::drivers;
use super::owner::owner;
use super::view::View;
use super::workload::{Phase, Workload};
use super::workloads::{Candidates, Workloads};
use crate::check::Gap;
use crate::check::plugin::DEVICE;
use crate::check::plugin::devices::RECOUNTING;
use crate::discovery::resources::{CAPACITY_KEPT, CURE_BY_RESTART, KnownResource, Resources};
use crate::discovery::{Expectation, Expected, Inventory, Sockets, Standing};
use crate::engine::Streak;
use crate::kube::Shared;
use crate::objects::ledger::{Entry, FailingCheck, Ledger, annotation_key};
use crate::objects::node::Node;
use crate::resource::Resource;
use crate::text::excerpt;
use crate::verdict::Verdict;

/// What a removal has excused is expected again if the workload returns within this time, as the
/// GPU operator's do after an upgrade.
const RETURN_TIME: Duration = Duration::from_secs(24 * 3600);

pub struct NodeInventory {
    view: Rc<View>,
    /// Of the ledger's annotation; `None` if there is no condition to store it with.
    key: Option<String>,
    /// Our Node, as it was last seen.
    node: Option<Rc<Node>>,
    pub daemon_sets: DaemonSets,
    workloads: Workloads,
    drivers: Vec<Entry>,
    resources: Resources,
    /// The checks that were failing when the process before us last wrote the ledger.
    pub inherited_failures: Vec<FailingCheck>,
}

impl Inventory for Shared<NodeInventory> {
    fn expect(&mut self, sockets: &Sockets, counts: Option<&[Resource]>, now: Instant) -> Expected {
        self.borrow_mut().expect(sockets, counts, now)
    }
}

impl NodeInventory {
    pub fn new(view: Rc<View>) -> Self {
        Self {
            key: view
                .rules
                .condition
                .as_ref()
                .map(|condition| annotation_key(&condition.r#type)),
            view,
            node: None,
            daemon_sets: DaemonSets::default(),
            workloads: Workloads::default(),
            drivers: Vec::new(),
            resources: Resources::default(),
            inherited_failures: Vec::new(),
        }
    }

    /// Reads the ledger from the first Node that is seen. Later ones can only take things out of it.
    pub fn handle_node(&mut self, node: &Rc<Node>, now: Instant) {
        let stored = |node: &Node| {
            self.key
                .as_ref()
                .and_then(|key| node.ledgers.get(key))
                .map(String::from)
        };
        let (new, old) = (stored(node), self.node.as_deref().and_then(stored));
        match self.node.replace(Rc::clone(node)) {
            None => self.load(new.as_deref(), now),
            // A Node that has registered again gets the ledger from memory.
            Some(previous) if previous.uid != node.uid => {}
            Some(_) if old.is_some() && new.is_none() => {
                log::info!(
                    "the ledger was deleted from the Node, so only what works from now on is expected"
                );
                self.restore(Ledger::default(), now);
            }
            Some(previous) => {
                // The kubelet leaves a resource on the Node at zero. Only a person takes it off.
                let lists = |node: &Node, name: &str| {
                    node.resources
                        .iter()
                        .any(|resource| *resource.name == *name)
                };
                self.resources
                    .known
                    .retain(|known| lists(node, &known.name) || !lists(&previous, &known.name));
            }
        }
    }

    fn load(&mut self, text: Option<&str>, now: Instant) {
        match text.map(Ledger::read) {
            Some(Ok(ledger)) => self.restore(ledger, now),
            Some(Err(cause)) => {
                let key = self.key.as_deref().unwrap_or_default();
                log::warn!(
                    "the Node's annotation {key} cannot be read, and will be replaced: {}",
                    excerpt(&cause)
                );
            }
            None => {}
        }
    }

    fn restore(&mut self, ledger: Ledger, now: Instant) {
        let restore_resource = |entry: Entry| {
            let was_failing = ledger.failing.iter().any(|check| check.name == entry.name);
            let mut known = KnownResource::new(entry.name.into(), now);
            (known.is_in_registry, known.is_proven) = (entry.r#type == DEVICE, true);
            known.may_be_withdrawn = entry.may_be_withdrawn;
            known.was_unlinked = entry.may_be_withdrawn && !was_failing;
            (known.keeps_failing, known.excused_by) = (was_failing, entry.excused_by);
            known
        };
        self.resources.known = ledger.resources.into_iter().map(restore_resource).collect();
        let workloads = ledger
            .workloads
            .into_iter()
            .filter(|_| self.view.rules.watches_pods);
        self.workloads.all = workloads.map(Workload::new).collect();
        (self.drivers, self.inherited_failures) = (ledger.drivers, ledger.failing);
        self.daemon_sets.clear();
    }

    /// All but its failing checks, which the condition keeps.
    pub fn ledger(&self) -> Ledger {
        let store_resource = |known: &KnownResource| Entry {
            name: known.name.to_string(),
            r#type: if known.is_in_registry { DEVICE } else { "" }.into(),
            may_be_withdrawn: known.may_be_withdrawn,
            excused_by: known.excused_by.clone(),
            ..Entry::default()
        };
        Ledger {
            workloads: self
                .workloads
                .all
                .iter()
                .map(|workload| workload.stored.clone())
                .collect(),
            drivers: self.drivers.clone(),
            resources: self
                .resources
                .known
                .iter()
                .filter(|known| known.is_proven)
                .map(store_resource)
                .collect(),
            failing: Vec::new(),
        }
    }

    fn expect(&mut self, sockets: &Sockets, counts: Option<&[Resource]>, now: Instant) -> Expected {
        let view = Rc::clone(&self.view);
        let rules = &view.rules;
        let node = (rules.has_view || self.key.is_some())
            .then(|| view.own_node(now))
            .transpose();
        let pods = rules
            .watches_pods
            .then(|| view.current(&view.pods, now))
            .transpose();
        let pods = pods.map(|store| {
            store.map(|store| {
                store
                    .objects()
                    .map(|(_, pod)| Rc::clone(pod))
                    .collect::<Vec<_>>()
            })
        });
        if let Ok(Some(node)) = &node {
            self.handle_node(node, now);
        }
        // Without the ledger or the pods, an outage cannot be told from an uninstall.
        let is_ledger_unread = self.key.is_some() && self.node.is_none();
        let doubt = node
            .as_ref()
            .err()
            .filter(|_| is_ledger_unread)
            .or(pods.as_ref().err())
            .cloned();
        let mut gaps = Vec::from_iter(
            node.as_ref()
                .err()
                .into_iter()
                .chain(pods.as_ref().err())
                .cloned(),
        );
        if !gaps.is_empty() {
            // While a watch is down we cannot tell that a plugin outlives its pod, so count afresh.
            for workload in &mut self.workloads.all {
                workload.absence = Streak::default();
            }
        }
        if let (None, Ok(pods)) = (&doubt, pods) {
            let outcome = self.workloads.update(
                pods.unwrap_or_default(),
                sockets,
                &view,
                &mut self.daemon_sets,
                now,
            );
            gaps.extend(outcome.gap);
            outcome.removed.iter().for_each(|name| self.excuse(name));
            self.end_excuses(sockets, now);
            drivers::update(&mut self.drivers, sockets, &self.workloads, &view, now);
        }
        let node = node.ok().flatten().filter(|_| rules.has_view);
        if let Some(counts) = node
            .as_ref()
            .map(|node| node.resources.as_slice())
            .or(counts)
            .filter(|_| !is_ledger_unread)
        {
            let has_owner = |known: &KnownResource| {
                doubt.is_some() || !self.workloads.owners(resource_candidates(known)).is_empty()
            };
            self.resources.update(counts, sockets, &has_owner, now);
        }
        gaps.sort_by_key(|gap| !gap.is_coming);
        Expected {
            gap: gaps.into_iter().next(),
            ..self.expectations(sockets, doubt.as_ref(), now)
        }
    }

    /// A removal excuses the absence of whatever the workload could have owned.
    fn excuse(&mut self, removed: &str) {
        let Some(workload) = self.workloads.find(removed) else {
            return;
        };
        log::info!("{removed} is no longer meant to run on this node");
        for driver in self
            .drivers
            .iter_mut()
            .filter(|driver| drivers::candidates(driver).include(workload))
        {
            driver.excused_by.push(removed.into());
        }
        for known in self
            .resources
            .known
            .iter_mut()
            .filter(|known| resource_candidates(known).include(workload))
        {
            // The API server may have told us of the removal long after it happened.
            if let Some(time) = workload.last_stayed {
                known.note_excuse(time);
            }
            known.excused_by.push(removed.into());
        }
    }

    /// An excuse ends when its workload returns, or when the plugin outlives the workload's pods.
    /// After a day the workload is forgotten, and with it whatever it still excuses.
    fn end_excuses(&mut self, sockets: &Sockets, now: Instant) {
        let (workloads, date) = (&self.workloads, self.view.date(now));
        let is_forgotten = |workload: &Workload| {
            let removed = workload
                .stored
                .removed
                .and_then(|time| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(time)));
            let is_recent = removed
                .and_then(|removed| date.duration_since(removed).ok())
                .is_some_and(|age| age < RETURN_TIME);
            !is_recent && workload.is_gone_for(CAPACITY_KEPT, now)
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
        self.drivers.retain_mut(|driver| {
            let lag = drivers::is_alive(driver, sockets).then_some(RECOUNTING);
            is_remembered(&mut driver.excused_by, lag)
        });
        self.resources.known.retain_mut(|known| {
            let lag = match (known.capacity, known.outage.length(now)) {
                (0, _) => None,
                (_, Some(_)) => Some(CAPACITY_KEPT),
                (_, None) => Some(RECOUNTING),
            };
            is_remembered(&mut known.excused_by, lag)
        });
        let drivers = self.drivers.iter().flat_map(|driver| &driver.excused_by);
        let excusing: Vec<&String> = drivers
            .chain(
                self.resources
                    .known
                    .iter()
                    .flat_map(|known| &known.excused_by),
            )
            .collect();
        self.workloads.all.retain(|workload| {
            let name = &workload.stored.name;
            let is_kept = !workload.is_gone_for(RECOUNTING, now) || excusing.contains(&name);
            if !is_kept {
                self.daemon_sets.forget(name);
            }
            is_kept
        });
    }

    fn expectations(&self, sockets: &Sockets, doubt: Option<&Gap>, now: Instant) -> Expected {
        let (rules, workloads) = (&self.view.rules, &self.workloads);
        let unknown = doubt.map(|gap| Standing::Known(Verdict::unknown(gap.cause.text())));
        let runs_a_driver = |workload: &Workload| {
            self.drivers
                .iter()
                .any(|driver| driver.workload.as_ref() == Some(&workload.stored.name))
        };
        let expect_of = |candidates: Candidates<'_>| match &unknown {
            Some(unknown) => Expectation {
                standing: unknown.clone(),
                has_owner: true,
                ..Expectation::default()
            },
            None if !rules.watches_pods => Expectation::default(),
            None => {
                let is_taken = |workload: &Workload| {
                    matches!(candidates, Candidates::OfDrivers) && runs_a_driver(workload)
                };
                workloads.expectation(candidates, &is_taken, self.view.is_booting(now))
            }
        };
        let (other_driver, other_device) = (
            expect_of(Candidates::OfDrivers),
            expect_of(Candidates::OfDevices),
        );
        let cure = self.key.as_ref().map_or(CURE_BY_RESTART.into(), |key| {
            format!(
                "; if it was taken away on purpose, run: kubectl annotate node {} {key}-",
                rules.name
            )
        });

        let mut named = Vec::new();
        for driver in &self.drivers {
            let candidates = drivers::candidates(driver);
            let mut expectation = Expectation {
                name: driver.name.as_str().into(),
                has_had_devices: driver.has_published,
                ..expect_of(candidates)
            };
            if let Some(pod) = drivers::pod_of(&driver.name, sockets, workloads) {
                expectation.pod = Some(pod.name.as_str().into());
            }
            if !driver.excused_by.is_empty() {
                expectation.standing = Standing::Removed;
            } else if !drivers::is_alive(driver, sockets) {
                expectation.lost_type = Some(driver.r#type.clone());
                if expectation.has_owner && !expectation.has_broken_owner {
                    expectation.advice += &cure;
                }
            }
            named.push(expectation);
        }
        // Of two drivers that share a name, the one in trouble speaks for it.
        named.sort_by_key(|expectation| {
            (
                expectation.lost_type.is_none(),
                expectation.standing == Standing::Removed,
            )
        });
        // A socket that has not answered yet is expected too, if it is surely that of a pod here.
        for socket in sockets.iter().filter(|socket| {
            !socket.has_answered && socket.instance.is_in_registry && !workloads.pods.is_empty()
        }) {
            if let Some(pod) = owner(&workloads.pods, &socket.instance.plugin) {
                let expectation = Expectation {
                    name: Rc::clone(&socket.name),
                    ..expect_of(Candidates::Certain(pod.workload()))
                };
                named.extend(expectation.has_owner.then_some(expectation));
            }
        }
        for workload in &workloads.all {
            let owned = self
                .drivers
                .iter()
                .filter(|driver| driver.workload.as_ref() == Some(&workload.stored.name));
            for mut check in workload.checks.iter().cloned() {
                // To exclude a plugin is to exclude its pod.
                check
                    .aliases
                    .extend(owned.clone().map(|driver| driver.name.clone()));
                check.standing = unknown.clone().unwrap_or(check.standing);
                named.push(check);
            }
        }
        let mut named: Vec<_> = named.into_iter().map(Rc::new).collect();
        let of_owners = |known: Option<&KnownResource>| {
            let candidates = known.map_or(Candidates::OfDevices, resource_candidates);
            let mut expectation = expect_of(candidates);
            if known.is_some_and(|known| known.capacity == 0) && !expectation.has_broken_owner {
                expectation.advice += &cure;
            }
            expectation
        };
        named.extend(self.resources.expectations(&of_owners, now));
        Expected {
            named,
            other_driver: Rc::new(other_driver),
            other_device: Rc::new(other_device),
            knows_pods: rules.watches_pods && doubt.is_none(),
            gap: None,
        }
    }
}

fn resource_candidates(known: &KnownResource) -> Candidates<'static> {
    if known.is_in_registry {
        Candidates::OfDrivers
    } else {
        Candidates::OfDevices
    }
}
